#include "backends/cuda/counters/metrics/plan.h"

#include <stdlib.h>

static const char *keep(struct gt_cuda_plan *plan, const char *text)
{
	return gt_arena_copy(&plan->texts, text, strlen(text));
}

static bool add_term(struct gt_cuda_plan *plan, struct gt_cuda_counter *counter, double factor,
		     const char *metric)
{
	size_t index = 0;

	while (index < plan->metrics.count && strcmp(plan->metrics.items[index], metric) != 0)
		index++;
	counter->terms[counter->term_count].factor = factor;
	counter->terms[counter->term_count++].metric = index;
	if (index < plan->metrics.count)
		return true;
	const char *copy = keep(plan, metric), **slot = copy ? gt_array_push(&plan->metrics) : NULL;

	if (slot)
		*slot = copy;
	return slot;
}

static int make_portable(struct gt_cuda_plan *plan, int id, struct gt_cuda_counter *counter,
			 struct gt_error *err)
{
	const struct gt_portable_counter *portable = &gt_portable_counters[id];
	const struct gt_cuda_formula *formula = &gt_cuda_formulas[id];
	struct gt_cuda_metric metric;

	*counter = (struct gt_cuda_counter){.name = portable->name,
					    .unit = portable->unit,
					    .description = portable->description};
	for (const struct gt_cuda_term *term = formula->terms;
	     term->metric && !(formula->takes_first_only && counter->term_count); term++)
		if (gt_cuda_chip_find(&plan->chip, term->metric, &metric) &&
		    !add_term(plan, counter, term->factor, metric.name))
			return gt_fail_memory(err);
	if (!counter->term_count)
		return gt_fail(err,
			       "the %s chip cannot count %s; 'gputape counters' lists what it can",
			       plan->chip.name, portable->name);
	return 0;
}

static int make_native(struct gt_cuda_plan *plan, const char *name, struct gt_cuda_counter *counter,
		       struct gt_error *err)
{
	struct gt_cuda_metric metric;

	if (!gt_cuda_chip_find(&plan->chip, name, &metric)) {
		gt_cuda_chip_nearest(&plan->chip, name, metric.name);
		return gt_fail(err, "the %s chip has no counter '%.200s'; the nearest is '%s'",
			       plan->chip.name, name, metric.name);
	}
	*counter = (struct gt_cuda_counter){.name = keep(plan, metric.name),
					    .unit = keep(plan, metric.unit),
					    .description = keep(plan, metric.description)};
	return counter->name && counter->unit && counter->description &&
			       add_term(plan, counter, 1, metric.name)
		       ? 0
		       : gt_fail_memory(err);
}

int gt_cuda_plan_add(struct gt_cuda_plan *plan, const char *name, struct gt_error *err)
{
	int id = gt_portable_find(name);
	struct gt_cuda_counter counter;

	if (id >= 0 ? make_portable(plan, id, &counter, err)
		    : make_native(plan, name, &counter, err))
		return -1;
	for (size_t i = 0; i < plan->counters.count; i++)
		if (strcmp(plan->counters.items[i].name, counter.name) == 0)
			return 0;
	if (!gt_array_push(&plan->counters))
		return gt_fail_memory(err);
	plan->counters.items[plan->counters.count - 1] = counter;
	return 0;
}

/* All the metrics go in at once, since CUPTI begins a new pass at each addition. */
int gt_cuda_plan_schedule(struct gt_cuda_plan *plan, struct gt_error *err)
{
	CUpti_Profiler_Host_Object *host = plan->chip.host;
	CUpti_Profiler_Host_GetConfigImageSize_Params size =
		GT_PARAMS(CUpti_Profiler_Host_GetConfigImageSize_Params, .pHostObject = host);

	if (GT_PROFILE(cuptiProfilerHostConfigAddMetrics,
		       &GT_PARAMS(CUpti_Profiler_Host_ConfigAddMetrics_Params, .pHostObject = host,
				  .ppMetricNames = plan->metrics.items,
				  .numMetrics = plan->metrics.count)))
		return gt_fail(err, "the %s chip cannot collect one of these counters for a kernel",
			       plan->chip.name);
	if (GT_PROFILE(cuptiProfilerHostGetConfigImageSize, &size))
		return -1;
	uint8_t *image = (uint8_t *)gt_buffer_reserve(&plan->configuration, size.configImageSize);
	CUpti_Profiler_Host_GetNumOfPasses_Params passes =
		GT_PARAMS(CUpti_Profiler_Host_GetNumOfPasses_Params,
			  .configImageSize = size.configImageSize, .pConfigImage = image);

	if (!image)
		return gt_fail_memory(err);
	if (GT_PROFILE(cuptiProfilerHostGetConfigImage,
		       &GT_PARAMS(CUpti_Profiler_Host_GetConfigImage_Params, .pHostObject = host,
				  .configImageSize = size.configImageSize,
				  .pConfigImage = image)) ||
	    GT_PROFILE(cuptiProfilerHostGetNumOfPasses, &passes))
		return -1;
	plan->configuration.size = size.configImageSize;
	plan->passes = GT_MAX(passes.numOfPasses, 1);
	return 0;
}

void gt_cuda_plan_finish(struct gt_cuda_plan *plan)
{
	gt_cuda_chip_close(&plan->chip);
	free(plan->counters.items);
	free(plan->metrics.items);
	gt_buffer_finish(&plan->configuration);
	gt_arena_finish(&plan->texts);
	*plan = (struct gt_cuda_plan){0};
}

double gt_cuda_counter_value(const struct gt_cuda_counter *counter, const double *values)
{
	double sum = 0;

	for (size_t i = 0; i < counter->term_count; i++)
		sum += counter->terms[i].factor * values[counter->terms[i].metric];
	return sum;
}
