/* A ring drops old events by writing a shorter file and renaming it over the long one, so that a
 * kill at any moment leaves one of the two. */
#include "base/file.h"
#include "tape/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static int read_exactly(int fd, void *bytes, size_t size, uint64_t offset)
{
	ssize_t got = bytes ? gt_pread_all(fd, bytes, size, offset) : -1;

	if (got >= 0 && (size_t)got < size)
		errno = EIO;
	return got == (ssize_t)size ? 0 : -1;
}

static int copy_latest(const struct gt_tape_output *old, int fd, struct gt_tape_output *shorter,
		       uint64_t keep, struct gt_buffer *room)
{
	struct gt_block horizon = {
		.kind = GT_BLOCK_HORIZON, .last = INT64_MIN, .payload_checksum = gt_hash("", 0)};
	uint64_t left = old->event_bytes;
	struct gt_block block;

	for (uint64_t at = sizeof(struct gt_file_header); at < old->size;
	     at += gt_block_size(&block)) {
		if (read_exactly(fd, &block, sizeof(block), at) < 0)
			return -1;
		if (!gt_block_valid(&block, at)) {
			errno = EIO;
			return -1;
		}
		size_t size = gt_block_size(&block);
		bool dropped = block.kind == GT_BLOCK_EVENTS && left > keep && left > size;

		if (dropped)
			left -= size;
		if (dropped || block.kind == GT_BLOCK_HORIZON) {
			horizon.last = GT_MAX(horizon.last, block.last);
			horizon.process = block.process;
		} else if (block.kind != GT_BLOCK_INDEX) {
			void *copy = gt_buffer_reserve(room, size);

			if (read_exactly(fd, copy, size, at) < 0 ||
			    gt_tape_output_append(shorter, copy, block.process) < 0)
				return -1;
		}
	}
	return horizon.process ? gt_tape_output_append(shorter, &horizon, horizon.process) : 0;
}

int gt_tape_output_drop_old_events(struct gt_tape_output *output, uint64_t keep)
{
	struct gt_buffer name = {0}, room = {0};
	struct gt_tape_output shorter = {.fd = -1};
	int fd = open(output->path, O_RDONLY | O_CLOEXEC);

	gt_buffer_printf(&name, "%s" GT_RING_SUFFIX, output->path);
	bool done = fd >= 0 &&
		    gt_tape_output_create(&shorter, gt_buffer_string(&name), output->uuid) == 0 &&
		    gt_tape_output_write_header(&shorter) == 0 &&
		    copy_latest(output, fd, &shorter, keep, &room) == 0 &&
		    gt_tape_output_close_fd(&shorter) == 0 &&
		    rename(shorter.path, output->path) == 0;
	int cause = errno;

	if (done) {
		struct gt_tape_output old = *output;

		*output = shorter;
		output->path = old.path;
		output->closes_after_write = old.closes_after_write;
		old.path = shorter.path;
		shorter = old;
	} else if (shorter.path) {
		unlink(shorter.path);
	}
	if (fd >= 0)
		close(fd);
	gt_tape_output_finish(&shorter);
	gt_buffer_finish(&name);
	gt_buffer_finish(&room);
	errno = cause;
	return done ? 0 : -1;
}
