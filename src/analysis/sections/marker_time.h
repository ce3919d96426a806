/* The GPU time of each marker: the work that was launched while it was open. */
#ifndef GT_ANALYSIS_SECTIONS_MARKER_TIME_H
#define GT_ANALYSIS_SECTIONS_MARKER_TIME_H

#include "analysis/sections/totals.h"
#include "analysis/work.h"

struct gt_marker_thread {
	uint64_t credited_ns; /* The running sum. */
	uint64_t open_markers;
	int64_t marked_since;
	uint64_t launched_ns;
	uint64_t lent_ns; /* Launched outside its own markers, and inside another thread's. */
	bool runs_autograd;
	bool is_helper;
};

/* Zeroed is empty. Give it every marker, then the work. */
struct gt_marker_time {
	struct gt_sorter *by_time;
	/* While they are few: where markers begin and end. Launches between two neighbours are
	 * added up before sorting. */
	GT_ARRAY(struct gt_sort_key) edges;
	struct gt_launch_batch {
		uint32_t process;
		uint32_t thread; /* 0 while there is no batch. */
		int64_t launch;
		int64_t from;
		int64_t to;
		int64_t duration;
	} batch;
	GT_ARRAY(struct gt_marker_thread) threads;
};

/* `thread` is from gt_work_thread, and `row` an index into the markers' totals. */
int gt_marker_time_add_marker(struct gt_marker_time *time, const struct gt_event *marker,
			      uint32_t thread, size_t row, struct gt_error *err);
int gt_marker_time_note_autograd(struct gt_marker_time *time, uint32_t thread,
				 struct gt_error *err);
int gt_marker_time_add_work(struct gt_marker_time *time, const struct gt_work *work,
			    struct gt_error *err);
/* Sets each row's gpu_ns. */
int gt_marker_time_close(struct gt_marker_time *time, struct gt_totals *markers,
			 struct gt_error *err);
void gt_marker_time_finish(struct gt_marker_time *time);

#endif
