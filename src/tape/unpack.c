#include "tape/unpack.h"

#include <stdlib.h>
#include <zstd.h>

#define COLUMN_PADDING ((GT_RECORD_FIELD_LIMIT + 8) * GT_PREFIXED_LIMIT)

struct gt_unpacker *gt_unpacker_create(void)
{
	struct gt_unpacker *unpacker = malloc(sizeof(*unpacker));

	if (unpacker)
		memset(unpacker, 0, offsetof(struct gt_unpacker, shapes));
	return unpacker;
}

void gt_unpacker_destroy(struct gt_unpacker *unpacker)
{
	if (!unpacker)
		return;
	ZSTD_freeDCtx(unpacker->decompressor);
	gt_buffer_finish(&unpacker->block);
	for (int part = 0; part < GT_PARTS; part++)
		gt_buffer_finish(&unpacker->parts[part]);
	free(unpacker);
}

bool gt_unpack_part(ZSTD_DCtx *decompressor, const struct gt_block *block, enum gt_part_id part,
		    void *bytes)
{
	const char *stored = (const char *)(block + 1);
	struct gt_part sizes = block->parts[part];

	for (enum gt_part_id earlier = 0; earlier < part; earlier++)
		stored += block->parts[earlier].stored;
	if (sizes.stored == sizes.size) {
		if (sizes.size)
			memcpy(bytes, stored, sizes.size);
		return true;
	}
	if (!decompressor)
		return ZSTD_decompress(bytes, sizes.size, stored, sizes.stored) == sizes.size;
	return ZSTD_decompressDCtx(decompressor, bytes, sizes.size, stored, sizes.stored) ==
	       sizes.size;
}

static bool load_column(struct gt_unpacker *unpacker, const struct gt_block *block,
			enum gt_part_id part, struct gt_block_column *column)
{
	size_t size = block->parts[part].size;
	char *room = size <= GT_PART_LIMIT
			     ? gt_buffer_reserve(&unpacker->parts[part], size + COLUMN_PADDING)
			     : NULL;

	if (!unpacker->decompressor && block->parts[part].stored != size)
		unpacker->decompressor = ZSTD_createDCtx();
	if (!room || !gt_unpack_part(unpacker->decompressor, block, part, room))
		return false;
	memset(room + size, 0, COLUMN_PADDING);
	*column = (struct gt_block_column){(uint8_t *)room, (uint8_t *)room + size};
	return true;
}

struct gt_walk gt_unpack_begin(struct gt_unpacker *unpacker, const struct gt_block *block,
			       bool details)
{
	struct gt_walk walk = {.left = block->records, .tail = ""};

	unpacker->value_count = 0;
	if (block->records > GT_BLOCK_RECORD_LIMIT ||
	    !load_column(unpacker, block, GT_PART_CORE, &walk.core) ||
	    !load_column(unpacker, block, GT_PART_TIMES, &walk.times) ||
	    (details && !load_column(unpacker, block, GT_PART_DETAILS, &walk.details)))
		return (struct gt_walk){.malformed = true};
	return walk;
}

bool gt_unpack_shape(struct gt_unpacker *unpacker, uint32_t number, const uint8_t *at)
{
	struct gt_record_head head = {(uint16_t)(at[0] | at[1] << 8), at[2], at[3], at[4], 0};
	uint8_t traits = at[5];

	if (head.field_count > GT_RECORD_FIELD_LIMIT || head.core_count > head.field_count ||
	    (traits & GT_TRAIT_LAUNCH) > head.core_count ||
	    unpacker->value_count + head.field_count > GT_COUNT_OF(unpacker->values))
		return false;
	uint64_t *fields = unpacker->values + unpacker->value_count;

	memset(fields, 0, head.field_count * sizeof(*fields));
	unpacker->value_count += head.field_count;
	unpacker->shapes[number] = (struct gt_shape){
		.head = head,
		.launch = traits & GT_TRAIT_LAUNCH,
		.core_tail = traits & GT_TRAIT_CORE_TAIL,
		.core_mask_size = (head.core_count + 7) / 8,
		.details_mask_size = (head.field_count - head.core_count + 7) / 8,
		.core_fields = gt_low_bits(head.core_count),
		.detail_fields = gt_low_bits(head.field_count - head.core_count),
		.fields = fields,
	};
	return true;
}
