#include "analysis/sections/memory_use.h"

#include "analysis/amount.h"
#include "analysis/labels.h"

#include <stdlib.h>

int gt_memory_use_add(struct gt_memory_use *use, const struct gt_event *allocation,
		      struct gt_error *err)
{
	bool on_device = allocation->flags & GT_EVENT_ON_DEVICE;
	int32_t device = on_device ? allocation->device : 0;
	uint64_t *position =
		gt_map_put(&use->position_by_key, (uint64_t)allocation->process << 1 | on_device,
			   (uint64_t)allocation->category << 32 | (uint32_t)device);

	if (position && !*position && gt_array_push(&use->pools)) {
		*position = use->pools.count;
		use->pools.items[*position - 1] = (struct gt_pool){.process = allocation->process,
								   .device = device,
								   .on_device = on_device,
								   .category = allocation->category,
								   .final_time = INT64_MIN};
	}
	if (!position || !*position)
		return gt_fail_memory(err);
	struct gt_pool *pool = &use->pools.items[*position - 1];
	int64_t in_use = gt_amount(allocation->count), peak = in_use;

	if (allocation->flags & GT_EVENT_FREED) {
		pool->frees++;
		/* A cut may hold a free without its allocation. */
		gt_accumulate(&peak, gt_amount(allocation->bytes));
	} else {
		pool->allocations++;
		gt_accumulate(&pool->allocated_bytes, gt_amount(allocation->bytes));
	}
	pool->peak_bytes = GT_MAX(pool->peak_bytes, peak);
	if (allocation->start >= pool->final_time) {
		pool->final_time = allocation->start;
		pool->final_bytes = in_use;
	}
	return 0;
}

static int highest_peak_first(const void *left, const void *right)
{
	const struct gt_pool *a = left, *b = right;

	return a->peak_bytes != b->peak_bytes ? gt_compare(b->peak_bytes, a->peak_bytes)
					      : gt_compare(a->name, b->name);
}

static gt_name pool_label(struct gt_catalog *catalog, const struct gt_pool *pool, bool with_process)
{
	gt_name owner = with_process ? gt_process_label(catalog, pool->process) : 0;
	gt_name place =
		pool->on_device
			? gt_gpu_label(catalog, pool->process, pool->device, with_process)
			: gt_name_printf(catalog, "%s%shost", gt_catalog_text(catalog, owner).bytes,
					 owner ? ", " : "");

	if (!pool->category)
		return place;
	return gt_name_printf(catalog, "%s (%s)", gt_catalog_text(catalog, place).bytes,
			      gt_catalog_text(catalog, pool->category).bytes);
}

void gt_memory_use_close(struct gt_memory_use *use, struct gt_catalog *catalog)
{
	struct gt_pool *pools = use->pools.items;
	bool several_processes = false;

	if (!use->pools.count)
		return;
	for (size_t i = 0; i < use->pools.count; i++)
		several_processes |= pools[i].process != pools[0].process;
	for (size_t i = 0; i < use->pools.count; i++)
		pools[i].name = pool_label(catalog, &pools[i], several_processes);
	qsort(pools, use->pools.count, sizeof(*pools), highest_peak_first);
}

void gt_memory_use_finish(struct gt_memory_use *use)
{
	free(use->pools.items);
	gt_map_finish(&use->position_by_key);
	*use = (struct gt_memory_use){0};
}
