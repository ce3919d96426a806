/* control_script WORD...: does what each word says, in order. A word is NAME or NAME=VALUE.
 *
 * `calls` needs no device: it calls clWaitForEvents with no list, which fails at once, and numbers
 * each call in `num_events`, counting from 1 on each thread. */
#include "backends/opencl/headers.h"
#include "base/clock.h"

#include <errno.h>
#include <gputape/control.h>
#include <hip/hip_profile.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define ITEMS 64
#define THREAD_LIMIT 16
#define THREAD_STRIDE 1000000

static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_kernel kernel;
static cl_mem buffer;
static cl_event gate;
static uint64_t range;
static __thread cl_uint last_number;
static pthread_barrier_t begun, all_begun;
static long calls_each;

static void require(int holds, const char *what)
{
	if (!holds) {
		fprintf(stderr, "control_script: %s failed\n", what);
		exit(3);
	}
}

static void make_calls(long count)
{
	for (long i = 0; i < count; i++) {
		errno = ENOTTY;
		require(clWaitForEvents(++last_number, NULL) != CL_SUCCESS && errno == ENOTTY,
			"keeping errno");
	}
}

static void open_device(void)
{
	const char *source = "kernel void add(global uint *a) { a[get_global_id(0)] += 1; }";
	cl_uint zeros[ITEMS] = {0}, count;
	cl_platform_id platform;
	cl_device_id device;

	clGetPlatformIDs(1, &platform, &count);
	clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
	context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
	queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
	program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
	clBuildProgram(program, 1, &device, NULL, NULL, NULL);
	kernel = clCreateKernel(program, "add", NULL);
	buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof(zeros), zeros, NULL);
	require(clSetKernelArg(kernel, 0, sizeof(buffer), &buffer) == CL_SUCCESS, "open");
}

static void launch(long count)
{
	size_t items = ITEMS, group = 16;

	for (long i = 0; i < count; i++)
		require(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, gate != NULL,
					       gate ? &gate : NULL, NULL) == CL_SUCCESS,
			"launch");
}

static void read_back(void)
{
	cl_uint values[ITEMS];

	require(!clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof(values), values, 0, NULL,
				     NULL),
		"read");
	dprintf(STDOUT_FILENO, "read %u\n", values[ITEMS - 1]);
}

/* Threads make their first calls in turn, which fixes their numbers, and the rest all at once. */
static void *run_thread(void *index)
{
	last_number = (cl_uint)(uintptr_t)index * THREAD_STRIDE;
	make_calls(1);
	pthread_barrier_wait(&begun);
	pthread_barrier_wait(&all_begun);
	make_calls(calls_each - 1);
	return NULL;
}

static void run_threads(long count, long calls)
{
	pthread_t threads[THREAD_LIMIT];

	calls_each = calls;
	pthread_barrier_init(&begun, NULL, 2);
	pthread_barrier_init(&all_begun, NULL, count);
	for (long i = 0; i < count; i++) {
		pthread_create(&threads[i], NULL, run_thread, (void *)(i + 1));
		pthread_barrier_wait(&begun);
	}
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

static void *flicker(void *unused)
{
	for (;; usleep(20)) {
		gputape_stop_tracing();
		usleep(20);
		gputape_start_tracing();
	}
	return unused;
}

/* NAME:A:B calls the process's function NAME, whose arguments are strings or numbers. */
static void call_by_name(char *value)
{
	int (*function)(uintptr_t, uintptr_t, void *) = dlsym(RTLD_DEFAULT, strsep(&value, ":"));
	uintptr_t words[2] = {0};

	require(function != NULL, "dlsym");
	for (int i = 0; value && i < 2; i++) {
		const char *word = strsep(&value, ":");

		words[i] = *word <= '9' ? strtoul(word, NULL, 10) : (uintptr_t)word;
	}
	dprintf(STDOUT_FILENO, "returned %d\n", function(words[0], words[1], NULL));
}

static void use_hip_macros(void)
{
	HIP_SCOPED_MARKER("scoped", "Outer")
	HIP_BEGIN_MARKER("begun", "Inner")
	HIP_END_MARKER()
}

#define TIME_BEST(best, count, statement)                                                          \
	do {                                                                                       \
		int64_t began = gt_clock_monotonic();                                              \
		for (long i = 0; i < (count); i++)                                                 \
			(statement);                                                               \
		double each = (double)(gt_clock_monotonic() - began) / (double)(count);            \
		(best) = each < (best) ? each : (best);                                            \
	} while (0)

/* Prints the nanoseconds of a cheap call and of two clock readings, each the best of many rounds.
 */
static void time_calls(long count)
{
	double call = 1e9, clock = 1e9;

	for (int round = 0; round < 100; round++) {
		TIME_BEST(call, count, clUnloadCompiler());
		TIME_BEST(clock, count, (gt_clock_monotonic(), gt_clock_monotonic()));
	}
	printf("%f %f\n", call, clock);
}

static void fork_and_wait(void)
{
	int status;

	if (fork() == 0)
		return;
	wait(&status);
	exit(WEXITSTATUS(status));
}

static void await_line(void)
{
	char byte = 0;

	dprintf(STDOUT_FILENO, "waiting\n");
	while (byte != '\n' && read(STDIN_FILENO, &byte, 1) == 1)
		;
}

__attribute__((noipa)) static void mark_often(long count)
{
	for (long i = 0; i < count; i++)
		gputape_mark("often");
}

#define WORD(text, statement)                                                                      \
	if (strcmp(name, text) == 0) {                                                             \
		statement;                                                                         \
		return;                                                                            \
	}

static void obey(const char *name, char *value)
{
	char *rest;
	long number = strtol(value, &rest, 10);

	WORD("calls", make_calls(number))
	WORD("threads", run_threads(number, atol(rest + 1)))
	WORD("open", open_device())
	WORD("launch", launch(number))
	WORD("read", read_back())
	WORD("kernel", clCreateKernel(program, value, NULL))
	WORD("gate", gate = clCreateUserEvent(context, NULL))
	WORD("release", clSetUserEventStatus(gate, CL_COMPLETE))
	WORD("start", gputape_start_tracing())
	WORD("stop", gputape_stop_tracing())
	WORD("flicker", pthread_create(&(pthread_t){0}, NULL, flicker, NULL))
	WORD("ask", dprintf(STDOUT_FILENO, "tracing %d\n", gputape_is_tracing()))
	WORD("push", gputape_push(value))
	WORD("pop", gputape_pop())
	WORD("mark", gputape_mark(value))
	WORD("marks", mark_often(number))
	WORD("begin", range = gputape_start(value))
	WORD("end", gputape_end(range))
	WORD("call", call_by_name(value))
	WORD("macros", use_hip_macros())
	WORD("sleep", usleep(number * 1000))
	WORD("wait", await_line())
	WORD("fork", fork_and_wait())
	WORD("kill", raise(SIGKILL))
	WORD("_exit", _exit(0))
	WORD("pthread_exit", pthread_exit(NULL))
	WORD("time", time_calls(number))
	require(0, name);
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		char *value = argv[i], *name = strsep(&value, "=");

		obey(name, value ? value : "");
	}
	return 0;
}
