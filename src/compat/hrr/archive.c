#include "compat/hrr/archive.h"

#include "base/number.h"
#include "command/command.h"

#include <inttypes.h>
#include <stdlib.h>

struct archive_reading {
	const struct gt_hrr_events *events;
	gt_hrr_event_fn *deliver;
	void *context;
	struct gt_buffer *details; /* Or NULL. */
};

static void describe_pointers(struct gt_buffer *out, size_t index,
			      const struct gt_hrr_argument *argument)
{
	if (argument->kind == GT_HRR_ARGUMENT_POINTER && argument->bytes.size == 8)
		gt_buffer_printf(out, " arg[%zu]=ptr:0x%" PRIx64, index,
				 gt_hrr_number(argument->bytes.bytes, 8));
	for (size_t at = 0; at < argument->offsets.size; at += 2) {
		size_t offset = gt_hrr_number(argument->offsets.bytes + at, 2);

		if (offset + 8 <= argument->bytes.size)
			gt_buffer_printf(out, " arg[%zu]+%zu=ptr:0x%" PRIx64, index, offset,
					 gt_hrr_number(argument->bytes.bytes + offset, 8));
	}
}

static void describe_launch(struct gt_buffer *out, const struct gt_hrr_event *event,
			    const struct gt_hrr_call *call)
{
	struct gt_text rest = call->launch.arguments;
	struct gt_hrr_argument argument;

	gt_hrr_describe_launch(out, event, call->stream, call->launch.argument_count);
	for (size_t i = 0; gt_hrr_next_argument(&rest, &argument); i++)
		describe_pointers(out, i, &argument);
}

static void describe(struct gt_buffer *out, const struct gt_hrr_event *event,
		     const struct gt_hrr_call *call)
{
	uint64_t handle = call->handle ? call->handle : call->stream;

	if (event->kernel.bytes)
		describe_launch(out, event, call);
	else if (call->action >= GT_HRR_ALLOCATE && call->action <= GT_HRR_REGISTER)
		gt_buffer_printf(out, "handle=0x%" PRIx64 " size=%" PRIu64, call->to.address,
				 call->width);
	else if (call->action == GT_HRR_FREE)
		gt_buffer_printf(out, "handle=0x%" PRIx64, call->to.address);
	else if (call->action == GT_HRR_COPY)
		gt_buffer_printf(
			out, "dst=0x%" PRIx64 " src=0x%" PRIx64 " size=%" PRIu64 " kind=%" PRIu64,
			call->to.address, call->from.address,
			call->width * call->height * call->depth, call->kind);
	else if (call->action == GT_HRR_CREATE_STREAM)
		gt_buffer_printf(out, "stream=0x%" PRIx64 " flags=0x%" PRIx64 " pri=%" PRId64,
				 call->stream, call->flags, call->priority);
	else if (handle && call->action != GT_HRR_SET_DEVICE && call->action != GT_HRR_FILL)
		gt_buffer_printf(out, "%s=0x%" PRIx64,
				 call->action == GT_HRR_LOAD_CODE ? "mod" : "handle", handle);
}

static int deliver_record(void *context, const struct gt_hrr_record *record, struct gt_error *err)
{
	const struct archive_reading *reading = context;
	struct gt_hrr_event event;
	struct gt_hrr_call call;

	event.sequence = record->sequence;
	event.thread = record->thread;
	event.time = record->time;
	event.type = record->id;
	event.type_name = gt_hrr_api_name(record->api);
	event.kernel.bytes = NULL;
	const char *sizes = gt_hrr_is_launch(record->api)
				    ? gt_hrr_launch_head(record->payload, &event.kernel)
				    : NULL;

	if (sizes) {
		for (size_t axis = 0; axis < 3; axis++) {
			event.grid[axis] = gt_hrr_number(sizes + 4 * axis, 4);
			event.block[axis] = gt_hrr_number(sizes + 4 * (3 + axis), 4);
		}
		event.shared_bytes = gt_hrr_number(sizes + sizeof(uint32_t[6]), 4);
	}
	if (reading->details) {
		reading->details->size = 0;
		if (gt_hrr_decode(reading->events, record, &call))
			describe(reading->details, &event, &call);
		else
			gt_buffer_text(reading->details, "(too short or malformed)");
		event.details = gt_buffer_string(reading->details);
		if (reading->details->failed)
			return gt_fail_memory(err);
	}
	reading->deliver(reading->context, &event);
	return 0;
}

static int read_native(struct gt_hrr_archive *archive, bool details, gt_hrr_event_fn *deliver,
		       void *context, struct gt_error *err)
{
	struct gt_hrr_folder *folder = archive->source;
	struct gt_buffer text = {0};
	struct archive_reading reading = {&folder->events, deliver, context,
					  details ? &text : NULL};
	int status = (details ? gt_hrr_folder_read : gt_hrr_folder_scan)(folder, deliver_record,
									 &reading, err);

	archive->ending = folder->events.ending;
	archive->blobs = gt_hrr_list(folder, GT_HRR_BLOBS, NULL, NULL);
	archive->code_objects = gt_hrr_list(folder, GT_HRR_CODE_OBJECTS, NULL, NULL);
	gt_buffer_finish(&text);
	return status;
}

struct gt_hrr_archive gt_hrr_archive_of(struct gt_hrr_folder *folder)
{
	return (struct gt_hrr_archive){.path = folder->path, .read = read_native, .source = folder};
}

static void warn_of_damage(const struct gt_hrr_folder *folder)
{
	struct gt_error damage;

	if (folder->was_read && gt_hrr_damage(&folder->events, &damage))
		gt_cli_warning("%s: %s", folder->events_path, damage.message);
}

/* The events are counted, since a manifest may be stale or missing. */
static int print_root(struct gt_hrr_folders *folders, const char *path, struct gt_error *err)
{
	struct gt_hrr_process *rows = calloc(folders->count, sizeof(*rows));

	if (!rows)
		return gt_fail_memory(err);
	for (size_t i = 0; i < folders->count; i++) {
		struct gt_hrr_folder *folder = &folders->items[i];

		if (gt_hrr_folder_scan(folder, NULL, NULL, err) < 0)
			gt_cli_warning("%s", err->message);
		warn_of_damage(folder);
		rows[i] = (struct gt_hrr_process){folder->pid,
						  folder->parent_pid,
						  folder->was_read &&
							  folder->events.ending == GT_HRR_CLEAN,
						  folder->events.count,
						  gt_hrr_list(folder, GT_HRR_BLOBS, NULL, NULL),
						  folder->path};
	}
	gt_hrr_print_root(path, gt_hrr_owner(folders), rows, folders->count);
	free(rows);
	return 0;
}

int gt_hrr_print_info(struct gt_hrr_folders *folders, const char *path, const char *process,
		      bool with_events, struct gt_error *err)
{
	uint64_t pid = 0;

	if (folders->is_root && !process)
		return print_root(folders, path, err);
	for (size_t i = 0; i < folders->count; i++) {
		struct gt_hrr_archive one = gt_hrr_archive_of(&folders->items[i]);

		if (process &&
		    (!gt_parse_uint(process, &pid) || pid != (uint64_t)folders->items[i].pid))
			continue;
		int status = gt_hrr_print_archive(&one, with_events, err);

		warn_of_damage(&folders->items[i]);
		return status;
	}
	return gt_fail(err, "%s: has no process '%s'; --info lists them", path, process);
}

int gt_hrr_repair_all(struct gt_hrr_folders *folders, const char *path, uint64_t *events,
		      struct gt_error *err)
{
	int repaired = 0;

	*events = 0;
	for (size_t i = 0; i < folders->count; i++) {
		int status = gt_hrr_repair(&folders->items[i], err);

		GT_TRY(status);
		warn_of_damage(&folders->items[i]);
		repaired += status;
		*events += folders->items[i].events.count;
	}
	if (repaired && folders->is_root && gt_hrr_repair_root(folders, path, err) < 0)
		return -1;
	return repaired;
}
