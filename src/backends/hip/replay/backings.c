/* The program's virtual memory keeps its bytes while it is not mapped, and may be mapped twice. A
 * replay gives each of its backings one of HIP's. Where it cannot map that, for want of the
 * recorded address or with larger pages, the bytes wait on the host between one mapping and the
 * next. */
#include "backends/hip/replay/state.h"

#include <stdlib.h>

struct kept_backing {
	hipMemGenericAllocationHandle_t handle;
	char *bytes;
	uint64_t size;
	size_t mappings;
};

struct backed_range {
	struct kept_backing *backing;
	uint64_t offset, size;
	bool has_own_pages;
};

static void *add_zeroed(struct gt_map *map, uint64_t key, size_t size)
{
	uint64_t *slot = gt_map_put(map, key, 0);

	if (slot && !*slot)
		*slot = (uint64_t)calloc(1, size);
	return slot ? (void *)*slot : NULL;
}

static void warn_of_separate_bytes(struct gt_hip_replay *replay)
{
	if (!replay->warned_of_aliases)
		replay->streams.needs->warn(
			"the program maps the same memory more than once, which this HIP cannot do "
			"at the recorded addresses, so each mapping has bytes of its own");
	replay->warned_of_aliases = true;
}

int gt_hip_backing_attach(struct gt_hip_replay *replay, const struct gt_op *op,
			  struct gt_hip_mapping *wanted, bool *is_new, struct gt_error *err)
{
	struct kept_backing *backing =
		add_zeroed(&replay->backings, op->allocate.backing, sizeof(*backing));
	struct backed_range *range =
		add_zeroed(&replay->backed_ranges, op->allocate.address, sizeof(*range));

	if (!backing || !range)
		return gt_fail_memory(err);
	if (backing->size && backing->size != op->allocate.backing_size)
		return gt_fail(err, "its backing had another size before: the tape is damaged");
	backing->size = op->allocate.backing_size;
	if (wanted ? backing->bytes != NULL : backing->handle || backing->mappings)
		warn_of_separate_bytes(replay);
	*range = (struct backed_range){backing, op->allocate.backing_offset, op->allocate.size,
				       !wanted};
	backing->mappings++;
	*is_new = wanted ? !backing->handle : !backing->bytes;
	if (wanted) {
		if (*is_new)
			GT_TRY(gt_hip_create_pages(replay, wanted, backing->size, err));
		backing->handle = wanted->backing = *is_new ? wanted->backing : backing->handle;
		return 0;
	}
	if (*is_new)
		return (backing->bytes = calloc(1, backing->size)) ? 0 : gt_fail_memory(err);
	return gt_hip_write(
		replay, GT_STREAM_HOST, (struct gt_place){.address = op->allocate.address},
		(struct gt_extent){range->size, 1, 1}, backing->bytes + range->offset, err);
}

int gt_hip_backing_detach(struct gt_hip_replay *replay, uint64_t address, struct gt_error *err)
{
	struct backed_range *found = (void *)gt_map_get(&replay->backed_ranges, address, 0);

	if (!found)
		return 0;
	struct backed_range range = *found;

	free(found);
	gt_map_remove(&replay->backed_ranges, address, 0);
	range.backing->mappings--;
	if (!range.has_own_pages)
		return 0;
	GT_TRY(gt_replay_synchronize(replay, err));
	return gt_hip_read(replay, GT_STREAM_HOST, (struct gt_place){.address = address},
			   (struct gt_extent){range.size, 1, 1},
			   range.backing->bytes + range.offset, err);
}

static void destroy(struct kept_backing *backing)
{
	if (backing && backing->handle)
		gt_hip.hipMemRelease(backing->handle);
	if (backing)
		free(backing->bytes);
	free(backing);
}

/* A recording destroys none that is mapped. */
void gt_hip_backing_destroy(struct gt_hip_replay *replay, uint64_t id)
{
	struct kept_backing *backing = (void *)gt_map_get(&replay->backings, id, 0);

	if (backing && backing->mappings)
		return;
	destroy(backing);
	gt_map_remove(&replay->backings, id, 0);
}

void gt_hip_backings_finish(struct gt_hip_replay *replay)
{
	struct gt_map_entry *entry = NULL;

	while ((entry = gt_map_next(&replay->backings, entry)))
		destroy((void *)entry->value);
	while ((entry = gt_map_next(&replay->backed_ranges, entry)))
		free((void *)entry->value);
	gt_map_finish(&replay->backings);
	gt_map_finish(&replay->backed_ranges);
}
