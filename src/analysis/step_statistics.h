/* The median and the extremes of measured steps, and which of them are slow. */
#ifndef GT_ANALYSIS_STEP_STATISTICS_H
#define GT_ANALYSIS_STEP_STATISTICS_H

#include "analysis/steps.h"

int gt_steps_compare(struct gt_steps *steps, struct gt_error *err);

/* A step that takes this many times the median does something that the others do not. */
#define GT_UNUSUAL_STEP 1.5

/* How many steps apart the slowest ones are, if `fewest` or more are unusual and evenly spaced; or
 * else 1. `room` is for as many values again. */
size_t gt_period_of_slow_steps(const double *lengths, size_t count, size_t fewest, double *room);

#endif
