#ifndef GT_RUNTIME_HANDOVER_H
#define GT_RUNTIME_HANDOVER_H

/* The last thing that a process does before it exits. It returns unless this is the process that
 * gputape became. Safe in a signal handler and after vfork. */
void gt_handover(int status);

#endif
