/* Steps are compared with those of the same sort: a process's, or one graph's launches. Their times
 * go through a sorter, since they may be millions. */
#include "analysis/step_statistics.h"

#include "analysis/spread.h"

#include <stdlib.h>
#include <string.h>

/* The most by which timing a graph node by node slows its step. */
#define SAMPLE_SLOWDOWN 2

struct step_sort {
	int64_t count;
	int64_t seen;
	int64_t min_ns;
	int64_t median_ns;
	int64_t p99_ns;
	int64_t max_ns;
};

struct step_sorts {
	struct gt_steps *steps;
	GT_ARRAY(struct step_sort) list;
	struct gt_map by_key;
	bool as_one;
};

static struct step_sort *sort_of(struct step_sorts *sorts, const struct gt_step *step)
{
	int64_t graph = step->unknown_graph ? -(int64_t)step->unknown_graph : step->kernels;
	bool by_graph = !sorts->as_one && sorts->steps->method == GT_STEPS_BY_GRAPHS;

	return gt_map_row(&sorts->by_key, sorts->as_one ? 0 : step->process,
			  by_graph ? (uint64_t)graph : 0, &sorts->list, 0);
}

/* The times come in rising order. */
static void add_time(struct step_sort *sort, int64_t time)
{
	int64_t place = sort->seen++;

	if (!place)
		sort->min_ns = time;
	if (place == (sort->count - 1) / 2)
		sort->median_ns = time;
	if (place == sort->count / 2)
		sort->median_ns = gt_midpoint(sort->median_ns, time);
	if (place == gt_p99_place(sort->count))
		sort->p99_ns = time;
	sort->max_ns = time;
}

static int measure_sorts(struct step_sorts *sorts, struct gt_error *err)
{
	struct gt_sorter *times = gt_sorter_create(GT_SMALL_SORT_BUDGET, err);
	int status = times ? 0 : -1;

	for (size_t i = 0; !status && i < sorts->steps->list.count; i++) {
		const struct gt_step *step = gt_step_at(sorts->steps, i);

		if (!gt_step_is_timed(step))
			continue;
		struct step_sort *sort = sort_of(sorts, step);

		if (!sort) {
			status = gt_fail_memory(err);
			break;
		}
		sort->count++;
		status = gt_sorter_add(
			times, (struct gt_sort_key){sort - sorts->list.items, step->wall_ns}, "", 0,
			err);
	}
	for (struct gt_sorted time;
	     status >= 0 && (status = gt_sorter_next(times, &time, err)) > 0;)
		add_time(&sorts->list.items[time.key.major], time.key.minor);
	gt_sorter_destroy(times);
	return status;
}

static void mark_slow(struct step_sorts *sorts)
{
	struct gt_steps *steps = sorts->steps;
	int64_t total = 0, count = 0;

	for (size_t i = 0; i < steps->list.count; i++) {
		struct gt_step *step = gt_step_at(steps, i);
		const struct step_sort *sort = gt_step_is_timed(step) ? sort_of(sorts, step) : NULL;

		if (!sort)
			continue;
		double usual = (double)sort->median_ns * (step->is_sample ? SAMPLE_SLOWDOWN : 1);

		if ((double)step->wall_ns > GT_SLOW_STEP * usual) {
			step->slow = true;
			steps->slow_count++;
		}
		gt_accumulate(&total, step->wall_ns);
		count++;
	}
	steps->mean_ns = gt_mean(total, count);
}

int gt_steps_compare(struct gt_steps *steps, struct gt_error *err)
{
	struct step_sorts sorts = {.steps = steps};
	int status = measure_sorts(&sorts, err);

	if (!status)
		mark_slow(&sorts);
	if (!status && sorts.list.count > 1) {
		gt_map_finish(&sorts.by_key);
		sorts.list.count = 0;
		sorts.as_one = true;
		status = measure_sorts(&sorts, err);
	}
	const struct step_sort *all = sorts.list.count ? sorts.list.items : NULL;

	steps->min_ns = all ? all->min_ns : GT_UNKNOWN;
	steps->median_ns = all ? all->median_ns : GT_UNKNOWN;
	steps->p99_ns = all ? all->p99_ns : GT_UNKNOWN;
	steps->max_ns = all ? all->max_ns : GT_UNKNOWN;
	gt_map_finish(&sorts.by_key);
	free(sorts.list.items);
	return status;
}

size_t gt_period_of_slow_steps(const double *lengths, size_t count, size_t fewest, double *room)
{
	size_t period = 0, last = 0;

	if (count <= fewest)
		return 1;
	double usual = gt_low_median(memcpy(room, lengths, count * sizeof(*room)), count);
	double slow = room[count - fewest];

	for (size_t i = 0; slow > GT_UNUSUAL_STEP * usual && i < count; i++) {
		if (lengths[i] <= (usual + slow) / 2)
			continue;
		if (period && i + 1 - last != period)
			return 1;
		period = last ? i + 1 - last : 0;
		last = i + 1;
	}
	return period && 2 * period <= count ? period : 1;
}
