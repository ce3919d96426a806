/* An archive's calls as events. It has one time for each, so nothing has a duration. */
#include "import/format.h"

#include "import/hrr/archive.h"

#include <inttypes.h>

struct reading {
	struct gt_import *import;
	struct gt_hrr_events events;
	uint32_t process;
	gt_name category;
	gt_name names[GT_HRR_UNKNOWN + 1];
	struct gt_map device_of_thread;
	uint64_t correlation;
	uint64_t too_short;
};

static void add_address(struct gt_import *import, const char *key, uint64_t value)
{
	if (value)
		gt_import_arg(import, (struct gt_arg){gt_catalog_name(import->catalog, key),
						      GT_ARG_POINTER, .unsigned_integer = value});
}

static void add_arguments(struct gt_import *import, const struct gt_hrr_record *record,
			  const struct gt_hrr_call *call)
{
	gt_import_int_arg(import, "sequence", (int64_t)record->sequence);
	add_address(import, "stream", call->stream);
	add_address(import, "handle", call->handle);
	add_address(import, "graph", call->graph);
	add_address(import, call->action == GT_HRR_COPY ? "dst" : "address", call->to.address);
	add_address(import, "src", call->from.address);
	if (call->width)
		gt_import_int_arg(import, "size",
				  (int64_t)(call->width * call->height * call->depth));
	gt_import_text_arg(import, "kernel", call->launch.name);
}

static void describe_kernel(struct gt_import *import, const struct gt_hrr_record *record,
			    const struct gt_hrr_launch *launch, struct gt_event *work)
{
	work->kind = GT_EVENT_KERNEL;
	work->name = gt_import_name(import, launch->name);
	for (int axis = 0; axis < 3; axis++) {
		uint64_t grid = launch->grid[axis], block = launch->block[axis];
		bool counts_items = record->api == GT_HRR_hipExtModuleLaunchKernel && block;

		work->grid[axis] = (uint32_t)(counts_items ? (grid + block - 1) / block : grid);
		work->block[axis] = (uint32_t)block;
	}
	gt_import_int_arg(import, "shared memory", launch->shared_bytes);
}

static void describe_transfer(struct gt_import *import, const struct gt_hrr_call *call,
			      struct gt_event *work)
{
	static const struct {
		const char *name;
		enum gt_direction direction;
	} copies[] = {{"Memcpy HtoH", GT_DIRECTION_HOST_TO_HOST},
		      {"Memcpy HtoD", GT_DIRECTION_HOST_TO_DEVICE},
		      {"Memcpy DtoH", GT_DIRECTION_DEVICE_TO_HOST},
		      {"Memcpy DtoD", GT_DIRECTION_DEVICE_TO_DEVICE},
		      {"Memcpy", GT_DIRECTION_UNKNOWN}};
	size_t kind = GT_MIN(call->kind, GT_HRR_BY_ADDRESS);
	bool is_copy = call->action == GT_HRR_COPY;

	work->kind = is_copy ? GT_EVENT_COPY : GT_EVENT_MEMSET;
	work->name = gt_catalog_name(import->catalog, is_copy ? copies[kind].name : "Memset");
	work->direction = is_copy ? copies[kind].direction : 0;
	work->bytes = call->width * call->height * call->depth;
}

static int emit_work(struct reading *reading, const struct gt_hrr_record *record,
		     const struct gt_hrr_call *call)
{
	struct gt_event work = {
		.start = record->time,
		.flags = GT_EVENT_ON_DEVICE | GT_EVENT_HAS_LAUNCH | GT_EVENT_INSTANT,
		.process = reading->process,
		.thread = (int64_t)record->thread,
		.correlation = reading->correlation,
		.launch_start = record->time,
		.stream = (int64_t)call->stream,
		.device = (int32_t)gt_map_get(&reading->device_of_thread, record->thread, 0)};

	if (call->action == GT_HRR_LAUNCH)
		describe_kernel(reading->import, record, &call->launch, &work);
	else
		describe_transfer(reading->import, call, &work);
	return gt_import_emit(reading->import, &work);
}

static int emit_record(void *context, const struct gt_hrr_record *record, struct gt_error *err)
{
	struct reading *reading = context;
	struct gt_import *import = reading->import;
	gt_name *name = &reading->names[record->api];
	struct gt_hrr_call call;

	if (!gt_hrr_decode(&reading->events, record, &call)) {
		reading->too_short += call.action == GT_HRR_LAUNCH && !call.graph;
		call = (struct gt_hrr_call){0};
	}
	if (call.action == GT_HRR_SET_DEVICE &&
	    !gt_map_set(&reading->device_of_thread, record->thread, 0, call.handle))
		return gt_fail_memory(err);
	if (!*name)
		*name = gt_catalog_name(import->catalog, gt_hrr_api_name(record->api));
	bool is_work = !call.graph && !call.failed &&
		       (call.action == GT_HRR_LAUNCH || call.action == GT_HRR_COPY ||
			call.action == GT_HRR_FILL);
	struct gt_event event = {.start = record->time,
				 .kind = GT_EVENT_CALL,
				 .flags = GT_EVENT_INSTANT | (call.failed ? GT_EVENT_FAILED : 0),
				 .process = reading->process,
				 .name = *name,
				 .category = reading->category,
				 .thread = (int64_t)record->thread,
				 .correlation = ++reading->correlation};

	if (is_work || call.action == GT_HRR_LAUNCH_GRAPH)
		event.flags |= GT_EVENT_LAUNCHES | (is_work ? 0 : GT_EVENT_GRAPH);
	if (import->query->details)
		add_arguments(import, record, &call);
	if (gt_import_emit(import, &event) < 0)
		return -1;
	return is_work ? emit_work(reading, record, &call) : 0;
}

static int64_t pid_of(const char *path)
{
	struct gt_hrr_folders folders;
	struct gt_error ignored;
	int64_t pid = gt_hrr_folders_find(&folders, path, &ignored) > 0 ? folders.items[0].pid : 0;

	gt_hrr_folders_finish(&folders);
	return pid;
}

static int read_archive(struct gt_import *import)
{
	struct reading reading = {.import = import,
				  .process = gt_import_process(import, pid_of(import->label)),
				  .category = gt_catalog_name(import->catalog, "hip")};
	int status =
		gt_hrr_events_read(&reading.events, import->in, emit_record, &reading, import->err);
	struct gt_error doubt;

	gt_map_finish(&reading.device_of_thread);
	if (status < 0)
		return -1;
	import->facts.has_clock[GT_CLOCK_MONOTONIC] = true;
	import->facts.lost += gt_hrr_missing(&reading.events) + reading.too_short;
	gt_catalog_warn(import->catalog,
			"an HRR archive says when calls were made, and not how long "
			"anything took; 'gputape replay --timing' measures that");
	if (gt_hrr_doubt(&reading.events, &doubt))
		gt_import_damage(import, "%s", doubt.message);
	if (reading.too_short)
		gt_import_damage(import, "launches that are malformed were left out: %" PRIu64,
				 reading.too_short);
	return 0;
}

static bool recognise(struct gt_text head)
{
	return gt_span_starts(head, GT_HRR_MAGIC);
}

const struct gt_format gt_format_hrr = {"HRR archive", recognise, .read = read_archive};
