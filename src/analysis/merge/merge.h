/* Several files, or the machines of one, on one clock. */
#ifndef GT_ANALYSIS_MERGE_MERGE_H
#define GT_ANALYSIS_MERGE_MERGE_H

#include "stream/source.h"

struct gt_merge_file {
	const char *label;
	/* Added after aligning by a clock; where no clock serves, added to the file's own times. */
	bool has_offset;
	int64_t offset;
};

struct gt_merge_options {
	const struct gt_merge_file *files; /* One for each file of the input. */
	/* The input is one tape: its catalog is enough, and comes without reading its events. */
	bool catalog_only;
	void (*explain)(const char *line); /* Hears how each file was placed. */
};

/* Reads `input` to learn its clocks, and fails if they do not place every file. Otherwise takes it
 * over, and shares its catalog. */
struct gt_source *gt_merge_open(struct gt_source *input, const struct gt_merge_options *options,
				struct gt_error *err);

#endif
