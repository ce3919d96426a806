#include "backends/catalog/catalog.h"

#include "backends/hsa/counters/metrics/plan.h"

#include <stdio.h>
#include <stdlib.h>

static int tell_of(const struct gt_catalog_request *request, const struct gt_amd_counters *offered,
		   const char *name, struct gt_error *err)
{
	struct gt_amd_counter counter;
	char formula[2 * GT_COUNTER_NAME_SIZE] = "";

	if (gt_amd_resolve(offered, name, &counter, err) < 0)
		return -1;
	if (gt_portable_find(name) >= 0)
		snprintf(formula, sizeof(formula), "%s%s%s", counter.term_names[0],
			 counter.term_count > 1 ? ", " : "",
			 counter.term_count > 1 ? counter.term_names[1] : "");
	if (request->tell)
		request->tell(request->context,
			      &(struct gt_counter_info){counter.name, counter.unit,
							counter.description, formula});
	return 0;
}

int gt_amd_counter_catalog(const struct gt_catalog_request *request,
			   struct gt_catalog_answer *answer, struct gt_error *err)
{
	struct gt_amd_counters offered = {0};
	struct gt_amd_sampling_mode mode;
	struct gt_amd_gpus gpus;

	if (gt_amd_load(err) < 0 || gt_amd_find_gpus(&gpus, err) < 0)
		return -1;
	if (request->chip && strcasecmp(request->chip, gpus.agents[0]->name) != 0)
		return gt_fail(err, "rocprofiler-sdk lists only the counters of this machine's %s",
			       gpus.agents[0]->name);
	snprintf(answer->chip, sizeof(answer->chip), "%s", gpus.agents[0]->name);
	if (request->for_sampling)
		return gt_amd_sampling_mode(gpus.agents[0], &mode, err);
	int status = gt_amd_list(gpus.agents[0], &offered, err);

	for (size_t i = 0; !status && i < request->name_count; i++)
		status = tell_of(request, &offered, request->names[i], err);
	for (size_t i = 0; !status && !request->name_count && i < GT_PORTABLE_COUNT; i++)
		tell_of(request, &offered, gt_portable_counters[i].name, err);
	for (size_t i = 0; !status && request->with_native && i < offered.count; i++)
		tell_of(request, &offered, offered.items[i].name, err);
	free(offered.items);
	return status;
}
