/* Reserves the recorded addresses. The GPU shares them with the host, whose layout is drawn anew in
 * each process, so one may be taken. That is best known before the driver starts: a new start then
 * costs little, and no vendor's tool has attached to the process yet. */
#include "backends/cuda/replay/state.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

/* The driver honours a wish for an address only at this alignment. */
#define ALIGNMENT (UINT64_C(32) << 20)
/* Below it lie the driver's own fixed ranges, which it must find free. */
#define LOWEST_HELD (UINT64_C(1) << 44)

/* The aligned range round the plan's ranges from `*next` on, as far as they touch. */
static struct gt_range next_range(const struct gt_replay_plan *plan, size_t *next)
{
	uint64_t start = plan->ranges[*next].address / ALIGNMENT * ALIGNMENT, end = start;

	for (; *next < plan->range_count; ++*next) {
		struct gt_range range = plan->ranges[*next];

		if (range.address / ALIGNMENT * ALIGNMENT > end)
			break;
		end = (range.address + range.size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
	}
	return (struct gt_range){start, end - start};
}

static int fail_taken(struct gt_range range, struct gt_error *err)
{
	gt_error_set(err, "the recorded addresses 0x%" PRIx64 " to 0x%" PRIx64 " are taken",
		     range.address, range.address + range.size);
	return GT_REPLAY_RELAUNCH;
}

int gt_cuda_addresses_hold(struct gt_cuda_replay *replay, struct gt_error *err)
{
	/* A driver that has run an earlier pass may keep them for itself. */
	if (gt_cuda.cuInit)
		return 0;
	for (size_t next = 0; next < replay->plan->range_count;) {
		struct gt_range range = next_range(replay->plan, &next), *held;

		if (range.address < LOWEST_HELD)
			continue;
		void *given = mmap((void *)range.address, range.size, PROT_NONE,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

		if (given == MAP_FAILED)
			continue;
		if ((uint64_t)given == range.address && (held = gt_array_push(&replay->held))) {
			*held = range;
			continue;
		}
		munmap(given, range.size);
		if (!replay->plan->last_try)
			return fail_taken(range, err);
	}
	return 0;
}

static void let_go(struct gt_cuda_replay *replay)
{
	for (size_t i = 0; i < replay->held.count; i++)
		munmap((void *)replay->held.items[i].address, replay->held.items[i].size);
	replay->held.count = 0;
}

int gt_cuda_addresses_reserve(struct gt_cuda_replay *replay, struct gt_error *err)
{
	let_go(replay);
	for (size_t next = 0; next < replay->plan->range_count;) {
		struct gt_range range = next_range(replay->plan, &next), *reserved;
		CUdeviceptr given = 0;

		if (gt_cuda.cuMemAddressReserve(&given, range.size, 0, range.address, 0) !=
		    CUDA_SUCCESS)
			return fail_taken(range, err);
		if (given != range.address || !(reserved = gt_array_push(&replay->reserved))) {
			gt_cuda.cuMemAddressFree(given, range.size);
			return fail_taken(range, err);
		}
		*reserved = range;
	}
	return 0;
}

void gt_cuda_addresses_finish(struct gt_cuda_replay *replay)
{
	let_go(replay);
	for (size_t i = 0; i < replay->reserved.count; i++)
		gt_cuda.cuMemAddressFree(replay->reserved.items[i].address,
					 replay->reserved.items[i].size);
	free(replay->held.items);
	free(replay->reserved.items);
}
