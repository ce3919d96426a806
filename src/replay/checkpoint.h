/* Lets many experiments near the end of a long recording share the work before them.
 *
 * One round saves all memory before some step, as a journal counts them. Later ones make only the
 * definitions up to there, and then restore it. */
#ifndef GT_REPLAY_CHECKPOINT_H
#define GT_REPLAY_CHECKPOINT_H

#include "replay/pass.h"

/* Zeroed is none. */
struct gt_checkpoint {
	size_t step;
	int file;	  /* Open while `step` is not 0. */
	bool is_declined; /* It would not save time, or cannot be made. */
};

/* As gt_pass_round, for an inspector that runs in order, has only `before` and `after`, and ends
 * the round at the step `last`. Before `first` it leaves memory alone, but for the same calls to
 * gt_pass_fill in every round. It uses and moves the pass's checkpoint, if that is not NULL. A pass
 * with conditions must keep its path. */
int gt_checkpoint_round(struct gt_pass *pass, size_t first, size_t last,
			const struct gt_inspector *inspector, void *inspection);
void gt_checkpoint_finish(struct gt_checkpoint *checkpoint);

/* A checkpoint lacks what kernels allocate themselves. Returns whether that may be why a pass
 * failed, and then no later one keeps any. */
bool gt_checkpoint_give_up(const struct gt_pass_progress *progress);

#endif
