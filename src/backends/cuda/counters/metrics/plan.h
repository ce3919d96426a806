/* A set of counters on one chip: the metrics behind them, and the passes that collect those. */
#ifndef GT_BACKENDS_CUDA_COUNTERS_METRICS_PLAN_H
#define GT_BACKENDS_CUDA_COUNTERS_METRICS_PLAN_H

#include "backends/cuda/counters/metrics/chip.h"
#include "backends/cuda/counters/metrics/formulas.h"
#include "base/arena.h"

struct gt_cuda_counter {
	const char *name;
	const char *unit;
	const char *description;
	size_t term_count;
	struct {
		double factor;
		size_t metric; /* An index. */
	} terms[GT_FORMULA_TERMS];
};

/* Open `chip` in a zeroed one, add the counters, then schedule them. */
struct gt_cuda_plan {
	struct gt_cuda_chip chip;
	GT_ARRAY(struct gt_cuda_counter) counters;
	GT_ARRAY(const char *) metrics;
	struct gt_buffer configuration;
	size_t passes;
	struct gt_arena texts;
};

/* A portable name or one of the chip's. Adding one twice changes nothing. */
int gt_cuda_plan_add(struct gt_cuda_plan *plan, const char *name, struct gt_error *err);
int gt_cuda_plan_schedule(struct gt_cuda_plan *plan, struct gt_error *err);
void gt_cuda_plan_finish(struct gt_cuda_plan *plan);

/* `values` has one for each of the plan's metrics. */
double gt_cuda_counter_value(const struct gt_cuda_counter *counter, const double *values);

#endif
