/* Segments are opened from the newest back, until one is gone, so they always hold an unbroken
 * stretch of time. An open one can be read even after it has been dropped. */
#include "tape/segments.h"

#include "base/file.h"
#include "base/number.h"
#include "base/text.h"
#include "tape/ring.h"
#include "tape/scan.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* A fast writer can go round a small ring while the folder is listed. */
#define ATTEMPTS 20

static uint64_t announced(const struct gt_tape_file *file, size_t block_count)
{
	while (block_count--)
		if (file->blocks.items[block_count].kind == GT_BLOCK_SEGMENTS)
			return file->blocks.items[block_count].serial;
	return 0;
}

static uint64_t newest_in_folder(const struct gt_tape_file *file)
{
	const char *name = gt_file_name(file->path);
	char *path =
		name == file->path ? strdup(".") : strndup(file->path, (size_t)(name - file->path));
	DIR *folder = path ? opendir(path) : NULL;
	uint64_t newest = 0, number;

	for (struct dirent *entry; folder && (entry = readdir(folder));) {
		if (!gt_starts_with(entry->d_name, name))
			continue;
		const char *suffix = entry->d_name + strlen(name);

		if (gt_starts_with(suffix, GT_SEGMENT_SUFFIX) &&
		    gt_parse_uint(suffix + strlen(GT_SEGMENT_SUFFIX), &number))
			newest = GT_MAX(newest, number);
	}
	if (folder)
		closedir(folder);
	free(path);
	return newest;
}

static atomic_size_t held_count; /* By all open tapes. */

/* Half of the descriptors are left for other uses. */
static bool may_hold(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_NOFILE, &limit) == 0 && held_count < limit.rlim_cur / 2;
}

static int open_segment(const struct gt_tape_file *file, uint64_t number)
{
	struct gt_segment_path path;

	return open(gt_segment_path(&path, file->path, number), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

/* One that is only just begun has nothing to read. One with another id is not this file's. */
static bool add_segment(struct gt_tape_file *file, uint64_t number)
{
	int fd = open_segment(file, number);
	struct gt_tape_segment *segment = NULL;
	struct gt_file_header header;
	struct stat status;

	if (fd < 0)
		return false;
	if (fstat(fd, &status) == 0 &&
	    status.st_size >= (off_t)(sizeof(header) + sizeof(struct gt_block)) &&
	    gt_pread_all(fd, &header, sizeof(header), 0) == sizeof(header) &&
	    gt_uuid_matches(header.uuid, file->uuid))
		file->tape->failed |= !(segment = gt_array_push(&file->segments));
	bool is_held = segment && may_hold();

	if (segment)
		*segment = (struct gt_tape_segment){number, (uint64_t)status.st_size,
						    is_held ? fd : -1, 0};
	held_count += is_held;
	if (!is_held)
		close(fd);
	return segment;
}

void gt_segments_close(struct gt_tape_file *file)
{
	for (size_t i = 0; i < file->segments.count; i++) {
		if (file->segments.items[i].fd >= 0) {
			close(file->segments.items[i].fd);
			held_count--;
		}
	}
	free(file->segments.items);
	memset(&file->segments, 0, sizeof(file->segments));
}

static void open_from(struct gt_tape_file *file, uint64_t newest)
{
	gt_segments_close(file);
	if (newest && !add_segment(file, newest) && !add_segment(file, --newest))
		return;
	while (newest > 1 && add_segment(file, newest - 1))
		newest--;
}

static bool is_current(const struct gt_tape_file *file)
{
	struct gt_segment_path path;
	uint64_t newest = gt_segments_newest(file);

	return newest && access(gt_segment_path(&path, file->path, newest), F_OK) == 0 &&
	       access(gt_segment_path(&path, file->path, newest + 2), F_OK) < 0;
}

bool gt_segments_open(struct gt_tape_file *file)
{
	uint64_t number = announced(file, file->blocks.count);

	for (int attempt = 1; number && attempt <= ATTEMPTS; attempt++) {
		open_from(file, file->has_footer ? number : newest_in_folder(file));
		/* A writer that has gone on meanwhile has dropped some that could have been read.
		 */
		if (file->has_footer || file->pool != GT_POOL_LIVE || is_current(file))
			break;
	}
	return number;
}

uint64_t gt_segments_newest(const struct gt_tape_file *file)
{
	return file->segments.count ? file->segments.items[0].number : 0;
}

/* Only the oldest one's horizon counts, and only if something came before it. */
static void add_blocks_of(struct gt_tape_file *file, struct gt_tape_process *process,
			  struct gt_tape_segment *segment, bool is_oldest)
{
	struct gt_tape_file view = {.tape = file->tape, .size = segment->size, .fd = segment->fd};
	bool needs_horizon = is_oldest && segment->number > 1;
	/* The pool still has a block that a kill has torn. */
	bool may_be_torn = !file->has_footer && segment->number == gt_segments_newest(file);
	struct gt_gaps gaps = {0};

	if (segment->fd < 0)
		view.fd = open_segment(file, segment->number);
	gt_scan_blocks(&view, &gaps);
	if (segment->fd < 0 && view.fd >= 0)
		close(view.fd);
	segment->first_block = file->blocks.count;
	for (size_t i = 0; i < view.blocks.count; i++) {
		const struct gt_block *block = &view.blocks.items[i];

		if (block->kind == GT_BLOCK_HORIZON && !needs_horizon)
			continue;
		struct gt_block *slot = gt_array_push(&file->blocks);

		if (slot)
			*slot = *block;
		file->tape->failed |= !slot;
	}
	if (gaps.count || (view.intact_size < view.size && !may_be_torn))
		gt_tape_note_damage(file, process,
				    "segment %" PRIu64
				    " of its ring is damaged or cut off; some events are missing",
				    segment->number);
	if (may_be_torn)
		segment->size = view.intact_size;
	free(view.blocks.items);
}

void gt_segments_add_blocks(struct gt_tape_file *file)
{
	struct gt_tape_process *process = gt_tape_file_process(file, GT_PROCESS_LIVE);

	if (!process)
		return;
	if (gt_segments_newest(file) < announced(file, file->own_count))
		gt_tape_add_note(process, GT_NOTE_INCOMPLETE, GT_NOTE_FOUND,
				 "the tape is incomplete: the latest events are in files named "
				 "%s" GT_SEGMENT_SUFFIX
				 "N, which are missing; copy the whole folder",
				 gt_file_name(file->path));
	for (size_t i = file->segments.count; i-- > 0;)
		add_blocks_of(file, process, &file->segments.items[i],
			      i + 1 == file->segments.count);
}

int gt_segments_cut_torn_end(const struct gt_tape_file *file)
{
	const struct gt_tape_segment *newest = file->segments.items;
	struct gt_segment_path path;

	return file->segments.count ? truncate(gt_segment_path(&path, file->path, newest->number),
					       (off_t)newest->size)
				    : 0;
}

const struct gt_tape_segment *gt_segment_of(const struct gt_tape_file *file, size_t block)
{
	const struct gt_tape_segment *segment = file->segments.items;

	while (segment->first_block > block)
		segment++;
	return segment;
}
