/* The part of a stream that a parser is looking at. */
#ifndef GT_IMPORT_IO_WINDOW_H
#define GT_IMPORT_IO_WINDOW_H

#include "base/names.h"
#include "import/io/bytes.h"

/* The most that one event, packet or line may take. */
#define GT_RECORD_LIMIT_MIB 32
#define GT_RECORD_LIMIT ((size_t)GT_RECORD_LIMIT_MIB << 20)
/* This many zeros follow `end`, so that a scanner can take whole blocks and stop at a NUL. */
#define GT_WINDOW_PADDING 128

struct gt_window {
	const char *at; /* The parser moves this forward. */
	const char *end;
	bool ended;   /* Nothing follows `end`. */
	char newline; /* LF, or CR where the first lines end in that alone; 0 until one is read. */
	const char *label;
	struct gt_bytes *source;
	uint64_t end_offset;
	char *data;
	size_t capacity;
};

/* Owns `source`, which may be NULL for want of memory. Finish the window even after a failure. */
int gt_window_init(struct gt_window *window, struct gt_bytes *source, const char *label,
		   struct gt_error *err);
/* The same, but decodes gzip, zstd, a byte order mark and UTF-16, and then holds the first 64 KiB.
 * `transformed` may be NULL. */
int gt_window_init_decoded(struct gt_window *window, struct gt_bytes *source, const char *label,
			   bool *transformed, struct gt_error *err);
void gt_window_finish(struct gt_window *window);

/* For reading the lines of text that is in memory. It has no padding, and needs no finishing. */
static inline struct gt_window gt_window_of_text(struct gt_text text, const char *label)
{
	return (struct gt_window){text.bytes, text.bytes + text.size, .ended = true,
				  .label = label};
}

static inline size_t gt_window_size(const struct gt_window *window)
{
	return (size_t)(window->end - window->at);
}

static inline struct gt_text gt_window_text(const struct gt_window *window)
{
	return (struct gt_text){window->at, gt_window_size(window)};
}

static inline uint64_t gt_window_offset(const struct gt_window *window, const char *place)
{
	return window->end_offset - (uint64_t)(window->end - place);
}

int gt_window_refill(struct gt_window *window, size_t wanted, struct gt_error *err);

/* Holds `wanted` bytes from `at` on, unless the stream ends first. The bytes may move. */
static inline int gt_window_fill(struct gt_window *window, size_t wanted, struct gt_error *err)
{
	if (GT_LIKELY(gt_window_size(window) >= wanted) || window->ended)
		return 0;
	return gt_window_refill(window, wanted, err);
}

/* Moves `size` bytes on, or to the end. */
int gt_window_skip(struct gt_window *window, uint64_t size, struct gt_error *err);

/* Returns 1 with the next line, without its LF, CRLF or CR; 0 at the end; or -1. */
int gt_window_line(struct gt_window *window, struct gt_text *line, struct gt_error *err);

/* Appends a file as gt_window_init_decoded sees it. Fails where that is more than `limit` bytes,
 * or its compression is damaged. */
int gt_file_read_decoded(const char *path, size_t limit, struct gt_buffer *out,
			 struct gt_error *err);
/* The same, into an empty buffer, for a list that people type or paste. A no-break space becomes a
 * space, and characters of no width are dropped: nobody can see them in an editor or a message. */
int gt_typed_file_read(const char *path, size_t limit, struct gt_buffer *out, struct gt_error *err);

#endif
