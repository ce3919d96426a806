/* Scenes about being a process. Most make only a cheap timed call, so they need no device. */
#include "scenes.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define SELF "/proc/self/exe"

static long number(void)
{
	return strtol(argument, NULL, 10);
}

static void make_calls(long count)
{
	while (count-- > 0)
		clUnloadCompiler();
}

SCENE(calls)
{
	make_calls(number());
}

/* Ten launches, then it ends as ARGUMENT says. For "wait" it blocks in a call for ever. */
SCENE(ends)
{
	open_program();
	cl_mem buffer = buffer_of(1);

	for (cl_uint round = 0; round < 10; round++)
		stir(queue, buffer, round, NULL, NULL);
	see_buffer(queue, buffer);
	if (strcmp(argument, "_exit") == 0)
		_exit(5);
	if (strcmp(argument, "crash") == 0) {
		/* Past the handler that PoCL installs. */
		signal(SIGSEGV, SIG_DFL);
		raise(SIGSEGV);
	}
	cl_event never = clCreateUserEvent(context, NULL);

	printf("ready %d\n", getpid());
	clWaitForEvents(1, &never);
}

static void *launch_after_main(void *unused)
{
	/* Long enough for the tracer's own threads to have ended. */
	usleep(600000);
	cl_mem buffer = buffer_of(1);

	stir(queue, buffer, 1, NULL, NULL);
	see_buffer(queue, buffer);
	return unused;
}

/* Ends with its last thread, on a device that has no threads of its own. */
SCENE(outlives_main)
{
	pthread_t thread;

	open_program();
	REQUIRE(!pthread_create(&thread, NULL, launch_after_main, NULL));
	pthread_exit(NULL);
}

/* Prints each signal that arrives, until SIGTERM. */
SCENE(signals)
{
	sigset_t set;
	int arrived;

	make_calls(1);
	/* Only now, so that any thread of the tracer's that took signals would get these. */
	sigfillset(&set);
	sigprocmask(SIG_BLOCK, &set, NULL);
	printf("ready %d\n", getpid());
	while (sigwait(&set, &arrived) == 0 && arrived != SIGTERM)
		printf("%s\n", sigabbrev_np(arrived));
	exit(9);
}

static void reap(pid_t child)
{
	int status;

	REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

/* It makes 10 calls, its children 20, 30, 40 and 50, and the program that replaces it 60. */
SCENE(family)
{
	char *scrubbed[] = {NULL};
	pid_t child;

	make_calls(1);
	if (!(child = fork())) {
		make_calls(20);
		exit(0);
	}
	reap(child);
	if (!(child = fork())) {
		make_calls(30);
		_exit(0);
	}
	reap(child);
	if (!(child = vfork())) { /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
		execle(SELF, "scenes", "calls", "40", NULL, scrubbed);
		_exit(1);
	}
	reap(child);
	REQUIRE(!posix_spawn(&child, SELF, NULL, NULL, (char *[]){"scenes", "calls", "50", NULL},
			     scrubbed));
	reap(child);
	execl("/no/such/program", "scenes", NULL);
	make_calls(9);
	clearenv();
	execl(SELF, "scenes", "calls", "60", NULL);
	exit(1);
}

/* ARGUMENT children at once, with 10 calls each. */
SCENE(children)
{
	int status;

	make_calls(10);
	for (long i = 0; i < number(); i++) {
		if (!fork()) {
			make_calls(10);
			exit(0);
		}
	}
	while (wait(&status) > 0)
		REQUIRE(status == 0);
}

/* Workers that start before the parent has touched OpenCL, with 1, 2 and 3 launches. */
SCENE(workers)
{
	for (cl_uint worker = 1; worker <= 3; worker++) {
		pid_t child = fork();

		if (child) {
			reap(child);
			continue;
		}
		open_program();
		for (cl_uint round = 0; round < worker; round++)
			stir(queue, buffer_of(1), round, NULL, NULL);
		CHECK(clFinish(queue));
		_exit(0);
	}
}

static pid_t forked;

static void fork_now(cl_mem buffer, void *data)
{
	(void)buffer;
	(void)data;
	forked = fork();
}

/* The child returns from a call that it never made. */
SCENE(fork_inside_call)
{
	open_device();
	cl_mem buffer = buffer_of(1);

	CHECK(clSetMemObjectDestructorCallback(buffer, fork_now, NULL));
	CHECK(clReleaseMemObject(buffer));
	make_calls(forked ? 1 : 2);
	if (!forked)
		_exit(0);
	reap(forked);
}

static atomic_bool stop;

static void *call_until_stopped(void *unused)
{
	while (!stop)
		clUnloadPlatformCompiler(NULL);
	return unused;
}

/* ARGUMENT forks while another thread is calling. */
SCENE(fork_beside_calls)
{
	pthread_t thread;

	make_calls(1);
	pthread_create(&thread, NULL, call_until_stopped, NULL);
	for (long i = 0; i < number(); i++) {
		pid_t child = fork();

		if (!child) {
			make_calls(1);
			_exit(0);
		}
		reap(child);
	}
	stop = true;
	pthread_join(thread, NULL);
}

static pthread_barrier_t together;

static void *call_together(void *unused)
{
	make_calls(1);
	pthread_barrier_wait(&together);
	make_calls(999);
	return unused;
}

/* ARGUMENT threads at once, with 1,000 calls each. */
SCENE(crowd)
{
	pthread_t *threads = calloc(number(), sizeof(*threads));

	pthread_barrier_init(&together, NULL, number());
	for (long i = 0; i < number(); i++)
		REQUIRE(!pthread_create(&threads[i], NULL, call_together, NULL));
	for (long i = 0; i < number(); i++)
		pthread_join(threads[i], NULL);
	free(threads);
}

static void *call_once(void *unused)
{
	make_calls(1);
	return unused;
}

/* ARGUMENT threads in turn, with one call each. */
SCENE(mayflies)
{
	pthread_t thread;

	for (long i = 0; i < number(); i++) {
		REQUIRE(!pthread_create(&thread, NULL, call_once, NULL));
		pthread_join(thread, NULL);
	}
}

/* Prints its descriptors, closes all but stdout, and goes on with a file of its own as number 0. */
SCENE(descriptors)
{
	make_calls(1);
	DIR *open_ones = opendir("/proc/self/fd");

	for (struct dirent *entry; (entry = readdir(open_ones));)
		printf("%s ", entry->d_name);
	closedir(open_ones);
	for (int round = 0; round < 20; round++) {
		close(0);
		close_range(2, ~0u, 0);
		int own = open("own", O_WRONLY | O_CREAT | O_APPEND, 0600);

		REQUIRE(own == 0 && dup(own) == 2 && dup(own) == 3);
		make_calls(10000);
	}
}

/* Calls for ever, keeping in the file ARGUMENT how many have returned. */
SCENE(tally)
{
	int file = open(argument, O_RDWR);
	volatile uint64_t *returned = mmap(NULL, 8, PROT_WRITE, MAP_SHARED, file, 0);

	REQUIRE(returned != MAP_FAILED);
	make_calls(1);
	*returned = 1;
	printf("ready %d\n", getpid());
	for (;; ++*returned)
		make_calls(1);
}
