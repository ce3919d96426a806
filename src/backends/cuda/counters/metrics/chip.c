#include "backends/cuda/counters/metrics/chip.h"

#include "base/text.h"

#include <limits.h>
#include <stdio.h>
#include <strings.h>

static const char *const usual_suffixes[CUPTI_METRIC_TYPE__COUNT] = {
	[CUPTI_METRIC_TYPE_COUNTER] = ".sum",
	[CUPTI_METRIC_TYPE_RATIO] = ".pct",
	[CUPTI_METRIC_TYPE_THROUGHPUT] = ".avg.pct_of_peak_sustained_elapsed",
};

/* A name split into a base that the chip has, and the rest. */
struct parts {
	const char *base;
	const char *suffix;
	CUpti_Profiler_Host_GetSubMetrics_Params suffixes;
};

static int spell_chip(struct gt_cuda_chip *chip, const char *name, bool may_be_new,
		      struct gt_error *err)
{
	CUpti_Profiler_Host_GetSupportedChips_Params chips =
		GT_PARAMS(CUpti_Profiler_Host_GetSupportedChips_Params, );
	struct gt_buffer known = {0};

	if (GT_PROFILE(cuptiProfilerHostGetSupportedChips, &chips))
		return -1;
	for (size_t i = 0; i < chips.numChips; i++) {
		if (strcasecmp(name, chips.ppChipNames[i]) == 0)
			snprintf(chip->name, sizeof(chip->name), "%s", chips.ppChipNames[i]);
		gt_buffer_printf(&known, " %s", chips.ppChipNames[i]);
	}
	if (!*chip->name && may_be_new)
		snprintf(chip->name, sizeof(chip->name), "%s", name);
	if (!*chip->name)
		gt_error_set(err, "this CUPTI knows no chip '%.40s'; it knows%s", name,
			     gt_buffer_string(&known));
	gt_buffer_finish(&known);
	return *chip->name ? 0 : -1;
}

int gt_cuda_chip_open(struct gt_cuda_chip *chip, const char *name, const void *availability,
		      struct gt_error *err)
{
	CUpti_Profiler_Host_Initialize_Params start =
		GT_PARAMS(CUpti_Profiler_Host_Initialize_Params,
			  .profilerType = CUPTI_PROFILER_TYPE_RANGE_PROFILER,
			  .pChipName = chip->name, .pCounterAvailabilityImage = availability);

	if (spell_chip(chip, name, availability, err) ||
	    GT_PROFILE(cuptiProfilerHostInitialize, &start))
		return -1;
	chip->host = start.pHostObject;
	for (int type = 0; type < CUPTI_METRIC_TYPE__COUNT; type++) {
		CUpti_Profiler_Host_GetBaseMetrics_Params list =
			GT_PARAMS(CUpti_Profiler_Host_GetBaseMetrics_Params,
				  .pHostObject = chip->host, .metricType = (CUpti_MetricType)type);

		if (GT_PROFILE(cuptiProfilerHostGetBaseMetrics, &list))
			return -1;
		chip->bases[type].names = list.ppMetricNames;
		chip->bases[type].count = list.numMetrics;
	}
	return 0;
}

void gt_cuda_chip_close(struct gt_cuda_chip *chip)
{
	struct gt_error ignored, *err = &ignored;

	if (chip->host)
		GT_PROFILE(cuptiProfilerHostDeinitialize,
			   &GT_PARAMS(CUpti_Profiler_Host_Deinitialize_Params,
				      .pHostObject = chip->host));
	*chip = (struct gt_cuda_chip){0};
}

/* Some bases have dots of their own. */
static bool split(const struct gt_cuda_chip *chip, const char *name, struct parts *parts)
{
	for (int type = 0; type < CUPTI_METRIC_TYPE__COUNT; type++) {
		for (size_t i = 0; i < chip->bases[type].count; i++) {
			const char *base = chip->bases[type].names[i];
			size_t size = strlen(base);

			if (strncasecmp(name, base, size) != 0 || (name[size] && name[size] != '.'))
				continue;
			*parts = (struct parts){base,
						name[size] ? name + size : usual_suffixes[type],
						GT_PARAMS(CUpti_Profiler_Host_GetSubMetrics_Params,
							  .pHostObject = chip->host,
							  .metricType = (CUpti_MetricType)type,
							  .pMetricName = base)};
			return GT_CUPTI(cuptiProfilerHostGetSubMetrics)(&parts->suffixes) ==
			       CUPTI_SUCCESS;
		}
	}
	return false;
}

static void name_unit(struct gt_cuda_metric *metric, const char *unit)
{
	static const char *const ours[][2] = {
		{"percent", "%"},	 {"byte", "bytes"}, {"byte/second", "bytes/s"},
		{"nanosecond", "ns"},	 {"warp", "warps"}, {"instruction", "instructions"},
		{"gpc_cycle", "cycles"}, {"", "count"},
	};
	const char *suffix = strrchr(metric->name, '.');

	for (size_t i = 0; i < GT_COUNT_OF(ours); i++)
		if (strcmp(unit, ours[i][0]) == 0)
			unit = ours[i][1];
	if (strncmp(suffix, ".pct", 4) == 0)
		unit = "%";
	else if (strcmp(suffix, ".ratio") == 0 || strcmp(suffix, ".max_rate") == 0)
		unit = "ratio";
	snprintf(metric->unit, sizeof(metric->unit), "%s", unit);
}

bool gt_cuda_chip_find(const struct gt_cuda_chip *chip, const char *name,
		       struct gt_cuda_metric *metric)
{
	CUpti_Profiler_Host_GetMetricProperties_Params properties =
		GT_PARAMS(CUpti_Profiler_Host_GetMetricProperties_Params, .pHostObject = chip->host,
			  .pMetricName = metric->name);
	struct parts parts;

	if (!split(chip, name, &parts))
		return false;
	for (size_t i = 0; i < parts.suffixes.numOfSubmetrics; i++) {
		const char *suffix = parts.suffixes.ppSubMetrics[i];

		if (strcasecmp(parts.suffix, suffix) != 0)
			continue;
		snprintf(metric->name, sizeof(metric->name), "%s%s", parts.base, suffix);
		if (GT_CUPTI(cuptiProfilerHostGetMetricProperties)(&properties) != CUPTI_SUCCESS)
			return false;
		name_unit(metric, properties.pDimUnit ? properties.pDimUnit : "");
		metric->description = properties.pDescription ? properties.pDescription : "";
		return true;
	}
	return false;
}

static const char *nearest_of(const char *word, const char **names, size_t count, unsigned *best)
{
	const char *nearest = NULL;

	for (size_t i = 0; i < count; i++) {
		unsigned distance = gt_text_distance(word, names[i]);

		if (distance < *best) {
			*best = distance;
			nearest = names[i];
		}
	}
	return nearest;
}

void gt_cuda_chip_nearest(const struct gt_cuda_chip *chip, const char *name,
			  char nearest[GT_COUNTER_NAME_SIZE])
{
	const char *suffix = name + strcspn(name, "."), *base = "";
	unsigned best = UINT_MAX;
	struct parts parts;

	snprintf(nearest, GT_COUNTER_NAME_SIZE, "%.*s", (int)(suffix - name), name);
	if (split(chip, name, &parts)) {
		base = parts.base;
		suffix = name + strlen(base);
	} else {
		for (int type = 0; type < CUPTI_METRIC_TYPE__COUNT; type++) {
			const char *nearer = nearest_of(nearest, chip->bases[type].names,
							chip->bases[type].count, &best);

			base = nearer ? nearer : base;
		}
	}
	best = UINT_MAX;
	if (*suffix && split(chip, base, &parts))
		suffix = nearest_of(suffix, parts.suffixes.ppSubMetrics,
				    parts.suffixes.numOfSubmetrics, &best);
	snprintf(nearest, GT_COUNTER_NAME_SIZE, "%s%s", base, suffix ? suffix : "");
}
