/* Records gather in one block: entries from its bottom, their bytes from its top, and room to
 * sort in between. A full block is sorted and appended to a temporary file as a run. For reading,
 * the same block is shared out among the runs as their buffers. */
#include "stream/sorter.h"

#include "base/file.h"
#include "base/fuzzing.h"
#include "base/progress.h"
#include "stream/sort_batch.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define SMALLEST_BLOCK 4096
#define LARGEST_BLOCK ((size_t)1 << 31)
#define HUGE_PAGE ((size_t)2 << 20)
#define ENTRY_COST (sizeof(struct gt_sort_entry) * 3 / 2)
#define SMALLEST_READ 8192
#define WRITE_SIZE (256 << 10)
#define PROGRESS_INTERVAL (1 << 15)
/* A spilled record starts with 0 and three varints: the differences of its keys, and its size. Most
 * differ from the one before only by a small rise of the minor key, and have just that, in 4 bytes
 * whose lowest bit is set. */
#define LONGEST_HEADER 31
#define SHORT_RISE_LIMIT (UINT64_C(1) << 31)

struct sorted_run {
	uint64_t begin;
	uint64_t end;
};

struct run_cursor {
	struct gt_sort_key key;
	const unsigned char *bytes; /* The current record; the next header follows it. */
	size_t size;
	unsigned char *buffer;
	const unsigned char *buffer_end;
	struct sorted_run unread;
};

struct gt_sorter {
	unsigned char *block;
	size_t block_size;
	size_t entry_count;
	size_t top; /* Where the records' bytes begin. */
	size_t largest;

	int fd;
	uint64_t file_size;
	struct gt_buffer pending;
	struct gt_sort_key last_written;
	size_t last_size;
	GT_ARRAY(struct sorted_run) runs;

	bool sealed;
	bool reading;
	size_t position;
	struct run_cursor *cursors;
	struct run_cursor **heap;
	size_t heap_size;
	size_t buffer_size;
	struct gt_buffer current;

	const char *activity;
	uint64_t added;
	uint64_t delivered;
};

static int allocate_block(struct gt_sorter *sorter, size_t size, struct gt_error *err)
{
	void *block;

	size &= ~(size_t)7;
	if (posix_memalign(&block, size >= HUGE_PAGE ? HUGE_PAGE : 8, size))
		return gt_fail_memory(err);
	/* Faulting in small pages would take longer than the sort. A few records lie only at the
	 * two ends, where clearing huge ones would. */
	if (size > 2 * HUGE_PAGE)
		madvise((char *)block + HUGE_PAGE, size - 2 * HUGE_PAGE, MADV_HUGEPAGE);
	free(sorter->block);
	sorter->block = block;
	sorter->block_size = sorter->top = size;
	return 0;
}

struct gt_sorter *gt_sorter_create(size_t budget, struct gt_error *err)
{
	struct gt_sorter *sorter = calloc(1, sizeof(*sorter));

	if (!sorter) {
		(void)gt_fail_memory(err);
		return NULL;
	}
	sorter->fd = -1;
	budget = GT_MIN(GT_MAX(budget, SMALLEST_BLOCK), LARGEST_BLOCK);
	if (allocate_block(sorter, GT_SIZE_OR_FUZZING(budget, SMALLEST_BLOCK), err) < 0) {
		free(sorter);
		return NULL;
	}
	return sorter;
}

void gt_sorter_destroy(struct gt_sorter *sorter)
{
	if (!sorter)
		return;
	if (sorter->fd >= 0)
		close(sorter->fd);
	gt_buffer_finish(&sorter->pending);
	gt_buffer_finish(&sorter->current);
	free(sorter->runs.items);
	free(sorter->cursors);
	free(sorter->heap);
	free(sorter->block);
	free(sorter);
}

/* Records are mostly a few words long, where a call to memcpy costs more than the copy. */
static inline void copy_record(void *to, const void *from, size_t size)
{
	if (size >= 16 && size <= 32) {
		memcpy(to, from, 16);
		memcpy((char *)to + size - 16, (const char *)from + size - 16, 16);
	} else if (size) {
		memcpy(to, from, size);
	}
}

static inline unsigned char *put_difference(unsigned char *out, int64_t value, int64_t previous)
{
	uint64_t difference = (uint64_t)value - (uint64_t)previous;
	uint64_t folded = difference << 1 ^ -(difference >> 63);

	for (; folded >= 0x80; folded >>= 7)
		*out++ = (unsigned char)(folded | 0x80);
	*out++ = (unsigned char)folded;
	return out;
}

static inline int64_t take_difference(const unsigned char **in, int64_t previous)
{
	uint64_t folded = 0;

	for (unsigned shift = 0;; shift += 7) {
		unsigned char byte = *(*in)++;

		folded |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return (int64_t)((uint64_t)previous + (folded >> 1 ^ -(folded & 1)));
	}
}

static int fail_file(struct gt_error *err, const char *verb)
{
	return gt_fail(err,
		       "%s: cannot %s a temporary file for sorting: %s; set TMPDIR to a folder "
		       "with more room",
		       gt_temp_folder(), verb, strerror(errno));
}

static int flush(struct gt_sorter *sorter, struct gt_error *err)
{
	if (gt_write_all(sorter->fd, sorter->pending.data, sorter->pending.size) < 0)
		return fail_file(err, "write");
	sorter->file_size += sorter->pending.size;
	sorter->pending.size = 0;
	return 0;
}

static inline __attribute__((always_inline)) int write_record(struct gt_sorter *sorter,
							      struct gt_sort_key key,
							      const void *bytes, size_t size,
							      struct gt_error *err)
{
	unsigned char *room = (void *)gt_buffer_reserve(&sorter->pending, LONGEST_HEADER + size);

	if (!room)
		return gt_fail_memory(err);
	uint64_t rise = (uint64_t)key.minor - (uint64_t)sorter->last_written.minor;
	unsigned char *out = room;

	if (key.major == sorter->last_written.major && size == sorter->last_size &&
	    rise < SHORT_RISE_LIMIT) {
		uint32_t header = htole32((uint32_t)rise << 1 | 1);

		out = mempcpy(out, &header, sizeof(header));
	} else {
		*out++ = 0;
		out = put_difference(out, key.major, sorter->last_written.major);
		out = put_difference(out, key.minor, sorter->last_written.minor);
		out = put_difference(out, (int64_t)size, 0);
	}
	sorter->last_size = size;
	copy_record(out, bytes, size);
	sorter->last_written = key;
	sorter->pending.size += (size_t)(out - room) + size;
	return sorter->pending.size < WRITE_SIZE ? 0 : flush(sorter, err);
}

static struct gt_sort_entry *sort_block(struct gt_sorter *sorter)
{
	struct gt_sort_entry *entries = (void *)sorter->block;

	gt_sort_batch(entries, sorter->entry_count, entries + sorter->entry_count);
	return entries;
}

static int spill(struct gt_sorter *sorter, struct gt_error *err)
{
	const struct gt_sort_entry *entries = sort_block(sorter);

	if (!sorter->entry_count)
		return 0;
	if (sorter->fd < 0)
		sorter->fd = gt_file_temporary(err);
	if (sorter->fd < 0)
		return -1;
	/* A block that carries on where the last one ended lengthens that run. */
	if (!sorter->runs.count || gt_sort_key_less(entries[0].key, sorter->last_written)) {
		struct sorted_run *run = gt_array_push(&sorter->runs);

		if (!run)
			return gt_fail_memory(err);
		run->begin = sorter->file_size;
		sorter->last_written = (struct gt_sort_key){0};
		sorter->last_size = 0;
	}
	for (size_t i = 0; i < sorter->entry_count; i++)
		if (write_record(sorter, entries[i].key, sorter->block + entries[i].offset,
				 entries[i].size, err) < 0)
			return -1;
	if (flush(sorter, err) < 0)
		return -1;
	sorter->runs.items[sorter->runs.count - 1].end = sorter->file_size;
	sorter->entry_count = 0;
	sorter->top = sorter->block_size;
	return 0;
}

static int check_size(struct gt_sorter *sorter, size_t size, struct gt_error *err)
{
	if (size > LARGEST_BLOCK / 4)
		return gt_fail(err, "a record of %zu bytes is too large to sort", size);
	sorter->largest = size;
	if (size <= sorter->block_size / 4)
		return 0;
	return spill(sorter, err) < 0 ? -1 : allocate_block(sorter, size * 4, err);
}

static __attribute__((noinline)) int make_room(struct gt_sorter *sorter, size_t size, bool is_full,
					       struct gt_error *err)
{
	if (sorter->sealed)
		return gt_fail(err, "internal error: a record came after sorting began");
	if (size > sorter->largest && check_size(sorter, size, err) < 0)
		return -1;
	return is_full ? spill(sorter, err) : 0;
}

inline void *gt_sorter_reserve(struct gt_sorter *sorter, struct gt_sort_key key, size_t size,
			       struct gt_error *err)
{
	size_t padded = (size + 7) & ~(size_t)7;
	bool is_full = (sorter->entry_count + 1) * ENTRY_COST + padded > sorter->top;

	if (GT_UNLIKELY(is_full || size > sorter->largest || sorter->sealed) &&
	    make_room(sorter, size, is_full, err) < 0)
		return NULL;
	struct gt_sort_entry *entries = (void *)sorter->block;

	sorter->added++;
	sorter->top -= padded;
	entries[sorter->entry_count++] =
		(struct gt_sort_entry){key, (uint32_t)sorter->top, (uint32_t)size};
	return sorter->block + sorter->top;
}

int gt_sorter_add(struct gt_sorter *sorter, struct gt_sort_key key, const void *bytes, size_t size,
		  struct gt_error *err)
{
	void *room = gt_sorter_reserve(sorter, key, size, err);

	if (room)
		copy_record(room, bytes, size);
	return room ? 0 : -1;
}

/* Moves to the run's next record. Returns 1, 0 at its end, or -1. */
static inline __attribute__((always_inline)) int
advance(struct gt_sorter *sorter, struct run_cursor *cursor, struct gt_error *err)
{
	const unsigned char *in = cursor->bytes + cursor->size;
	size_t left = (size_t)(cursor->buffer_end - in);

	if (GT_UNLIKELY(left < LONGEST_HEADER + sorter->largest)) {
		size_t wanted = GT_MIN(sorter->buffer_size - left,
				       cursor->unread.end - cursor->unread.begin);

		if (!left && !wanted)
			return 0;
		in = memmove(cursor->buffer, in, left);
		errno = EIO;
		if (gt_pread_all(sorter->fd, cursor->buffer + left, wanted, cursor->unread.begin) !=
		    (ssize_t)wanted)
			return fail_file(err, "read");
		cursor->unread.begin += wanted;
		cursor->buffer_end = in + left + wanted;
	}
	if (*in & 1) {
		uint32_t header;

		memcpy(&header, in, sizeof(header));
		in += sizeof(header);
		cursor->key.minor = (int64_t)((uint64_t)cursor->key.minor + (le32toh(header) >> 1));
	} else {
		in++;
		cursor->key.major = take_difference(&in, cursor->key.major);
		cursor->key.minor = take_difference(&in, cursor->key.minor);
		cursor->size = (size_t)take_difference(&in, 0);
	}
	cursor->bytes = in;
	return 1;
}

/* Cursors lie in the order of their runs, which is the order of arrival. */
static inline bool comes_first(const struct run_cursor *a, const struct run_cursor *b)
{
	return a < b ? !gt_sort_key_less(b->key, a->key) : gt_sort_key_less(a->key, b->key);
}

static inline void sift_down(struct run_cursor **heap, size_t size, size_t place)
{
	struct run_cursor *sinking = heap[place];

	for (size_t child; (child = place * 2 + 1) < size; place = child) {
		child += child + 1 < size && comes_first(heap[child + 1], heap[child]);
		if (comes_first(sinking, heap[child]))
			break;
		heap[place] = heap[child];
	}
	heap[place] = sinking;
}

static int open_runs(struct gt_sorter *sorter, const struct sorted_run *runs, size_t count,
		     struct gt_error *err)
{
	/* A buffer that stays in the cache beats a larger one. */
	sorter->buffer_size = GT_MIN(sorter->block_size / count,
				     WRITE_SIZE + LONGEST_HEADER + sorter->largest * 2);
	for (size_t i = 0; i < count; i++) {
		unsigned char *buffer = sorter->block + i * sorter->buffer_size;

		sorter->cursors[i] = (struct run_cursor){
			.bytes = buffer, .buffer = buffer, .buffer_end = buffer, .unread = runs[i]};
		sorter->heap[i] = &sorter->cursors[i];
		if (advance(sorter, &sorter->cursors[i], err) < 0)
			return -1;
	}
	sorter->heap_size = count;
	for (size_t i = count / 2; i--;)
		sift_down(sorter->heap, count, i);
	return 0;
}

static inline __attribute__((always_inline)) int drop_first(struct gt_sorter *sorter,
							    struct gt_error *err)
{
	int status = advance(sorter, sorter->heap[0], err);

	if (!status)
		sorter->heap[0] = sorter->heap[--sorter->heap_size];
	if (sorter->heap_size > 1)
		sift_down(sorter->heap, sorter->heap_size, 0);
	return status;
}

/* Replaces each `width` runs by one, at the end of the same file. */
static int merge_pass(struct gt_sorter *sorter, size_t width, struct gt_error *err)
{
	size_t merged = 0;

	for (size_t first = 0; first < sorter->runs.count; first += width) {
		uint64_t begin = sorter->file_size;

		if (open_runs(sorter, sorter->runs.items + first,
			      GT_MIN(width, sorter->runs.count - first), err) < 0)
			return -1;
		gt_progress_report("sorting", NULL, first, sorter->runs.count);
		sorter->last_written = (struct gt_sort_key){0};
		sorter->last_size = 0;
		while (sorter->heap_size) {
			const struct run_cursor *next = sorter->heap[0];

			if (write_record(sorter, next->key, next->bytes, next->size, err) < 0 ||
			    drop_first(sorter, err) < 0)
				return -1;
		}
		if (flush(sorter, err) < 0)
			return -1;
		sorter->runs.items[merged++] = (struct sorted_run){begin, sorter->file_size};
	}
	sorter->runs.count = merged;
	return 0;
}

static int seal(struct gt_sorter *sorter, struct gt_error *err)
{
	size_t width = GT_MAX(sorter->block_size / (SMALLEST_READ + sorter->largest * 2), 2);

	sorter->sealed = true;
	if (!sorter->runs.count) {
		sort_block(sorter);
		return 0;
	}
	if (spill(sorter, err) < 0)
		return -1;
	sorter->cursors = calloc(GT_MIN(width, sorter->runs.count), sizeof(*sorter->cursors));
	sorter->heap = calloc(GT_MIN(width, sorter->runs.count), sizeof(*sorter->heap));
	if (!sorter->cursors || !sorter->heap ||
	    !gt_buffer_reserve(&sorter->current, sorter->largest))
		return gt_fail_memory(err);
	while (sorter->runs.count > width)
		if (merge_pass(sorter, width, err) < 0)
			return -1;
	return 0;
}

static int start_reading(struct gt_sorter *sorter, struct gt_error *err)
{
	if (!sorter->sealed && seal(sorter, err) < 0)
		return -1;
	sorter->reading = true;
	sorter->position = 0;
	sorter->delivered = 0;
	return sorter->runs.count ? open_runs(sorter, sorter->runs.items, sorter->runs.count, err)
				  : 0;
}

int gt_sorter_next(struct gt_sorter *sorter, struct gt_sorted *record, struct gt_error *err)
{
	if (GT_UNLIKELY(!sorter->reading) && start_reading(sorter, err) < 0)
		return -1;
	if (GT_UNLIKELY(++sorter->delivered % PROGRESS_INTERVAL == 0))
		gt_progress_report(sorter->activity ? sorter->activity : "sorting", NULL,
				   sorter->delivered, sorter->added);
	if (sorter->position < sorter->entry_count) {
		const struct gt_sort_entry *entry =
			(const struct gt_sort_entry *)sorter->block + sorter->position++;

		*record =
			(struct gt_sorted){entry->key, sorter->block + entry->offset, entry->size};
		return 1;
	}
	if (!sorter->heap_size) {
		if (sorter->added >= PROGRESS_INTERVAL - 1)
			gt_progress_end();
		return 0;
	}
	const struct run_cursor *first = sorter->heap[0];

	copy_record(sorter->current.data, first->bytes, first->size);
	*record = (struct gt_sorted){first->key, sorter->current.data, first->size};
	return drop_first(sorter, err) < 0 ? -1 : 1;
}

void gt_sorter_set_activity(struct gt_sorter *sorter, const char *activity)
{
	sorter->activity = activity;
}

void gt_sorter_rewind(struct gt_sorter *sorter)
{
	sorter->reading = false;
}
