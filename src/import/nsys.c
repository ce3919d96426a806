/* What `nsys export --type sqlite` writes. Tables and columns come and go with releases and with
 * what was traced. Times count from the start of the session. */
#include "import/conventions.h"
#include "import/format.h"
#include "import/io/decimal.h"
#include "import/scheduler.h"
#include "import/sqlite/database.h"

#include <inttypes.h>

/* A global id holds a thread in its low 24 bits and a process in the next 24. */
#define ID_BITS 24
#define ID_MASK ((1 << ID_BITS) - 1)

enum nvtx_type {
	NVTX_MARK = 34,
	NVTX_THREAD_NAME = 39,
	NVTX_PUSH_POP = 59,
	NVTX_START_END = 60,
	NVTX_FILE_MARK = 65,
	NVTX_FILE_PUSH_POP = 70,
	NVTX_FILE_START_END = 71,
	NVTX_DOMAIN = 75,
};

struct nsys {
	struct gt_import *import;
	struct gt_conventions conventions;
	struct gt_scheduler scheduler;
	struct gt_table strings;
	struct gt_table gpus;
	struct gt_table metrics;
	struct gt_map call_names; /* By string id, without their versions. */
	struct gt_map domains;
	struct gt_map thread_names;
	struct gt_map named_devices;
	struct gt_map memory_in_use;
	const struct host_table *host_table;
	uint32_t latest_process;
	uint64_t whole_graphs;
};

struct host_table {
	const char *name;
	const char *name_column;
	enum gt_event_kind kind;
	const char *category;
};

static int64_t pid_in(int64_t global_id)
{
	return global_id >> ID_BITS & ID_MASK;
}

static gt_name string_in(struct nsys *nsys, struct gt_table *row, int column)
{
	if (!gt_table_has(row, column))
		return 0;
	return gt_table_find_name(&nsys->strings, gt_table_int(row, column));
}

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

static struct gt_event work_in(struct nsys *nsys, struct gt_table *row, enum gt_event_kind kind)
{
	struct gt_event event = {
		.kind = kind,
		.flags = GT_EVENT_ON_DEVICE |
			 (gt_table_int(row, WORK_GRAPH_NODE) ? GT_EVENT_GRAPH : 0),
		.process = gt_import_process(nsys->import, pid_in(gt_table_int(row, WORK_PID))),
		.device = (int32_t)gt_table_int(row, WORK_DEVICE),
		.stream = gt_table_int(row, WORK_STREAM),
		.correlation = (uint64_t)gt_table_int(row, WORK_CORRELATION)};

	gt_import_set_times(&event, gt_table_time(row, WORK_START), gt_table_time(row, WORK_END));
	if (!gt_map_find(&nsys->named_devices, event.process, (uint32_t)event.device)) {
		gt_map_put(&nsys->named_devices, event.process, (uint32_t)event.device);
		gt_import_name_device(nsys->import, event.process, event.device,
				      gt_table_find_name(&nsys->gpus, event.device));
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

static int read_kernel(void *context, struct gt_table *row)
{
	enum {
		NAME = WORK_REST,
		SHORT_NAME,
		GRID,
		BLOCK = GRID + 3,
		ARGS = BLOCK + 3
	};
	struct nsys *nsys = context;
	struct gt_event event = work_in(nsys, row, GT_EVENT_KERNEL);

	event.name = string_in(nsys, row, gt_table_has(row, NAME) ? NAME : SHORT_NAME);
	for (int axis = 0; axis < 3; axis++) {
		event.grid[axis] = (uint32_t)gt_table_int(row, GRID + axis);
		event.block[axis] = (uint32_t)gt_table_int(row, BLOCK + axis);
	}
	gt_table_args(row, ARGS);
	return gt_import_emit(nsys->import, &event);
}

static const char *const copy_columns[] = {WORK_COLUMNS,  "bytes",	 "copyKind",
					   "contextId",	  "srcKind",	 "dstKind",
					   "srcDeviceId", "dstDeviceId", NULL};

static int read_copy(void *context, struct gt_table *row)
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
	struct nsys *nsys = context;
	struct gt_event event = work_in(nsys, row, GT_EVENT_COPY);
	uint64_t kind = (uint64_t)gt_table_int(row, KIND);

	event.name =
		gt_catalog_name(nsys->import->catalog, names[kind < GT_COUNT_OF(names) ? kind : 0]);
	event.bytes = (uint64_t)gt_table_int(row, BYTES);
	gt_conventions_apply_name(&nsys->conventions, &event);
	gt_table_args(row, ARGS);
	return gt_import_emit(nsys->import, &event);
}

static const char *const memset_columns[] = {WORK_COLUMNS, "bytes", "contextId", "value", NULL};

static int read_memset(void *context, struct gt_table *row)
{
	struct nsys *nsys = context;
	struct gt_event event = work_in(nsys, row, GT_EVENT_MEMSET);

	event.name = gt_catalog_name(nsys->import->catalog, "Memset");
	event.bytes = (uint64_t)gt_table_int(row, WORK_REST);
	gt_table_args(row, WORK_REST + 1);
	return gt_import_emit(nsys->import, &event);
}

static const char *const graph_columns[] = {WORK_COLUMNS, "graphId", "graphExecId", NULL};

static int read_whole_graph(void *context, struct gt_table *row)
{
	struct nsys *nsys = context;
	struct gt_event event = work_in(nsys, row, GT_EVENT_OTHER);

	event.name = gt_catalog_name(nsys->import->catalog, "CUDA graph");
	event.flags |= GT_EVENT_GRAPH;
	nsys->whole_graphs++;
	gt_table_args(row, WORK_REST);
	return gt_import_emit(nsys->import, &event);
}

#define HOST_COLUMNS "start", "end", "globalTid"
enum {
	HOST_START,
	HOST_END,
	HOST_TID,
	HOST_REST
};

static struct gt_event host_event_in(struct nsys *nsys, struct gt_table *row,
				     enum gt_event_kind kind)
{
	int64_t global_id = gt_table_int(row, HOST_TID);
	struct gt_event event = {.kind = kind,
				 .process = gt_import_process(nsys->import, pid_in(global_id)),
				 .thread = global_id & ID_MASK};

	gt_import_set_times(&event, gt_table_time(row, HOST_START), gt_table_time(row, HOST_END));
	return event;
}

/* CUPTI calls a function cudaMemcpy_v3020, after the release that gave it its arguments. */
static gt_name call_name(struct nsys *nsys, int64_t id)
{
	uint64_t *known = gt_map_put(&nsys->call_names, (uint64_t)id, 0);

	if (known && *known)
		return (gt_name)*known;

	struct gt_text name =
		gt_catalog_text(nsys->import->catalog, gt_table_find_name(&nsys->strings, id));
	const char *suffix = memrchr(name.bytes, '_', name.size);

	if (suffix && suffix[1] == 'v' && gt_decimal_leading(gt_span(suffix + 2)) >= 1000)
		name = gt_span_between(name.bytes, suffix);

	gt_name plain = gt_import_name(nsys->import, name);

	if (known)
		*known = plain;
	return plain;
}

static int read_host_event(void *context, struct gt_table *row)
{
	enum {
		NAME = HOST_REST,
		CORRELATION,
		RESULT,
		ARGS
	};
	struct nsys *nsys = context;
	struct gt_event event = host_event_in(nsys, row, nsys->host_table->kind);

	event.name = call_name(nsys, gt_table_int(row, NAME));
	event.category = gt_catalog_name(nsys->import->catalog, nsys->host_table->category);
	event.correlation = (uint64_t)gt_table_int(row, CORRELATION);
	if (event.kind == GT_EVENT_CALL && gt_table_int(row, RESULT)) {
		event.flags |= GT_EVENT_FAILED;
		gt_import_int_arg(nsys->import, "returnValue", gt_table_int(row, RESULT));
	}
	gt_conventions_apply_name(&nsys->conventions, &event);
	gt_table_args(row, ARGS);
	return gt_import_emit(nsys->import, &event);
}

static int read_host_tables(struct nsys *nsys)
{
	static const struct host_table tables[] = {
		{"CUPTI_ACTIVITY_KIND_RUNTIME", "nameId", GT_EVENT_CALL, "cuda_runtime"},
		{"CUPTI_ACTIVITY_KIND_DRIVER", "nameId", GT_EVENT_CALL, "cuda_driver"},
		{"MPI_P2P_EVENTS", "textId", GT_EVENT_CALL, "mpi"},
		{"MPI_COLLECTIVES_EVENTS", "textId", GT_EVENT_CALL, "mpi"},
		{"MPI_START_WAIT_EVENTS", "textId", GT_EVENT_CALL, "mpi"},
		{"MPI_OTHER_EVENTS", "textId", GT_EVENT_CALL, "mpi"},
		{"CUBLAS_EVENTS", "nameId", GT_EVENT_FUNCTION, "cublas"},
		{"CUDNN_EVENTS", "nameId", GT_EVENT_FUNCTION, "cudnn"},
		{"OSRT_API", "nameId", GT_EVENT_FUNCTION, "os"},
		{"PROFILER_OVERHEAD", "nameId", GT_EVENT_OTHER, "overhead"},
	};

	for (size_t i = 0; i < GT_COUNT_OF(tables); i++) {
		nsys->host_table = &tables[i];
		if (gt_table_each(nsys->import, tables[i].name,
				  GT_COLUMNS(HOST_COLUMNS, tables[i].name_column, "correlationId",
					     "returnValue", "size", "tag", "remoteRank",
					     "rootRank"),
				  read_host_event, nsys) < 0)
			return -1;
	}
	return 0;
}

static const char *const nvtx_columns[] = {HOST_COLUMNS,  "eventType", "text",	      "textId",
					   "domainId",	  "category",  "uint64Value", "int64Value",
					   "doubleValue", "jsonText",  NULL};

static int read_nvtx(void *context, struct gt_table *row)
{
	enum {
		TYPE = HOST_REST,
		TEXT,
		TEXT_ID,
		DOMAIN,
		ARGS
	};
	struct nsys *nsys = context;
	struct gt_import *import = nsys->import;
	struct gt_event event = host_event_in(nsys, row, GT_EVENT_MARKER);
	uint64_t domain = (uint64_t)gt_table_int(row, DOMAIN);
	int64_t type = gt_table_has(row, TYPE) ? gt_table_int(row, TYPE) : NVTX_PUSH_POP;

	event.name =
		gt_table_has(row, TEXT) ? gt_table_name(row, TEXT) : string_in(nsys, row, TEXT_ID);
	event.category = (gt_name)gt_map_get(&nsys->domains, event.process, domain);
	switch (type) {
	case NVTX_DOMAIN:
		import->catalog->failed |=
			!gt_map_set(&nsys->domains, event.process, domain, event.name);
		return 0;
	case NVTX_THREAD_NAME:
		gt_import_name_thread(import, event.process, event.thread, event.name);
		return 0;
	case NVTX_MARK:
	case NVTX_FILE_MARK:
		event.flags = GT_EVENT_INSTANT;
		event.duration = 0;
		break;
	case NVTX_START_END:
	case NVTX_FILE_START_END:
		event.flags = GT_EVENT_ASYNC;
		break;
	case NVTX_PUSH_POP:
	case NVTX_FILE_PUSH_POP:
		break;
	default:
		return 0;
	}
	if (!(event.flags & GT_EVENT_INSTANT) && !gt_table_has(row, HOST_END)) {
		event.flags |= GT_EVENT_UNFINISHED;
		gt_import_set_times(&event, event.start, GT_MAX(event.start, import->last_time));
	}
	gt_table_args(row, ARGS);
	return gt_import_emit(import, &event);
}

static const char *const memory_columns[] = {"start", "globalPid",	     "deviceId",
					     "bytes", "memoryOperationType", NULL};

static int read_memory_use(void *context, struct gt_table *row)
{
	enum {
		START,
		PID,
		DEVICE,
		BYTES,
		IS_FREE
	};
	struct nsys *nsys = context;
	struct gt_event event = {
		.start = gt_table_time(row, START),
		.kind = GT_EVENT_ALLOCATION,
		.flags = GT_EVENT_ON_DEVICE | (gt_table_int(row, IS_FREE) ? GT_EVENT_FREED : 0),
		.process = gt_import_process(nsys->import, pid_in(gt_table_int(row, PID))),
		.device = (int32_t)gt_table_int(row, DEVICE),
		.bytes = (uint64_t)gt_table_int(row, BYTES)};
	uint64_t *in_use = gt_map_put(&nsys->memory_in_use, event.process, (uint32_t)event.device);

	if (!in_use)
		return gt_fail_memory(nsys->import->err);
	*in_use += event.flags & GT_EVENT_FREED ? -GT_MIN(event.bytes, *in_use) : event.bytes;
	event.count = *in_use;
	return gt_import_emit(nsys->import, &event);
}

static int read_metric(void *context, struct gt_table *row)
{
	enum {
		TIME,
		SOURCE,
		METRIC,
		VALUE
	};
	struct nsys *nsys = context;
	struct gt_catalog *catalog = nsys->import->catalog;
	gt_name metric = gt_table_find_name(&nsys->metrics, gt_table_int(row, METRIC));
	struct gt_buffer *name = &nsys->conventions.text;
	struct gt_event event = {.start = gt_table_time(row, TIME),
				 .kind = GT_EVENT_COUNTER,
				 .process = nsys->named_devices.count
						    ? nsys->latest_process
						    : gt_import_process(nsys->import, 0),
				 .value = sqlite3_column_double(row->row, VALUE)};

	/* The low byte of the source's id is the GPU. */
	name->size = 0;
	gt_buffer_printf(name, "GPU %d %.200s", (int)(gt_table_int(row, SOURCE) & 0xff),
			 gt_catalog_text(catalog, metric).bytes);
	event.name = gt_catalog_name(catalog, gt_buffer_string(name));
	return gt_import_emit(nsys->import, &event);
}

static int note_thread_name(void *context, struct gt_table *row)
{
	struct nsys *nsys = context;
	int64_t global_id = gt_table_int(row, 0);
	gt_name name = string_in(nsys, row, 1);
	struct gt_track track = {GT_TRACK_THREAD, .id = global_id & ID_MASK};

	if (gt_import_find_process(nsys->import, pid_in(global_id), &track.process) &&
	    !gt_catalog_track_name(nsys->import->catalog, track))
		gt_import_name_thread(nsys->import, track.process, track.id, name);
	return gt_map_set(&nsys->thread_names, (uint64_t)global_id, 0, name)
		       ? 0
		       : gt_fail_memory(nsys->import->err);
}

static int read_switch(void *context, struct gt_table *row)
{
	enum {
		TIME,
		CPU,
		IS_IN,
		TID
	};
	struct nsys *nsys = context;
	int64_t global_id = gt_table_int(row, IS_IN) ? gt_table_int(row, TID) : 0;

	gt_scheduler_thread(&nsys->scheduler, global_id & ID_MASK, pid_in(global_id));
	return gt_scheduler_switch(
		&nsys->scheduler,
		(struct gt_switch){gt_table_time(row, TIME), (int32_t)gt_table_int(row, CPU),
				   (int32_t)(global_id & ID_MASK),
				   .next_name = (gt_name)gt_map_get(&nsys->thread_names,
								    (uint64_t)global_id, 0)});
}

static int note_process_name(void *context, struct gt_table *row)
{
	struct nsys *nsys = context;
	uint32_t process;

	gt_scheduler_process(&nsys->scheduler, gt_table_int(row, 0), gt_table_name(row, 1));
	if (gt_import_find_process(nsys->import, gt_table_int(row, 0), &process))
		gt_import_process_at(nsys->import, process)->name = gt_table_name(row, 1);
	return 0;
}

static int note_rank(void *context, struct gt_table *row)
{
	struct nsys *nsys = context;
	uint32_t process;

	if (gt_import_find_process(nsys->import, pid_in(gt_table_int(row, 0)), &process))
		gt_import_process_at(nsys->import, process)->rank =
			(int32_t)(gt_table_int(row, 1) & INT32_MAX);
	return 0;
}

static int note_start(void *context, struct gt_table *row)
{
	struct gt_process *facts = &((struct nsys *)context)->import->facts;

	facts->clock_offset[GT_CLOCK_REALTIME] = gt_table_int(row, 0);
	facts->has_clock[GT_CLOCK_REALTIME] = gt_table_int(row, 0) > 0;
	return 0;
}

static int note_host(void *context, struct gt_table *row)
{
	if (gt_span_is_any_case(gt_table_text(row, 0), "Hostname"))
		((struct nsys *)context)->import->facts.host = gt_table_name(row, 1);
	return 0;
}

static int read_tables(struct nsys *nsys)
{
	/* Names come after the events, so that a process without events is left out. */
	const struct {
		const char *name;
		const char *const *columns;
		gt_row_fn *visit;
	} tables[] = {
		{"CUPTI_ACTIVITY_KIND_KERNEL", kernel_columns, read_kernel},
		{"CUPTI_ACTIVITY_KIND_MEMCPY", copy_columns, read_copy},
		{"CUPTI_ACTIVITY_KIND_MEMSET", memset_columns, read_memset},
		{"CUPTI_ACTIVITY_KIND_GRAPH_TRACE", graph_columns, read_whole_graph},
		{"NVTX_EVENTS", nvtx_columns, read_nvtx},
		{"CUDA_GPU_MEMORY_USAGE_EVENTS", memory_columns, read_memory_use},
		{"GPU_METRICS", GT_COLUMNS("timestamp", "typeId", "metricId", "value"),
		 read_metric},
		{"ThreadNames", GT_COLUMNS("globalTid", "nameId"), note_thread_name},
		{"SCHED_EVENTS", GT_COLUMNS("start", "cpu", "isSchedIn", "globalTid"), read_switch},
		{"PROCESSES", GT_COLUMNS("pid", "name"), note_process_name},
		{"MPI_RANKS", GT_COLUMNS("globalTid", "rank"), note_rank},
		{"TARGET_INFO_SESSION_START_TIME", GT_COLUMNS("utcEpochNs"), note_start},
		{"TARGET_INFO_SYSTEM_ENV", GT_COLUMNS("name", "value"), note_host},
	};

	if (read_host_tables(nsys) < 0)
		return -1;
	for (size_t i = 0; i < GT_COUNT_OF(tables); i++)
		if (gt_table_each(nsys->import, tables[i].name, tables[i].columns, tables[i].visit,
				  nsys) < 0)
			return -1;
	if (nsys->whole_graphs)
		gt_import_warn(
			nsys->import,
			"graph launches whose kernels were not recorded, and are in no total: "
			"%" PRIu64 "; profile with --cuda-graph-trace=node",
			nsys->whole_graphs);
	return 0;
}

static int read_nsys(struct gt_import *import)
{
	struct nsys nsys = {import, .conventions.import = import, .scheduler.import = import};
	const char *const *string_columns = GT_COLUMNS("id", "value");
	const char *const *gpu_columns = GT_COLUMNS("id", "name");
	const char *const *metric_columns = GT_COLUMNS("metricId", "metricName");
	bool opened = gt_table_open(&nsys.strings, import, "StringIds", string_columns) == 0 &&
		      gt_table_open(&nsys.gpus, import, "TARGET_INFO_GPU", gpu_columns) == 0 &&
		      gt_table_open(&nsys.metrics, import, "TARGET_INFO_GPU_METRICS",
				    metric_columns) == 0;
	int status = gt_scheduler_finish(&nsys.scheduler, opened ? read_tables(&nsys) : -1);

	gt_conventions_finish(&nsys.conventions);
	gt_table_close(&nsys.strings);
	gt_table_close(&nsys.gpus);
	gt_table_close(&nsys.metrics);
	gt_map_finish(&nsys.call_names);
	gt_map_finish(&nsys.domains);
	gt_map_finish(&nsys.thread_names);
	gt_map_finish(&nsys.named_devices);
	gt_map_finish(&nsys.memory_in_use);
	return status;
}

const struct gt_format gt_format_nsys = {"Nsight Systems SQLite", .table = "StringIds",
					 .read = read_nsys};
