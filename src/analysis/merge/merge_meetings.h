/* Corrects the machines of an MPI job, which were aligned by their real-time clocks, by what their
 * meetings prove: no rank left one before every other had entered it. */
#ifndef GT_ANALYSIS_MERGE_MERGE_MEETINGS_H
#define GT_ANALYSIS_MERGE_MERGE_MEETINGS_H

#include "analysis/merge/merge_clocks.h"

/* Moves parts that have been placed, and explains how. `part_of` is by process. */
int gt_merge_by_meetings(struct gt_source *input, struct gt_merge_part *parts, size_t count,
			 const size_t *part_of, const struct gt_merge_options *options,
			 struct gt_error *err);

#endif
