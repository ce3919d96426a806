/* system_scenes NAME ...: programs whose threads run and sleep in ways that the tests know. */
#include <errno.h>
#include <gputape/markers.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SPIN_NS 50000000
#define NAP_US 50000
#define HANDOVERS 30000

static void spin(void)
{
	struct timespec used = {0};

	while (used.tv_nsec < SPIN_NS && !used.tv_sec)
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
}

static void *spin_in_thread(void *name)
{
	prctl(PR_SET_NAME, name);
	spin();
	return NULL;
}

/* Two threads share one CPU, a child spins, and the main thread naps in a marker. */
static int busy(void)
{
	pthread_t first, second;
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	sched_setaffinity(0, sizeof(one), &one);
	pthread_create(&first, NULL, spin_in_thread, "first");
	pthread_create(&second, NULL, spin_in_thread, "second");
	pthread_join(first, NULL);
	pthread_join(second, NULL);
	if (fork() == 0) {
		spin_in_thread("child");
		_exit(0);
	}
	wait(NULL);
	gputape_push("nap");
	usleep(NAP_US);
	gputape_pop();
	return 0;
}

/* Switches very often. */
static int flood(void)
{
	int there[2], back[2];
	char byte = 0;

	if (pipe(there) || pipe(back))
		return 1;
	pid_t child = fork();

	for (int i = 0; i < HANDOVERS; i++)
		if (write(child ? there[1] : back[1], &byte, 1) != 1 ||
		    read(child ? back[0] : there[0], &byte, 1) != 1)
			break;
	if (child)
		wait(NULL);
	return 0;
}

/* Runs a command as a container's default profile would: without perf_event_open. */
static int confined(char **command)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = {sizeof(filter) / sizeof(*filter), filter};

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0)
		execv(command[0], command);
	perror("confined");
	return 1;
}

int main(int argc, char **argv)
{
	if (argc > 2 && strcmp(argv[1], "confined") == 0)
		return confined(argv + 2);
	return argc > 1 && strcmp(argv[1], "flood") == 0 ? flood() : busy();
}
