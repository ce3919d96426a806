/* What a viewer shows beside a timeline's processes, lanes and counters. */
#ifndef GT_EXPORT_TITLES_H
#define GT_EXPORT_TITLES_H

#include "export/tracks.h"

/* `pid` is the one that it has in the export. */
gt_name gt_title_process(struct gt_catalog *catalog, const struct gt_process *process, int64_t pid);
/* `event` is the first on the lane. */
gt_name gt_title_lane(struct gt_catalog *catalog, const struct gt_lane *lane,
		      const struct gt_event *event);
/* Of a counter or an allocation. */
gt_name gt_title_series(struct gt_catalog *catalog, const struct gt_event *event);

#endif
