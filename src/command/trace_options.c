#include "command/trace_options.h"

static void explain(const char *line)
{
	gt_cli_note("%s", line);
}

struct gt_inputs gt_cli_inputs(const struct gt_words *paths, const struct gt_words *offsets,
			       const struct gt_cut_options *cut, enum gt_common_clock clock)
{
	return (struct gt_inputs){
		.paths = paths->items,
		.path_count = paths->count,
		.offsets = offsets->items,
		.offset_count = offsets->count,
		.clock = cut->time ? GT_COMMON_CLOCK_REQUIRED : clock,
		.rereads = gt_cut_wanted(cut),
		.explain = explain,
	};
}
