/* Turns a block back into records. It is safe on any bytes. */
#ifndef GT_TAPE_UNPACK_H
#define GT_TAPE_UNPACK_H

#include "base/buffer.h"
#include "tape/format.h"
#include "tape/prefixed.h"

/* What the records of one type in a block share. */
struct gt_shape {
	struct gt_record_head head; /* Without a tail size. */
	uint8_t launch;		    /* One more than the index of that field, or 0. */
	bool core_tail;
	uint8_t core_mask_size;
	uint8_t details_mask_size;
	uint64_t core_fields; /* A bit for each. */
	uint64_t detail_fields;
	uint64_t launch_delay;
	uint64_t *fields; /* Of the latest such record. Without details, only the core ones. */
};

struct gt_block_column {
	const uint8_t *at;
	const uint8_t *end;
};

/* Where a walk over a block stands. It is apart from the unpacker so that it fits in registers. */
struct gt_walk {
	struct gt_block_column core, times, details;
	bool malformed;
	uint32_t left;
	uint32_t shape_count;

	/* The current record. */
	uint32_t shape_number; /* Shapes are numbered in order of appearance. */
	struct gt_shape *shape;
	uint64_t changed; /* A bit for each core field that did, except the launch. */
	int64_t start;
	int64_t end;
	const char *tail; /* Has GT_PREFIXED_LIMIT readable bytes after it. */
	size_t tail_size;
};

/* Scratch space, for one thread at a time. */
struct gt_unpacker {
	struct gt_buffer block; /* For the caller to read blocks into. */
	struct gt_buffer parts[GT_PARTS];
	struct ZSTD_DCtx_s *decompressor; /* Made when first needed. */
	size_t value_count;
	struct gt_shape shapes[GT_BLOCK_RECORD_LIMIT];
	uint64_t values[GT_SIZE_OR_FUZZING(GT_CHUNK_SIZE / 8, 2048)];
};

/* NULL when out of memory. */
struct gt_unpacker *gt_unpacker_create(void);
/* Accepts NULL. */
void gt_unpacker_destroy(struct gt_unpacker *unpacker);

/* Fills `bytes` with the whole part. `decompressor` may be NULL. False when it is malformed. */
bool gt_unpack_part(struct ZSTD_DCtx_s *decompressor, const struct gt_block *block,
		    enum gt_part_id part, void *bytes);

/* A walk that is before the first record, or is malformed and has none. */
struct gt_walk gt_unpack_begin(struct gt_unpacker *unpacker, const struct gt_block *block,
			       bool details);
/* Reads the GT_SHAPE_SIZE bytes at `at`. False when they are malformed. */
#define GT_SHAPE_SIZE 6
bool gt_unpack_shape(struct gt_unpacker *unpacker, uint32_t number, const uint8_t *at);

/* Columns are padded with more than a record can read, so bounds are checked once for each. */
static inline uint64_t gt_unpack_changes(struct gt_block_column *column, uint64_t *fields,
					 uint64_t all, size_t mask_size)
{
	const uint8_t *at = column->at;
	uint64_t mask;

	memcpy(&mask, at, sizeof(mask));
	mask &= all;
	at += mask_size;
	for (uint64_t left = mask; left; left &= left - 1)
		fields[(unsigned)__builtin_ctzll(left)] += gt_unzigzag(gt_prefixed_get_small(&at));
	column->at = at;
	return mask;
}

static inline bool gt_unpack_tail(struct gt_walk *walk, struct gt_block_column *column)
{
	uint64_t size = gt_prefixed_get(&column->at);

	if (size > GT_RECORD_TAIL_LIMIT || (int64_t)size > column->end - column->at)
		return false;
	walk->tail = (const char *)column->at;
	walk->tail_size = size;
	column->at += size;
	return true;
}

static inline bool gt_walk_fail(struct gt_walk *walk)
{
	walk->malformed = true;
	return false;
}

/* Moves to the next record. False at the end, and where the block is malformed.
 * `details` is as it was for gt_unpack_begin. */
static inline __attribute__((always_inline)) bool gt_unpack_next(struct gt_unpacker *unpacker,
								 struct gt_walk *walk, bool details)
{
	if (GT_UNLIKELY(!walk->left))
		return false;
	uint64_t code = gt_prefixed_get_small(&walk->core.at);

	if (GT_UNLIKELY(code / 2 >= walk->shape_count)) {
		if (code / 2 > walk->shape_count ||
		    !gt_unpack_shape(unpacker, walk->shape_count++, walk->core.at))
			return gt_walk_fail(walk);
		walk->core.at += GT_SHAPE_SIZE;
	}
	walk->shape_number = (uint32_t)(code / 2);
	struct gt_shape *shape = walk->shape = &unpacker->shapes[code / 2];
	uint64_t start = (uint64_t)walk->end + gt_unzigzag(gt_prefixed_get(&walk->times.at));

	walk->start = (int64_t)start;
	walk->end = (int64_t)(start + gt_prefixed_get(&walk->times.at));
	walk->changed = gt_unpack_changes(&walk->core, shape->fields, shape->core_fields,
					  shape->core_mask_size);
	if (shape->launch) {
		shape->launch_delay += gt_unzigzag(gt_prefixed_get(&walk->times.at));
		shape->fields[shape->launch - 1] = start - shape->launch_delay;
	}
	if (details)
		gt_unpack_changes(&walk->details, shape->fields + shape->head.core_count,
				  shape->detail_fields, shape->details_mask_size);
	walk->tail_size = 0;
	if (GT_UNLIKELY(code & 1) &&
	    (shape->core_tail ? !gt_unpack_tail(walk, &walk->core)
			      : details && !gt_unpack_tail(walk, &walk->details)))
		return gt_walk_fail(walk);
	if (GT_UNLIKELY(walk->core.at > walk->core.end || walk->times.at > walk->times.end ||
			(details && walk->details.at > walk->details.end)))
		return gt_walk_fail(walk);
	walk->left--;
	return true;
}

#endif
