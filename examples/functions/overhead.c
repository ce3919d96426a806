/* Measures what tracing adds to a function call: many threads call a tiny function.
 *
 *   cc -O2 -pthread overhead.c -o overhead
 *   ./overhead 8 1000000
 *   gputape trace --functions '^tiny$' -- ./overhead 8 1000000
 *
 * The difference between the two results is the cost of one traced call. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define THREAD_LIMIT 4096

static long calls_per_thread;

__attribute__((noinline)) unsigned long tiny(unsigned long value)
{
	return value * 2654435761u + (value >> 7);
}

static void *work(void *result)
{
	unsigned long value = 1;

	for (long i = 0; i < calls_per_thread; i++)
		value = tiny(value);
	*(unsigned long *)result = value;
	return NULL;
}

static double nanoseconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int argc, char **argv)
{
	static pthread_t threads[THREAD_LIMIT];
	static unsigned long results[THREAD_LIMIT];
	long count = argc > 1 ? atol(argv[1]) : 8;

	calls_per_thread = argc > 2 ? atol(argv[2]) : 1000000;
	if (count < 1 || count > THREAD_LIMIT || calls_per_thread < 1) {
		fprintf(stderr, "usage: %s [THREADS (1 to %d)] [CALLS PER THREAD]\n", argv[0],
			THREAD_LIMIT);
		return 2;
	}
	double wall = nanoseconds(CLOCK_MONOTONIC), cpu = nanoseconds(CLOCK_PROCESS_CPUTIME_ID);

	for (long i = 0; i < count; i++) {
		if (pthread_create(&threads[i], NULL, work, &results[i]) != 0) {
			fprintf(stderr, "cannot start thread %ld\n", i);
			return 1;
		}
	}
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	wall = nanoseconds(CLOCK_MONOTONIC) - wall;
	cpu = nanoseconds(CLOCK_PROCESS_CPUTIME_ID) - cpu;
	printf("%.1f ns of wall time a call on each thread\n", wall / (double)calls_per_thread);
	printf("%.1f ns of CPU time a call\n", cpu / (double)(calls_per_thread * count));
	printf("result %lx\n", results[0]);
	return 0;
}
