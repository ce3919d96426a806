/* Running the programs that are installed beside the runtime, unseen by the traced program. */
#ifndef GT_RUNTIME_HELPER_H
#define GT_RUNTIME_HELPER_H

#include <limits.h>

/* The path of a file in the runtime's folder, whether or not it is there. */
void gt_helper_path(const char *name, char path[PATH_MAX]);

/* Waits for it, and returns its exit status: 127 if it did not start, 128 if a signal ended it.
 * Its standard output and error go to `output`, or nowhere if that is -1. The program gets no
 * SIGCHLD and no child. */
int gt_helper_run(char *const *argv, char *const *environment, int output);

#endif
