/* An archive's calls as events. It has one time for each, so nothing has a duration. */
#include "import/format.h"

#include "import/hrr/archive.h"

#include <inttypes.h>
#include <stdlib.h>

struct hrr_work {
	struct gt_event event;
	int64_t shared_bytes;
};

/* Its work is emitted at each launch of the graph, and not where it was captured or added. */
struct graph {
	GT_ARRAY(struct hrr_work) work;
	bool is_capturing;
};

/* The kinds of handle that lead to a graph. */
enum handle_kind {
	CAPTURING_STREAM,
	CAPTURED_EVENT,
	GRAPH,
	EXECUTABLE,
};

struct hrr_reading {
	struct gt_import *import;
	struct gt_hrr_events events;
	uint32_t process;
	gt_name category;
	gt_name names[GT_HRR_UNKNOWN + 1];
	struct gt_map device_of_thread;
	GT_ARRAY(struct graph *) graphs;
	struct gt_map graph_of_handle; /* By kind and handle. */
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

static struct hrr_work describe_work(struct gt_import *import, const struct gt_hrr_record *record,
				     const struct gt_hrr_call *call)
{
	struct hrr_work work = {.shared_bytes = call->launch.shared_bytes};

	if (call->action == GT_HRR_LAUNCH)
		describe_kernel(import, record, &call->launch, &work.event);
	else
		describe_transfer(import, call, &work.event);
	return work;
}

static int emit_work(struct hrr_reading *reading, const struct gt_hrr_record *record,
		     uint64_t stream, struct hrr_work work)
{
	struct gt_event *event = &work.event;

	event->start = event->launch_start = record->time;
	event->flags |= GT_EVENT_ON_DEVICE | GT_EVENT_HAS_LAUNCH | GT_EVENT_INSTANT;
	event->process = reading->process;
	event->thread = (int64_t)record->thread;
	event->correlation = reading->correlation;
	event->stream = (int64_t)stream;
	event->device = (int32_t)gt_map_get(&reading->device_of_thread, record->thread, 0);
	if (event->kind == GT_EVENT_KERNEL)
		gt_import_int_arg(reading->import, "shared memory", work.shared_bytes);
	return gt_import_emit(reading->import, event);
}

static struct graph *graph_of(const struct hrr_reading *reading, enum handle_kind kind,
			      uint64_t handle)
{
	struct graph *graph = (struct graph *)gt_map_get(&reading->graph_of_handle, kind, handle);

	return graph && (kind >= GRAPH || graph->is_capturing) ? graph : NULL;
}

/* This and the next two return false when memory runs out. */
static bool set_graph(struct hrr_reading *reading, enum handle_kind kind, uint64_t handle,
		      struct graph *graph)
{
	return gt_map_set(&reading->graph_of_handle, kind, handle, (uint64_t)graph);
}

static bool new_graph(struct hrr_reading *reading, enum handle_kind kind, uint64_t handle)
{
	struct graph **slot = gt_array_push(&reading->graphs);

	if (!slot || !(*slot = calloc(1, sizeof(**slot))))
		return false;
	(*slot)->is_capturing = kind == CAPTURING_STREAM;
	return set_graph(reading, kind, handle, *slot);
}

static bool follow_graphs(struct hrr_reading *reading, const struct gt_hrr_call *call,
			  uint64_t stream)
{
	struct graph *capture = graph_of(reading, CAPTURING_STREAM, stream);

	switch (call->action) {
	case GT_HRR_BEGIN_CAPTURE:
		return new_graph(reading, CAPTURING_STREAM, stream);
	case GT_HRR_CREATE_GRAPH:
		return new_graph(reading, GRAPH, call->graph);
	case GT_HRR_END_CAPTURE:
		if (capture)
			capture->is_capturing = false;
		return set_graph(reading, GRAPH, call->graph, capture);
	case GT_HRR_RECORD_EVENT:
		return !reading->graphs.count ||
		       set_graph(reading, CAPTURED_EVENT, call->handle, capture);
	case GT_HRR_WAIT_EVENT:
		capture = graph_of(reading, CAPTURED_EVENT, call->handle);
		return !capture || set_graph(reading, CAPTURING_STREAM, stream, capture);
	case GT_HRR_INSTANTIATE:
		return set_graph(reading, EXECUTABLE, call->handle,
				 graph_of(reading, GRAPH, call->graph));
	default:
		return true;
	}
}

static int emit_graph(struct hrr_reading *reading, const struct gt_hrr_record *record,
		      const struct gt_hrr_call *call)
{
	const struct graph *graph = graph_of(reading, EXECUTABLE, call->handle);

	for (size_t i = 0; graph && i < graph->work.count; i++)
		if (emit_work(reading, record, call->stream, graph->work.items[i]) < 0)
			return -1;
	return 0;
}

static int emit_record(void *context, const struct gt_hrr_record *record, struct gt_error *err)
{
	struct hrr_reading *reading = context;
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
	bool is_work = !call.failed && (call.action == GT_HRR_LAUNCH ||
					call.action == GT_HRR_COPY || call.action == GT_HRR_FILL);
	/* Each thread has its own stream behind this one handle. */
	uint64_t stream = call.stream == GT_HRR_PER_THREAD_STREAM ? ~record->thread : call.stream;
	struct graph *graph = call.graph ? graph_of(reading, GRAPH, call.graph)
					 : graph_of(reading, CAPTURING_STREAM, stream);

	if (!call.failed && !follow_graphs(reading, &call, stream))
		return gt_fail_memory(err);
	if (is_work && graph) {
		struct hrr_work *node = gt_array_push(&graph->work);

		if (!node)
			return gt_fail_memory(err);
		*node = describe_work(import, record, &call);
		node->event.flags = GT_EVENT_GRAPH;
	}
	is_work &= !graph && !call.graph;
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
	if (is_work)
		return emit_work(reading, record, call.stream,
				 describe_work(import, record, &call));
	return call.action == GT_HRR_LAUNCH_GRAPH && !call.failed
		       ? emit_graph(reading, record, &call)
		       : 0;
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
	struct hrr_reading reading = {.import = import,
				      .process = gt_import_process(import, pid_of(import->label)),
				      .category = gt_catalog_name(import->catalog, "hip")};
	int status =
		gt_hrr_events_read(&reading.events, import->in, emit_record, &reading, import->err);
	struct gt_error damage;

	for (size_t i = 0; i < reading.graphs.count && reading.graphs.items[i]; i++) {
		free(reading.graphs.items[i]->work.items);
		free(reading.graphs.items[i]);
	}
	free(reading.graphs.items);
	gt_map_finish(&reading.graph_of_handle);
	gt_map_finish(&reading.device_of_thread);
	if (status < 0)
		return -1;
	import->facts.has_clock[GT_CLOCK_MONOTONIC] = true;
	import->facts.lost += gt_hrr_missing(&reading.events) + reading.too_short;
	gt_catalog_warn(import->catalog,
			"an HRR archive says when calls were made, and not how long "
			"anything took; 'gputape replay --timing' measures that");
	if (gt_hrr_damage(&reading.events, &damage))
		gt_import_damage(import, "%s", damage.message);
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
