#include "tape/pack.h"

#include "tape/chunk.h"
#include "tape/prefixed.h"

#include <stdlib.h>
#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

/* No column grows to twice the size of its records. */
#define COLUMN_CAPACITY (2 * GT_CHUNK_SIZE)

enum method {
	METHOD_NOISE,	 /* Times: repeats are too rare to pay for the search. */
	METHOD_PATTERNS, /* Fields. */
	METHOD_DATA,
	METHODS
};

/* A record's head without its tail size, and the fields of the last record that had it. */
struct shape {
	uint64_t key;
	uint64_t *previous;
	uint8_t traits;
};

struct gt_packer {
	ZSTD_CCtx *compressors[METHODS];
	struct gt_buffer block;
	struct gt_buffer copy;
	struct gt_block header;
	const uint8_t *traits;
	uint8_t *ends[GT_PARTS];
	uint64_t previous_end;
	size_t shape_count;
	size_t value_count;
	/* Few pages of the rest are ever touched. */
	uint16_t shape_of_type[GT_TYPES]; /* May be stale. */
	struct shape shapes[GT_BLOCK_RECORD_LIMIT];
	uint64_t values[GT_CHUNK_SIZE / 8];
	uint8_t columns[GT_PARTS][COLUMN_CAPACITY];
};

struct gt_packer *gt_packer_create(void)
{
	return calloc(1, sizeof(struct gt_packer));
}

void gt_packer_destroy(struct gt_packer *packer)
{
	if (!packer)
		return;
	for (int method = 0; method < METHODS; method++)
		ZSTD_freeCCtx(packer->compressors[method]);
	gt_buffer_finish(&packer->block);
	gt_buffer_finish(&packer->copy);
	free(packer);
}

static ZSTD_CCtx *compressor(struct gt_packer *packer, enum method method)
{
	ZSTD_CCtx *context = packer->compressors[method];

	if (context || !(context = ZSTD_createCCtx()))
		return context;
	ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, method == METHOD_DATA ? 3 : 1);
	if (method == METHOD_NOISE) {
		ZSTD_CCtx_setParameter(context, ZSTD_c_targetLength, 1024);
		ZSTD_CCtx_setParameter(context, ZSTD_c_hashLog, 8);
		ZSTD_CCtx_setParameter(context, ZSTD_c_literalCompressionMode, 1);
	}
	return packer->compressors[method] = context;
}

static void begin_block(struct gt_packer *packer, enum gt_block_kind kind)
{
	packer->header = (struct gt_block){.kind = kind};
	packer->block.size = 0;
	packer->block.failed = false;
	gt_buffer_append(&packer->block, &packer->header, sizeof(packer->header));
}

static void add_part(struct gt_packer *packer, enum gt_part_id part, enum method method,
		     const void *bytes, size_t size)
{
	enum {
		WORTH_COMPRESSING = 48
	};
	char *room = gt_buffer_reserve(&packer->block, size);
	ZSTD_CCtx *context = size >= WORTH_COMPRESSING ? compressor(packer, method) : NULL;

	if (!room || !size)
		return;
	size_t stored = context ? ZSTD_compress2(context, room, size - 1, bytes, size) : size;

	if (stored >= size) { /* Every error is a large number. */
		memcpy(room, bytes, size);
		stored = size;
	}
	packer->block.size += stored;
	packer->header.parts[part] = (struct gt_part){(uint32_t)stored, (uint32_t)size};
}

static struct gt_block *end_block(struct gt_packer *packer)
{
	struct gt_block *block = (struct gt_block *)packer->block.data;

	if (packer->block.failed)
		return NULL;
	*block = packer->header;
	block->payload_checksum = gt_block_payload_checksum(block);
	return block;
}

static void begin_records(struct gt_packer *packer, enum gt_block_kind kind, const uint8_t *traits)
{
	begin_block(packer, kind);
	packer->header.first = INT64_MAX;
	packer->header.last = INT64_MIN;
	packer->traits = traits;
	packer->previous_end = packer->shape_count = packer->value_count = 0;
	for (int part = 0; part < GT_PARTS; part++)
		packer->ends[part] = packer->columns[part];
}

static struct gt_block *end_records(struct gt_packer *packer)
{
	for (int part = 0; part < GT_PARTS; part++)
		add_part(packer, part, part == GT_PART_TIMES ? METHOD_NOISE : METHOD_PATTERNS,
			 packer->columns[part],
			 (size_t)(packer->ends[part] - packer->columns[part]));
	return end_block(packer);
}

static inline uint64_t shape_key(const struct gt_record *record)
{
	uint64_t head;

	memcpy(&head, &record->head, sizeof(head));
	return head << 24;
}

static size_t add_shape(struct gt_packer *packer, const struct gt_record *record)
{
	struct gt_record_head head = record->head;
	struct shape *shape = &packer->shapes[packer->shape_count];

	*shape = (struct shape){shape_key(record), &packer->values[packer->value_count],
				packer->traits ? packer->traits[head.type] : 0};
	if ((shape->traits & GT_TRAIT_LAUNCH) > head.core_count)
		shape->traits &= GT_TRAIT_CORE_TAIL;
	memset(shape->previous, 0, head.field_count * sizeof(uint64_t));
	packer->value_count += head.field_count;
	packer->header.kinds |= 1u << GT_MIN(head.kind, 31);
	packer->shape_of_type[head.type] = (uint16_t)packer->shape_count;
	return packer->shape_count++;
}

/* A bit for each field that changed, then the changes. */
static inline uint8_t *put_changes(uint8_t *out, const uint64_t *fields, uint64_t *previous,
				   unsigned count)
{
	uint8_t *mask_at = out;
	uint64_t mask = 0;

	out += (count + 7) / 8;
	for (unsigned i = 0; i < count; i++) {
		uint64_t change = fields[i] - previous[i];

		if (change) {
			previous[i] = fields[i];
			mask |= (uint64_t)1 << i;
			out = gt_prefixed_put_small(out, gt_zigzag(change));
		}
	}
	for (unsigned i = 0; i < count; i += 8)
		*mask_at++ = (uint8_t)(mask >> i);
	return out;
}

static inline uint8_t *put_tail(uint8_t *out, const struct gt_record *record)
{
	out = gt_prefixed_put(out, record->head.tail_size);
	return mempcpy(out, gt_record_tail(record), record->head.tail_size);
}

/* Returns how many bytes were well formed. */
static size_t add_records(struct gt_packer *packer, const char *records, size_t size)
{
	uint8_t *core = packer->ends[GT_PART_CORE], *times = packer->ends[GT_PART_TIMES];
	uint8_t *details = packer->ends[GT_PART_DETAILS];
	int64_t first = packer->header.first, last = packer->header.last;
	uint64_t previous_end = packer->previous_end;
	const struct gt_record *record;
	uint32_t count = 0;
	size_t at = 0;

	for (; (record = gt_record_at(records, size, at)); count++) {
		struct gt_record_head head = record->head;
		uint64_t start = (uint64_t)record->start, end = (uint64_t)record->end;
		size_t number = packer->shape_of_type[head.type];
		bool is_new = number >= packer->shape_count ||
			      packer->shapes[number].key != shape_key(record);

		at += gt_record_extent(record);
		if (GT_UNLIKELY(is_new))
			number = add_shape(packer, record);
		uint64_t *previous = packer->shapes[number].previous;
		unsigned traits = packer->shapes[number].traits;

		core = gt_prefixed_put_small(core, number * 2 + (head.tail_size != 0));
		if (GT_UNLIKELY(is_new)) {
			core = mempcpy(core, &record->head, 5);
			*core++ = (uint8_t)traits;
		}
		times = gt_prefixed_put(times, gt_zigzag(start - previous_end));
		times = gt_prefixed_put(times, end - start);
		previous_end = end;
		first = GT_MIN(first, (int64_t)start);
		last = GT_MAX(last, GT_MAX((int64_t)start, (int64_t)end));

		unsigned launch = traits & GT_TRAIT_LAUNCH;
		uint64_t delay = 0;

		if (launch) { /* Noise, so it goes among the times and never counts as changed. */
			uint64_t launched = record->fields[launch - 1];

			delay = start - launched;
			times = gt_prefixed_put(times, gt_zigzag(delay - previous[launch - 1]));
			previous[launch - 1] = launched;
			first = GT_MIN(first, (int64_t)launched);
			last = GT_MAX(last, (int64_t)launched);
		}
		core = put_changes(core, record->fields, previous, head.core_count);
		if (launch)
			previous[launch - 1] = delay;
		details =
			put_changes(details, record->fields + head.core_count,
				    previous + head.core_count, head.field_count - head.core_count);
		if (head.tail_size && traits & GT_TRAIT_CORE_TAIL)
			core = put_tail(core, record);
		else if (head.tail_size)
			details = put_tail(details, record);
	}
	packer->ends[GT_PART_CORE] = core;
	packer->ends[GT_PART_TIMES] = times;
	packer->ends[GT_PART_DETAILS] = details;
	packer->header.first = first;
	packer->header.last = last;
	packer->header.records += count;
	packer->previous_end = previous_end;
	return at;
}

/* Each count becomes a record that spans the time for which the chunk was in use. */
static void add_counts(struct gt_packer *packer, const struct gt_chunk *chunk)
{
	int64_t start = (int64_t)chunk->bookkeeping[GT_WORD_OPENED_AT];
	int64_t end = (int64_t)chunk->bookkeeping[GT_WORD_SEALED_AT];

	if (!start && packer->header.records)
		start = packer->header.first;
	if (!end)
		end = packer->header.last;
	for (uint16_t type = 1; type < GT_CHUNK_COUNTERS; type++) {
		uint64_t count = atomic_load_explicit(&chunk->counts[type], memory_order_relaxed);
		union {
			struct gt_record record;
			char bytes[sizeof(struct gt_record) + sizeof(count)];
		} room;

		if (!count)
			continue;
		gt_record_fill(&room.record,
			       (struct gt_record_head){type, GT_RECORD_CALL_COUNT, 1, 1, 0}, start,
			       GT_MAX(start, end), &count, NULL);
		add_records(packer, room.bytes, sizeof(room.bytes));
	}
}

struct gt_block *gt_pack_chunk(struct gt_packer *packer, const struct gt_chunk *chunk, size_t *size,
			       const uint8_t *traits)
{
	uint64_t stream = chunk->bookkeeping[GT_WORD_STREAM];

	begin_records(packer, (enum gt_block_kind)stream,
		      stream == GT_STREAM_NAMES ? NULL : traits);
	packer->header.serial = chunk->bookkeeping[GT_WORD_SERIAL];
	packer->header.thread = (int64_t)chunk->bookkeeping[GT_WORD_THREAD];
	*size = add_records(packer, chunk->records, GT_MIN(*size, GT_CHUNK_CAPACITY));
	if (stream == GT_STREAM_EVENTS)
		add_counts(packer, chunk);
	return end_records(packer);
}

struct gt_block *gt_pack_entries(struct gt_packer *packer, const char *records, size_t *size)
{
	begin_records(packer, GT_BLOCK_NAMES, NULL);
	*size = add_records(packer, records, GT_MIN(*size, GT_CHUNK_CAPACITY));
	return end_records(packer);
}

struct gt_block *gt_pack_bytes(struct gt_packer *packer, enum gt_block_kind kind, const void *bytes,
			       size_t size)
{
	begin_block(packer, kind);
	add_part(packer, GT_PART_CORE, kind == GT_BLOCK_BLOB ? METHOD_DATA : METHOD_PATTERNS, bytes,
		 size);
	return end_block(packer);
}

struct gt_block *gt_pack_blob(struct gt_packer *packer, const void *bytes, size_t size)
{
	char *copy = gt_buffer_reserve(&packer->copy, size);

	if (!copy)
		return NULL;
	if (size)
		memcpy(copy, bytes, size);
	struct gt_digest digest = gt_digest_of(copy, size);
	struct gt_block *block = gt_pack_bytes(packer, GT_BLOCK_BLOB, copy, size);

	if (block) {
		block->first = (int64_t)digest.low;
		block->last = (int64_t)digest.high;
	}
	return block;
}
