/* opencl_call_cost call|clock THREADS COUNT: each thread makes COUNT calls that do nothing, or
 * reads the clock twice as often. Prints the nanoseconds of one, as a thread's own CPU time and as
 * its share of the whole process's, then the peak of resident memory in KiB. */
#include "base/clock.h"

#ifdef CALL_HIP
#include "backends/hip/headers.h"
#define EMPTY_CALL() hipDeviceGetCacheConfig(&(hipFuncCache_t){0})
#else
#include "backends/opencl/headers.h"
#define EMPTY_CALL() clUnloadCompiler()
#endif

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define THREAD_LIMIT 64

static long count;
static _Atomic int64_t in_threads;

static void *run(void *reads_clock)
{
	int64_t began = gt_clock_read(CLOCK_THREAD_CPUTIME_ID);

	for (long i = 0; reads_clock && i < 2 * count; i++)
		gt_clock_monotonic();
	for (long i = 0; !reads_clock && i < count; i++)
		EMPTY_CALL();
	in_threads += gt_clock_read(CLOCK_THREAD_CPUTIME_ID) - began;
	return NULL;
}

/* Not getrusage, which also counts what ran in this process before exec. */
static long peak_kib(void)
{
	FILE *status = fopen("/proc/self/status", "r");
	char line[256] = "";

	while (status && fgets(line, sizeof(line), status) && strncmp(line, "VmHWM:", 6) != 0)
		;
	if (status)
		fclose(status);
	return strtol(line + 6, NULL, 10);
}

int main(int argc, char **argv)
{
	pthread_t threads[THREAD_LIMIT];
	long thread_count = argc == 4 ? strtol(argv[2], NULL, 10) : 0;

	if (thread_count < 1 || thread_count > THREAD_LIMIT)
		return 64;
	count = strtol(argv[3], NULL, 10);
	EMPTY_CALL();
	int64_t began = gt_clock_read(CLOCK_PROCESS_CPUTIME_ID);

	for (long i = 0; i < thread_count; i++)
		pthread_create(&threads[i], NULL, run, strcmp(argv[1], "clock") == 0 ? argv : NULL);
	for (long i = 0; i < thread_count; i++)
		pthread_join(threads[i], NULL);
	double calls = (double)(thread_count * count);

	printf("%.2f %.2f %ld\n", (double)in_threads / calls,
	       (double)(gt_clock_read(CLOCK_PROCESS_CPUTIME_ID) - began) / calls, peak_kib());
	return 0;
}
