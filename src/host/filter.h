/* Which functions are traced, and what is kept of them. The commands, the patcher and the runtime
 * pass this along as GPUTAPE_ variables; docs/tracing/functions.md lists them. */
#ifndef GT_HOST_FILTER_H
#define GT_HOST_FILTER_H

#include "base/buffer.h"
#include "base/pattern.h"

struct gt_function_filter {
	struct gt_pattern include;
	struct gt_pattern exclude;
	struct gt_pattern module_include;
	struct gt_pattern module_exclude;
	uint64_t min_size;
	uint64_t min_size_with_loop;
	bool allow_overlapping;
};

/* Reads the environment. Call gt_function_filter_finish whatever it returns. */
int gt_function_filter_init(struct gt_function_filter *filter, struct gt_error *err);
void gt_function_filter_finish(struct gt_function_filter *filter);

#endif
