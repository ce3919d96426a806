#include "compat/amd/statistics.h"

#include "base/order.h"

#include <math.h>
#include <stdlib.h>

static void add_time(int64_t *total, int64_t duration)
{
	if (__builtin_add_overflow(*total, duration, total))
		*total = INT64_MAX;
}

/* Welford's method: a sum of squares would lose the spread of long, even durations. */
static void add_duration(struct gt_statistic *row, int64_t duration)
{
	double deviation = (double)duration - row->mean_ns;

	row->min_ns = row->calls++ ? GT_MIN(row->min_ns, duration) : duration;
	row->max_ns = GT_MAX(row->max_ns, duration);
	add_time(&row->total_ns, duration);
	row->mean_ns += deviation / (double)row->calls;
	row->squared_deviations += deviation * ((double)duration - row->mean_ns);
}

struct gt_statistic *gt_statistics_add(struct gt_statistics *statistics, gt_name name,
				       gt_name place, int64_t duration)
{
	uint64_t *position = gt_map_put(&statistics->positions, name, place);

	if (!position || (!*position && !gt_array_push(&statistics->rows)))
		return NULL;
	if (!*position)
		*position = statistics->rows.count;
	struct gt_statistic *row = &statistics->rows.items[*position - 1];

	row->name = name;
	row->place = place;
	add_duration(row, duration);
	add_duration(&statistics->all, duration);
	return row;
}

bool gt_statistics_add_row(struct gt_statistics *statistics, const struct gt_statistic *row)
{
	struct gt_statistic *copy = gt_array_push(&statistics->rows);

	if (copy)
		*copy = *row;
	add_time(&statistics->all.total_ns, row->total_ns);
	return copy;
}

static int compare_rows(const void *left, const void *right)
{
	const struct gt_statistic *a = left, *b = right;

	if (a->total_ns != b->total_ns)
		return a->total_ns < b->total_ns ? 1 : -1;
	return gt_compare_unsigned(a->name, b->name);
}

void gt_statistics_sort(struct gt_statistics *statistics)
{
	gt_array_sort(&statistics->rows, compare_rows);
}

void gt_statistics_finish(struct gt_statistics *statistics)
{
	free(statistics->rows.items);
	gt_map_finish(&statistics->positions);
	*statistics = (struct gt_statistics){0};
}

double gt_statistic_percent(const struct gt_statistics *statistics, const struct gt_statistic *row)
{
	int64_t whole = statistics->all.total_ns;

	return whole ? 100 * (double)row->total_ns / (double)whole : 0;
}

double gt_statistic_deviation(const struct gt_statistic *row)
{
	return row->calls > 1 ? sqrt(row->squared_deviations / (double)(row->calls - 1)) : 0;
}
