/* `--system`: when the threads of every program that this process goes on to start ran. */
#ifndef GT_HOST_SYSTEM_SYSTEM_H
#define GT_HOST_SYSTEM_SYSTEM_H

#include "base/error.h"

struct gt_system;

/* Writes a file for each process into the tape's `folder`. NULL when the kernel will not tell. */
struct gt_system *gt_system_start(const char *folder, struct gt_error *err);
/* Starts a thread that empties the kernel's buffers. Without it, what overflows counts as lost. */
int gt_system_follow(struct gt_system *system, struct gt_error *err);
/* Writes the rest, and frees it. Accepts NULL. */
int gt_system_stop(struct gt_system *system, struct gt_error *err);

#endif
