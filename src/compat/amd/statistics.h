/* Durations by name, as the summaries of AMD's profilers list them. */
#ifndef GT_COMPAT_AMD_STATISTICS_H
#define GT_COMPAT_AMD_STATISTICS_H

#include "base/names.h"

struct gt_statistic {
	gt_name name;
	gt_name place; /* Whatever else keeps two rows apart, such as the device. */
	uint64_t calls;
	int64_t total_ns;
	int64_t min_ns;
	int64_t max_ns;
	uint64_t bytes;
	double mean_ns;
	double squared_deviations;
};

/* Zeroed is empty. */
struct gt_statistics {
	GT_ARRAY(struct gt_statistic) rows;
	struct gt_statistic all;
	struct gt_map positions;
};

/* NULL when out of memory. The row lasts until the next addition. */
struct gt_statistic *gt_statistics_add(struct gt_statistics *statistics, gt_name name,
				       gt_name place, int64_t duration);
/* Adds a finished row as it is. False when out of memory. */
bool gt_statistics_add_row(struct gt_statistics *statistics, const struct gt_statistic *row);
/* Puts the largest total first. Add nothing after it. */
void gt_statistics_sort(struct gt_statistics *statistics);
void gt_statistics_finish(struct gt_statistics *statistics);

double gt_statistic_percent(const struct gt_statistics *statistics, const struct gt_statistic *row);
/* Of a sample. */
double gt_statistic_deviation(const struct gt_statistic *row);

#endif
