/* The walk over an archive, and its devices, streams and events. */
#include "compat/hrr/translation.h"

#include "backends/hip/encoding.h"
#include "base/file.h"
#include "replay/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define NON_BLOCKING_STREAM 1

void gt_hrr_emit(struct gt_hrr_translation *it, struct gt_op op)
{
	op.time = GT_MAX(0, GT_MIN(it->record->time, INT64_MAX / 2));
	op.thread = (int64_t)it->record->thread;
	gt_op_write(&it->out, &op);
}

int gt_hrr_leave_out(struct gt_hrr_translation *it, const char *reason)
{
	uint64_t *count = gt_map_put(&it->warnings, it->record->api,
				     gt_names_add(&it->names, reason, strlen(reason)));

	if (count)
		++*count;
	it->out_of_memory |= !count;
	return 0;
}

int gt_hrr_fetch(struct gt_hrr_translation *it, enum gt_hrr_store store, struct gt_hrr_hash hash)
{
	int status = gt_hrr_load(it->folder, store, hash, &it->file, it->err);

	if (!status)
		gt_tape_writer_note(it->out.writer, GT_NOTE_INCOMPLETE, it->err->message);
	return GT_MIN(status, 0);
}

uint64_t gt_hrr_get(const struct gt_hrr_translation *it, enum gt_hrr_handle_kind kind,
		    uint64_t handle)
{
	return gt_map_get(&it->handles, kind, handle);
}

void gt_hrr_set(struct gt_hrr_translation *it, enum gt_hrr_handle_kind kind, uint64_t handle,
		uint64_t value)
{
	if (value)
		it->out_of_memory |= !gt_map_set(&it->handles, kind, handle, value);
	else
		gt_map_remove(&it->handles, kind, handle);
}

uint64_t gt_hrr_current_device(struct gt_hrr_translation *it)
{
	uint64_t device = gt_hrr_get(it, GT_HRR_DEVICE_OF_THREAD, it->record->thread);

	if (!gt_hrr_get(it, GT_HRR_DEFINED_DEVICE, device))
		gt_hrr_emit(it, (struct gt_op){GT_OP_DEVICE, .device = {.number = device,
									.api = GT_HIP_API,
									.name = "an AMD GPU",
									.architecture = ""}});
	gt_hrr_set(it, GT_HRR_DEFINED_DEVICE, device, true);
	return device;
}

static struct gt_hrr_stream *new_stream(struct gt_hrr_translation *it, enum gt_hrr_handle_kind kind,
					uint64_t handle, uint64_t flags, int64_t priority)
{
	static struct gt_hrr_stream for_want_of_memory;
	struct gt_hrr_stream *stream = gt_arena_alloc(&it->objects, sizeof(*stream));

	it->out_of_memory |= !stream;
	if (!stream)
		return &for_want_of_memory;
	stream->device = gt_hrr_current_device(it);
	stream->id = ++it->last_id;
	gt_hrr_set(it, kind, handle, (uint64_t)stream);
	gt_hrr_emit(it, (struct gt_op){GT_OP_STREAM,
				       .stream = {stream->id, stream->device, flags, priority}});
	return stream;
}

/* As in AMD's player, a handle that was never made is the default stream. */
struct gt_hrr_stream *gt_hrr_stream(struct gt_hrr_translation *it, uint64_t handle)
{
	struct gt_hrr_stream *stream = (void *)gt_hrr_get(it, GT_HRR_STREAM_HANDLE, handle);

	if (stream)
		return stream;
	bool is_own = handle == GT_HRR_PER_THREAD_STREAM;
	enum gt_hrr_handle_kind kind = is_own ? GT_HRR_THREAD_STREAM : GT_HRR_DEFAULT_STREAM;
	uint64_t key = gt_hrr_current_device(it) +
		       (is_own ? it->record->thread * GT_WALK_DEVICE_LIMIT : 0);

	stream = (void *)gt_hrr_get(it, kind, key);
	return stream ? stream
		      : new_stream(it, kind, key, is_own ? GT_STREAM_BLOCKING : GT_STREAM_DEFAULT,
				   0);
}

static int set_device(struct gt_hrr_translation *it, const struct gt_hrr_call *call)
{
	if (call->handle >= GT_WALK_DEVICE_LIMIT)
		return gt_fail(it->err, "devices are numbered below %d", GT_WALK_DEVICE_LIMIT);
	gt_hrr_set(it, GT_HRR_DEVICE_OF_THREAD, it->record->thread, call->handle);
	return 0;
}

static int sync_device(struct gt_hrr_translation *it, const struct gt_hrr_call *call)
{
	(void)call;
	gt_hrr_emit(it, (struct gt_op){GT_OP_SYNC,
				       .sync = {GT_OBJECT_DEVICE, gt_hrr_current_device(it)}});
	return 0;
}

static int create_stream(struct gt_hrr_translation *it, const struct gt_hrr_call *call)
{
	new_stream(it, GT_HRR_STREAM_HANDLE, call->stream,
		   call->flags & NON_BLOCKING_STREAM ? 0 : GT_STREAM_BLOCKING, call->priority);
	return 0;
}

static int destroy_stream(struct gt_hrr_translation *it, const struct gt_hrr_call *call)
{
	struct gt_hrr_stream *stream = (void *)gt_hrr_get(it, GT_HRR_STREAM_HANDLE, call->stream);

	if (stream)
		gt_hrr_emit(it, (struct gt_op){GT_OP_DESTROY,
					       .destroy = {GT_OBJECT_STREAM, stream->id}});
	gt_hrr_set(it, GT_HRR_STREAM_HANDLE, call->stream, 0);
	return 0;
}

static int sync_stream(struct gt_hrr_translation *it, const struct gt_hrr_call *call)
{
	uint64_t id = gt_hrr_stream(it, call->stream)->id;

	gt_hrr_emit(it, (struct gt_op){GT_OP_SYNC, .sync = {GT_OBJECT_STREAM, id}});
	return 0;
}

/* Creating an event ends any earlier one with its handle; recording it defines it. */
static int forget_event(struct gt_hrr_translation *it, const struct gt_hrr_call *call)
{
	uint64_t id = gt_hrr_get(it, GT_HRR_EVENT_HANDLE, call->handle);

	if (id)
		gt_hrr_emit(it, (struct gt_op){GT_OP_DESTROY, .destroy = {GT_OBJECT_EVENT, id}});
	gt_hrr_set(it, GT_HRR_EVENT_HANDLE, call->handle, 0);
	gt_hrr_set(it, GT_HRR_CAPTURE_OF_EVENT, call->handle, 0);
	return 0;
}

static int sync_event(struct gt_hrr_translation *it, const struct gt_hrr_call *call)
{
	uint64_t id = gt_hrr_get(it, GT_HRR_EVENT_HANDLE, call->handle);

	if (id)
		gt_hrr_emit(it, (struct gt_op){GT_OP_SYNC, .sync = {GT_OBJECT_EVENT, id}});
	return 0;
}

static int record_event(struct gt_hrr_translation *it, const struct gt_hrr_call *call)
{
	struct gt_hrr_graph *capture = gt_hrr_graph_of(it, call);
	uint64_t id = gt_hrr_get(it, GT_HRR_EVENT_HANDLE, call->handle);

	gt_hrr_set(it, GT_HRR_CAPTURE_OF_EVENT, call->handle, (uint64_t)capture);
	if (capture)
		return 0;
	if (!id)
		gt_hrr_set(it, GT_HRR_EVENT_HANDLE, call->handle, id = ++it->last_id);
	gt_hrr_emit(it, (struct gt_op){GT_OP_RECORD_EVENT,
				       .record_event = {gt_hrr_stream(it, call->stream)->id, id}});
	return 0;
}

/* A stream that waits for an event of a capture joins that capture. */
static int wait_event(struct gt_hrr_translation *it, const struct gt_hrr_call *call)
{
	struct gt_hrr_graph *capture =
		(void *)gt_hrr_get(it, GT_HRR_CAPTURE_OF_EVENT, call->handle);
	struct gt_hrr_stream *stream = gt_hrr_stream(it, call->stream);
	uint64_t id = gt_hrr_get(it, GT_HRR_EVENT_HANDLE, call->handle);

	if (capture && capture->is_capturing)
		stream->capture = capture;
	else if (id && !gt_hrr_graph_of(it, call))
		gt_hrr_emit(it, (struct gt_op){GT_OP_WAIT_EVENT, .wait_event = {stream->id, id}});
	return 0;
}

/* Most other calls are queries. These change what the GPU does. */
static int pass_over(struct gt_hrr_translation *it, const struct gt_hrr_call *call)
{
	static const char *const signs[] = {
		"Memcpy",	 "Memset",	    "Launch",	   "Malloc",	 "MemAlloc",
		"GraphAdd",	 "GraphClone",	    "ExecUpdate",  "NodeSet",	 "DestroyNode",
		"hipMemMap",	 "WriteValue",	    "WaitValue",   "BatchMemOp", "CreateTexture",
		"CreateSurface", "TexObjectCreate", "BindTexture", "IpcOpen",	 "UNKNOWN"};
	const char *name = gt_hrr_api_name(it->record->api);

	(void)call;
	for (size_t i = 0; i < GT_COUNT_OF(signs); i++)
		if (strstr(name, signs[i]) && !strstr(name, "Get"))
			return gt_hrr_leave_out(it, "the archive does not hold what it needs");
	return 0;
}

static gt_hrr_step *const steps[GT_HRR_ACTIONS] = {
	[GT_HRR_OTHER] = pass_over,
	[GT_HRR_SET_DEVICE] = set_device,
	[GT_HRR_SYNC_DEVICE] = sync_device,
	[GT_HRR_LOAD_CODE] = gt_hrr_load_code,
	[GT_HRR_UNLOAD_CODE] = gt_hrr_unload_code,
	[GT_HRR_ALLOCATE] = gt_hrr_allocate,
	[GT_HRR_ALLOCATE_PITCHED] = gt_hrr_allocate,
	[GT_HRR_ALLOCATE_HOST] = gt_hrr_allocate,
	[GT_HRR_ALLOCATE_MANAGED] = gt_hrr_allocate,
	[GT_HRR_REGISTER] = gt_hrr_allocate,
	[GT_HRR_FIND_DEVICE_POINTER] = gt_hrr_find_device_pointer,
	[GT_HRR_FREE] = gt_hrr_free,
	[GT_HRR_COPY] = gt_hrr_copy,
	[GT_HRR_FILL] = gt_hrr_fill,
	[GT_HRR_LAUNCH] = gt_hrr_launch,
	[GT_HRR_CREATE_STREAM] = create_stream,
	[GT_HRR_DESTROY_STREAM] = destroy_stream,
	[GT_HRR_SYNC_STREAM] = sync_stream,
	[GT_HRR_CREATE_EVENT] = forget_event,
	[GT_HRR_DESTROY_EVENT] = forget_event,
	[GT_HRR_SYNC_EVENT] = sync_event,
	[GT_HRR_RECORD_EVENT] = record_event,
	[GT_HRR_WAIT_EVENT] = wait_event,
	[GT_HRR_BEGIN_CAPTURE] = gt_hrr_begin_capture,
	[GT_HRR_END_CAPTURE] = gt_hrr_end_capture,
	[GT_HRR_CREATE_GRAPH] = gt_hrr_create_graph,
	[GT_HRR_ADD_EMPTY_NODE] = gt_hrr_add_empty_node,
	[GT_HRR_ADD_EDGES] = gt_hrr_add_edges,
	[GT_HRR_INSTANTIATE] = gt_hrr_instantiate,
	[GT_HRR_LAUNCH_GRAPH] = gt_hrr_launch_graph,
};

static int translate_record(void *context, const struct gt_hrr_record *record, struct gt_error *err)
{
	struct gt_hrr_translation *it = context;
	struct gt_hrr_call call;
	int status = 0;

	it->record = record;
	if (!gt_hrr_decode(&it->folder->events, record, &call))
		gt_hrr_leave_out(it, "its record is too short or malformed");
	else if (!call.failed)
		status = steps[call.action](it, &call);
	if (it->out_of_memory || it->tail.failed || it->rows.failed || it->names.failed)
		return gt_fail_memory(err);
	if (status == 0)
		return 0;
	return gt_fail(err, "%s: event %" PRIu64 " (%s): %s", it->folder->path, record->sequence,
		       gt_hrr_api_name(record->api), err->message);
}

static void write_notes(struct gt_hrr_translation *it)
{
	struct gt_error note;

	if (gt_hrr_damage(&it->folder->events, &note))
		gt_tape_writer_note(it->out.writer, GT_NOTE_INCOMPLETE, note.message);
	for (struct gt_map_entry *warning = NULL;
	     (warning = gt_map_next(&it->warnings, warning));) {
		gt_error_set(&note, "%s, %" PRIu64 " time%s: %s",
			     gt_hrr_api_name((enum gt_hrr_api)warning->key[0]), warning->value,
			     warning->value == 1 ? "" : "s",
			     gt_names_get(&it->names, (gt_name)warning->key[1]).bytes);
		gt_tape_writer_note(it->out.writer, GT_NOTE_UNREPLAYABLE, note.message);
	}
}

static void finish(struct gt_hrr_translation *it)
{
	for (size_t i = 0; i < it->graphs.count; i++) {
		struct gt_hrr_graph *graph = it->graphs.items[i];

		for (size_t k = 0; k < graph->work.count; k++)
			gt_op_release(&graph->work.items[k]);
		free(graph->work.items);
	}
	free(it->graphs.items);
	free(it->codes.items);
	gt_op_writer_finish(&it->out);
	gt_memory_finish(&it->memory);
	gt_arena_finish(&it->objects);
	gt_names_finish(&it->names);
	gt_buffer_finish(&it->file);
	gt_buffer_finish(&it->rows);
	gt_buffer_finish(&it->tail);
	gt_map_finish(&it->handles);
	gt_map_finish(&it->code_by_hash);
	gt_map_finish(&it->code_ids);
	gt_map_finish(&it->kernel_ids);
	gt_map_finish(&it->warnings);
}

static int translate_process(struct gt_hrr_folder *folder, struct gt_tape_writer *writer,
			     struct gt_error *err)
{
	struct gt_hrr_translation it = {.folder = folder, .out.writer = writer, .err = err};

	gt_tape_writer_next_process(writer);
	gt_tape_writer_property(writer, "pid", "%" PRId64, folder->pid);
	gt_tape_writer_property(writer, "name", "%s", basename(folder->path));
	gt_hrr_list(folder, GT_HRR_CODE_OBJECTS, gt_hrr_add_code_object, &it);
	int status = gt_hrr_folder_read(folder, translate_record, &it, err);

	if (!status)
		write_notes(&it);
	finish(&it);
	return status;
}

static int translate_folders(struct gt_hrr_folders *folders, struct gt_error *err)
{
	char folder[PATH_MAX], path[PATH_MAX + 16];
	struct gt_error later;

	GT_TRY(gt_temp_folder_make(folder, err));
	snprintf(path, sizeof(path), "%s/archive.tape", folder);
	struct gt_tape_writer *writer = gt_tape_writer_create(
		path, &(struct gt_tape_writer_options){.many_processes = true}, err);
	int fd = writer ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	int status = fd >= 0 ? 0 : writer ? gt_fail(err, "%s: %s", path, strerror(errno)) : -1;

	/* At once, so that however this program ends it leaves nothing behind. */
	gt_temp_folder_remove(folder);
	for (size_t i = 0; i < folders->count && !status; i++)
		status = translate_process(&folders->items[i], writer, err);
	if (writer && gt_tape_writer_close(writer, GT_ENDING_CLEAN, &later) < 0 && !status)
		status = gt_fail(err, "%s; set TMPDIR to a folder with room", later.message);
	if (status < 0 && fd >= 0)
		close(fd);
	return status < 0 ? -1 : fd;
}

int gt_hrr_translate(const char *path, struct gt_error *err)
{
	struct gt_hrr_folders folders;
	int status = gt_hrr_folders_find(&folders, path, err);

	if (status > 0)
		status = translate_folders(&folders, err);
	gt_hrr_folders_finish(&folders);
	return status;
}
