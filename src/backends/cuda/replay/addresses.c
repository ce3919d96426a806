/* Reserves the recorded addresses. The GPU shares them with the host, whose layout is drawn anew in
 * each process, so one may be taken and gputape must start again. Under compute-sanitizer or ncu
 * that has to happen before the driver starts: a second cuInit in one process id hangs them. */
#include "backends/cuda/replay/state.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

/* The driver honours a wish for an address only at this alignment. */
#define ALIGNMENT (UINT64_C(32) << 20)
/* Below it lie the driver's own fixed ranges, which only the driver can judge. */
#define LOWEST_CHECKED (UINT64_C(1) << 44)
/* Well above what the driver and a vendor's tool map for themselves as they start. */
#define ROOM_TO_START (UINT64_C(64) << 30)

/* The aligned range round the plan's ranges from `*next` on, as far as they touch. */
static struct gt_range next_range(const struct gt_replay_needs *needs, size_t *next)
{
	uint64_t start = needs->ranges[*next].address / ALIGNMENT * ALIGNMENT, end = start;

	for (; *next < needs->range_count; ++*next) {
		struct gt_range range = needs->ranges[*next];

		if (range.address / ALIGNMENT * ALIGNMENT > end)
			break;
		end = (range.address + range.size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
	}
	return (struct gt_range){start, end - start};
}

/* Where a mapping would be put, or 0. It is not kept: the driver never gives out a range that was
 * mapped when it started. */
static uint64_t try_mapping(uint64_t address, uint64_t size)
{
	void *given = mmap((void *)address, size, PROT_NONE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (given == MAP_FAILED)
		return 0;
	munmap(given, size);
	return (uint64_t)given;
}

static bool is_taken(struct gt_range range)
{
	uint64_t given = try_mapping(range.address, range.size);

	return given && given != range.address;
}

/* `room` is where the next ROOM_TO_START bytes will be mapped, or 0. */
static bool may_soon_be_taken(struct gt_range range, uint64_t room)
{
	return room && range.address < room + ROOM_TO_START && room < range.address + range.size;
}

int gt_cuda_addresses_check(const struct gt_replay_needs *needs, struct gt_error *err)
{
	/* A driver that has run an earlier pass may keep them for itself. */
	if (gt_cuda.cuInit || needs->last_try)
		return 0;
	uint64_t room = needs->is_under_tool ? try_mapping(0, ROOM_TO_START) : 0;

	for (size_t next = 0; next < needs->range_count;) {
		struct gt_range range = next_range(needs, &next);

		if (range.address >= LOWEST_CHECKED &&
		    (is_taken(range) || may_soon_be_taken(range, room))) {
			gt_error_set(err, "the recorded address 0x%" PRIx64 " is taken",
				     range.address);
			return GT_REPLAY_RELAUNCH;
		}
	}
	return 0;
}

static int fail_refused(const struct gt_replay_needs *needs, struct gt_range range,
			struct gt_error *err)
{
	gt_error_set(
		err,
		"the driver would not give the recorded addresses 0x%" PRIx64 " to 0x%" PRIx64 "%s",
		range.address, range.address + range.size,
		needs->is_under_tool ? "; run the command again, for another layout of addresses"
				     : "");
	return needs->is_under_tool ? -1 : GT_REPLAY_RELAUNCH;
}

int gt_cuda_addresses_reserve(struct gt_cuda_replay *replay, struct gt_error *err)
{
	for (size_t next = 0; next < replay->streams.needs->range_count;) {
		struct gt_range range = next_range(replay->streams.needs, &next), *reserved;
		CUdeviceptr given = 0;
		CUresult result =
			gt_cuda.cuMemAddressReserve(&given, range.size, 0, range.address, 0);

		if (result == CUDA_SUCCESS && given == range.address &&
		    (reserved = gt_array_push(&replay->reserved))) {
			*reserved = range;
			continue;
		}
		if (result == CUDA_SUCCESS)
			gt_cuda.cuMemAddressFree(given, range.size);
		return fail_refused(replay->streams.needs, range, err);
	}
	return 0;
}

void gt_cuda_addresses_finish(struct gt_cuda_replay *replay)
{
	for (size_t i = 0; i < replay->reserved.count; i++)
		gt_cuda.cuMemAddressFree(replay->reserved.items[i].address,
					 replay->reserved.items[i].size);
	free(replay->reserved.items);
}
