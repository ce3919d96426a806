/* The one place where records are put in order. Past its budget it spills to a temporary file,
 * which is how memory stays flat on traces of any size. A sorter is for one thread at a time. */
#ifndef GT_STREAM_SORTER_H
#define GT_STREAM_SORTER_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

/* Ordered by `major`, then `minor`, then order of arrival. */
struct gt_sort_key {
	int64_t major;
	int64_t minor;
};

struct gt_sorted {
	struct gt_sort_key key;
	const void *bytes; /* Aligned to 8; lasts until the next call on the sorter. */
	size_t size;
};

/* A structure as the `bytes` and `size` of a record. Its padding would go to the file too, with
 * whatever the stack held, so that is cleared where the compiler can. */
#define GT_RECORD(structure) (GT_CLEAR_PADDING(&(structure)), &(structure)), sizeof(structure)
#ifdef __has_builtin
#if __has_builtin(__builtin_clear_padding)
#define GT_CLEAR_PADDING __builtin_clear_padding
#endif
#endif
#ifndef GT_CLEAR_PADDING
#define GT_CLEAR_PADDING(pointer) ((void)(pointer))
#endif

struct gt_sorter;

/* `budget` is the memory that it may use, in bytes; a record of over a quarter of it raises it. */
struct gt_sorter *gt_sorter_create(size_t budget, struct gt_error *err);
/* Copies the record. Not allowed once gt_sorter_next has been called. */
int gt_sorter_add(struct gt_sorter *sorter, struct gt_sort_key key, const void *bytes, size_t size,
		  struct gt_error *err);
/* The same without the copy: returns room for the record, aligned to 8, to fill at once,
 * padding and all. */
void *gt_sorter_reserve(struct gt_sorter *sorter, struct gt_sort_key key, size_t size,
			struct gt_error *err);
/* Returns 1 with the next record, 0 at the end, or -1. */
int gt_sorter_next(struct gt_sorter *sorter, struct gt_sorted *record, struct gt_error *err);
/* What the progress bar says while records are taken out, in place of "sorting". */
void gt_sorter_set_activity(struct gt_sorter *sorter, const char *activity);
/* Makes gt_sorter_next start again from the first record. */
void gt_sorter_rewind(struct gt_sorter *sorter);
/* Accepts NULL. */
void gt_sorter_destroy(struct gt_sorter *sorter);

#endif
