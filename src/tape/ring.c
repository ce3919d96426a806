#include "tape/ring.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

const char *gt_segment_path(struct gt_segment_path *path, const char *file, uint64_t number)
{
	snprintf(path->text, sizeof(path->text), "%s" GT_SEGMENT_SUFFIX "%" PRIu64, file, number);
	return path->text;
}

void gt_segments_remove(const char *file, uint64_t newest)
{
	struct gt_segment_path path;

	/* A kill may have left the beginning of one more. */
	unlink(gt_segment_path(&path, file, newest + 1));
	while (newest && unlink(gt_segment_path(&path, file, newest)) == 0)
		newest--;
}

int gt_tape_ring_announce(struct gt_tape_output *file, uint64_t newest)
{
	struct gt_block block = {.kind = GT_BLOCK_SEGMENTS, .serial = newest};

	return newest ? gt_tape_output_mark(file, block, GT_PROCESS_LIVE) : 0;
}

static uint64_t *size_of(struct gt_tape_ring *ring, uint64_t number)
{
	return &ring->sizes[number % GT_COUNT_OF(ring->sizes)];
}

static int64_t *end_of(struct gt_tape_ring *ring, uint64_t number)
{
	return &ring->ends[number % GT_COUNT_OF(ring->ends)];
}

/* However many the names, and however much comes at the end, full segments keep half of the ring.
 */
static void give_up_oldest(struct gt_tape_ring *ring, uint64_t other_bytes)
{
	uint64_t room = ring->size - GT_MIN(other_bytes, ring->size / 2);

	while (ring->given_up + GT_SEGMENTS_ALWAYS_KEPT < ring->newest &&
	       (ring->full_bytes > room ||
		(ring->needed_since && *end_of(ring, ring->given_up + 1) < ring->needed_since)))
		ring->full_bytes -= *size_of(ring, ++ring->given_up);
}

static int begin_segment(struct gt_tape_ring *ring, const struct gt_tape_output *file)
{
	struct gt_block horizon = {
		.kind = GT_BLOCK_HORIZON, .serial = ring->newest + 1, .last = ring->horizon};
	struct gt_segment_path path;
	struct gt_tape_output next;

	/* Only a file of this name that is gone can have left one. */
	unlink(gt_segment_path(&path, file->path, horizon.serial));
	if (gt_tape_output_create(&next, path.text, file->uuid) < 0)
		return -1;
	next.closes_after_write = file->closes_after_write;
	if (gt_tape_output_write_header(&next) < 0 ||
	    gt_tape_output_mark(&next, horizon, GT_PROCESS_LIVE) < 0) {
		int cause = errno;

		gt_tape_output_finish(&next);
		unlink(path.text);
		errno = cause;
		return -1;
	}
	ring->segment_began = *end_of(ring, ring->newest) = ring->horizon;
	ring->full_bytes += *size_of(ring, ring->newest++) = ring->segment.size;
	gt_tape_output_finish(&ring->segment);
	ring->segment = next;
	return 0;
}

struct gt_tape_output *gt_tape_ring_place(struct gt_tape_ring *ring, struct gt_tape_output *file,
					  const struct gt_block *events)
{
	uint64_t share = ring->size / GT_RING_SHARES;
	bool is_full = ring->newest ? ring->segment.size > share
				    : ring->first_bytes + gt_block_size(events) > share;
	bool is_old =
		ring->segment_began < ring->needed_since && ring->horizon >= ring->needed_since;

	if ((is_full || (ring->needed_since && is_old)) && !ring->is_ending &&
	    begin_segment(ring, file) < 0)
		return NULL;
	if (!ring->is_announced && gt_tape_ring_announce(file, ring->newest) < 0)
		return NULL;
	ring->is_announced = ring->newest;
	give_up_oldest(ring, file->size + ring->segment.size + gt_block_size(events));
	ring->horizon = GT_MAX(ring->horizon, events->last);
	if (ring->newest)
		return &ring->segment;
	ring->first_bytes += gt_block_size(events);
	return file;
}

static __attribute__((noinline)) void remove_segment(const char *file, uint64_t number)
{
	unlink(gt_segment_path(&(struct gt_segment_path){""}, file, number));
}

/* A segment counts as removed only once it is gone. Otherwise another thread could remove the next
 * first, and a kill would leave this one behind a gap, where nobody finds it. */
void gt_tape_ring_trim(struct gt_tape_ring *ring, const char *file)
{
	for (uint64_t removed; (removed = ring->removed) < ring->given_up;) {
		remove_segment(file, removed + 1);
		atomic_compare_exchange_strong(&ring->removed, &removed, removed + 1);
	}
}
