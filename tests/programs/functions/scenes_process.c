/* Scenes with processes, threads and libraries, and work to measure. */
#include "scenes.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

WHOLE static long repeat(long count)
{
	long value = 0;

	COUNT();
	while (count--)
		value = tiny(value);
	return value;
}

static void await(pid_t child)
{
	int status;

	waitpid(child, &status, 0);
	printf("child: %d\n", status);
	fflush(stdout);
}

WHOLE static pid_t split(void)
{
	COUNT();
	pid_t child = fork();

	if (!child)
		forget_counts();
	return child;
}

SCENE(fork)
{
	repeat(10000);
	for (int abrupt = 0; abrupt < 2; abrupt++) {
		pid_t child = split();

		if (!child) {
			printf("%ld\n", repeat(9000));
			print_counts();
			(abrupt ? _exit : exit)(3);
		}
		await(child);
	}
}

WHOLE static void become_true(void)
{
	COUNT();
	repeat(9000);
	execl("/bin/true", "true", NULL);
	_exit(1);
}

SCENE(vfork)
{
	for (volatile int i = 0; i < 2; i++) {
		pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */

		if (!child)
			become_true();
		await(child);
	}
	printf("%ld\n", repeat(9000));
}

/* No fork handler runs for this child, so it goes untraced. */
SCENE(bare_fork)
{
	repeat(10);
	pid_t child = (pid_t)syscall(SYS_fork);

	if (!child)
		_exit((int)(repeat(100) % 100));
	await(child);
}

WHOLE static void leave(void)
{
	COUNT();
	print_counts();
	exit(0);
}

SCENE(exit)
{
	repeat(10);
	leave();
}

WHOLE static void die(int depth)
{
	if (depth)
		die(depth - 1);
	else if (repeat(100))
		raise(SIGKILL);
	tiny(0);
}

SCENE(killed)
{
	die(40);
}

static pthread_barrier_t arrived;

/* The thread is 41 calls deep in this when the process exits. */
WHOLE static void *stay(void *depth)
{
	if (depth) {
		stay((char *)depth - 1);
	} else {
		pthread_barrier_wait(&arrived);
		pause();
	}
	tiny(0);
	return NULL;
}

SCENE(exit_beside_a_deep_thread)
{
	pthread_t thread;

	pthread_barrier_init(&arrived, NULL, 2);
	pthread_create(&thread, NULL, stay, (void *)40);
	pthread_barrier_wait(&arrived);
}

WHOLE static void *work(void *result)
{
	COUNT();
	*(long *)result = repeat(3000);
	return NULL;
}

SCENE(threads)
{
	pthread_t threads[8];
	long results[8];

	for (int i = 0; i < 8; i++)
		pthread_create(&threads[i], NULL, work, &results[i]);
	for (int i = 0; i < 8; i++) {
		pthread_join(threads[i], NULL);
		printf("%ld\n", results[i]);
	}
}

static void on_child(int signal_number)
{
	_exit(signal_number);
}

/* The program has no children, and must not notice the patcher. */
SCENE(dlopen)
{
	signal(SIGCHLD, on_child);
	for (int round = 0; round < 3; round++) {
		void *library = dlopen(argument, RTLD_NOW | RTLD_LOCAL);
		long (*compute)(long) =
			library ? (long (*)(long))dlsym(library, "plugin_compute") : NULL;

		if (!compute)
			exit(puts(dlerror()));
		printf("%ld\n", compute(100));
		dlclose(library);
	}
	printf("%d %d\n", (int)waitpid(-1, NULL, WNOHANG | __WALL), dup(0));
	puts("count plugin_start 3\ncount plugin_compute 3\ncount plugin_step 303");
}

WHOLE static void sleep_for(long milliseconds)
{
	COUNT();
	nanosleep(&(struct timespec){0, milliseconds * 1000000}, NULL);
}

WHOLE static void burn(void)
{
	struct timespec began, now;

	COUNT();
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &began);
	do
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	while ((now.tv_sec - began.tv_sec) * 1000000000 + now.tv_nsec - began.tv_nsec < 30000000);
}

WHOLE static void touch(size_t size)
{
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	COUNT();
	madvise(memory, size, MADV_NOHUGEPAGE);
	memset(memory, 1, size);
}

WHOLE static void transfer(void)
{
	static char block[5000];
	int fd = open("/dev/zero", O_RDWR);

	COUNT();
	if (read(fd, block, 5000) != 5000 || write(fd, block, 3000) != 3000)
		abort();
	close(fd);
}

SCENE(measures)
{
	sleep_for(10);
	sleep_for(30);
	burn();
	touch(32 << 20);
	transfer();
	tiny(0);
}

static void go_right(int depth);

/* Every call is on a path of its own. */
WHOLE static void go_left(int depth)
{
	COUNT();
	if (depth) {
		go_left(depth - 1);
		go_right(depth - 1);
	}
	__asm__ volatile("");
}

WHOLE static void go_right(int depth)
{
	COUNT();
	if (depth) {
		go_right(depth - 1);
		go_left(depth - 1);
	}
	__asm__ volatile("");
}

SCENE(many_paths)
{
	go_left(18);
}

SCENE(killed_later)
{
	repeat(10);
	sleep_for(550);
	sleep_for(550);
	repeat(10);
	raise(SIGKILL);
}
