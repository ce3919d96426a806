/* How each thread's time divides into running, waiting for a CPU and sleeping. */
#ifndef GT_ANALYSIS_SECTIONS_THREAD_TIME_H
#define GT_ANALYSIS_SECTIONS_THREAD_TIME_H

#include "analysis/work.h"
#include "stream/catalog.h"

struct gt_thread_row {
	gt_name name;
	gt_name owner;
	uint32_t process;
	int64_t pid;
	int64_t thread;
	int64_t running_ns;
	int64_t preempted_ns;
	int64_t sleeping_ns; /* And waiting for a CPU after being woken. */
	int64_t preemptions;
	int64_t sleeps;
	int64_t migrations;
};

/* Zeroed is empty. */
struct gt_thread_time {
	GT_ARRAY(struct gt_thread_row) rows;

	struct gt_sorter *by_thread;
	struct gt_map position_by_thread;
};

/* Takes GT_EVENT_SCHEDULED. */
int gt_thread_time_add(struct gt_thread_time *time, const struct gt_catalog *catalog,
		       const struct gt_event *stretch, struct gt_error *err);
/* Fills the rows' figures. */
int gt_thread_time_sweep(struct gt_thread_time *time, struct gt_error *err);
/* Names the rows, and puts the busiest first. */
void gt_thread_time_close(struct gt_thread_time *time, struct gt_catalog *catalog);
void gt_thread_time_finish(struct gt_thread_time *time);

#endif
