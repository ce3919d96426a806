/* Runs each recorded thread's tasks on a thread of its own, in an order that the program could have
 * had. Tasks are submitted in the tape's order, and one is held back only until:
 *
 *  - the earlier tasks on its stream, and on its event, have been handed to the back end;
 *  - the earlier waits of other threads have ended, since the program may have passed on what they
 *    learnt by means that the tape does not show. Two waits may overlap;
 *  - for what concerns a whole device or the host's memory, all earlier tasks have been run. */
#ifndef GT_REPLAY_THREADS_H
#define GT_REPLAY_THREADS_H

#include "replay/pass.h"

struct gt_threads *gt_threads_create(struct gt_pass *pass);
/* Drops the tasks that have not begun. Accepts NULL. */
void gt_threads_destroy(struct gt_threads *threads);

/* These return the first failure of any task so far. The task is copied. */
int gt_threads_submit(struct gt_threads *threads, const struct gt_task *task, struct gt_error *err);
int gt_threads_drain(struct gt_threads *threads, struct gt_error *err);
/* Until no wait or read-back is under way. */
int gt_threads_await_waits(struct gt_threads *threads, struct gt_error *err);

#endif
