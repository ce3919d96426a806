/* Names work on two streams that uses the same memory with no wait in between. Both functions make
 * more rounds for a settled study, and return as a pass's functions do. */
#ifndef GT_REPLAY_STREAM_RACE_H
#define GT_REPLAY_STREAM_RACE_H

#include "replay/noise.h"

/* For a read-back that differs, though no kernel varies while one stream runs at a time. If it is
 * then another than at full speed, a wait is missing. Otherwise one may be. */
int gt_stream_race_explain(struct gt_pass *pass, const struct gt_noise_study *study,
			   struct gt_difference place);
/* Where the culprit's rounding explains the first read-back that varies, a race may spoil another.
 * Changes the result only if it finds one. */
int gt_stream_race_look_further(struct gt_pass *pass, const struct gt_noise_study *study);

#endif
