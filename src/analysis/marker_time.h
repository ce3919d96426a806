/* The GPU time of each marker: the work that was launched while it was open. */
#ifndef GT_ANALYSIS_MARKER_TIME_H
#define GT_ANALYSIS_MARKER_TIME_H

#include "analysis/totals.h"
#include "analysis/work.h"

/* Zeroed is empty. Give it every marker, then the work. */
struct gt_marker_time {
	struct gt_sorter *by_time;
	bool any_work;
};

/* `thread` is from gt_work_thread, and `row` an index into the markers' totals. */
int gt_marker_time_add_marker(struct gt_marker_time *time, const struct gt_event *marker,
			      uint32_t thread, size_t row, struct gt_error *err);
int gt_marker_time_add_work(struct gt_marker_time *time, const struct gt_work *work,
			    struct gt_error *err);
/* Sets each row's gpu_ns. */
int gt_marker_time_close(struct gt_marker_time *time, struct gt_totals *markers,
			 struct gt_error *err);
void gt_marker_time_finish(struct gt_marker_time *time);

#endif
