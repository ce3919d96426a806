/* HIP_HRR_ variables as options. A value that makes no sense is ignored, with a warning. */
#ifndef GT_COMPAT_HRR_VARIABLES_H
#define GT_COMPAT_HRR_VARIABLES_H

#include "replay/replay.h"

/* The manual promises these to native commands too. The first go in before the command line is
 * parsed; the second override it, as in hrr-playback. */
void gt_hrr_apply_defaults(struct gt_replay_options *options);
void gt_hrr_apply_overrides(struct gt_replay_options *options);

/* Where `record` writes without -o, or NULL. */
const char *gt_hrr_take_capture_folder(void);

/* hrr-playback's own tolerance, and when it gives up. */
void gt_hrr_apply_checks(struct gt_replay_options *options);

#endif
