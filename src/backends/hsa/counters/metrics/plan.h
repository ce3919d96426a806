/* From the names that a user gave to the SDK's counters, and back to values. */
#ifndef GT_BACKENDS_HSA_COUNTERS_METRICS_PLAN_H
#define GT_BACKENDS_HSA_COUNTERS_METRICS_PLAN_H

#include "backends/hsa/counters/metrics/sdk.h"
#include "base/measurements.h"

#define GT_AMD_TERMS 2

struct gt_amd_counter {
	const char *name, *unit, *description; /* They last until the process ends. */
	const struct gt_amd_formula *formula;
	size_t term_count;
	uint64_t terms[GT_AMD_TERMS]; /* The SDK's counters. */
	const char *term_names[GT_AMD_TERMS];
};

/* Zeroed, then filled by gt_amd_list. Release it with free(items). */
struct gt_amd_counters {
	struct gt_amd_counter_info *items;
	size_t count, capacity;
};

int gt_amd_list(const struct gt_amd_agent *gpu, struct gt_amd_counters *offered,
		struct gt_error *err);
/* `name` is portable or the SDK's, in any letter case. */
int gt_amd_resolve(const struct gt_amd_counters *offered, const char *name,
		   struct gt_amd_counter *counter, struct gt_error *err);

/* What the hardware gave for one of the SDK's counters, over all its instances. */
struct gt_amd_reading {
	size_t instances;
	double sum, most;
};

/* NaN when a term has no instance. */
double gt_amd_value(const struct gt_amd_counter *counter,
		    const struct gt_amd_reading terms[GT_AMD_TERMS], double duration_ns);

#endif
