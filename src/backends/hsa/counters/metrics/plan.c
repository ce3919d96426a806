#include "backends/hsa/counters/metrics/plan.h"

#include "base/text.h"

#include <limits.h>
#include <math.h>

#define KILOBYTE 1024

enum form {
	UNAVAILABLE,
	SUM,
	SUM_PER_SECOND,
	SHARE_OF_FIRST,
	MEAN,
	MOST,
	DURATION,
};

struct gt_amd_formula {
	enum form form;
	double scale;
	const char *terms[GT_AMD_TERMS];
};

/* As in rocprofv3, one of the SDK's own counters is the sum of its instances. */
static const struct gt_amd_formula native = {SUM, 1, {NULL}};

static const struct gt_amd_formula formulas[GT_PORTABLE_COUNT] = {
	[GT_PORTABLE_duration] = {DURATION,
				  1,
				  {"SQ_WAVES"}}, /* The SDK times only what it counts. */
	[GT_PORTABLE_memory_read] = {SUM, KILOBYTE, {"FETCH_SIZE"}},
	[GT_PORTABLE_memory_written] = {SUM, KILOBYTE, {"WRITE_SIZE"}},
	[GT_PORTABLE_memory_bytes] = {SUM, KILOBYTE, {"FETCH_SIZE", "WRITE_SIZE"}},
	[GT_PORTABLE_memory_bandwidth] = {SUM_PER_SECOND, KILOBYTE, {"FETCH_SIZE", "WRITE_SIZE"}},
	[GT_PORTABLE_l2_hit_rate] = {SHARE_OF_FIRST, 100, {"TCC_HIT_sum", "TCC_MISS_sum"}},
	[GT_PORTABLE_bank_conflicts] = {SUM, 1, {"SQ_LDS_BANK_CONFLICT"}},
	[GT_PORTABLE_alu_busy] = {MEAN, 1, {"VALUBusy"}},
	[GT_PORTABLE_tensor_busy] = {MEAN, 1, {"MfmaUtil"}},
	[GT_PORTABLE_occupancy] = {MEAN, 1, {"OccupancyPercent"}},
	[GT_PORTABLE_lane_use] = {MEAN, 1, {"VALUUtilization"}},
	[GT_PORTABLE_warps] = {SUM, 1, {"SQ_WAVES"}},
	[GT_PORTABLE_instructions] = {SUM, 1, {"SQ_INSTS"}},
	[GT_PORTABLE_cycles] = {MOST, 1, {"GRBM_GUI_ACTIVE"}},
};

static int keep_counters(uint64_t agent, uint64_t *counters, size_t count, void *data)
{
	struct gt_amd_counters *offered = data;
	struct gt_amd_counter_info info;

	(void)agent;
	for (size_t i = 0; i < count; i++)
		if (!gt_amd.query_counter_info(counters[i], GT_AMD_COUNTER_INFO_VERSION_0, &info) &&
		    gt_array_push(offered))
			offered->items[offered->count - 1] = info;
	return 0;
}

int gt_amd_list(const struct gt_amd_agent *gpu, struct gt_amd_counters *offered,
		struct gt_error *err)
{
	return GT_AMD(iterate_agent_supported_counters, gpu->id, keep_counters, offered);
}

/* The counter of that name, or else the nearest; NULL when there are none. */
static const struct gt_amd_counter_info *nearest(const struct gt_amd_counters *offered,
						 const char *name)
{
	const struct gt_amd_counter_info *found = NULL;
	unsigned best = UINT_MAX;

	for (size_t i = 0; i < offered->count && best; i++) {
		unsigned distance = gt_text_distance(name, offered->items[i].name);

		if (distance < best) {
			best = distance;
			found = &offered->items[i];
		}
	}
	return found;
}

int gt_amd_resolve(const struct gt_amd_counters *offered, const char *name,
		   struct gt_amd_counter *counter, struct gt_error *err)
{
	int id = gt_portable_find(name);
	const char *const *terms = id < 0 ? (const char *[GT_AMD_TERMS]){name} : formulas[id].terms;

	*counter = (struct gt_amd_counter){.formula = id < 0 ? &native : &formulas[id]};
	if (counter->formula->form == UNAVAILABLE)
		return gt_fail(err,
			       "'%s' is not made on AMD GPUs; 'gputape counters' lists what is",
			       name);
	for (size_t i = 0; i < GT_AMD_TERMS && terms[i]; i++) {
		const struct gt_amd_counter_info *info = nearest(offered, terms[i]);

		if (!info || strcasecmp(info->name, terms[i]) != 0)
			return gt_fail(err,
				       "this GPU has no counter '%.100s'; the nearest is '%s', and "
				       "'gputape counters --all' lists them",
				       terms[i], info ? info->name : "");
		counter->terms[i] = info->id;
		counter->term_names[counter->term_count++] = info->name;
		counter->name = id < 0 ? info->name : gt_portable_counters[id].name;
		counter->unit = id < 0 ? "" : gt_portable_counters[id].unit;
		counter->description =
			id < 0 ? info->description : gt_portable_counters[id].description;
	}
	return 0;
}

double gt_amd_value(const struct gt_amd_counter *counter,
		    const struct gt_amd_reading terms[GT_AMD_TERMS], double duration_ns)
{
	double sum = 0, scale = counter->formula->scale;

	for (size_t i = 0; i < counter->term_count; i++)
		sum += terms[i].instances ? terms[i].sum : NAN;
	switch (counter->formula->form) {
	case SUM_PER_SECOND:
		return scale * sum * 1e9 / duration_ns;
	case SHARE_OF_FIRST:
		return scale * terms[0].sum / sum;
	case MEAN:
		return sum / (double)terms[0].instances;
	case MOST:
		return terms[0].instances ? terms[0].most : NAN;
	case DURATION:
		return duration_ns;
	default:
		return scale * sum;
	}
}
