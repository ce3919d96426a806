/* The names, lines and statistics that a plane's events refer to. */
#include "import/xplane/xplane.h"

#include <stdlib.h>

/* clang-format off */
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 };
enum { TYPE_NAME = 2, TYPE_DISPLAY_NAME = 4, TYPE_STAT = 5 };
/* clang-format on */

/* Longer ones are whole programs, as protobufs. */
#define LONGEST_SHARED_STAT (64 << 10)

static gt_name take_name(struct gt_xplane *plane, struct gt_wire_stream *stream,
			 const struct gt_wire_field *field)
{
	return gt_import_name(plane->import, gt_wire_stream_bytes(stream, field));
}

static void pack_stat(struct gt_buffer *packed, struct gt_wire_stream *stream,
		      const struct gt_wire_field *field)
{
	if (field->value > LONGEST_SHARED_STAT || packed->size > GT_RECORD_LIMIT)
		return;

	struct gt_text stat = gt_wire_stream_bytes(stream, field);

	gt_buffer_varint(packed, stat.size);
	gt_buffer_append(packed, stat.bytes, stat.size);
}

static void read_line(struct gt_xplane *plane, struct gt_wire_stream *stream,
		      struct gt_wire_message message)
{
	struct gt_xline line = {0};

	for (struct gt_wire_field field; gt_wire_stream_field(stream, &message, &field);) {
		if (field.number == GT_XLINE_EVENT)
			plane->events++;
		else if (field.number == GT_XLINE_ID)
			line.id = field.value;
		else if (field.number == GT_XLINE_START)
			line.start = (int64_t)field.value;
		else if (field.number == GT_XLINE_NAME)
			line.name = take_name(plane, stream, &field);
		else if (field.number == GT_XLINE_DISPLAY_NAME)
			line.display_name = take_name(plane, stream, &field);
	}

	struct gt_xline *stored = gt_array_push(&plane->lines);

	if (stored)
		*stored = line;
	plane->import->catalog->failed |= !stored;
}

/* An entry of either table of types. Returns its id. */
static uint64_t read_entry(struct gt_xplane *plane, struct gt_wire_stream *stream,
			   struct gt_wire_message entry, struct gt_xevent_type *type)
{
	struct gt_wire_field field;
	uint64_t id = 0;

	*type = (struct gt_xevent_type){0};
	plane->scratch.size = 0;
	while (gt_wire_stream_field(stream, &entry, &field)) {
		struct gt_wire_message value = gt_wire_enter(stream, &entry);

		if (field.number == ENTRY_KEY)
			id = field.value;
		if (field.number != ENTRY_VALUE)
			continue;
		while (gt_wire_stream_field(stream, &value, &field)) {
			if (field.number == TYPE_NAME)
				type->name = take_name(plane, stream, &field);
			else if (field.number == TYPE_DISPLAY_NAME)
				type->display_name = take_name(plane, stream, &field);
			else if (field.number == TYPE_STAT)
				pack_stat(&plane->scratch, stream, &field);
		}
	}
	type->packed_stats = gt_names_add(&plane->packed, plane->scratch.data, plane->scratch.size);
	return id;
}

static bool add_event_type(struct gt_xplane *plane, struct gt_wire_stream *stream,
			   struct gt_wire_message entry)
{
	struct gt_xevent_type *type = gt_array_push(&plane->types);

	return type && gt_map_set(&plane->type_by_id, read_entry(plane, stream, entry, type), 0,
				  plane->types.count);
}

static bool add_stat_type(struct gt_xplane *plane, struct gt_wire_stream *stream,
			  struct gt_wire_message entry)
{
	struct gt_xevent_type type;
	uint64_t id = read_entry(plane, stream, entry, &type);
	uint64_t meaning = gt_xla_stat_named(gt_catalog_text(plane->import->catalog, type.name));

	plane->has_kernel_details |= meaning == GT_XLA_KERNEL;
	return gt_map_set(&plane->stat_types, id, 0, meaning << 32 | type.name);
}

/* The tables count against the same limit as names do. */
static bool is_too_large(const struct gt_xplane *plane)
{
	return plane->packed.bytes + plane->lines.count * sizeof(struct gt_xline) +
		       plane->types.count * sizeof(struct gt_xevent_type) +
		       plane->stat_types.count * sizeof(struct gt_map_entry) >
	       plane->import->names_limit;
}

void gt_xplane_read_tables(struct gt_xplane *plane, struct gt_wire_stream *stream, uint64_t end)
{
	struct gt_catalog *catalog = plane->import->catalog;
	struct gt_wire_message message = {gt_wire_offset(stream), end};
	struct gt_wire_field field;

	while (!catalog->failed && gt_wire_stream_field(stream, &message, &field)) {
		struct gt_wire_message inner = gt_wire_enter(stream, &message);

		if (field.number == GT_XPLANE_NAME)
			plane->name = take_name(plane, stream, &field);
		else if (field.number == GT_XPLANE_LINE)
			read_line(plane, stream, inner);
		else if (field.number == GT_XPLANE_EVENT_TYPE)
			catalog->failed |= !add_event_type(plane, stream, inner);
		else if (field.number == GT_XPLANE_STAT_TYPE)
			catalog->failed |= !add_stat_type(plane, stream, inner);
		else if (field.number == GT_XPLANE_STAT)
			pack_stat(&plane->own_stats, stream, &field);
		catalog->failed |= is_too_large(plane);
	}
	catalog->failed |= plane->scratch.failed || plane->own_stats.failed || plane->packed.failed;
	for (size_t i = 0; i < plane->types.count; i++) {
		struct gt_xevent_type *type = &plane->types.items[i];
		struct gt_text packed = gt_names_get(&plane->packed, type->packed_stats);

		type->stats.kernels_say_so = plane->has_kernel_details;
		for (struct gt_xstat stat; gt_xplane_next_stat(plane, &packed, &stat);)
			gt_xla_add_stat(&type->stats, stat.meaning, stat.number, stat.text);
	}
}

void gt_xplane_finish(struct gt_xplane *plane)
{
	free(plane->lines.items);
	free(plane->types.items);
	gt_map_finish(&plane->type_by_id);
	gt_map_finish(&plane->stat_types);
	gt_buffer_finish(&plane->own_stats);
	gt_buffer_finish(&plane->scratch);
	gt_names_finish(&plane->packed);
}

struct gt_xstat gt_xplane_stat(const struct gt_xplane *plane, struct gt_text message, bool all)
{
	struct gt_xstat stat = {.text = {"", 0}};

	for (struct gt_wire_field field; gt_wire_field(&message, &field);) {
		if (field.number == GT_XSTAT_TYPE) {
			uint64_t type = gt_map_get(&plane->stat_types, field.value, 0);

			stat.name = (gt_name)type;
			stat.meaning = (enum gt_xla_stat)(type >> 32);
			if (!all && !stat.meaning)
				return stat;
		} else {
			stat.form = field.number;
			stat.number = field.value;
			stat.text = field.bytes;
		}
	}
	/* A text that recurs is kept once, as the name of a type. */
	if (stat.form == GT_XSTAT_REFERENCE) {
		stat.text =
			gt_catalog_text(plane->import->catalog,
					(gt_name)gt_map_get(&plane->stat_types, stat.number, 0));
		stat.form = GT_XSTAT_TEXT;
		stat.number = 0;
	}
	return stat;
}

bool gt_xplane_next_stat(const struct gt_xplane *plane, struct gt_text *packed,
			 struct gt_xstat *stat)
{
	uint64_t size;

	if (!gt_wire_varint(packed, &size) || size > packed->size)
		return false;
	*stat = gt_xplane_stat(plane, (struct gt_text){packed->bytes, size}, true);
	*packed = gt_span_after(*packed, size);
	return true;
}
