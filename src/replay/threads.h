/* Runs each recorded thread's tasks on a thread of its own, in an order that the program could have
 * had. Tasks are submitted in the tape's order, and one is held back only until:
 *
 *  - the earlier tasks on its stream, and on its event, have been handed to the back end;
 *  - the earlier waits of other threads have ended, since the program may have passed on what they
 *    learnt by means that the tape does not show. Two waits may overlap;
 *  - for what concerns a whole device or the host's memory, all earlier tasks have been run.
 *
 * Only the pass's thread calls these functions. */
#ifndef GT_REPLAY_THREADS_H
#define GT_REPLAY_THREADS_H

#include "replay/pass.h"

struct gt_threads *gt_threads_create(struct gt_pass *pass);
/* Drops the tasks that have not begun. Accepts NULL. */
void gt_threads_destroy(struct gt_threads *threads);

/* These return the first failure of any task so far. The task is copied. */
int gt_threads_submit(struct gt_threads *threads, const struct gt_task *task, struct gt_error *err);
/* Until all tasks are done, or only all waits and read-backs. Accepts NULL. */
int gt_threads_await(struct gt_threads *threads, bool only_waits, struct gt_error *err);

#endif
