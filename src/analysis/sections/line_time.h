/* Kernel time by the line of the user's own code that launched it. */
#ifndef GT_ANALYSIS_SECTIONS_LINE_TIME_H
#define GT_ANALYSIS_SECTIONS_LINE_TIME_H

#include "analysis/sections/totals.h"
#include "analysis/work.h"

/* Zeroed is empty. */
struct gt_line_time {
	struct gt_totals lines;

	struct gt_sorter *by_correlation;
	struct gt_map line_by_stacks;
};

/* Takes events with their details, and passes over all but launches and kernels. */
int gt_line_time_add(struct gt_line_time *time, struct gt_catalog *catalog,
		     const struct gt_event *event, struct gt_error *err);
/* Fills `lines`, and leaves them to be closed. */
int gt_line_time_join(struct gt_line_time *time, struct gt_catalog *catalog, struct gt_error *err);
void gt_line_time_finish(struct gt_line_time *time);

#endif
