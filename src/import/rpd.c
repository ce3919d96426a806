/* The SQLite file of rocmProfileData. Every kernel, copy and barrier is an "op". */
#include "import/conventions.h"
#include "import/format.h"
#include "import/io/decimal.h"
#include "import/sqlite/database.h"

struct rpd {
	struct gt_import *import;
	struct gt_conventions conventions;
	struct gt_sql_table strings;
	struct gt_sql_table argument_strings;
	struct gt_sql_table call_of_op;
	struct gt_sql_table calls;
	struct gt_sql_table launches;
	struct gt_sql_table copies;
	int64_t latest_pid;
};

static bool is_call(struct gt_text name)
{
	static const char *const prefixes[] = {"hip", "__hip", "hsa_", "cu", "nccl", "rccl"};

	for (size_t i = 0; i < GT_COUNT_OF(prefixes); i++)
		if (gt_span_starts(name, prefixes[i]))
			return true;
	return false;
}

static const char *const api_columns[] = {"id",	 "pid",	       "tid",	  "start",
					  "end", "apiName_id", "args_id", NULL};
enum {
	API_ID,
	API_PID,
	API_TID,
	API_START,
	API_END,
	API_NAME,
	API_ARGS
};

static struct gt_text arguments_of(struct rpd *rpd, struct gt_sql_table *row)
{
	bool found = gt_sql_table_find(&rpd->argument_strings, gt_sql_table_int(row, API_ARGS));

	return found ? gt_sql_table_text(&rpd->argument_strings, 1) : gt_span("");
}

static int read_api(void *context, struct gt_sql_table *row)
{
	struct rpd *rpd = context;
	struct gt_import *import = rpd->import;
	struct gt_event event = {
		.kind = GT_EVENT_FUNCTION,
		.name = gt_sql_table_find_name(&rpd->strings, gt_sql_table_int(row, API_NAME)),
		.thread = gt_sql_table_int(row, API_TID)};
	struct gt_text name = gt_catalog_text(import->catalog, event.name);

	rpd->latest_pid = gt_sql_table_int(row, API_PID);
	event.process = gt_import_process(import, rpd->latest_pid);
	gt_import_set_times(&event, gt_sql_table_time(row, API_START),
			    gt_sql_table_time(row, API_END));
	if (gt_span_is(name, "UserMarker")) {
		event.kind = GT_EVENT_MARKER;
		event.name = gt_import_name(import, arguments_of(rpd, row));
		return gt_import_emit(import, &event);
	}
	if (is_call(name)) {
		event.kind = GT_EVENT_CALL;
		event.correlation = (uint64_t)gt_sql_table_int(row, API_ID);
		gt_conventions_apply_name(&rpd->conventions, &event);
	} else if (gt_span_ends(name, "::writeRows") || gt_span_ends(name, "_callback")) {
		event.kind = GT_EVENT_OTHER; /* The tracer's own work. */
	}
	if (import->query->details)
		gt_import_text_arg(import, "args", arguments_of(rpd, row));
	return gt_import_emit(import, &event);
}

static const char *const launch_columns[] = {
	"api_ptr_id",	      "gridX",	    "gridY",	  "gridZ",
	"workgroupX",	      "workgroupY", "workgroupZ", "groupSegmentSize",
	"privateSegmentSize", NULL};
static const char *const copy_columns[] = {"api_ptr_id", "size", "src", "dst", NULL};

/* What the call that caused an op knows of it. */
static void add_launch(struct rpd *rpd, struct gt_event *event)
{
	enum {
		GRID = 1,
		BLOCK = GRID + 3,
		LAUNCH_ARGS = BLOCK + 3
	};
	enum {
		SIZE = 1,
		COPY_ARGS
	};
	int64_t call = (int64_t)event->correlation;

	if (event->kind == GT_EVENT_COPY && gt_sql_table_find(&rpd->copies, call)) {
		event->bytes = (uint64_t)gt_sql_table_int(&rpd->copies, SIZE);
		gt_sql_table_args(&rpd->copies, COPY_ARGS);
	}
	if (event->kind != GT_EVENT_KERNEL || !rpd->import->query->details ||
	    !gt_sql_table_find(&rpd->launches, call))
		return;

	/* These two calls count work-items, and the others blocks. */
	gt_name name =
		gt_sql_table_find_name(&rpd->strings, gt_sql_table_int(&rpd->calls, API_NAME));
	struct gt_text text = gt_catalog_text(rpd->import->catalog, name);
	bool work_items =
		gt_span_starts(text, "hipExtModule") || gt_span_starts(text, "hipHccModule");

	for (int axis = 0; axis < 3; axis++) {
		int64_t grid = gt_sql_table_int(&rpd->launches, GRID + axis);

		gt_set_grid_from_work_items(event, axis, grid,
					    gt_sql_table_int(&rpd->launches, BLOCK + axis));
		if (!work_items)
			event->grid[axis] = (uint32_t)grid;
	}
	gt_sql_table_args(&rpd->launches, LAUNCH_ARGS);
}

static enum gt_event_kind kind_of_op(struct gt_text type)
{
	if (gt_span_is(type, "KernelExecution") || gt_span_is(type, "Task") || !type.size)
		return GT_EVENT_KERNEL;
	if (gt_span_starts(type, "Copy") || gt_span_starts(type, "Memcpy"))
		return GT_EVENT_COPY;
	return gt_span_starts(type, "Fill") || gt_span_starts(type, "Memset") ? GT_EVENT_MEMSET
									      : GT_EVENT_OTHER;
}

static const char *const op_columns[] = {"id",	"gpuId",	  "queueId",   "start",
					 "end", "description_id", "opType_id", NULL};

static int read_op(void *context, struct gt_sql_table *row)
{
	enum {
		ID,
		GPU,
		QUEUE,
		START,
		END,
		DESCRIPTION,
		TYPE
	};
	struct rpd *rpd = context;
	gt_name type = gt_sql_table_find_name(&rpd->strings, gt_sql_table_int(row, TYPE));
	gt_name description =
		gt_sql_table_find_name(&rpd->strings, gt_sql_table_int(row, DESCRIPTION));
	struct gt_event event = {.kind = kind_of_op(gt_catalog_text(rpd->import->catalog, type)),
				 .flags = GT_EVENT_ON_DEVICE,
				 .device = (int32_t)gt_sql_table_int(row, GPU),
				 .stream = gt_sql_table_int(row, QUEUE)};

	event.name = description && event.kind == GT_EVENT_KERNEL ? description : type;
	gt_import_set_times(&event, gt_sql_table_time(row, START), gt_sql_table_time(row, END));
	gt_conventions_apply_name(&rpd->conventions, &event);
	if (gt_sql_table_find(&rpd->call_of_op, gt_sql_table_int(row, ID)) &&
	    gt_sql_table_find(&rpd->calls, gt_sql_table_int(&rpd->call_of_op, 1))) {
		rpd->latest_pid = gt_sql_table_int(&rpd->calls, API_PID);
		event.correlation = (uint64_t)gt_sql_table_int(&rpd->calls, API_ID);
		add_launch(rpd, &event);
	}
	event.process = gt_import_process(rpd->import, rpd->latest_pid);
	return gt_import_emit(rpd->import, &event);
}

static const char *const monitor_columns[] = {"start",	     "deviceType", "deviceId",
					      "monitorType", "value",	   NULL};

static int read_monitor(void *context, struct gt_sql_table *row)
{
	enum {
		START,
		DEVICE_TYPE,
		DEVICE,
		QUANTITY,
		VALUE
	};
	struct rpd *rpd = context;
	struct gt_buffer *name = &rpd->conventions.text;
	struct gt_event event = {.start = gt_sql_table_time(row, START), .kind = GT_EVENT_COUNTER};

	if (!gt_decimal_double(gt_sql_table_text(row, VALUE), &event.value))
		return 0;
	name->size = 0;
	gt_buffer_printf(name, "%.100s %.100s %.100s", gt_sql_table_text(row, DEVICE_TYPE).bytes,
			 gt_sql_table_text(row, DEVICE).bytes,
			 gt_sql_table_text(row, QUANTITY).bytes);
	event.name = gt_catalog_name(rpd->import->catalog, gt_buffer_string(name));
	event.process = gt_import_process(rpd->import, rpd->latest_pid);
	return gt_import_emit(rpd->import, &event);
}

static int read_rpd(struct gt_import *import)
{
	static const char *const string_columns[] = {"id", "string", NULL};
	static const char *const link_columns[] = {"op_id", "api_id", NULL};
	struct rpd rpd = {import, .conventions.import = import};
	/* Schema 3 keeps the strings that never repeat apart. */
	const char *unique = gt_database_table(import->database, "rocpd_ustring", 0);
	bool failed =
		gt_sql_table_open(&rpd.strings, import, "rocpd_string", string_columns) < 0 ||
		gt_sql_table_open(&rpd.argument_strings, import, unique ? unique : "rocpd_string",
				  string_columns) < 0 ||
		gt_sql_table_open(&rpd.call_of_op, import, "rocpd_api_ops", link_columns) < 0 ||
		gt_sql_table_open(&rpd.calls, import, "rocpd_api", api_columns) < 0 ||
		gt_sql_table_open(&rpd.launches, import, "rocpd_kernelapi", launch_columns) < 0 ||
		gt_sql_table_open(&rpd.copies, import, "rocpd_copyapi", copy_columns) < 0 ||
		gt_sql_table_each(import, "rocpd_api", api_columns, read_api, &rpd) < 0 ||
		gt_sql_table_each(import, "rocpd_op", op_columns, read_op, &rpd) < 0 ||
		gt_sql_table_each(import, "rocpd_monitor", monitor_columns, read_monitor, &rpd) < 0;

	import->facts.has_clock[GT_CLOCK_MONOTONIC] = true;
	gt_conventions_finish(&rpd.conventions);
	gt_sql_table_close(&rpd.strings);
	gt_sql_table_close(&rpd.argument_strings);
	gt_sql_table_close(&rpd.call_of_op);
	gt_sql_table_close(&rpd.calls);
	gt_sql_table_close(&rpd.launches);
	gt_sql_table_close(&rpd.copies);
	return failed ? -1 : 0;
}

const struct gt_format gt_format_rpd = {"rpd", .table = "rocpd_op", .read = read_rpd};
