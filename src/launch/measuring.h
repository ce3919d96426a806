/* The launcher's share of counters and PC sampling: whatever can be found wrong before the program
 * runs is found here. */
#ifndef GT_LAUNCH_MEASURING_H
#define GT_LAUNCH_MEASURING_H

#include "launch/launch.h"

/* Whether any of those options was given. */
bool gt_launch_measures(const struct gt_launch *launch);

/* Checks the options, and leaves the counters as a list of names. */
int gt_launch_measuring_resolve(struct gt_launch *launch, struct gt_error *err);
/* Then this asks whether the GPU can measure them. */
int gt_launch_measuring_check_gpu(const struct gt_launch *launch, struct gt_error *err);

#endif
