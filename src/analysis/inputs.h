/* Opens the files of a command line as one source, on one clock where that is needed. */
#ifndef GT_ANALYSIS_INPUTS_H
#define GT_ANALYSIS_INPUTS_H

#include "stream/source.h"

enum gt_common_clock {
	GT_COMMON_CLOCK_UNUSED, /* Totals need none. An offset makes it required. */
	GT_COMMON_CLOCK_WANTED, /* Where there is none, a warning says so. */
	GT_COMMON_CLOCK_REQUIRED,
};

struct gt_inputs {
	char *const *paths;
	size_t path_count;
	char *const *offsets; /* "FILE=TIME" */
	size_t offset_count;
	enum gt_common_clock clock;
	bool rereads;			   /* The caller reads the source more than once. */
	bool details;			   /* It wants them all. */
	void (*explain)(const char *line); /* Hears which clock placed each file. */
};

struct gt_source *gt_inputs_open(const struct gt_inputs *inputs, struct gt_error *err);

#endif
