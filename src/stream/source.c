#include "stream/source.h"

#include "base/measurements.h"
#include "stream/profile.h"

uint32_t gt_key_detail_kinds(const struct gt_process *process, const char *category)
{
	uint32_t kinds = process->has_groups ? GT_KIND_BIT(GT_EVENT_KERNEL) : 0;

	if (process->has_stacks || !strcmp(category, "mpi") || !strcmp(category, "nccl"))
		kinds |= GT_KIND_BIT(GT_EVENT_CALL);
	if (!strcmp(category, GT_CATEGORY_COUNTERS) || !strcmp(category, GT_CATEGORY_SAMPLES) ||
	    !strcmp(category, GT_PROFILE_CATEGORY))
		kinds |= GT_KIND_BIT(GT_EVENT_OTHER);
	return kinds;
}
