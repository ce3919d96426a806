/* Runs passes in a child process, so that this one outlives a fault and can stop a hang. */
#ifndef GT_REPLAY_CHILD_H
#define GT_REPLAY_CHILD_H

#include "replay/pass.h"

/* Like gt_pass_run. A death or a hang becomes the outcome on the progress. */
void gt_child_run(const struct gt_replay_plan *plan, const struct gt_pass_setup *setup,
		  struct gt_pass_progress *progress);

#endif
