/* Memory of every kind is device memory here, at its recorded address where HIP grants that. */
#include "backends/hip/replay/state.h"
#include "base/order.h"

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

struct gt_replay_device *gt_hip_device_at(void *state, uint64_t address)
{
	struct gt_hip_replay *replay = state;
	struct gt_replay_device *device = gt_variable_device(&replay->relocations, address);
	const struct gt_hip_block *block = block_at(replay, address);

	return device ? device : block && block->actual ? block->device : NULL;
}

static int back_in_place(struct gt_hip_replay *replay, struct gt_hip_block *block,
			 struct gt_error *err)
{
	struct gt_hip_allocation_properties properties = properties_for(block->device);
	void *address = (void *)block->address;

	GT_TRY(GT_HIP_CALL(hipMemCreate, &block->backing, block->size, (void *)&properties, 0));
	GT_TRY(GT_HIP_CALL(hipMemMap, address, block->size, 0, block->backing, 0));
	block->actual = block->address;
	for (const struct gt_replay_device *device = replay->streams.devices;
	     device < replay->streams.devices + GT_REPLAY_DEVICE_LIMIT; device++) {
		hipMemAccessDesc access = {
			.location = {.type = hipMemLocationTypeDevice, .id = device->ordinal},
			.flags = hipMemAccessFlagsProtReadWrite};
		hipError_t result =
			device->is_used ? gt_hip.hipMemSetAccess(address, block->size, &access, 1)
					: hipSuccess;

		if (device == block->device)
			GT_TRY(gt_hip_check(result, "hipMemSetAccess", err));
	}
	return 0;
}

/* It then stays until the end, so that pointers which were translated once remain true. */
static int back_elsewhere(struct gt_hip_replay *replay, struct gt_hip_block *block,
			  struct gt_error *err)
{
	void *actual;

	GT_TRY(GT_HIP_CALL(hipMalloc, &actual, block->size));
	block->actual = (uint64_t)actual;
	if (!replay->warned_of_moves)
		replay->streams.needs->warn(
			"HIP does not grant the recorded addresses, so pointers are "
			"translated: every aligned 8-byte word of "
			"arguments and data that points into recorded memory. A pointer "
			"that is stored in another way will be wrong");
	replay->warned_of_moves = true;
	return gt_relocations_add(&replay->relocations,
				  (struct gt_relocation){block->address, block->actual, block->size,
							 0, block->device},
				  err);
}

static void release(struct gt_hip_block *block)
{
	if (block->actual && block->is_reserved)
		gt_hip.hipMemUnmap((void *)block->actual, block->size);
	else if (block->actual)
		gt_hip.hipFree((void *)block->actual);
	if (block->backing)
		gt_hip.hipMemRelease(block->backing);
	block->actual = 0;
	block->backing = NULL;
}

static void warn_if_aliased(struct gt_hip_replay *replay, const struct gt_op *op)
{
	uint64_t *mappings = op->allocate.backing
				     ? gt_map_put(&replay->mapped_backings, op->allocate.backing,
						  op->allocate.backing_offset)
				     : NULL;

	if (!mappings || !(*mappings)++ || replay->warned_of_aliases)
		return;
	replay->warned_of_aliases = true;
	replay->streams.needs->warn(
		"the program maps the same memory more than once, and in a replay each "
		"mapping has bytes of its own");
}

int gt_hip_allocate(struct gt_hip_replay *replay, const struct gt_op *op, struct gt_error *err)
{
	struct gt_hip_block *block = block_at(replay, op->allocate.address);
	struct gt_replay_device *device;
	struct gt_replay_stream stream;

	if (!block || op->allocate.kind == GT_MEMORY_IMAGE)
		return gt_fail(err, "the HIP back end cannot replay images");
	GT_TRY(gt_replay_before_allocation(&replay->streams, op->allocate.stream, err));
	GT_TRY(gt_replay_use_device(&replay->streams, op->allocate.device, &device, err));
	if (!block->actual) {
		block->device = device;
		GT_TRY(block->is_reserved ? back_in_place(replay, block, err)
					  : back_elsewhere(replay, block, err));
	}
	block->allocation_count++;
	warn_if_aliased(replay, op);
	GT_TRY(gt_replay_use_stream(&replay->streams, op->allocate.stream, op->allocate.address,
				    &stream, err));
	GT_TRY(GT_HIP_CALL(hipMemsetD8Async,
			   (void *)gt_relocate(&replay->relocations, op->allocate.address), 0,
			   op->allocate.size, stream.handle));
	return op->allocate.stream ? 0 : GT_HIP_CALL(hipStreamSynchronize, stream.handle);
}

int gt_hip_free(struct gt_hip_replay *replay, const struct gt_op *op, struct gt_error *err)
{
	struct gt_hip_block *block = block_at(replay, op->free.address);
	uint64_t stream = op->free.stream;

	if (!block || !block->allocation_count)
		return 0;
	block->allocation_count--;
	if (stream) {
		gt_replay_after_free(&replay->streams, stream);
		return 0;
	}
	GT_TRY(gt_replay_synchronize(replay, err));
	if (!block->allocation_count && block->is_reserved)
		release(block);
	return 0;
}

void gt_hip_memory_finish(struct gt_hip_replay *replay)
{
	for (size_t i = 0; i < replay->blocks.count; i++) {
		struct gt_hip_block *block = &replay->blocks.items[i];

		release(block);
		if (block->is_reserved)
			gt_hip.hipMemAddressFree((void *)block->address, block->size);
	}
	free(replay->blocks.items);
	gt_relocations_finish(&replay->relocations);
}
