/* `--system`: when the threads of a program and its children ran. */
#ifndef GT_HOST_SYSTEM_SYSTEM_H
#define GT_HOST_SYSTEM_SYSTEM_H

#include "base/error.h"

#include <sys/types.h>

struct gt_system;

/* Watches `pid` from its next exec on, with a thread that writes a file for each process into the
 * tape's `folder`. NULL when the kernel refuses. */
struct gt_system *gt_system_start(pid_t pid, const char *folder, struct gt_error *err);
/* Writes the rest, and frees it. Accepts NULL. */
int gt_system_stop(struct gt_system *system, struct gt_error *err);

#endif
