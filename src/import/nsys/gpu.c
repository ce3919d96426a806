/* The work, memory and metrics of the GPUs. */
#include "import/nsys/nsys.h"

#include <inttypes.h>
#include <stdio.h>

#define WORK_COLUMNS                                                                               \
	"start", "end", "globalPid", "deviceId", "streamId", "correlationId", "graphNodeId"
enum {
	WORK_START,
	WORK_END,
	WORK_PID,
	WORK_DEVICE,
	WORK_STREAM,
	WORK_CORRELATION,
	WORK_GRAPH_NODE,
	WORK_REST
};

static struct gt_event work_in(struct gt_nsys *nsys, struct gt_sql_table *row,
			       enum gt_event_kind kind)
{
	struct gt_event event = {
		.kind = kind,
		.flags = GT_EVENT_ON_DEVICE |
			 (gt_sql_table_int(row, WORK_GRAPH_NODE) ? GT_EVENT_GRAPH : 0),
		.process = gt_import_process(nsys->import,
					     gt_nsys_pid(gt_sql_table_int(row, WORK_PID))),
		.device = (int32_t)gt_sql_table_int(row, WORK_DEVICE),
		.stream = gt_sql_table_int(row, WORK_STREAM),
		.correlation = (uint64_t)gt_sql_table_int(row, WORK_CORRELATION)};

	gt_import_set_times(&event, gt_sql_table_time(row, WORK_START),
			    gt_sql_table_time(row, WORK_END));
	if (!gt_map_find(&nsys->named_devices, event.process, (uint32_t)event.device)) {
		gt_map_put(&nsys->named_devices, event.process, (uint32_t)event.device);
		gt_import_name_device(nsys->import, event.process, event.device,
				      gt_sql_table_find_name(&nsys->gpus, event.device));
	}
	nsys->latest_process = event.process;
	return event;
}

static const char *const kernel_columns[] = {WORK_COLUMNS,
					     "demangledName",
					     "shortName",
					     "gridX",
					     "gridY",
					     "gridZ",
					     "blockX",
					     "blockY",
					     "blockZ",
					     "contextId",
					     "registersPerThread",
					     "staticSharedMemory",
					     "dynamicSharedMemory",
					     "localMemoryPerThread",
					     "graphId",
					     NULL};

static int read_kernel(void *context, struct gt_sql_table *row)
{
	enum {
		NAME = WORK_REST,
		SHORT_NAME,
		GRID,
		BLOCK = GRID + 3,
		ARGS = BLOCK + 3
	};
	struct gt_nsys *nsys = context;
	struct gt_event event = work_in(nsys, row, GT_EVENT_KERNEL);

	event.name = gt_nsys_string(nsys, row, gt_sql_table_has(row, NAME) ? NAME : SHORT_NAME);
	for (int axis = 0; axis < 3; axis++) {
		event.grid[axis] = (uint32_t)gt_sql_table_int(row, GRID + axis);
		event.block[axis] = (uint32_t)gt_sql_table_int(row, BLOCK + axis);
	}
	gt_sql_table_args(row, ARGS);
	return gt_import_emit(nsys->import, &event);
}

static const char *const copy_columns[] = {WORK_COLUMNS,  "bytes",	 "copyKind",
					   "contextId",	  "srcKind",	 "dstKind",
					   "srcDeviceId", "dstDeviceId", NULL};

static int read_copy(void *context, struct gt_sql_table *row)
{
	enum {
		BYTES = WORK_REST,
		KIND,
		ARGS
	};
	/* By CUPTI's numbers; an array is device memory, and the last three are unified memory. */
	static const char *const names[] = {"Memcpy",
					    "Memcpy HtoD",
					    "Memcpy DtoH",
					    "Memcpy HtoD (array)",
					    "Memcpy DtoH (array)",
					    "Memcpy DtoD (array)",
					    "Memcpy DtoD (array)",
					    "Memcpy DtoD (array)",
					    "Memcpy DtoD",
					    "Memcpy HtoH",
					    "Memcpy PtoP",
					    "Memcpy HtoD (unified)",
					    "Memcpy DtoH (unified)",
					    "Memcpy DtoD (unified)"};
	struct gt_nsys *nsys = context;
	struct gt_event event = work_in(nsys, row, GT_EVENT_COPY);
	uint64_t kind = (uint64_t)gt_sql_table_int(row, KIND);

	event.name =
		gt_catalog_name(nsys->import->catalog, names[kind < GT_COUNT_OF(names) ? kind : 0]);
	event.bytes = (uint64_t)gt_sql_table_int(row, BYTES);
	gt_conventions_apply_name(&nsys->conventions, &event);
	gt_sql_table_args(row, ARGS);
	return gt_import_emit(nsys->import, &event);
}

static const char *const memset_columns[] = {WORK_COLUMNS, "bytes", "contextId", "value", NULL};

static int read_memset(void *context, struct gt_sql_table *row)
{
	struct gt_nsys *nsys = context;
	struct gt_event event = work_in(nsys, row, GT_EVENT_MEMSET);

	event.name = gt_catalog_name(nsys->import->catalog, "Memset");
	event.bytes = (uint64_t)gt_sql_table_int(row, WORK_REST);
	gt_sql_table_args(row, WORK_REST + 1);
	return gt_import_emit(nsys->import, &event);
}

static const char *const graph_columns[] = {WORK_COLUMNS, "graphId", "graphExecId", NULL};

static int read_whole_graph(void *context, struct gt_sql_table *row)
{
	struct gt_nsys *nsys = context;
	struct gt_event event = work_in(nsys, row, GT_EVENT_KERNEL);
	char name[48];

	snprintf(name, sizeof(name), "CUDA graph %" PRId64, gt_sql_table_int(row, WORK_REST));
	event.name = gt_catalog_name(nsys->import->catalog, name);
	event.flags |= GT_EVENT_GRAPH;
	nsys->whole_graphs++;
	gt_sql_table_args(row, WORK_REST);
	return gt_import_emit(nsys->import, &event);
}

static const char *const memory_columns[] = {"start", "globalPid",	     "deviceId",
					     "bytes", "memoryOperationType", NULL};

static int read_memory_use(void *context, struct gt_sql_table *row)
{
	enum {
		START,
		PID,
		DEVICE,
		BYTES,
		IS_FREE
	};
	struct gt_nsys *nsys = context;
	struct gt_event event = {
		.start = gt_sql_table_time(row, START),
		.kind = GT_EVENT_ALLOCATION,
		.flags = GT_EVENT_ON_DEVICE | (gt_sql_table_int(row, IS_FREE) ? GT_EVENT_FREED : 0),
		.process = gt_import_process(nsys->import, gt_nsys_pid(gt_sql_table_int(row, PID))),
		.device = (int32_t)gt_sql_table_int(row, DEVICE),
		.bytes = (uint64_t)gt_sql_table_int(row, BYTES)};
	uint64_t *in_use = gt_map_put(&nsys->memory_in_use, event.process, (uint32_t)event.device);

	if (!in_use)
		return gt_fail_memory(nsys->import->err);
	*in_use += event.flags & GT_EVENT_FREED ? -GT_MIN(event.bytes, *in_use) : event.bytes;
	event.count = *in_use;
	return gt_import_emit(nsys->import, &event);
}

static int read_metric(void *context, struct gt_sql_table *row)
{
	enum {
		TIME,
		SOURCE,
		METRIC,
		VALUE
	};
	struct gt_nsys *nsys = context;
	struct gt_catalog *catalog = nsys->import->catalog;
	gt_name metric = gt_sql_table_find_name(&nsys->metrics, gt_sql_table_int(row, METRIC));
	struct gt_buffer *name = &nsys->conventions.text;
	struct gt_event event = {.start = gt_sql_table_time(row, TIME),
				 .kind = GT_EVENT_COUNTER,
				 .process = nsys->named_devices.count
						    ? nsys->latest_process
						    : gt_import_process(nsys->import, 0),
				 .value = sqlite3_column_double(row->row, VALUE)};

	/* The low byte of the source's id is the GPU. */
	name->size = 0;
	gt_buffer_printf(name, "GPU %d %.200s", (int)(gt_sql_table_int(row, SOURCE) & 0xff),
			 gt_catalog_text(catalog, metric).bytes);
	event.name = gt_catalog_name(catalog, gt_buffer_string(name));
	return gt_import_emit(nsys->import, &event);
}

const struct gt_nsys_table gt_nsys_kernels = {"CUPTI_ACTIVITY_KIND_KERNEL", kernel_columns,
					      read_kernel};
const struct gt_nsys_table gt_nsys_copies = {"CUPTI_ACTIVITY_KIND_MEMCPY", copy_columns, read_copy};
const struct gt_nsys_table gt_nsys_memsets = {"CUPTI_ACTIVITY_KIND_MEMSET", memset_columns,
					      read_memset};
const struct gt_nsys_table gt_nsys_graphs = {"CUPTI_ACTIVITY_KIND_GRAPH_TRACE", graph_columns,
					     read_whole_graph};
const struct gt_nsys_table gt_nsys_memory_use = {"CUDA_GPU_MEMORY_USAGE_EVENTS", memory_columns,
						 read_memory_use};
const struct gt_nsys_table gt_nsys_metrics = {
	"GPU_METRICS", GT_SQL_COLUMNS("timestamp", "typeId", "metricId", "value"), read_metric};
