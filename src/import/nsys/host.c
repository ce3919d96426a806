/* The calls and NVTX markers of the threads. */
#include "import/io/decimal.h"
#include "import/nsys/nsys.h"

/* A second row for a call, which only adds its stack. */
#define BACKTRACE_CLASS 67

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

struct host_table {
	const char *name;
	const char *name_column;
	enum gt_event_kind kind;
	const char *category;
};

#define HOST_COLUMNS "start", "end", "globalTid"
enum {
	HOST_START,
	HOST_END,
	HOST_TID,
	HOST_REST
};

static struct gt_event host_event_in(struct gt_nsys *nsys, struct gt_sql_table *row,
				     enum gt_event_kind kind)
{
	int64_t global_id = gt_sql_table_int(row, HOST_TID);
	struct gt_event event = {.kind = kind,
				 .process = gt_import_process(nsys->import, gt_nsys_pid(global_id)),
				 .thread = gt_nsys_thread(global_id)};

	gt_import_set_times(&event, gt_sql_table_time(row, HOST_START),
			    gt_sql_table_time(row, HOST_END));
	return event;
}

/* CUPTI calls a function cudaMemcpy_v3020, after the release that gave it its arguments. */
static gt_name call_name(struct gt_nsys *nsys, int64_t id)
{
	uint64_t *known = gt_map_put(&nsys->call_names, (uint64_t)id, 0);

	if (known && *known)
		return (gt_name)*known;

	struct gt_text name =
		gt_catalog_text(nsys->import->catalog, gt_sql_table_find_name(&nsys->strings, id));
	const char *suffix = memrchr(name.bytes, '_', name.size);

	if (suffix && suffix[1] == 'v' && gt_decimal_leading(gt_span(suffix + 2)) >= 1000)
		name = gt_span_between(name.bytes, suffix);

	gt_name plain = gt_import_name(nsys->import, name);

	if (known)
		*known = plain;
	return plain;
}

static int read_host_event(void *context, struct gt_sql_table *row)
{
	enum {
		NAME = HOST_REST,
		CORRELATION,
		RESULT,
		CLASS,
		ARGS
	};
	struct gt_nsys *nsys = context;

	if (gt_sql_table_int(row, CLASS) == BACKTRACE_CLASS)
		return 0;

	struct gt_event event = host_event_in(nsys, row, nsys->host_kind);

	event.name = call_name(nsys, gt_sql_table_int(row, NAME));
	event.category = nsys->host_category;
	event.correlation = (uint64_t)gt_sql_table_int(row, CORRELATION);
	if (event.kind == GT_EVENT_CALL && gt_sql_table_int(row, RESULT)) {
		event.flags |= GT_EVENT_FAILED;
		gt_import_int_arg(nsys->import, "returnValue", gt_sql_table_int(row, RESULT));
	}
	gt_conventions_apply_name(&nsys->conventions, &event);
	gt_sql_table_args(row, ARGS);
	return gt_import_emit(nsys->import, &event);
}

int gt_nsys_read_calls(struct gt_nsys *nsys)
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
		nsys->host_kind = tables[i].kind;
		nsys->host_category = gt_catalog_name(nsys->import->catalog, tables[i].category);
		if (gt_sql_table_each(nsys->import, tables[i].name,
				      GT_SQL_COLUMNS(HOST_COLUMNS, tables[i].name_column,
						     "correlationId", "returnValue", "eventClass",
						     "size", "tag", "remoteRank", "rootRank"),
				      read_host_event, nsys) < 0)
			return -1;
	}
	return 0;
}

static const char *const nvtx_columns[] = {HOST_COLUMNS,  "eventType", "text",	      "textId",
					   "domainId",	  "category",  "uint64Value", "int64Value",
					   "doubleValue", "jsonText",  NULL};

static int read_nvtx(void *context, struct gt_sql_table *row)
{
	enum {
		TYPE = HOST_REST,
		TEXT,
		TEXT_ID,
		DOMAIN,
		ARGS
	};
	struct gt_nsys *nsys = context;
	struct gt_import *import = nsys->import;
	struct gt_event event = host_event_in(nsys, row, GT_EVENT_MARKER);
	uint64_t domain = (uint64_t)gt_sql_table_int(row, DOMAIN);
	int64_t type = gt_sql_table_has(row, TYPE) ? gt_sql_table_int(row, TYPE) : NVTX_PUSH_POP;

	event.name = gt_sql_table_has(row, TEXT) ? gt_sql_table_name(row, TEXT)
						 : gt_nsys_string(nsys, row, TEXT_ID);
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
	if (!(event.flags & GT_EVENT_INSTANT) && !gt_sql_table_has(row, HOST_END)) {
		event.flags |= GT_EVENT_UNFINISHED;
		gt_import_set_times(&event, event.start, GT_MAX(event.start, import->last_time));
	}
	gt_sql_table_args(row, ARGS);
	return gt_import_emit(import, &event);
}

const struct gt_nsys_table gt_nsys_markers = {"NVTX_EVENTS", nvtx_columns, read_nvtx};
