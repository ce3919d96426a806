/* Whether B is slower than A, and than chance would make it.
 *
 * Two runs show their noise only by how they vary within. Steps are compared by their medians,
 * which a warm-up or a hiccup does not move. The totals notice what only some steps do, and vary as
 * the launches of each kernel do. The noise is three standard errors of the difference. */
#include "analysis/diff.h"
#include "analysis/sections/totals.h"
#include "analysis/step_statistics.h"

#define STANDARD_ERRORS 3
/* For a normal distribution: from the median distance to the median, to the median's error. */
#define ERROR_PER_DISTANCE (1.4826 * 1.2533)
/* The error of an estimate covers the truth nine times in ten. */
#define ERRORS_IN_NINE_OF_TEN 1.645
#define BLOCKS 8
#define SHORTEST_BLOCK 4
/* Fewer slow steps may be evenly spaced by chance. */
#define FEWEST_PERIODS 3

struct estimate {
	double value; /* NaN when the trace does not give it. */
	double error;
};

static double median_of(double *values, size_t count)
{
	double low = gt_low_median(values, count);

	return (low + values[count / 2]) / 2;
}

/* Few values may happen to agree. */
static double widened(double error, double count)
{
	return error * (1 + 2 / count);
}

/* The values are lost. */
static struct estimate median_and_error(double *values, size_t count, double independent)
{
	double median = median_of(values, count);

	for (size_t i = 0; i < count; i++)
		values[i] = fabs(values[i] - median);
	return (struct estimate){
		median, widened(ERROR_PER_DISTANCE * median_of(values, count) / sqrt(independent),
				independent)};
}

/* A machine stays slow for many steps on end. Blocks of steps show that, and single ones do not.
 * The slowest block is left out, since it may be the warm-up. */
static double error_of_drift(double *values, size_t count)
{
	double medians[BLOCKS], squares = 0;

	if (count < (size_t)BLOCKS * SHORTEST_BLOCK)
		return 0;
	for (size_t i = 0; i < BLOCKS; i++)
		medians[i] = median_of(values + i * count / BLOCKS, count / BLOCKS);
	double middle = median_of(medians, BLOCKS);

	for (size_t i = 0; i < BLOCKS - 1; i++)
		squares += (medians[i] - middle) * (medians[i] - middle);
	return widened(sqrt(squares / (BLOCKS - 2) / (BLOCKS - 1)), BLOCKS - 1);
}

/* The ranks of a job wait for each other, so their steps count as one each. */
static struct estimate typical_step(const struct gt_steps *steps, size_t member, double *values)
{
	size_t count = 0, processes = 0;

	for (size_t i = 0; i < steps->list.count; i++) {
		const struct gt_step *step = gt_step_at(steps, i);
		int64_t value = *(const int64_t *)((const char *)step + member);

		processes += !i || step->process != step[-1].process;
		if (!step->unfinished && !step->lacks_end && value != GT_UNKNOWN &&
		    (member == offsetof(struct gt_step, wall_ns) || !step->unrecorded_launches))
			values[count++] = (double)value;
	}
	if (!count)
		return (struct estimate){NAN, NAN};
	double drift = error_of_drift(values, count);
	struct estimate typical =
		median_and_error(values, count, fmax((double)count / (double)processes, 1));

	return (struct estimate){typical.value, fmax(typical.error, drift)};
}

static int64_t start_of(const struct gt_step *step, bool on_gpu)
{
	return on_gpu ? step->gpu_start : step->from;
}

/* The error comes from blocks of values, so what raises fewer than most of those stays within it.
 */
static struct estimate mean_and_error(const double *values, size_t count)
{
	size_t blocks = GT_MIN(count, BLOCKS);
	double mean = 0, squares = 0, freedom = (double)blocks - 1;

	for (size_t i = 0; i < count; i++)
		mean += values[i];
	mean /= (double)count;
	for (size_t block = 0, i = 0; block < blocks; block++) {
		double excess = 0;

		for (; i < (block + 1) * count / blocks; i++)
			excess += values[i] - mean;
		squares += excess * excess;
	}
	return (struct estimate){
		mean, widened(sqrt(squares * (freedom + 1) / freedom) / (double)count, freedom)};
}

/* Slow steps that come at a fixed period are no noise: they are compared with each other, and so
 * are the rest. A slow spell moves both, so their errors add. `room` is for as many values again.
 */
static struct estimate mean_of_periods(double *values, size_t count, double *room)
{
	size_t period = gt_period_of_slow_steps(values, count, FEWEST_PERIODS, room);
	size_t slowest = 0, slow = 0, usual = 0;

	if (period == 1)
		return mean_and_error(values, count);
	for (size_t i = 0; i < count; i++)
		slowest = values[i] > values[slowest] ? i : slowest;
	for (size_t i = 0; i < count; i++)
		if (i % period == slowest % period)
			room[slow++] = values[i];
		else
			values[usual++] = values[i];
	struct estimate few = mean_and_error(room, slow), rest = mean_and_error(values, usual);
	double share = 1 / (double)period;

	return (struct estimate){share * few.value + (1 - share) * rest.value,
				 share * few.error + (1 - share) * rest.error};
}

/* From one step's start to the next one's, in the process with most steps. The median step misses
 * what happens between steps, or in only some. The first third may be the warm-up. */
static struct estimate mean_period(const struct gt_steps *steps, double *values)
{
	struct gt_process_steps own = {0};
	size_t count = 0;

	for (size_t i = 0; i < steps->by_process.count; i++)
		own = steps->by_process.items[i].count > own.count ? steps->by_process.items[i]
								   : own;
	for (size_t i = own.count / 3 + 1; i < own.count; i++) {
		const struct gt_step *step = gt_step_at(steps, own.first + i - 1);
		const struct gt_step *next = gt_step_at(steps, own.first + i);
		bool on_gpu = step->gpu_start != GT_UNKNOWN && next->gpu_start != GT_UNKNOWN;

		if (next->index == step->index + 1)
			values[count++] =
				(double)start_of(next, on_gpu) - (double)start_of(step, on_gpu);
	}
	return count < BLOCKS ? (struct estimate){NAN, NAN}
			      : mean_of_periods(values, count, values + count);
}

static struct estimate total_gpu_time(const struct gt_report *report)
{
	double total = 0, variance = 0;

	if (!gt_catalog_complete(report->catalog) || gt_sampled_percent(report->catalog))
		return (struct estimate){NAN, NAN};
	for (int kind = GT_EVENT_KERNEL; kind <= GT_EVENT_MEMSET; kind++) {
		const struct gt_totals *totals = &report->kind_totals->of[kind];
		double error = (double)totals->all.error_ns / ERRORS_IN_NINE_OF_TEN;

		total += (double)totals->all.total_ns;
		variance += totals->variance + error * error;
	}
	return (struct estimate){total, sqrt(variance)};
}

/* Steps that were estimated from the same samples share their error, and do not show it. */
static struct estimate typical_gpu_time(const struct gt_report *report, double *values)
{
	const struct gt_total *kernels = &report->kind_totals->of[GT_EVENT_KERNEL].all;
	struct estimate typical =
		typical_step(&report->steps, offsetof(struct gt_step, gpu_ns), values);

	if (kernels->error_ns && kernels->total_ns)
		typical.error =
			hypot(typical.error,
			      typical.value * gt_share(kernels->error_ns, kernels->total_ns) /
				      ERRORS_IN_NINE_OF_TEN);
	return typical;
}

/* A guess may fall on another period in each run. */
static bool have_same_steps(const struct gt_report reports[GT_SIDES], double *values)
{
	const struct gt_steps *a = &reports[GT_BEFORE].steps, *b = &reports[GT_AFTER].steps;
	size_t kernels = offsetof(struct gt_step, kernels);

	if (!a->list.count || !b->list.count || a->method != b->method ||
	    a->of_operators != b->of_operators)
		return false;
	if ((!a->guessed && !b->guessed) || (a->of_optimizers && b->of_optimizers))
		return true;
	if (a->method == GT_STEPS_BY_MARKERS)
		return !strcmp(gt_catalog_text(reports[GT_BEFORE].catalog, a->marker).bytes,
			       gt_catalog_text(reports[GT_AFTER].catalog, b->marker).bytes);
	if (a->of_operators)
		return a->count == b->count || a->period == b->period;
	return a->count == b->count ||
	       typical_step(a, kernels, values).value == typical_step(b, kernels, values).value;
}

/* Unless a side lacks the figure. */
static void add_verdict(struct gt_diff *diff, struct gt_catalog *catalog, const char *key,
			const char *name, struct estimate a, struct estimate b)
{
	if (!(a.value > 0 && b.value > 0 && a.value + b.value < (double)GT_TIME_LIMIT))
		return;
	struct gt_verdict verdict = {gt_catalog_name(catalog, key),
				     gt_catalog_name(catalog, name),
				     {(int64_t)a.value, (int64_t)b.value},
				     (b.value - a.value) / a.value,
				     .noise = STANDARD_ERRORS * hypot(a.error, b.error) / a.value};

	verdict.failed = verdict.change > diff->fail_above && verdict.change > verdict.noise;
	diff->failed |= verdict.failed;
	diff->verdicts[diff->verdict_count++] = verdict;
}

bool gt_diff_judge(struct gt_diff *diff, const struct gt_report reports[GT_SIDES])
{
	const struct gt_steps *a = &reports[GT_BEFORE].steps, *b = &reports[GT_AFTER].steps;
	const size_t wall = offsetof(struct gt_step, wall_ns);
	double *values = calloc(2 * GT_MAX(a->list.count, b->list.count) + 1, sizeof(*values));
	struct gt_catalog *catalog = reports[GT_BEFORE].catalog;

	if (!values)
		return false;
	bool by_steps = have_same_steps(reports, values);
	struct estimate totals[GT_SIDES];

	for (int side = 0; side < GT_SIDES; side++)
		totals[side] = total_gpu_time(&reports[side]);
	if (by_steps) {
		struct estimate typical[GT_SIDES];

		for (int side = 0; side < GT_SIDES; side++) {
			typical[side] = typical_gpu_time(&reports[side], values);
			/* Only steps show a drift, which moves the total as much. */
			totals[side].error += totals[side].value * typical[side].error /
					      fmax(typical[side].value, 1);
		}
		add_verdict(diff, catalog, "step_time", "median step time",
			    typical_step(a, wall, values), typical_step(b, wall, values));
		add_verdict(diff, catalog, "step_gpu_time", "median GPU time in a step",
			    typical[GT_BEFORE], typical[GT_AFTER]);
		add_verdict(diff, catalog, "step_period", "mean time from step to step",
			    mean_period(a, values), mean_period(b, values));
	}
	if (!by_steps || a->count == b->count)
		add_verdict(diff, catalog, "total_gpu_time", "total GPU time", totals[GT_BEFORE],
			    totals[GT_AFTER]);
	free(values);
	return true;
}
