#include "cli/launching/supervise.h"

#include "base/clock.h"
#include "cli/command.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* timeout(1) and job schedulers signal a process and then its group, a moment apart. */
#define GROUP_SIGNAL_GRACE_NS (20 * GT_NS_PER_MS)

static void die_with(pid_t parent)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(1);
}

/* A signal that was sent to the whole group, as Ctrl-C is, has reached the program already. The
 * kernel does not say which those are, so an idle member of the group is asked. */
struct witness {
	pid_t pid;
	int socket;
};

static void bear_witness(int socket)
{
	struct timespec grace = gt_timespec(GROUP_SIGNAL_GRACE_NS);
	char number;

	/* Under another name, so that `pkill gputape` is not taken for a signal to the group. */
	prctl(PR_SET_NAME, "signal-witness");
	while (read(socket, &number, 1) == 1) {
		sigset_t wanted;

		sigemptyset(&wanted);
		sigaddset(&wanted, number);
		char seen = (char)(sigtimedwait(&wanted, NULL, &grace) == number);

		send(socket, &seen, 1, MSG_NOSIGNAL);
	}
	_exit(0);
}

static struct witness start_witness(void)
{
	pid_t parent = getpid();
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return (struct witness){-1, -1};
	pid_t pid = fork();

	if (pid == 0) {
		die_with(parent);
		close(ends[0]);
		bear_witness(ends[1]);
	}
	close(ends[1]);
	return (struct witness){pid, ends[0]};
}

static bool went_to_group(struct witness witness, int number)
{
	char byte = (char)number;

	return send(witness.socket, &byte, 1, MSG_NOSIGNAL) == 1 &&
	       read(witness.socket, &byte, 1) == 1 && byte;
}

static void dismiss(struct witness witness)
{
	if (witness.pid > 0) {
		kill(witness.pid, SIGKILL);
		waitpid(witness.pid, NULL, 0);
	}
	if (witness.socket >= 0)
		close(witness.socket);
}

/* Job control acts on the whole group, and this process must stop with it. */
static void forwarded_signals(sigset_t *set)
{
	sigfillset(set);
	sigdelset(set, SIGTSTP);
	sigdelset(set, SIGTTIN);
	sigdelset(set, SIGTTOU);
}

static int wait_forwarding(pid_t child, struct witness witness, const sigset_t *signals)
{
	const struct timespec at_once = {0};
	int status;

	while (waitpid(child, &status, WNOHANG) != child) {
		int number = sigwaitinfo(signals, NULL);
		sigset_t same;

		if (number <= 0 || number == SIGCHLD)
			continue;
		if (!went_to_group(witness, number) || getpgid(child) != getpgrp()) {
			kill(child, number);
			continue;
		}
		sigemptyset(&same);
		sigaddset(&same, number);
		sigtimedwait(&same, NULL, &at_once);
	}
	while (sigtimedwait(signals, NULL, &at_once) > 0)
		;
	return status;
}

int gt_supervise(const char *path, char **argv, const struct gt_supervision *steps)
{
	sigset_t signals, original;
	pid_t parent = getpid();

	forwarded_signals(&signals);
	sigprocmask(SIG_BLOCK, &signals, &original);
	/* While SIGCHLD is ignored, there is no status to wait for. */
	sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
	struct witness witness = start_witness();
	pid_t child = fork();

	if (child == 0) {
		die_with(parent);
		steps->prepare(steps->context);
		signal(SIGCHLD, on_child);
		sigprocmask(SIG_SETMASK, &original, NULL);
		execvp(path, argv);
		int cause = errno;

		gt_cli_error("cannot run %s: %s", argv[0], strerror(cause));
		_exit(cause == ENOENT ? 127 : 126);
	}
	int cause = errno, status = -1;

	if (child > 0) {
		steps->started(steps->context);
		status = wait_forwarding(child, witness, &signals);
	}
	dismiss(witness);
	sigprocmask(SIG_SETMASK, &original, NULL);
	errno = cause;
	return status;
}
