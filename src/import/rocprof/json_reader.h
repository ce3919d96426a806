/* What json.c, which walks the document, and json_records.c share. Nothing else includes it. */
#ifndef GT_IMPORT_ROCPROF_JSON_READER_H
#define GT_IMPORT_ROCPROF_JSON_READER_H

#include "import/io/json_stream.h"
#include "import/rocprof/rocprof.h"

enum gt_rocprof_table {
	TABLE_DOMAIN,
	TABLE_OPERATION,
	TABLE_KERNEL,
	TABLE_COUNTER,
	TABLE_GPU_INDEX,
	TABLE_GPU_NAME,
	TABLE_SECTIONS, /* What the first pass met. */
};

enum gt_rocprof_section {
	SAW_STRINGS = 1 << 0,
	SAW_KERNEL_SYMBOLS = 1 << 1,
	SAW_DISPATCHES = 1 << 2,
	SAW_COUNTED_KERNELS = 1 << 3,
	DEFERRED_RECORDS = 1 << 4,
	DEFERRED_COUNTERS = 1 << 5,
	SAW_AGENTS = 1 << 6,
	SAW_COUNTER_NAMES = 1 << 7,
	SAW_NAMES = SAW_STRINGS | SAW_KERNEL_SYMBOLS | SAW_AGENTS,
};

struct gt_rocprof_json {
	struct gt_import *import;
	struct gt_conventions conventions;
	struct gt_json_stream stream;
	struct gt_map tables;
	struct gt_sorter *markers; /* Their messages and their times are far apart in the file. */
	struct gt_buffer text;
	bool second_pass;
	bool needs_second_pass;
	uint64_t run; /* Which process of the file this is. */
	uint64_t position;
	uint64_t sections;
	uint64_t samples;
};

/* Each takes one item of a list. */
int gt_rocprof_json_record(struct gt_rocprof_json *reader, struct gt_json_value item);
int gt_rocprof_json_dispatch(struct gt_rocprof_json *reader, struct gt_json_value item);
int gt_rocprof_json_counted_kernel(struct gt_rocprof_json *reader, struct gt_json_value item);
int gt_rocprof_json_message(struct gt_rocprof_json *reader, struct gt_json_value message);

int gt_rocprof_json_emit_markers(struct gt_rocprof_json *reader);

static inline void table_set(struct gt_rocprof_json *reader, enum gt_rocprof_table table,
			     int64_t key, uint64_t value)
{
	reader->import->catalog->failed |=
		!gt_map_set(&reader->tables, reader->run << 8 | table, (uint64_t)key, value);
}

static inline uint64_t table_get(const struct gt_rocprof_json *reader, enum gt_rocprof_table table,
				 int64_t key)
{
	return gt_map_get(&reader->tables, reader->run << 8 | table, (uint64_t)key);
}

static inline struct gt_text text_of(struct gt_rocprof_json *reader, struct gt_json_value value)
{
	return gt_json_text_or_empty(value, &reader->text);
}

static inline gt_name name_in(struct gt_rocprof_json *reader, struct gt_json_value object,
			      const char *key)
{
	return gt_import_name(reader->import, text_of(reader, gt_json_get(object, key)));
}

/* Ids are numbers, or objects such as {"handle": 7} and {"internal": 7, "external": 0}. */
static inline int64_t id_of(struct gt_json_value value)
{
	if (value.type != GT_JSON_OBJECT)
		return gt_json_integer(value, 0);

	struct gt_json_value handle = gt_json_get(value, "handle");

	return gt_json_integer(handle.type ? handle : gt_json_get(value, "internal"), 0);
}

static inline uint32_t process_of(struct gt_rocprof_json *reader)
{
	return gt_import_process(reader->import, (int64_t)reader->run);
}

static inline int64_t operation_key(uint64_t domain, uint64_t operation)
{
	return (int64_t)(domain << 32 | (uint32_t)operation);
}

#endif
