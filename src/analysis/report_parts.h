/* Carries what one worker gathered to the worker that concludes the report. Both are this build,
 * and opened the same files; gt_query's `part` and `parts` gave each its own processes. */
#ifndef GT_ANALYSIS_REPORT_PARTS_H
#define GT_ANALYSIS_REPORT_PARTS_H

#include "analysis/report.h"

/* One direction of a stream. It moves exactly `size` bytes. */
struct gt_pipe {
	int (*move)(struct gt_pipe *pipe, void *bytes, size_t size, struct gt_error *err);
};

int gt_report_send(struct gt_report *report, struct gt_pipe *out, struct gt_error *err);
/* Taking the parts in their order gives what one worker would have gathered alone. */
int gt_report_absorb(struct gt_report *report, struct gt_pipe *in, struct gt_error *err);

#endif
