/* How `gputape replay` tells its result. */
#ifndef GT_REPLAY_REPORT_H
#define GT_REPLAY_REPORT_H

#include "replay/recording.h"

/* Prints the result, as text or JSON, and returns the exit status. `began` is on the monotonic
 * clock. */
int gt_cli_report_replay(struct gt_recording *recording, const struct gt_replay_options *options,
			 const struct gt_replay_result *result, bool json, int64_t began);

#endif
