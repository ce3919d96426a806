/* A source's events by start time, the longer of two first, with their arrows worked out. */
#ifndef GT_EXPORT_ORDERED_H
#define GT_EXPORT_ORDERED_H

#include "stream/source.h"

/* When GPU work starts, relative to its call. Clocks that disagree can put it first. */
enum gt_launch_order {
	GT_LAUNCH_UNLINKED,
	GT_LAUNCH_CALL_FIRST,
	GT_LAUNCH_WORK_FIRST, /* It is still running when the call starts. */
	GT_LAUNCH_WORK_OVER,  /* It has ended by then. */
};

/* Arrows are numbered from 1, and no two share a number. */
struct gt_links {
	/* The arrow that ends at this GPU work, or that this flow point belongs to. */
	uint64_t arrow;
	uint64_t order; /* Of GPU work: a gt_launch_order. */
	/* A call's arrows are consecutive; those to work that came first are numbered apart. */
	uint64_t first_arrow;
	uint64_t arrows;
	uint64_t first_early_arrow;
	uint64_t early_arrows;
	/* Of linked work: its call. */
	uint64_t call_name;
	uint64_t call_duration;
	uint64_t copies; /* Of a call: how many copies it caused. */
};

/* Linked work has GT_EVENT_HAS_LAUNCH. */
struct gt_linked_event {
	struct gt_event event;
	struct gt_links links;
};

struct gt_ordered;

/* Reads the whole source, so its catalog is whole on return. */
struct gt_ordered *gt_ordered_create(struct gt_source *source, struct gt_error *err);
/* The earliest start; 0 when there are no events. */
int64_t gt_ordered_start(const struct gt_ordered *ordered);
/* For each process, whether it has any event that is not the scheduler's. */
const bool *gt_ordered_busy_processes(const struct gt_ordered *ordered);
/* Returns 1 with an event that the caller may change and that lasts until the next call, 0 at
 * the end, or -1. */
int gt_ordered_next(struct gt_ordered *ordered, struct gt_linked_event **next,
		    struct gt_error *err);
/* Accepts NULL. */
void gt_ordered_destroy(struct gt_ordered *ordered);

#endif
