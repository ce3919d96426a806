#ifndef GT_CLI_LAUNCHING_SUPERVISE_H
#define GT_CLI_LAUNCHING_SUPERVISE_H

/* Runs the program at `path` as a child that gets the signals sent to this process, and dies with
 * it. `prepare` runs in the child before exec. Returns the status from waitpid, or -1 with errno.
 */
int gt_supervise(const char *path, char **argv, void (*prepare)(const void *context),
		 const void *context);

#endif
