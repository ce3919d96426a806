/* Scenes in which calls do not simply return. */
#include "scenes.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

/* Keeps a call from becoming a jump or a loop. */
#define AFTERWARDS() __asm__ volatile("" ::: "memory")

WHOLE static long descend(long depth)
{
	COUNT();
	long below = depth ? descend(depth - 1) : 0;

	AFTERWARDS();
	return below + 1;
}

SCENE(recursion)
{
	printf("%ld\n", descend(argument ? atol(argument) : 50000));
}

static int is_odd(long number);

WHOLE static int is_even(long number)
{
	COUNT();
	return number ? is_odd(number - 1) : 1;
}

WHOLE static int is_odd(long number)
{
	COUNT();
	return number ? is_even(number - 1) : 0;
}

SCENE(tail_calls)
{
	printf("%d\n", is_even(100001));
}

static jmp_buf landing;

WHOLE static void fall(int depth)
{
	COUNT();
	if (depth == 0)
		longjmp(landing, 1);
	if (depth > 0)
		fall(depth - 1);
	AFTERWARDS();
}

SCENE(longjmp)
{
	for (volatile int i = 0; i < 5000; i++)
		if (!setjmp(landing))
			fall(i % 7);
	printf("%ld\n", tiny(1));
}

SCENE(rest_after_longjmp)
{
	if (!setjmp(landing))
		fall(2);
	usleep(60000);
}

static ucontext_t scheduler, tasks[2];
static long task_sum;

WHOLE static void yield(int task)
{
	COUNT();
	swapcontext(&tasks[task], &scheduler);
	AFTERWARDS();
}

WHOLE static void run_task(int task)
{
	COUNT();
	for (;;) {
		task_sum = tiny(task_sum + task);
		yield(task);
	}
}

WHOLE static void *resume(void *task)
{
	COUNT();
	swapcontext(&scheduler, task);
	return NULL;
}

/* One stack is small and inside the main one. At the end, the tasks move between threads. */
SCENE(swapcontext)
{
	static char far_stack[8192];
	char near_stack[8192];

	for (int task = 0; task < 2; task++) {
		getcontext(&tasks[task]);
		tasks[task].uc_stack =
			(stack_t){task ? far_stack : near_stack, 0, sizeof(far_stack)};
		makecontext(&tasks[task], (void (*)(void))run_task, 1, task);
	}
	for (int i = 0; i < 6000; i++)
		resume(&tasks[i % 2]);
	for (int i = 0; i < 4; i++) {
		pthread_t thread;

		pthread_create(&thread, NULL, resume, &tasks[i % 2]);
		pthread_join(thread, NULL);
	}
	printf("%ld\n", task_sum);
}

static volatile sig_atomic_t signals_taken;
static sigjmp_buf escape;

WHOLE static void on_timer(int signal_number)
{
	COUNT();
	for (int i = 0; i < 20; i++)
		tiny(signal_number);
	signals_taken++;
}

static void start_timer(void (*handler)(int), int flags, long microseconds)
{
	sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

/* The signals land inside the tracer and inside malloc; later ones use a stack of their own. */
SCENE(signals)
{
	static char stack[32768];

	sigaltstack(&(stack_t){stack, 0, sizeof(stack)}, NULL);
	for (int round = 1; round <= 2; round++) {
		start_timer(on_timer, round == 2 ? SA_ONSTACK : 0, 50);
		while (signals_taken < 300 * round) {
			void *volatile memory = malloc(2000 + tiny(signals_taken) % 100);

			free(memory);
		}
	}
	start_timer(SIG_IGN, 0, 0);
	puts("done");
}

static void jump_out(int signal_number)
{
	signals_taken++;
	siglongjmp(escape, signal_number);
}

WHOLE static long spin(long value)
{
	AFTERWARDS();
	return value * 5 + 1;
}

SCENE(signals_that_never_return)
{
	if (!sigsetjmp(escape, 1))
		start_timer(jump_out, 0, 100);
	while (signals_taken < 200)
		spin(signals_taken);
	start_timer(SIG_IGN, 0, 0);
	printf("%ld\n", descend(100));
}

static void tidy_up(void *what)
{
	puts(what);
}

WHOLE static void wait_for_ever(pthread_barrier_t *started)
{
	COUNT();
	pthread_cleanup_push(tidy_up, "inner");
	pthread_barrier_wait(started);
	pause();
	pthread_cleanup_pop(0);
}

WHOLE static void *be_cancelled(void *started)
{
	COUNT();
	pthread_cleanup_push(tidy_up, "outer");
	wait_for_ever(started);
	pthread_cleanup_pop(0);
	return NULL;
}

SCENE(cancellation)
{
	pthread_barrier_t started;
	pthread_t thread;
	void *result;

	pthread_barrier_init(&started, NULL, 2);
	pthread_create(&thread, NULL, be_cancelled, &started);
	pthread_barrier_wait(&started);
	pthread_cancel(thread);
	pthread_join(thread, &result);
	printf("%d\n", result == PTHREAD_CANCELED);
}

extern const char __executable_start[], etext[];

/* Prints the frames that lie in this program. */
WHOLE static void look_back(int depth)
{
	void *frames[64];

	COUNT();
	if (depth)
		look_back(depth - 1);
	for (int i = 0, count = depth ? 0 : backtrace(frames, 64); i < count; i++)
		if ((char *)frames[i] >= __executable_start && (char *)frames[i] < etext)
			printf("%tx\n", (char *)frames[i] - __executable_start);
	AFTERWARDS();
}

WHOLE static const char *who_called(void)
{
	AFTERWARDS();
	return __builtin_return_address(0);
}

WHOLE static const char *pass_on(void)
{
	signals_taken++;
	return who_called();
}

WHOLE static void *find_next(const char *name)
{
	return dlsym(RTLD_NEXT, name);
}

SCENE(backtrace)
{
	look_back(5);
	printf("%tx %tx\n", who_called() - __executable_start, pass_on() - __executable_start);
	printf("%d\n", find_next("getpid") != NULL);
}

SCENE(errno)
{
	long changed = 0;

	for (int i = 1; i < 20000; i++) {
		*(volatile int *)&errno = i;
		tiny(i);
		changed += *(volatile int *)&errno != i;
	}
	printf("%ld\n", changed);
}
