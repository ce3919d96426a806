/* The SQLite file of rocprofv3. Each process has its own set of tables, whose names end in its
 * id. Schema 3 keeps an event's times and ids in its row; schema 4 refers to other tables. */
#include "import/format.h"
#include "import/rocprof/rocprof.h"
#include "import/sqlite/database.h"

#include <stdio.h>

#define PROCESS_TABLE "rocpd_info_process"

enum lookup {
	STRINGS,
	EVENTS,
	SYMBOLS,
	AGENTS,
	PROCESSES,
	THREADS,
	NODES,
	TRACKS,
	TIMES,
	ARGS,
	LOOKUPS
};

#define PLACE_COLUMNS "pid", "tid", "agent_id", "stream_id", "queue_id"
enum rocpd_place {
	PID,
	TID,
	AGENT,
	STREAM,
	QUEUE,
	PLACES
};

enum {
	EVENT_CATEGORY = 1,
	EVENT_CORRELATION,
	EVENT_EXTRA
};
enum {
	SYMBOL_DISPLAY_NAME = 1,
	SYMBOL_NAME
};
enum {
	AGENT_TYPE = 1,
	AGENT_INDEX,
	AGENT_PRODUCT
};
enum {
	PROCESS_PID = 1,
	PROCESS_COMMAND,
	PROCESS_NODE
};
enum {
	THREAD_TID = 1,
	THREAD_NAME
};
enum {
	TRACK_NAME = 1,
	TRACK_PLACE
};
enum {
	ARG_EVENT,
	ARG_NAME,
	ARG_VALUE
};

static const struct {
	const char *name;
	const char *const *columns;
} lookups[LOOKUPS] = {
	[STRINGS] = {"rocpd_string", GT_SQL_COLUMNS("id", "string")},
	[EVENTS] = {"rocpd_event", GT_SQL_COLUMNS("id", "category_id", "stack_id", "extdata")},
	[SYMBOLS] = {"rocpd_info_kernel_symbol",
		     GT_SQL_COLUMNS("id", "display_name", "kernel_name")},
	[AGENTS] = {"rocpd_info_agent", GT_SQL_COLUMNS("id", "type", "type_index", "product_name")},
	[PROCESSES] = {PROCESS_TABLE, GT_SQL_COLUMNS("id", "pid", "command", "nid")},
	[THREADS] = {"rocpd_info_thread", GT_SQL_COLUMNS("id", "tid", "name")},
	[NODES] = {"rocpd_info_node", GT_SQL_COLUMNS("id", "hostname")},
	[TRACKS] = {"rocpd_track", GT_SQL_COLUMNS("id", "name_id", PLACE_COLUMNS)},
	[TIMES] = {"rocpd_timestamp", GT_SQL_COLUMNS("id", "value")},
	[ARGS] = {"rocpd_arg", GT_SQL_COLUMNS("event_id", "name", "value")},
};

#define ROW_COLUMNS PLACE_COLUMNS, "track_id", "event_id", "name_id", "end", "end_id"
#define SLICE_COLUMNS ROW_COLUMNS, "start", "start_id"
enum {
	TRACK = PLACES,
	EVENT,
	NAME,
	END,
	END_ID,
	START,
	START_ID,
	REST
};

struct rocpd {
	struct gt_import *import;
	struct gt_conventions conventions;
	uint64_t set; /* Which set of tables this is. */
	const char *suffix;
	char names[LOOKUPS][256];
	struct gt_sql_table tables[LOOKUPS];
	bool has_arg;
	struct gt_map threads;
	struct gt_map devices;
	struct gt_buffer extra;
};

static uint32_t process_of(struct rocpd *rocpd, int64_t id)
{
	struct gt_import *import = rocpd->import;
	struct gt_sql_table *row = &rocpd->tables[PROCESSES];
	int64_t key = id ^ (int64_t)(rocpd->set << 24);
	uint32_t index;

	if (gt_import_find_process(import, key, &index))
		return index;
	index = gt_import_process(import, key);

	struct gt_process *process = gt_import_process_at(import, index);

	process->pid = id;
	if (gt_sql_table_find(row, id)) {
		process->pid = gt_sql_table_int(row, PROCESS_PID);
		process->host = gt_sql_table_find_name(&rocpd->tables[NODES],
						       gt_sql_table_int(row, PROCESS_NODE));
		gt_import_set_command(import, process, gt_sql_table_text(row, PROCESS_COMMAND));
	}
	return index;
}

static int64_t thread_of(struct rocpd *rocpd, uint32_t process, int64_t id)
{
	struct gt_sql_table *row = &rocpd->tables[THREADS];
	const uint64_t *known = gt_map_find(&rocpd->threads, process, (uint64_t)id);

	if (known)
		return (int64_t)*known;
	if (!gt_sql_table_find(row, id))
		return id;

	int64_t tid = gt_sql_table_int(row, THREAD_TID);

	gt_import_name_thread(rocpd->import, process, tid, gt_sql_table_name(row, THREAD_NAME));
	gt_map_set(&rocpd->threads, process, (uint64_t)id, (uint64_t)tid);
	return tid;
}

/* Leaves the device as it is unless the agent is a GPU. */
static void take_agent(struct rocpd *rocpd, int64_t id, struct gt_event *event)
{
	struct gt_sql_table *row = &rocpd->tables[AGENTS];
	const uint64_t *known = gt_map_find(&rocpd->devices, event->process, (uint64_t)id);

	if (known) {
		event->device = (int32_t)*known;
	} else if (gt_sql_table_find(row, id) &&
		   gt_span_is(gt_sql_table_text(row, AGENT_TYPE), "GPU")) {
		event->device = (int32_t)gt_sql_table_int(row, AGENT_INDEX);
		gt_import_name_device(rocpd->import, event->process, event->device,
				      gt_sql_table_name(row, AGENT_PRODUCT));
		gt_map_set(&rocpd->devices, event->process, (uint64_t)id, (uint64_t)event->device);
	}
}

static int64_t time_in(struct rocpd *rocpd, struct gt_sql_table *row, int column)
{
	struct gt_sql_table *times = &rocpd->tables[TIMES];

	if (gt_sql_table_has(row, column))
		return gt_sql_table_int(row, column);
	return gt_sql_table_find(times, gt_sql_table_int(row, column + 1))
		       ? gt_sql_table_int(times, 1)
		       : INT64_MIN;
}

/* A marker's text is in the JSON of its event: {"message": "..."}. */
static gt_name message_of(struct rocpd *rocpd, gt_name otherwise)
{
	static const char padding[GT_WINDOW_PADDING];
	struct gt_text text = gt_sql_table_text(&rocpd->tables[EVENTS], EVENT_EXTRA);
	struct gt_json_value object;

	rocpd->extra.size = 0;
	gt_buffer_append(&rocpd->extra, text.bytes, text.size);
	gt_buffer_append(&rocpd->extra, padding, sizeof(padding));

	struct gt_json json = {rocpd->extra.data, rocpd->extra.data + text.size, GT_JSON_FINE};

	if (rocpd->extra.failed || !gt_json_value(&json, &object))
		return otherwise;
	text = gt_json_text(gt_json_get(object, "message"), &rocpd->conventions.text);
	return text.size ? gt_import_name(rocpd->import, text) : otherwise;
}

/* `domain` is NULL where the row's event gives it. */
static struct gt_event event_in(struct rocpd *rocpd, struct gt_sql_table *row, const char *domain)
{
	struct gt_import *import = rocpd->import;
	struct gt_sql_table *track = &rocpd->tables[TRACKS];
	struct gt_sql_table *details = &rocpd->tables[EVENTS];
	bool on_track = gt_sql_table_has(row, TRACK) &&
			gt_sql_table_find(track, gt_sql_table_int(row, TRACK));
	bool has_details = gt_sql_table_find(details, gt_sql_table_int(row, EVENT));
	int64_t place[PLACES];
	struct gt_event event = {0};

	for (int i = 0; i < PLACES; i++)
		place[i] = on_track ? gt_sql_table_int(track, TRACK_PLACE + i)
				    : gt_sql_table_int(row, i);
	event.process = process_of(rocpd, place[PID]);
	event.thread = thread_of(rocpd, event.process, place[TID]);
	if (gt_sql_table_has(row, NAME) || on_track)
		event.name = gt_sql_table_find_name(&rocpd->tables[STRINGS],
						    gt_sql_table_has(row, NAME)
							    ? gt_sql_table_int(row, NAME)
							    : gt_sql_table_int(track, TRACK_NAME));
	gt_import_set_times(&event, time_in(rocpd, row, START), time_in(rocpd, row, END));

	gt_name category =
		has_details && !domain
			? gt_sql_table_find_name(&rocpd->tables[STRINGS],
						 gt_sql_table_int(details, EVENT_CATEGORY))
			: 0;

	gt_rocprof_classify(import,
			    domain ? gt_span(domain) : gt_catalog_text(import->catalog, category),
			    &event);
	event.correlation =
		has_details ? (uint64_t)gt_sql_table_int(details, EVENT_CORRELATION) : 0;
	if (event.kind == GT_EVENT_MARKER && has_details)
		event.name = message_of(rocpd, event.name);
	if (gt_event_is_gpu_work(&event)) {
		event.stream = place[STREAM];
		take_agent(rocpd, place[AGENT], &event);
	}
	return event;
}

/* Regions and their arguments are written in the same order, so one pass over each joins them. */
static int add_call_args(struct rocpd *rocpd, int64_t event)
{
	struct gt_sql_table *args = &rocpd->tables[ARGS];

	while (rocpd->has_arg && gt_sql_table_int(args, ARG_EVENT) <= event) {
		if (gt_sql_table_int(args, ARG_EVENT) == event)
			gt_import_text_arg(rocpd->import, gt_sql_table_text(args, ARG_NAME).bytes,
					   gt_sql_table_text(args, ARG_VALUE));

		int more = gt_sql_table_next(args);

		if (more < 0)
			return -1;
		rocpd->has_arg = more;
	}
	return 0;
}

static int read_region(void *context, struct gt_sql_table *row)
{
	struct rocpd *rocpd = context;
	struct gt_event event = event_in(rocpd, row, NULL);

	if (add_call_args(rocpd, gt_sql_table_int(row, EVENT)) < 0)
		return -1;
	return gt_rocprof_emit(&rocpd->conventions, &event);
}

static int read_sample(void *context, struct gt_sql_table *row)
{
	struct rocpd *rocpd = context;
	struct gt_event event = event_in(rocpd, row, NULL);

	event.duration = 0;
	event.flags = GT_EVENT_INSTANT;
	event.kind = event.kind == GT_EVENT_MARKER ? event.kind : GT_EVENT_OTHER;
	return gt_rocprof_emit(&rocpd->conventions, &event);
}

static const char *const kernel_columns[] = {
	SLICE_COLUMNS,		"kernel_id",   "graph_exec_id",	   "grid_size_x",
	"grid_size_y",		"grid_size_z", "workgroup_size_x", "workgroup_size_y",
	"workgroup_size_z",	"dispatch_id", "queue_id",	   "group_segment_size",
	"private_segment_size", NULL};

static int read_kernel(void *context, struct gt_sql_table *row)
{
	enum {
		SYMBOL = REST,
		GRAPH,
		GRID,
		BLOCK = GRID + 3,
		OTHERS = BLOCK + 3
	};
	struct rocpd *rocpd = context;
	struct gt_sql_table *symbols = &rocpd->tables[SYMBOLS];
	struct gt_event event = event_in(rocpd, row, "KERNEL_DISPATCH");

	event.name = gt_sql_table_find_name(symbols, gt_sql_table_int(row, SYMBOL));
	if (!event.name && gt_sql_table_find(symbols, gt_sql_table_int(row, SYMBOL)))
		event.name = gt_rocprof_kernel_name(rocpd->import,
						    gt_sql_table_text(symbols, SYMBOL_NAME));
	event.flags |= gt_sql_table_int(row, GRAPH) ? GT_EVENT_GRAPH : 0;
	for (int axis = 0; axis < 3; axis++)
		gt_set_grid_from_work_items(&event, axis, gt_sql_table_int(row, GRID + axis),
					    gt_sql_table_int(row, BLOCK + axis));
	gt_sql_table_args(row, OTHERS);
	return gt_rocprof_emit(&rocpd->conventions, &event);
}

static const char *const copy_columns[] = {
	SLICE_COLUMNS, "size", "src_agent_id", "dst_agent_id", "src_address", "dst_address", NULL};

static int read_copy(void *context, struct gt_sql_table *row)
{
	enum {
		SIZE = REST,
		SOURCE,
		DESTINATION,
		OTHERS
	};
	struct rocpd *rocpd = context;
	struct gt_event event = event_in(rocpd, row, "MEMORY_COPY");

	event.bytes = (uint64_t)gt_sql_table_int(row, SIZE);
	take_agent(rocpd, gt_sql_table_int(row, SOURCE), &event);
	take_agent(rocpd, gt_sql_table_int(row, DESTINATION), &event);
	gt_sql_table_args(row, OTHERS);
	return gt_rocprof_emit(&rocpd->conventions, &event);
}

static int read_allocation(void *context, struct gt_sql_table *row)
{
	struct rocpd *rocpd = context;
	struct gt_event event = event_in(rocpd, row, "MEMORY_ALLOCATION");

	event.name = gt_sql_table_name(row, REST);
	gt_sql_table_args(row, REST + 1);
	return gt_rocprof_emit(&rocpd->conventions, &event);
}

static int each_row(struct rocpd *rocpd, const char *table, const char *const *columns,
		    gt_sql_row_fn *visit)
{
	char name[256];

	snprintf(name, sizeof(name), "%s%s", table, rocpd->suffix);
	return gt_sql_table_each(rocpd->import, name, columns, visit, rocpd);
}

static int open_lookups(struct rocpd *rocpd)
{
	for (int i = 0; i < LOOKUPS; i++) {
		snprintf(rocpd->names[i], sizeof(rocpd->names[i]), "%s%s", lookups[i].name,
			 rocpd->suffix);
		if ((i == ARGS ? gt_sql_table_start
			       : gt_sql_table_open)(&rocpd->tables[i], rocpd->import,
						    rocpd->names[i], lookups[i].columns) < 0)
			return -1;
	}

	int more = rocpd->import->query->details ? gt_sql_table_next(&rocpd->tables[ARGS]) : 0;

	rocpd->has_arg = more > 0;
	return more < 0 ? -1 : 0;
}

static int read_set(struct rocpd *rocpd)
{
	bool failed =
		open_lookups(rocpd) < 0 ||
		each_row(rocpd, "rocpd_region", GT_SQL_COLUMNS(SLICE_COLUMNS), read_region) < 0 ||
		each_row(rocpd, "rocpd_sample",
			 GT_SQL_COLUMNS(ROW_COLUMNS, "timestamp", "timestamp_id"),
			 read_sample) < 0 ||
		each_row(rocpd, "rocpd_kernel_dispatch", kernel_columns, read_kernel) < 0 ||
		each_row(rocpd, "rocpd_memory_copy", copy_columns, read_copy) < 0 ||
		each_row(rocpd, "rocpd_memory_allocate",
			 GT_SQL_COLUMNS(SLICE_COLUMNS, "type", "level", "size", "address"),
			 read_allocation) < 0;

	for (int i = 0; i < LOOKUPS; i++)
		gt_sql_table_close(&rocpd->tables[i]);
	return failed ? -1 : 0;
}

static int read_rocpd(struct gt_import *import)
{
	struct rocpd rocpd = {import, .conventions.import = import};
	const char *table;
	int status = 0;

	for (; status == 0 &&
	       (table = gt_database_table(import->database, PROCESS_TABLE "*", rocpd.set));
	     rocpd.set++) {
		rocpd.suffix = table + strlen(PROCESS_TABLE);
		status = read_set(&rocpd);
	}
	import->facts.has_clock[GT_CLOCK_BOOTTIME] = true;
	gt_conventions_finish(&rocpd.conventions);
	gt_map_finish(&rocpd.threads);
	gt_map_finish(&rocpd.devices);
	gt_buffer_finish(&rocpd.extra);
	return status;
}

const struct gt_format gt_format_rocpd = {"rocprofv3 rocpd", .table = PROCESS_TABLE "*",
					  .read = read_rocpd};
