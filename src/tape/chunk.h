/* Looking into chunks, and making records outside a channel. */
#ifndef GT_TAPE_CHUNK_H
#define GT_TAPE_CHUNK_H

#include "base/buffer.h"
#include "tape/format.h"

static inline size_t gt_record_extent(const struct gt_record *record)
{
	return gt_record_size(record->head.field_count, record->head.tail_size);
}

/* The record at `offset`, or NULL where the `size` bytes hold no further well-formed one. */
static inline const struct gt_record *gt_record_at(const char *records, size_t size, size_t offset)
{
	const struct gt_record *record = (const struct gt_record *)(records + offset);

	if (size - offset < sizeof(*record) || record->head.field_count > GT_RECORD_FIELD_LIMIT ||
	    record->head.core_count > record->head.field_count ||
	    record->head.tail_size > GT_RECORD_TAIL_LIMIT ||
	    gt_record_extent(record) > size - offset)
		return NULL;
	return record;
}

/* Fills room of the size that `head` calls for. */
void gt_record_fill(struct gt_record *record, struct gt_record_head head, int64_t start,
		    int64_t end, const uint64_t *fields, const void *tail);

/* A record of GT_STREAM_NAMES, whose tail is cut at GT_RECORD_TAIL_LIMIT. */
struct gt_entry {
	enum gt_entry_type type;
	int64_t time;
	uint8_t field_count;
	uint64_t fields[8];
	const void *tail;
	size_t tail_size;
};

void gt_entry_append(struct gt_buffer *records, const struct gt_entry *entry);
void gt_entry_append_property(struct gt_buffer *records, const char *key, const char *value);
void gt_entry_append_note(struct gt_buffer *records, unsigned kind, const char *text);

/* The notes that tell why a pool's writer has lost something. */
void gt_entry_append_failure(struct gt_buffer *records, const struct gt_pool_header *header);

/* Appends an entry for each open call and range that is not among the first `used` bytes. */
void gt_chunk_list_unfinished(const struct gt_chunk *chunk, size_t used, struct gt_buffer *records);
uint64_t gt_chunk_record_count(const struct gt_chunk *chunk);

struct gt_thread_block {
	struct gt_block header;
	char name[GT_THREAD_NAME_SIZE];
};

/* Makes the block that names the chunk's thread. False when the chunk has no name. */
bool gt_chunk_thread_block(const struct gt_chunk *chunk, struct gt_thread_block *block);

struct gt_layout;
uint8_t gt_layout_traits(const struct gt_layout *layout);

#endif
