/* Memory of every kind is device memory here, at its recorded address where HIP grants that.
 * Only what is allocated is then backed, so that a replay fits where the program did. */
#include "backends/hip/replay/access.h"
#include "base/order.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>

#define SMALLEST_PAGE 4096

static struct gt_hip_allocation_properties properties_for(const struct gt_replay_device *device)
{
	return (struct gt_hip_allocation_properties){.type = hipMemAllocationTypePinned,
						     .location_type = hipMemLocationTypeDevice,
						     .device = device->ordinal};
}

/* 0 when this HIP has no virtual memory: 5.2 answers its calls, and does nothing. */
static size_t page_size(const struct gt_replay_device *device)
{
	struct gt_hip_allocation_properties properties = properties_for(device);
	void *trial = NULL;
	size_t size = 0;

	if (gt_hip.hipMemGetAllocationGranularity(
		    &size, (void *)&properties, hipMemAllocationGranularityMinimum) != hipSuccess ||
	    !size || gt_hip.hipMemAddressReserve(&trial, size, 0, NULL, 0) != hipSuccess || !trial)
		return 0;
	gt_hip.hipMemAddressFree(trial, size);
	return size;
}

static bool reserve(const struct gt_hip_block *block)
{
	void *granted = NULL;

	if (gt_hip.hipMemAddressReserve(&granted, block->size, 0, (void *)block->address, 0) !=
	    hipSuccess)
		return false;
	if (granted && (uint64_t)granted != block->address)
		gt_hip.hipMemAddressFree(granted, block->size);
	return (uint64_t)granted == block->address;
}

int gt_hip_reserve(struct gt_hip_replay *replay, struct gt_error *err)
{
	size_t granted_page = page_size(replay->streams.first_device),
	       page = GT_MAX(granted_page, SMALLEST_PAGE);
	struct gt_hip_block *block = NULL;

	replay->page_size = page;
	for (size_t i = 0; i < replay->streams.needs->range_count; i++) {
		struct gt_range range = replay->streams.needs->ranges[i];
		uint64_t start = range.address / page * page,
			 end = (range.address + range.size + page - 1) / page * page;

		if (!block || start >= block->address + block->size) {
			if (!(block = gt_array_push(&replay->blocks)))
				return gt_fail_memory(err);
			block->address = start;
		}
		block->size = end - block->address;
	}
	for (size_t i = 0; granted_page && i < replay->blocks.count; i++) {
		block = &replay->blocks.items[i];
		block->is_reserved = reserve(block);
		if (!block->is_reserved && !replay->streams.needs->last_try) {
			gt_error_set(err, "the recorded address 0x%" PRIx64 " is taken",
				     block->address);
			return GT_REPLAY_RELAUNCH;
		}
	}
	return 0;
}

static struct gt_hip_block *block_at(struct gt_hip_replay *replay, uint64_t address)
{
	size_t count = gt_array_count_up_to(&replay->blocks, address, address);
	struct gt_hip_block *block = count ? &replay->blocks.items[count - 1] : NULL;

	return block && address - block->address < block->size ? block : NULL;
}

/* The index of the first mapping that ends after the address. */
static size_t first_mapping(const struct gt_hip_replay *replay, uint64_t address)
{
	size_t count = gt_array_count_up_to(&replay->mappings, address, address);
	const struct gt_hip_mapping *before = count ? &replay->mappings.items[count - 1] : NULL;

	return count - (before && address - before->address < before->size);
}

/* The mapping at an index, if it begins before `end`. */
static struct gt_hip_mapping *mapping_below(struct gt_hip_replay *replay, size_t index,
					    uint64_t end)
{
	return index < replay->mappings.count && replay->mappings.items[index].address < end
		       ? &replay->mappings.items[index]
		       : NULL;
}

struct gt_replay_device *gt_hip_device_at(void *state, uint64_t address)
{
	struct gt_hip_replay *replay = state;
	struct gt_replay_device *device = gt_variable_device(&replay->relocations, address);
	const struct gt_hip_block *block = block_at(replay, address);
	const struct gt_hip_mapping *mapping =
		mapping_below(replay, first_mapping(replay, address), address + 1);
	const struct gt_hip_replay_array *array = gt_hip_array_at(replay, address);

	if (array)
		return array->device;
	return device ? device : mapping ? mapping->device : block ? block->device : NULL;
}

/* On idle devices. */
static void unmap_unused(struct gt_hip_replay *replay)
{
	size_t kept = 0;

	for (size_t i = 0; i < replay->mappings.count; i++) {
		struct gt_hip_mapping mapping = replay->mappings.items[i];

		if (mapping.users) {
			replay->mappings.items[kept++] = mapping;
		} else {
			gt_hip.hipMemUnmap((void *)mapping.address, mapping.size);
			if (!mapping.is_borrowed)
				gt_hip.hipMemRelease(mapping.backing);
		}
	}
	replay->mappings.count = kept;
}

static int grant_access(struct gt_hip_replay *replay, const struct gt_hip_mapping *mapping,
			struct gt_error *err)
{
	for (const struct gt_replay_device *device = replay->streams.devices;
	     device < replay->streams.devices + GT_REPLAY_DEVICE_LIMIT; device++) {
		hipError_t result =
			device->is_used ? gt_hip_set_access(mapping, device->ordinal) : hipSuccess;

		if (device == mapping->device)
			GT_TRY(gt_hip_check(result, "hipMemSetAccess", err));
	}
	return 0;
}

/* HIP 6.3 crashes where hipMemCreate finds no room, so that is asked first. */
static int make_room(struct gt_hip_replay *replay, const struct gt_replay_device *device,
		     uint64_t size, struct gt_error *err)
{
	size_t available = 0, total;

	for (int attempt = 0; attempt < 2; attempt++) {
		if (attempt) {
			GT_TRY(gt_replay_synchronize(replay, err));
			unmap_unused(replay);
		}
		GT_TRY(GT_HIP_CALL(hipSetDevice, device->ordinal));
		if (gt_hip.hipMemGetInfo(&available, &total) || available >= size)
			return 0;
	}
	return gt_fail(err,
		       "the tape needs %s of GPU memory at its peak and %s more now, and this GPU "
		       "has %s free",
		       gt_label_bytes(replay->streams.needs->peak_bytes).text,
		       gt_label_bytes(size).text, gt_label_bytes(available).text);
}

int gt_hip_create_pages(struct gt_hip_replay *replay, struct gt_hip_mapping *wanted, uint64_t size,
			struct gt_error *err)
{
	struct gt_hip_allocation_properties properties = properties_for(wanted->device);

	GT_TRY(make_room(replay, wanted->device, size, err));
	return GT_HIP_CALL(hipMemCreate, &wanted->backing, size, (void *)&properties, 0);
}

static int map(struct gt_hip_replay *replay, struct gt_hip_mapping wanted, uint64_t offset,
	       struct gt_error *err)
{
	GT_TRY(GT_HIP_CALL(hipMemMap, (void *)wanted.address, wanted.size, offset, wanted.backing,
			   0));
	size_t index = first_mapping(replay, wanted.address);
	struct gt_hip_mapping *mapping = gt_array_insert(&replay->mappings, index);

	if (!mapping)
		return gt_fail_memory(err);
	*mapping = wanted;
	return grant_access(replay, mapping, err);
}

static int map_new(struct gt_hip_replay *replay, struct gt_hip_mapping wanted, struct gt_error *err)
{
	GT_TRY(gt_hip_create_pages(replay, &wanted, wanted.size, err));
	return map(replay, wanted, 0, err);
}

/* Takes over the pages, the users and the bytes of the mappings that it meets. */
static int map_in_place_of(struct gt_hip_replay *replay, size_t first, struct gt_hip_mapping wanted,
			   char *kept, struct gt_error *err)
{
	struct gt_hip_mapping *old;
	size_t own_users = wanted.users;

	GT_TRY(gt_replay_synchronize(replay, err));
	for (; (old = mapping_below(replay, first, wanted.address + wanted.size)); first++) {
		if (old->users)
			GT_TRY(gt_hip_read(replay, GT_STREAM_HOST,
					   (struct gt_place){.address = old->address},
					   (struct gt_extent){old->size, 1, 1},
					   kept + (old->address - wanted.address), err));
		wanted.users += old->users;
		old->users = 0;
	}
	unmap_unused(replay);
	GT_TRY(map_new(replay, wanted, err));
	return wanted.users == own_users
		       ? 0
		       : gt_hip_write(replay, GT_STREAM_HOST,
				      (struct gt_place){.address = wanted.address},
				      (struct gt_extent){wanted.size, 1, 1}, kept, err);
}

static int back_in_place(struct gt_hip_replay *replay, struct gt_range range,
			 struct gt_replay_device *device, struct gt_error *err)
{
	uint64_t page = replay->page_size, start = range.address / page * page;
	uint64_t end = (range.address + range.size + page - 1) / page * page;
	size_t first = first_mapping(replay, start);
	struct gt_hip_mapping *met = mapping_below(replay, first, end);

	if (!met)
		return map_new(replay,
			       (struct gt_hip_mapping){start, end - start, 1, .device = device},
			       err);
	if (met->address <= start && end <= met->address + met->size) {
		met->users++;
		return 0;
	}
	start = GT_MIN(start, met->address);
	for (size_t i = first; (met = mapping_below(replay, i, end)); i++)
		end = GT_MAX(end, met->address + met->size);
	char *kept = calloc(1, end - start);
	int status = kept ? map_in_place_of(replay, first,
					    (struct gt_hip_mapping){start, end - start, 1,
								    .device = device},
					    kept, err)
			  : gt_fail_memory(err);

	free(kept);
	return status;
}

/* It then stays until the end, so that pointers which were translated once remain true. */
static int back_elsewhere(struct gt_hip_replay *replay, struct gt_hip_block *block,
			  struct gt_error *err)
{
	GT_TRY(GT_HIP_CALL(hipMalloc, &block->elsewhere, block->size));
	if (!replay->warned_of_moves)
		replay->streams.needs->warn(
			"HIP does not grant the recorded addresses, so pointers are "
			"translated: every aligned 8-byte word of "
			"arguments and data that points into recorded memory. A pointer "
			"that is stored in another way will be wrong");
	replay->warned_of_moves = true;
	return gt_relocations_add(&replay->relocations,
				  (struct gt_relocation){block->address, (uint64_t)block->elsewhere,
							 block->size, 0, block->device},
				  err);
}

static bool is_of_whole_pages(const struct gt_hip_replay *replay, const struct gt_op *op)
{
	const uint64_t page = replay->page_size;

	return !(op->allocate.address % page || op->allocate.size % page ||
		 op->allocate.backing_offset % page || op->allocate.backing_size % page);
}

static bool is_mapped(struct gt_hip_replay *replay, const struct gt_hip_mapping *range)
{
	return mapping_below(replay, first_mapping(replay, range->address),
			     range->address + range->size);
}

/* Sets `is_new` unless it has the bytes of an earlier mapping. */
static int back(struct gt_hip_replay *replay, const struct gt_op *op, struct gt_hip_block *block,
		struct gt_replay_device *device, bool *is_new, struct gt_error *err)
{
	struct gt_hip_mapping wanted = {op->allocate.address, op->allocate.size, 1, NULL, device,
					.is_borrowed = true};
	bool may_borrow =
		op->allocate.backing && block->is_reserved && is_of_whole_pages(replay, op);

	if (may_borrow && is_mapped(replay, &wanted)) {
		GT_TRY(gt_replay_synchronize(replay, err));
		unmap_unused(replay);
	}
	if (may_borrow && !is_mapped(replay, &wanted)) {
		GT_TRY(gt_hip_backing_attach(replay, op, &wanted, is_new, err));
		return map(replay, wanted, op->allocate.backing_offset, err);
	}
	if (block->is_reserved) {
		GT_TRY(back_in_place(replay,
				     (struct gt_range){op->allocate.address, op->allocate.size},
				     device, err));
	} else if (!block->elsewhere) {
		block->device = device;
		GT_TRY(back_elsewhere(replay, block, err));
	}
	*is_new = true;
	return op->allocate.backing ? gt_hip_backing_attach(replay, op, NULL, is_new, err) : 0;
}

int gt_hip_allocate(struct gt_hip_replay *replay, const struct gt_op *op, struct gt_error *err)
{
	struct gt_hip_block *block = block_at(replay, op->allocate.address);
	struct gt_replay_device *device;
	struct gt_replay_stream stream;
	bool is_new;

	if (op->allocate.kind == GT_MEMORY_IMAGE)
		return gt_hip_array_create(replay, op, err);
	if (!block)
		return gt_fail(err, "HIP's memory has real addresses: the tape is damaged");
	GT_TRY(gt_replay_before_allocation(&replay->streams, op->allocate.stream, err));
	GT_TRY(gt_replay_use_device(&replay->streams, op->allocate.device, &device, err));
	GT_TRY(back(replay, op, block, device, &is_new, err));
	if (!is_new)
		return 0;
	GT_TRY(gt_replay_use_stream(&replay->streams, op->allocate.stream, op->allocate.address,
				    &stream, err));
	GT_TRY(GT_HIP_CALL(hipMemsetD8Async,
			   (void *)gt_relocate(&replay->relocations, op->allocate.address), 0,
			   op->allocate.size, stream.handle));
	return op->allocate.stream ? 0 : GT_HIP_CALL(hipStreamSynchronize, stream.handle);
}

/* Memory that is freed in a stream's order may still be in use, so it stays mapped for now. */
int gt_hip_free(struct gt_hip_replay *replay, const struct gt_op *op, struct gt_error *err)
{
	uint64_t address = op->free.address;

	GT_TRY(gt_hip_backing_detach(replay, address, err));
	struct gt_hip_mapping *mapping =
		mapping_below(replay, first_mapping(replay, address), address + 1);

	if (mapping && mapping->users)
		mapping->users--;
	if (op->free.stream) {
		gt_replay_after_free(&replay->streams, op->free.stream);
		return 0;
	}
	GT_TRY(gt_replay_synchronize(replay, err));
	unmap_unused(replay);
	if (gt_hip_array_at(replay, address))
		gt_hip_array_destroy(replay, gt_hip_array_at(replay, address));
	return 0;
}

void gt_hip_memory_finish(struct gt_hip_replay *replay)
{
	for (size_t i = 0; i < replay->mappings.count; i++)
		replay->mappings.items[i].users = 0;
	unmap_unused(replay);
	gt_hip_backings_finish(replay);
	for (size_t i = 0; i < replay->blocks.count; i++) {
		struct gt_hip_block *block = &replay->blocks.items[i];

		if (block->is_reserved)
			gt_hip.hipMemAddressFree((void *)block->address, block->size);
		else if (block->elsewhere)
			gt_hip.hipFree(block->elsewhere);
	}
	free(replay->mappings.items);
	free(replay->arrays.items);
	gt_map_finish(&replay->views);
	free(replay->blocks.items);
	gt_relocations_finish(&replay->relocations);
}
