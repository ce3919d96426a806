/* Everything that a writer says besides its records: strings, layouts, properties and notes. Any
 * thread adds entries under `names.lock`. They go into the pool's first chunk, which is stored
 * before any block that may need it. While that chunk is full and cannot be stored, they wait in
 * memory. */
#include "tape/writer_state.h"

#include <stdarg.h>
#include <stdlib.h>

#define RING_LASTING_THREAD_NAMES 64
/* About what a string takes besides its bytes. */
#define STRING_COST 16

/* In this order, a kill leaves the chunk either empty or a duplicate of its packed copy. */
static void renew_chunk(struct gt_chunk *chunk, uint64_t serial)
{
	chunk->used = 0;
	chunk->bookkeeping[GT_WORD_SERIAL] = serial;
	chunk->bookkeeping[GT_WORD_CHECKSUM] = gt_chunk_checksum(chunk);
}

void gt_writer_start_names(struct gt_tape_writer *writer)
{
	renew_chunk(writer->names.chunk, 1);
	writer->names.chunk->bookkeeping[GT_WORD_STATE] = GT_CHUNK_OPEN;
}

void gt_writer_free_names(struct gt_tape_writer *writer)
{
	struct gt_writer_names *names = &writer->names;

	gt_buffer_finish(&names->pending);
	gt_names_finish(&names->strings);
	gt_map_finish(&names->value_names);
	gt_map_finish(&names->notes);
	names->strings_stored = names->counted_types = names->other_types = 0;
}

static bool flush(struct gt_tape_writer *writer)
{
	struct gt_chunk *chunk = writer->names.chunk;

	if (!chunk->used)
		return true;
	if (!gt_writer_store_chunk(writer, chunk, chunk->used))
		return false;
	renew_chunk(chunk, chunk->bookkeeping[GT_WORD_SERIAL] + 1);
	return true;
}

bool gt_writer_commit_names(struct gt_tape_writer *writer)
{
	struct gt_writer_names *names = &writer->names;
	struct gt_buffer *pending = &names->pending;
	struct gt_chunk *chunk = names->chunk;
	size_t at = 0;

	for (size_t size; chunk && at < pending->size; at += size) {
		size = gt_record_extent((const struct gt_record *)(pending->data + at));
		if (chunk->used + size > GT_CHUNK_CAPACITY && !flush(writer))
			break;
		memcpy(chunk->records + chunk->used, pending->data + at, size);
		chunk->used += size;
	}
	pending->size -= at;
	if (at)
		memmove(pending->data, pending->data + at, pending->size);
	names->is_backed_up = pending->size;
	return !names->is_backed_up;
}

bool gt_writer_flush_names(struct gt_tape_writer *writer)
{
	pthread_mutex_lock(&writer->names.lock);
	bool stored = writer->has_files && gt_writer_commit_names(writer) && flush(writer);

	pthread_mutex_unlock(&writer->names.lock);
	return stored;
}

static struct gt_caller_state begin(struct gt_tape_writer *writer)
{
	struct gt_caller_state caller = gt_writer_enter();

	pthread_mutex_lock(&writer->names.lock);
	return caller;
}

/* Commits the pending entries. A backlog waits for the next chunk that is stored. */
static void unlock(struct gt_tape_writer *writer)
{
	struct gt_writer_names *names = &writer->names;

	if (names->pending.size && !names->is_backed_up)
		gt_writer_commit_names(writer);
	if (GT_UNLIKELY(names->pending.failed || names->strings.failed)) {
		gt_writer_fail(writer, ENOMEM);
		gt_writer_drop(writer, 0, false);
		writer->stopped = true;
	}
	pthread_mutex_unlock(&names->lock);
}

static void end(struct gt_tape_writer *writer, struct gt_caller_state caller)
{
	unlock(writer);
	gt_writer_leave(writer, caller);
}

void gt_writer_add_entry(struct gt_tape_writer *writer, const struct gt_entry *entry)
{
	pthread_mutex_lock(&writer->names.lock);
	gt_entry_append(&writer->names.pending, entry);
	unlock(writer);
}

void gt_writer_add_failure(struct gt_tape_writer *writer)
{
	pthread_mutex_lock(&writer->names.lock);
	gt_entry_append_failure(&writer->names.pending, writer->pool.header);
	unlock(writer);
}

void gt_writer_add_unfinished(struct gt_tape_writer *writer, const struct gt_chunk *chunk,
			      size_t used)
{
	pthread_mutex_lock(&writer->names.lock);
	gt_chunk_list_unfinished(chunk, used, &writer->names.pending);
	unlock(writer);
}

static uint32_t add_string(struct gt_writer_names *names, const char *bytes, size_t size)
{
	gt_name number = gt_names_add(&names->strings, bytes, size);

	if (number <= names->strings_stored)
		return number;
	names->strings_stored = number;
	for (size_t at = 0; at < size; at += GT_RECORD_TAIL_LIMIT) {
		struct gt_entry piece = {GT_ENTRY_STRING,    0,		 3,
					 {number, size, at}, bytes + at, size - at};

		gt_entry_append(&names->pending, &piece);
	}
	return number;
}

static uint32_t add_text(struct gt_writer_names *names, const char *text)
{
	return text ? add_string(names, text, strlen(text)) : 0;
}

const char *gt_tape_writer_text(struct gt_tape_writer *writer, uint32_t string)
{
	struct gt_caller_state caller = begin(writer);
	struct gt_text stored = gt_names_get(&writer->names.strings, string);

	end(writer, caller);
	return stored.bytes;
}

uint32_t gt_tape_writer_string(struct gt_tape_writer *writer, const char *bytes, size_t size)
{
	struct gt_caller_state caller = begin(writer);
	uint32_t number = add_string(&writer->names, bytes, size);

	end(writer, caller);
	return number;
}

bool gt_tape_writer_has_many_strings(struct gt_tape_writer *writer)
{
	if (!writer->ring.size)
		return false;
	struct gt_caller_state caller = begin(writer);
	uint64_t cost = writer->names.strings.bytes + writer->names.strings_stored * STRING_COST;

	end(writer, caller);
	return cost > writer->ring.size / GT_RING_SHARES;
}

static uint16_t next_type(struct gt_writer_names *names, const struct gt_layout *layout)
{
	if (layout->field_count > GT_RECORD_FIELD_LIMIT || layout->core_count > layout->field_count)
		return 0;
	if (layout->kind == GT_RECORD_CALL_COUNT && !layout->field_count)
		return names->counted_types + 1 < GT_CHUNK_COUNTERS ? ++names->counted_types : 0;
	if (GT_CHUNK_COUNTERS + names->other_types == GT_TYPES)
		return 0;
	return GT_CHUNK_COUNTERS + names->other_types++;
}

static void add_layout(struct gt_writer_names *names, uint16_t type, const struct gt_layout *layout)
{
	struct gt_stored_field fields[GT_RECORD_FIELD_LIMIT];
	struct gt_entry entry = {
		.type = GT_ENTRY_LAYOUT,
		.field_count = 8,
		.fields = {type, layout->kind, layout->flags, layout->core_count},
		.tail = fields,
		.tail_size = layout->field_count * sizeof(*fields),
	};

	entry.fields[4] = add_text(names, layout->name);
	entry.fields[5] = add_text(names, layout->category);
	entry.fields[6] = layout->tail_role;
	entry.fields[7] = add_text(names, layout->tail_name);
	for (size_t i = 0; i < layout->field_count; i++) {
		const struct gt_field *field = &layout->fields[i];

		fields[i] = (struct gt_stored_field){.role = field->role, .type = field->type};
		fields[i].name = add_text(names, field->name);
		fields[i].enumeration = add_text(names, field->enumeration);
	}
	gt_entry_append(&names->pending, &entry);
}

struct gt_record_head gt_tape_writer_layout(struct gt_tape_writer *writer,
					    const struct gt_layout *layout)
{
	struct gt_caller_state caller = begin(writer);
	uint16_t type = next_type(&writer->names, layout);

	if (type) {
		add_layout(&writer->names, type, layout);
		writer->traits[type] = gt_layout_traits(layout);
	}
	end(writer, caller);
	return (struct gt_record_head){type, layout->kind, layout->field_count, layout->core_count,
				       0};
}

void gt_tape_writer_value_name(struct gt_tape_writer *writer, const char *enumeration,
			       uint64_t value, const char *name)
{
	struct gt_caller_state caller = begin(writer);
	struct gt_writer_names *names = &writer->names;
	struct gt_entry entry = {.type = GT_ENTRY_VALUE_NAME,
				 .field_count = 3,
				 .fields = {add_text(names, enumeration), value}};

	if (!gt_map_find(&names->value_names, entry.fields[0], value)) {
		gt_map_put(&names->value_names, entry.fields[0], value);
		entry.fields[2] = add_text(names, name);
		gt_entry_append(&names->pending, &entry);
	}
	end(writer, caller);
}

void gt_tape_writer_track(struct gt_tape_writer *writer, int kind, int32_t device, int64_t id,
			  const char *name)
{
	struct gt_caller_state caller = begin(writer);
	struct gt_entry entry = {.type = GT_ENTRY_TRACK,
				 .field_count = 4,
				 .fields = {kind, device, id, add_text(&writer->names, name)}};

	gt_entry_append(&writer->names.pending, &entry);
	end(writer, caller);
}

void gt_channel_name_thread(struct gt_channel *channel, const char *name)
{
	struct gt_tape_writer *writer = channel->writer;
	uint64_t *words = channel->chunk->bookkeeping;
	char padded[GT_THREAD_NAME_SIZE] = "";

	if (!writer->ring.size || writer->names.threads_named++ < RING_LASTING_THREAD_NAMES) {
		gt_tape_writer_track(writer, GT_STORED_THREAD_TRACK, 0,
				     (int64_t)words[GT_WORD_THREAD], name);
		return;
	}
	memcpy(padded, name, strnlen(name, sizeof(padded)));
	memcpy(&words[GT_WORD_THREAD_NAME], padded, sizeof(padded));
}

void gt_channel_share_name(struct gt_channel *to, const struct gt_channel *from)
{
	if (to->chunk && from->chunk)
		memmove(&to->chunk->bookkeeping[GT_WORD_THREAD_NAME],
			&from->chunk->bookkeeping[GT_WORD_THREAD_NAME], GT_THREAD_NAME_SIZE);
}

void gt_tape_writer_property(struct gt_tape_writer *writer, const char *key, const char *format,
			     ...)
{
	struct gt_caller_state caller = begin(writer);
	va_list arguments;
	struct gt_buffer value = {0};

	va_start(arguments, format);
	gt_buffer_vprintf(&value, format, arguments);
	va_end(arguments);
	if (!value.failed)
		gt_entry_append_property(&writer->names.pending, key, gt_buffer_string(&value));
	gt_buffer_finish(&value);
	end(writer, caller);
}

void gt_tape_writer_clock(struct gt_tape_writer *writer, const char *clock, int64_t time,
			  int64_t reading)
{
	struct gt_caller_state caller = begin(writer);
	struct gt_entry entry = {.type = GT_ENTRY_CLOCK,
				 .time = time,
				 .field_count = 2,
				 .fields = {add_text(&writer->names, clock), reading}};

	gt_entry_append(&writer->names.pending, &entry);
	end(writer, caller);
}

bool gt_tape_writer_note(struct gt_tape_writer *writer, enum gt_note_kind kind, const char *text)
{
	struct gt_caller_state caller = begin(writer);
	uint64_t hash = gt_hash_string(text);
	bool is_new = !gt_map_find(&writer->names.notes, hash, kind);

	if (is_new) {
		gt_map_put(&writer->names.notes, hash, kind);
		gt_entry_append_note(&writer->names.pending, kind, text);
	}
	end(writer, caller);
	return is_new;
}
