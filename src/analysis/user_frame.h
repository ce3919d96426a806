/* Picks, from a launch's stacks, the frame that the user wrote. */
#ifndef GT_ANALYSIS_USER_FRAME_H
#define GT_ANALYSIS_USER_FRAME_H

#include "base/names.h"

/* The innermost Python frame outside installed packages, or else the innermost native frame outside
 * libraries. Empty when there is neither. */
struct gt_text gt_user_frame(struct gt_text python_stack, struct gt_text native_stack);

#endif
