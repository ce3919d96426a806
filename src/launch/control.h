/* The launcher's share of control, the call log and tools: whatever can be found wrong before the
 * program runs is found here. */
#ifndef GT_LAUNCH_CONTROL_H
#define GT_LAUNCH_CONTROL_H

#include "launch/launch.h"

/* Checks the options, and replaces filters by names and tools by absolute paths. Those last until
 * the next call. */
int gt_launch_control_resolve(struct gt_launch *launch, struct gt_error *err);

/* In the child that is about to become the program. */
void gt_launch_control_export(const struct gt_launch *launch);
/* The part of that which does not depend on the process. */
void gt_launch_export_sdk_library(const struct gt_launch *launch);

#endif
