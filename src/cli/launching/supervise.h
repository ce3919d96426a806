#ifndef GT_CLI_LAUNCHING_SUPERVISE_H
#define GT_CLI_LAUNCHING_SUPERVISE_H

struct gt_supervision {
	void (*prepare)(const void *context); /* In the child, before exec. */
	/* In this process, after the last fork. Threads start here and no sooner: a lock that one
	 * held at the fork would stay locked in the child. */
	void (*started)(const void *context);
	const void *context;
};

/* Runs the program at `path` as a child that gets the signals sent to this process, and dies with
 * it. Returns the status from waitpid, or -1 with errno. */
int gt_supervise(const char *path, char **argv, const struct gt_supervision *steps);

#endif
