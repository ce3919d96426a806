/* The options with which every command places traces on one clock, and selects a part. */
#ifndef GT_COMMAND_TRACE_OPTIONS_H
#define GT_COMMAND_TRACE_OPTIONS_H

#include "analysis/inputs.h"
#include "analysis/selection.h"
#include "command/command.h"

/* Rows for a command's options; `base` is the offset of a struct gt_cut_options in its settings. */
/* clang-format off */
#define GT_CUT_OPTION(base, name, value, help) \
	{#name, 0, GT_OPTION_TEXT, (base) + offsetof(struct gt_cut_options, name), value, help}

#define GT_STEP_OPTIONS(base) \
	GT_CUT_OPTION(base, steps, "A-B", "only these steps, counted from 0: 3, 3-5 or 1,4-6"), \
	GT_CUT_OPTION(base, marker, "REGEX", "the markers that match are the steps"), \
	GT_CUT_OPTION(base, by, "WHAT", "take steps from markers, graphs or kernels")

#define GT_CUT_OPTIONS(base) \
	GT_STEP_OPTIONS(base), \
	GT_CUT_OPTION(base, time, "A-B", "only this time after the first event: 1.5-2 or 20ms-")

/* `field` is the offset of a struct gt_words. */
#define GT_OFFSET_OPTION(field) \
	{"offset", 0, GT_OPTION_LIST, field, "FILE=TIME", "add this to a file's times: b.json=-1.5ms"}
/* clang-format on */

/* For gt_inputs_open. It explains on stderr, and a cut by time requires one clock. */
struct gt_inputs gt_cli_inputs(const struct gt_words *paths, const struct gt_words *offsets,
			       const struct gt_cut_options *cut, enum gt_common_clock clock);

#endif
