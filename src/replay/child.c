#include "replay/child.h"

#include "base/clock.h"
#include "base/progress.h"
#include "base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define POLL_NS (50 * GT_NS_PER_MS)
/* A longer gap between polls means that both processes were suspended, and counts as this. */
#define GAP_LIMIT_NS (4 * POLL_NS)

static const int fault_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};

static bool is_fault_signal(int number)
{
	for (size_t i = 0; i < GT_COUNT_OF(fault_signals); i++)
		if (number == fault_signals[i])
			return true;
	return false;
}

static _Noreturn void run_child(const struct gt_replay_plan *plan,
				const struct gt_pass_setup *setup,
				struct gt_pass_progress *progress, pid_t parent)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(1);
	/* A fault is expected here, and is the parent's to report. */
	setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
	for (size_t i = 0; i < GT_COUNT_OF(fault_signals); i++)
		signal(fault_signals[i], SIG_DFL);
	gt_pass_run(plan, setup, progress);
	exit(0); /* Not _exit: a tracer finishes its output in an exit handler. */
}

static int64_t watchdog_ns(const struct gt_replay_plan *plan)
{
	return GT_MIN(plan->options->watchdog_ms, INT64_MAX / GT_NS_PER_MS) * GT_NS_PER_MS;
}

/* A bar would get in the way of the child's own lines. */
static bool may_show_progress(const struct gt_replay_options *options)
{
	const struct gt_replay_listener *listener = &options->listener;

	return !listener->operation && !listener->launching && !listener->syncing &&
	       !options->progress_kernels && !options->progress_ns;
}

/* Returns false if the child has hung, and true once it has ended. `signals` holds SIGCHLD. */
static bool await_end(const struct gt_replay_plan *plan, pid_t child,
		      const struct gt_pass_progress *progress, const sigset_t *signals, int *status)
{
	int64_t limit_ns = watchdog_ns(plan), stalled_ns = 0, polled = gt_clock_monotonic();
	struct timespec pause = gt_timespec(limit_ns ? GT_MIN(limit_ns / 8, POLL_NS) : POLL_NS);
	uint64_t heartbeats = 0;

	while (waitpid(child, status, WNOHANG) == 0) {
		if (limit_ns && stalled_ns >= limit_ns)
			return false;
		if (may_show_progress(plan->options))
			gt_progress_report("replaying", NULL, progress->index,
					   plan->operation_count);
		sigtimedwait(signals, NULL, &pause);
		int64_t now = gt_clock_monotonic();

		stalled_ns += GT_MIN(now - polled, GAP_LIMIT_NS);
		polled = now;
		if (progress->watchdog_paused || progress->heartbeats != heartbeats)
			stalled_ns = 0;
		heartbeats = progress->heartbeats;
	}
	return true;
}

/* Returns true if the child ended by itself. */
static bool watch(const struct gt_replay_plan *plan, pid_t child,
		  const struct gt_pass_progress *progress, int *status)
{
	sigset_t signals, before;

	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	pthread_sigmask(SIG_BLOCK, &signals, &before);
	bool ended = await_end(plan, child, progress, &signals, status);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	gt_progress_end();
	if (!ended) {
		kill(child, SIGKILL);
		while (waitpid(child, status, 0) < 0 && errno == EINTR)
			continue;
	}
	return ended;
}

static void explain_death(struct gt_pass_progress *progress, int status)
{
	struct gt_replay_result *result = &progress->result;
	int number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;

	result->outcome =
		is_fault_signal(number) && (progress->in_flight || !progress->watchdog_paused)
			? GT_OUTCOME_FAULT
			: GT_OUTCOME_ERROR;
	if (!number)
		gt_error_set(&result->message,
			     "the driver ended the replay with status %d at operation %" PRIu64,
			     WEXITSTATUS(status), progress->index);
	else if (result->outcome == GT_OUTCOME_FAULT)
		gt_error_set(&result->message, "the replaying process died of signal %d (%s)",
			     number, strsignal(number));
	else
		gt_error_set(&result->message,
			     "the replaying process died of signal %d (%s) at operation %" PRIu64
			     "%s",
			     number, strsignal(number), progress->index,
			     number == SIGKILL ? "; this machine may be out of memory" : "");
}

/* A faulty kernel in the child may have written over the shared memory. */
static void sanitize(const struct gt_replay_plan *plan, struct gt_pass_progress *progress)
{
	struct gt_replay_result *result = &progress->result;

	result->message.message[sizeof(result->message.message) - 1] = '\0';
	result->device[sizeof(result->device) - 1] = '\0';
	if ((unsigned)result->outcome > GT_OUTCOME_DIVERGED ||
	    (result->outcome == GT_OUTCOME_FOUND && !plan->options->search))
		result->outcome = GT_OUTCOME_FAULT;
}

void gt_child_run(const struct gt_replay_plan *plan, const struct gt_pass_setup *setup,
		  struct gt_pass_progress *progress)
{
	struct gt_pass_progress *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
					       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t parent = getpid(), child = -1;
	int status = 0;

	signal(SIGCHLD, SIG_DFL);
	fflush(NULL);
	if (shared != MAP_FAILED) {
		memcpy(shared, progress, sizeof(*progress));
		child = fork();
	}
	if (child == 0)
		run_child(plan, setup, shared, parent);
	if (child < 0) {
		progress->result.outcome = GT_OUTCOME_ERROR;
		gt_error_set(&progress->result.message,
			     "cannot start a process: %s; try --in-process", strerror(errno));
	} else {
		bool ended = watch(plan, child, shared, &status);

		memcpy(progress, shared, sizeof(*progress));
		sanitize(plan, progress);
		if (!progress->returned && ended) {
			explain_death(progress, status);
		} else if (!progress->returned) {
			progress->result.outcome = GT_OUTCOME_HANG;
			gt_error_set(&progress->result.message,
				     "a wait for the device took over %s",
				     gt_label_duration(watchdog_ns(plan)).text);
		}
	}
	if (shared != MAP_FAILED)
		munmap(shared, sizeof(*shared));
}
