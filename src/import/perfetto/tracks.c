/* The tree of tracks, with processes and threads at its top. */
#include "import/own_args.h"
#include "import/perfetto/perfetto.h"

/* clang-format off */
enum { TRACK_UUID = 1, TRACK_NAME = 2, TRACK_PROCESS = 3, TRACK_THREAD = 4, TRACK_PARENT = 5,
       TRACK_COUNTER = 8, TRACK_STATIC_NAME = 10, TRACK_ATRACE_NAME = 13, TRACK_FIELDS };
enum { PROCESS_PID = 1, PROCESS_COMMAND = 2, PROCESS_NAME = 6, PROCESS_LABEL = 8 };
enum { THREAD_PID = 1, THREAD_TID = 2, THREAD_NAME = 5, THREAD_MICROSECONDS = 6, THREAD_FIELDS };
enum { COUNTER_BUILT_IN = 1, COUNTER_MULTIPLIER = 4, COUNTER_INCREMENTAL = 5, COUNTER_FIELDS };
/* clang-format on */

/* Parents may form a circle. */
#define DEEPEST_TRACK 32

struct gt_perfetto_track *gt_perfetto_track(struct gt_perfetto *perfetto, uint64_t uuid)
{
	uint64_t *position = gt_map_put(&perfetto->track_by_uuid, uuid, 0);

	if (position && !*position && gt_array_push(&perfetto->tracks))
		*position = perfetto->tracks.count;
	return position && *position ? &perfetto->tracks.items[*position - 1] : NULL;
}

int64_t gt_perfetto_process_descriptor(struct gt_perfetto *perfetto, struct gt_text descriptor)
{
	struct gt_import *import = perfetto->import;
	struct gt_wire_field fields[PROCESS_NAME + 1];

	gt_wire_fields(descriptor, fields, GT_COUNT_OF(fields));

	int64_t pid = (int32_t)fields[PROCESS_PID].value;
	uint32_t process = gt_import_process(import, pid);

	perfetto->text.size = 0;
	for (struct gt_wire_field field; gt_wire_field(&descriptor, &field);) {
		if (field.number == PROCESS_COMMAND) {
			gt_buffer_append(&perfetto->text, field.bytes.bytes, field.bytes.size);
			gt_buffer_byte(&perfetto->text, ' ');
		} else if (field.number == PROCESS_LABEL) {
			struct gt_text key = gt_span_split(&field.bytes, '=');

			gt_own_process_fact(import, process, key, field.bytes);
		}
	}
	if (perfetto->text.size)
		gt_import_set_command(import, gt_import_process_at(import, process),
				      (struct gt_text){perfetto->text.data, perfetto->text.size});
	if (fields[PROCESS_NAME].bytes.size)
		gt_import_process_at(import, process)->name =
			gt_import_name(import, fields[PROCESS_NAME].bytes);
	return pid;
}

void gt_perfetto_thread_descriptor(struct gt_perfetto *perfetto, struct gt_text descriptor,
				   struct gt_sequence *thread)
{
	struct gt_import *import = perfetto->import;
	struct gt_wire_field fields[THREAD_FIELDS];

	gt_wire_fields(descriptor, fields, THREAD_FIELDS);
	thread->pid = (int32_t)fields[THREAD_PID].value;
	thread->tid = (int64_t)fields[THREAD_TID].value;
	thread->microseconds = fields[THREAD_MICROSECONDS].value;
	thread->has_microseconds = true;
	gt_scheduler_thread(&perfetto->scheduler, thread->tid, thread->pid);
	gt_import_name_thread(import, gt_import_process(import, thread->pid), thread->tid,
			      gt_import_name(import, fields[THREAD_NAME].bytes));
}

static void describe_counter(struct gt_perfetto_track *track, struct gt_text descriptor)
{
	struct gt_wire_field fields[COUNTER_FIELDS];

	gt_wire_fields(descriptor, fields, COUNTER_FIELDS);
	track->is_thread_time = fields[COUNTER_BUILT_IN].value;
	track->unit = (double)(int64_t)fields[COUNTER_MULTIPLIER].value;
	track->incremental = fields[COUNTER_INCREMENTAL].value;
}

int gt_perfetto_track_descriptor(struct gt_perfetto *perfetto, struct gt_sequence *sequence,
				 struct gt_text descriptor)
{
	struct gt_wire_field fields[TRACK_FIELDS];

	gt_wire_fields(descriptor, fields, TRACK_FIELDS);

	struct gt_perfetto_track *track = gt_perfetto_track(perfetto, fields[TRACK_UUID].value);
	struct gt_text name = fields[fields[TRACK_NAME].number		? TRACK_NAME
				     : fields[TRACK_STATIC_NAME].number ? TRACK_STATIC_NAME
									: TRACK_ATRACE_NAME]
				      .bytes;

	if (!track)
		return gt_fail_memory(perfetto->import->err);
	if (name.size)
		track->name = gt_import_name(perfetto->import, name);
	if (fields[TRACK_PARENT].number)
		track->parent = fields[TRACK_PARENT].value;
	if (fields[TRACK_COUNTER].number)
		describe_counter(track, fields[TRACK_COUNTER].bytes);
	if (fields[TRACK_PROCESS].number) {
		track->has_pid = true;
		track->pid = gt_perfetto_process_descriptor(perfetto, fields[TRACK_PROCESS].bytes);
	}
	if (fields[TRACK_THREAD].number) {
		struct gt_sequence unused;
		/* It is also the thread of the sequence's events that name no track. */
		struct gt_sequence *thread = sequence->cleared ? sequence : &unused;

		gt_perfetto_thread_descriptor(perfetto, fields[TRACK_THREAD].bytes, thread);
		track->has_pid = track->is_thread = true;
		track->pid = thread->pid;
		track->tid = thread->tid;
	}
	return 0;
}

struct gt_perfetto_place gt_perfetto_place(struct gt_perfetto *perfetto,
					   const struct gt_perfetto_track *track)
{
	struct gt_perfetto_place place = {.number = (size_t)(track - perfetto->tracks.items)};

	for (int depth = 0; depth < DEEPEST_TRACK && !track->has_pid && track->parent; depth++) {
		uint64_t position = gt_map_get(&perfetto->track_by_uuid, track->parent, 0);

		if (!position)
			break;
		track = &perfetto->tracks.items[position - 1];
	}
	place.process = gt_import_process(perfetto->import, track->pid);
	place.thread = track->tid;
	return place;
}
