/* What changed between two traces, name by name and step by step. */
#ifndef GT_ANALYSIS_DIFF_H
#define GT_ANALYSIS_DIFF_H

#include "analysis/findings/findings.h"
#include "analysis/sections/operator_time.h"

enum gt_side {
	GT_BEFORE,
	GT_AFTER,
	GT_SIDES
};

struct gt_change {
	gt_name name;
	gt_name process; /* Of a step, as is `index`. */
	int64_t index;
	int64_t count[GT_SIDES];    /* For a step, its kernels. */
	int64_t total_ns[GT_SIDES]; /* For a step, its wall time; for an operator, its GPU time. */
	int64_t mean_ns[GT_SIDES];
	int64_t gpu_ns[GT_SIDES];
	int64_t change_ns;
	double change; /* As a share of the time before. */
	double mean_change;
	bool estimated;
	int64_t error_ns; /* Of the change. */
};

struct gt_changes {
	GT_ARRAY(struct gt_change) rows; /* The largest change, either way, first. */
	struct gt_change all;
};

/* One kind of finding that either trace has. */
struct gt_finding_change {
	gt_name key;
	gt_name status; /* "new", "gone" or "both". */
	gt_name summary;
	gt_name text; /* This and the next two are B's, unless it is gone. */
	gt_name place;
	gt_name remedy;
	int64_t gain_ns[GT_SIDES]; /* 0 on the side that lacks it. */
	int64_t change_ns;
};

/* The time of a step, its GPU time, the time from step to step, and all GPU time. */
#define GT_VERDICTS 4

#define GT_NOTHING_TO_JUDGE                                                                        \
	"the runs have no steps in common, and no complete GPU times; mark the steps, or name "    \
	"them with --marker"

/* One figure for each whole run, and whether it got worse. */
struct gt_verdict {
	gt_name key;
	gt_name name;
	int64_t ns[GT_SIDES];
	double change;
	double noise; /* A change up to this may be chance. Both are shares of A. */
	bool failed;
};

/* Its names are in the catalog of the first trace. */
struct gt_diff {
	double fail_above; /* A share, or NaN for no limit. The caller sets it, and zeroes the rest.
			    */
	bool failed;
	struct gt_verdict verdicts[GT_VERDICTS]; /* Those that both traces give. */
	size_t verdict_count;
	struct gt_changes places[GT_GROUPINGS]; /* Empty unless both traces have them. */
	struct gt_finding_change findings[GT_FINDING_KINDS]; /* What got worst comes first. */
	size_t finding_count;
	bool findings_known;
	bool steps_guessed;
	bool complete;					 /* Both traces are. */
	struct gt_changes totals[GT_EVENT_FUNCTION + 1]; /* By kind. */
	struct gt_changes steps;			 /* `all` has their counts and medians. */
};

/* The reports were made for GT_FOR_DIFF. Call gt_diff_finish after it, whatever it returns. */
int gt_diff_make(struct gt_diff *diff, const struct gt_report reports[GT_SIDES],
		 struct gt_error *err);
/* The part of that which fills the verdicts, in diff_verdicts.c. False when out of memory. */
bool gt_diff_judge(struct gt_diff *diff, const struct gt_report reports[GT_SIDES]);
/* The tables point into the diff. */
void gt_diff_write(struct gt_document *document, const struct gt_diff *diff);
void gt_diff_finish(struct gt_diff *diff);

#endif
