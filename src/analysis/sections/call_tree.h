/* Each thread's call tree: from its profile, or from how its functions nest in time. */
#ifndef GT_ANALYSIS_SECTIONS_CALL_TREE_H
#define GT_ANALYSIS_SECTIONS_CALL_TREE_H

#include "analysis/sections/totals.h"
#include "stream/profile.h"
#include "stream/source.h"

struct gt_call_node {
	struct gt_tree_place place;
	gt_name name;
	uint32_t process;
	int64_t pid;
	int64_t thread;
	int64_t parent; /* Its row, or GT_UNKNOWN. */
	int64_t count;
	int64_t own_total_ns; /* Of the calls that ended. */
	int64_t total_ns;     /* At least its children's, for a call that did not. */
	int64_t self_ns;
	int64_t mean_ns;
	int64_t min_ns;
	int64_t max_ns;
	int64_t deviation_ns;
	int64_t measures[GT_MEASURES]; /* Inclusive; GT_UNKNOWN when not taken. */
	double squares;
};

/* Zeroed is empty. */
struct gt_call_tree {
	/* By thread; each row is followed by its children, the largest first. */
	GT_ARRAY(struct gt_call_node) rows;
	int64_t thread_count;
};

const struct gt_call_tree *gt_call_tree_of(const struct gt_report *report);

#endif
