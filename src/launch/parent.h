/* Runs a program as a child, for a command that must still be there when the program has ended. */
#ifndef GT_LAUNCH_PARENT_H
#define GT_LAUNCH_PARENT_H

#include <sys/types.h>

struct gt_parent_steps {
	int (*exec)(
		void *context); /* In the child. Returns only with the exit status of a failure. */
	/* In this process, after the last fork and before `exec`. Threads start here and no sooner:
	 * a lock that one held at the fork would stay locked in the child. */
	void (*forked)(void *context, pid_t child);
	int (*tend)(
		void *context); /* While it runs. Returns the milliseconds until it is due again. */
	void *context;
};

/* The child gets the signals that are sent to this process, and dies with it; orphans are reaped.
 * Returns the status from waitpid, or -1 with errno. Every signal is left blocked. */
int gt_parent_run(const struct gt_parent_steps *child);

#endif
