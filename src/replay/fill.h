/* Fills memory whose content means nothing to a sound program, for inspectors that are `in_order`.
 * These return as a pass's functions do. */
#ifndef GT_REPLAY_FILL_H
#define GT_REPLAY_FILL_H

#include "replay/pass.h"

/* Whether a live tensor's padding means nothing, and the rest before and after its life. */
bool gt_tensor_may_be_filled(const struct gt_op_walk *walk, const struct gt_tensor *tensor);

/* After all work so far, repeats the low `width` bytes of `pattern` in the aligned part of a range.
 * The width is 1 or 2. */
int gt_pass_fill(struct gt_pass *pass, struct gt_range range, uint16_t pattern, size_t width);

/* An inspector's `after`, which gives each new tensor zeros. */
int gt_pass_clear_new_tensor(struct gt_pass *pass, const struct gt_op *op);

#endif
