/* Divides a gap in a GPU's work among its causes, by what the host did in it. */
#ifndef GT_ANALYSIS_SECTIONS_IDLE_CAUSES_H
#define GT_ANALYSIS_SECTIONS_IDLE_CAUSES_H

#include "analysis/work.h"

#define GT_REMEMBERED_CALLS 256

enum gt_idle_cause {
	GT_IDLE_HOST,	 /* The host was busy with something else. */
	GT_IDLE_SYNC,	 /* It was waiting for the GPU, or catching up after that. */
	GT_IDLE_COPY,	 /* It was in a call that copies. */
	GT_IDLE_LAUNCH,	 /* The next work had been launched, and had not started. */
	GT_IDLE_UNKNOWN, /* The trace lacks the launch. */
	GT_IDLE_CAUSES
};

/* The latest calls of a work queue that were waits, copies or MPI. Zeroed is empty. */
struct gt_call_history {
	struct gt_work calls[GT_REMEMBERED_CALLS];
	size_t count;
};

static inline void gt_call_history_add(struct gt_call_history *history, const struct gt_work *call)
{
	history->calls[history->count++ % GT_REMEMBERED_CALLS] = *call;
}

/* What ran before a gap. */
struct gt_last_work {
	int64_t launch;
	uint32_t thread;
	bool reads_back;
};

struct gt_idle_gap {
	int64_t from;
	int64_t to;
	const struct gt_last_work *last;
	const struct gt_work *next; /* What ends it; NULL at the end of a cut. */
};

void gt_idle_gap_explain_calls(const struct gt_idle_gap *gap, const struct gt_call_history *history,
			       int64_t causes[GT_IDLE_CAUSES]);

/* Adds the gap's length to `causes`. The history holds the calls that ended before the gap did. */
static inline void gt_idle_gap_explain(struct gt_idle_gap gap,
				       const struct gt_call_history *history,
				       int64_t causes[GT_IDLE_CAUSES])
{
	/* Most gaps end with a kernel, and have none of those calls in them. */
	if (!gap.next || gap.next->launch_state != GT_LAUNCH_KNOWN ||
	    gap.next->kind == GT_EVENT_COPY ||
	    (history->count &&
	     history->calls[(history->count - 1) % GT_REMEMBERED_CALLS].end >= gap.from)) {
		gt_idle_gap_explain_calls(
			&(struct gt_idle_gap){gap.from, gap.to, gap.last, gap.next}, history,
			causes);
		return;
	}
	int64_t launch = GT_MIN(GT_MAX(gap.next->launch, gap.from), gap.to);

	causes[GT_IDLE_HOST] += launch - gap.from;
	causes[GT_IDLE_LAUNCH] += gap.to - launch;
}

#endif
