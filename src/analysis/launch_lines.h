/* The line of the user's own code behind a launch, from its stacks. */
#ifndef GT_ANALYSIS_LAUNCH_LINES_H
#define GT_ANALYSIS_LAUNCH_LINES_H

#include "stream/catalog.h"
#include "stream/event.h"

/* A cache. Zeroed is empty. */
struct gt_launch_lines {
	struct gt_map by_stacks;
};

/* The innermost Python frame outside installed packages, or else the innermost native frame outside
 * libraries. 0 for a launch without stacks. */
gt_name gt_launch_line(struct gt_launch_lines *lines, struct gt_catalog *catalog,
		       const struct gt_event *call);

#endif
