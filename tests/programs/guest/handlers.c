/* Programs whose signal handlers do what a tracer fears. */
#include "guest.h"

#include <setjmp.h>
#include <sys/mman.h>
#include <sys/time.h>

#define TICKS 400

static volatile long ticks, rounds;
static sigjmp_buf back;

static void tick_every(long microseconds)
{
	struct timeval period = {0, microseconds};

	setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL);
}

static void stop_and_tell(void)
{
	signal(SIGALRM, SIG_IGN);
	printf("%ld %ld\n", ticks, rounds);
}

static void tick(int number)
{
	(void)number;
	one_of_each("tick");
	ticks++;
}

static void tick_once(int number)
{
	sysv_signal(number, tick_once);
	tick(number);
	ualarm(100, 0);
}

static void tick_with_info(int number, siginfo_t *info, void *context)
{
	CHECK(info->si_signo == SIGALRM && info->si_code == SI_KERNEL && context);
	tick(number);
}

static void interrupts(void)
{
	static char stack[32768];

	sigaltstack(&(stack_t){stack, 0, sizeof(stack)}, NULL);
	if (!strcmp(argument, "sysv_signal")) {
		sysv_signal(SIGALRM, tick_once);
		ualarm(100, 0);
	} else {
		if (!strcmp(argument, "signal"))
			signal(SIGALRM, tick);
		else
			sigaction(SIGALRM,
				  &(struct sigaction){.sa_sigaction = tick_with_info,
						      .sa_flags = SA_SIGINFO | SA_ONSTACK},
				  NULL);
		tick_every(300);
	}
	for (; ticks < TICKS; rounds++)
		one_of_each("round");
	sigset_t alarms = {{1 << (SIGALRM - 1)}};

	sigprocmask(SIG_BLOCK, &alarms, NULL);
	stop_and_tell();
}

static void jump_back(int number)
{
	(void)number;
	ticks++;
	siglongjmp(back, 1);
}

static void jumps(void)
{
	clFlush(NULL);
	signal(SIGALRM, jump_back);
	if (!sigsetjmp(back, 1))
		tick_every(300);
	for (; ticks < TICKS; rounds++)
		clFlush(NULL);
	stop_and_tell();
	for (int i = 0; i < 1000; i++)
		clFinish(NULL);
	ranges(100000);
}

static void clean_up(void)
{
	clFinish(NULL);
	gputape_mark("clean up");
}

static void leave(int number)
{
	if (!strcmp(argument, "exit"))
		exit(7);
	if (!strcmp(argument, "_exit"))
		clean_up(), _exit(7);
	if (!strcmp(argument, "exec"))
		clean_up(), execl("/bin/sh", "sh", "-c", "exit 7", NULL);
	/* The child goes back into whatever was interrupted. */
	if (!fork()) {
		ticks = number;
		return;
	}
	CHECK(wait(&number) > 0 && WIFEXITED(number));
	_exit(WEXITSTATUS(number));
}

static void ends(void)
{
	cl_platform_id platform;
	size_t size;

	one_of_each("round");
	clGetPlatformIDs(1, &platform, NULL);
	atexit(clean_up);
	signal(SIGALRM, leave);
	ualarm(1000 + getpid() % 97 * 50, 0);
	while (!ticks) {
		one_of_each("round");
		clGetPlatformInfo(platform, CL_PLATFORM_NAME, 0, NULL, &size);
	}
	exit(7);
}

static void mark_and_leave(int number)
{
	gputape_mark("first");
	clFlush(NULL);
	exit(number);
}

/* The tape is made and closed on a stack that has little more than the kernel's frame. */
static void small_stack(void)
{
	size_t size = (size_t)sysconf(_SC_MINSIGSTKSZ) + 8192;
	char *room =
		mmap(NULL, size + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	mprotect(room, 4096, PROT_NONE);
	sigaltstack(&(stack_t){room + 4096, 0, size}, NULL);
	sigaction(SIGUSR1,
		  &(struct sigaction){.sa_handler = mark_and_leave, .sa_flags = SA_ONSTACK}, NULL);
	raise(SIGUSR1);
}

static char *guarded;

static void unguard(int number)
{
	tick(number);
	mprotect(guarded, 1, PROT_READ);
}

static void faults(void)
{
	guarded = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	strcpy(guarded, "guarded");
	mprotect(guarded, 1, PROT_NONE);
	signal(SIGSEGV, unguard);
	gputape_end(gputape_start(guarded));
	one_of_each("round");
}

static void *see_own_handlers(void *unused)
{
	struct sigaction seen, given = {.sa_sigaction = tick_with_info,
					.sa_mask = {{1 << (SIGHUP - 1)}},
					.sa_flags = SA_SIGINFO | SA_RESETHAND};

	CHECK(signal(SIGUSR1, tick) == SIG_DFL && signal(SIGUSR1, leave) == tick);
	CHECK(!sigaction(SIGUSR1, &given, &seen) && seen.sa_handler == leave);
	CHECK(seen.sa_flags & SA_RESTART && !(seen.sa_flags & SA_SIGINFO));
	if (!vfork())
		signal(SIGUSR1, tick), _exit(0);
	CHECK(!sigaction(SIGUSR1, NULL, &seen) && seen.sa_sigaction == tick_with_info);
	CHECK(seen.sa_flags & SA_RESETHAND && sigismember(&seen.sa_mask, SIGHUP));
	CHECK(signal(SIGUSR1, SIG_IGN) == seen.sa_handler && signal(SIGUSR1, tick) == SIG_IGN);
	CHECK(signal(SIGKILL, tick) == SIG_ERR && sigaction(NSIG, &given, NULL) && errno == EINVAL);
	return unused;
}

static void looks(void)
{
	in_thread(see_own_handlers);
}

int main(int argc, char **argv)
{
	SCENE(interrupts);
	SCENE(jumps);
	SCENE(ends);
	SCENE(small_stack);
	SCENE(faults);
	SCENE(looks);
	return 2;
}
