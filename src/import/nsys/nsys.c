/* What `nsys export --type sqlite` writes. Tables and columns come and go with releases and with
 * what was traced. Times count from the start of the session. */
#include "import/nsys/nsys.h"

#include "import/format.h"
#include "import/io/span.h"

#include <inttypes.h>

static int note_thread_name(void *context, struct gt_sql_table *row)
{
	struct gt_nsys *nsys = context;
	int64_t global_id = gt_sql_table_int(row, 0);
	gt_name name = gt_nsys_string(nsys, row, 1);
	struct gt_track track = {GT_TRACK_THREAD, .id = gt_nsys_thread(global_id)};

	if (gt_import_find_process(nsys->import, gt_nsys_pid(global_id), &track.process) &&
	    !gt_catalog_track_name(nsys->import->catalog, track))
		gt_import_name_thread(nsys->import, track.process, track.id, name);
	return gt_map_set(&nsys->thread_names, (uint64_t)global_id, 0, name)
		       ? 0
		       : gt_fail_memory(nsys->import->err);
}

static int read_switch(void *context, struct gt_sql_table *row)
{
	enum {
		TIME,
		CPU,
		IS_IN,
		TID
	};
	struct gt_nsys *nsys = context;
	int64_t global_id = gt_sql_table_int(row, IS_IN) ? gt_sql_table_int(row, TID) : 0;

	gt_scheduler_thread(&nsys->scheduler, gt_nsys_thread(global_id), gt_nsys_pid(global_id));
	return gt_scheduler_switch(
		&nsys->scheduler,
		(struct gt_switch){gt_sql_table_time(row, TIME),
				   (int32_t)gt_sql_table_int(row, CPU),
				   (int32_t)gt_nsys_thread(global_id),
				   .next_name = (gt_name)gt_map_get(&nsys->thread_names,
								    (uint64_t)global_id, 0)});
}

static int note_process_name(void *context, struct gt_sql_table *row)
{
	struct gt_nsys *nsys = context;
	uint32_t process;

	gt_scheduler_process(&nsys->scheduler, gt_sql_table_int(row, 0), gt_sql_table_name(row, 1));
	if (gt_import_find_process(nsys->import, gt_sql_table_int(row, 0), &process))
		gt_import_process_at(nsys->import, process)->name = gt_sql_table_name(row, 1);
	return 0;
}

static int note_rank(void *context, struct gt_sql_table *row)
{
	struct gt_nsys *nsys = context;
	uint32_t process;

	if (gt_import_find_process(nsys->import, gt_nsys_pid(gt_sql_table_int(row, 0)), &process))
		gt_import_process_at(nsys->import, process)->rank =
			(int32_t)(gt_sql_table_int(row, 1) & INT32_MAX);
	return 0;
}

static int note_start(void *context, struct gt_sql_table *row)
{
	struct gt_process *facts = &((struct gt_nsys *)context)->import->facts;

	facts->clock_offset[GT_CLOCK_REALTIME] = gt_sql_table_int(row, 0);
	facts->has_clock[GT_CLOCK_REALTIME] = gt_sql_table_int(row, 0) > 0;
	return 0;
}

static int note_host(void *context, struct gt_sql_table *row)
{
	if (gt_span_is_any_case(gt_sql_table_text(row, 0), "Hostname"))
		((struct gt_nsys *)context)->import->facts.host = gt_sql_table_name(row, 1);
	return 0;
}

static int note_diagnostic(void *context, struct gt_sql_table *row)
{
	struct gt_import *import = ((struct gt_nsys *)context)->import;
	struct gt_text text = gt_sql_table_text(row, 0);
	int64_t pid = gt_nsys_pid(gt_sql_table_int(row, 1));
	uint32_t process;

	/* It gives this warning for every shell and helper that a job starts. */
	if (pid && gt_span_starts(text, "Not all ") &&
	    !gt_import_find_process(import, pid, &process))
		return 0;
	if (gt_message_tells_of_loss(text))
		gt_import_loss(import, text);
	return 0;
}

static int read_tables(struct gt_nsys *nsys)
{
	/* Names come after the events, so that a process without events is left out. */
	const struct gt_nsys_table tables[] = {
		gt_nsys_kernels,
		gt_nsys_copies,
		gt_nsys_memsets,
		gt_nsys_graphs,
		gt_nsys_markers,
		gt_nsys_memory_use,
		gt_nsys_metrics,
		{"ThreadNames", GT_SQL_COLUMNS("globalTid", "nameId"), note_thread_name},
		{"SCHED_EVENTS", GT_SQL_COLUMNS("start", "cpu", "isSchedIn", "globalTid"),
		 read_switch},
		{"PROCESSES", GT_SQL_COLUMNS("pid", "name"), note_process_name},
		{"MPI_RANKS", GT_SQL_COLUMNS("globalTid", "rank"), note_rank},
		{"TARGET_INFO_SESSION_START_TIME", GT_SQL_COLUMNS("utcEpochNs"), note_start},
		{"TARGET_INFO_SYSTEM_ENV", GT_SQL_COLUMNS("name", "value"), note_host},
		{"DIAGNOSTIC_EVENT", GT_SQL_COLUMNS("text", "globalPid"), note_diagnostic},
	};

	if (gt_nsys_read_calls(nsys) < 0)
		return -1;
	for (size_t i = 0; i < GT_COUNT_OF(tables); i++)
		if (gt_sql_table_each(nsys->import, tables[i].name, tables[i].columns,
				      tables[i].visit, nsys) < 0)
			return -1;
	if (nsys->whole_graphs)
		gt_import_warn(
			nsys->import,
			"graph launches that were timed as a whole, and count as one kernel each, "
			"gaps and all: %" PRIu64 "; profile with --cuda-graph-trace=node",
			nsys->whole_graphs);
	return 0;
}

static int read_nsys(struct gt_import *import)
{
	struct gt_nsys nsys = {import, .conventions.import = import, .scheduler.import = import};
	const char *const *string_columns = GT_SQL_COLUMNS("id", "value");
	const char *const *gpu_columns = GT_SQL_COLUMNS("id", "name");
	const char *const *metric_columns = GT_SQL_COLUMNS("metricId", "metricName");
	bool opened = gt_sql_table_open(&nsys.strings, import, "StringIds", string_columns) == 0 &&
		      gt_sql_table_open(&nsys.gpus, import, "TARGET_INFO_GPU", gpu_columns) == 0 &&
		      gt_sql_table_open(&nsys.metrics, import, "TARGET_INFO_GPU_METRICS",
					metric_columns) == 0;
	int status = gt_scheduler_finish(&nsys.scheduler, opened ? read_tables(&nsys) : -1);

	gt_conventions_finish(&nsys.conventions);
	gt_sql_table_close(&nsys.strings);
	gt_sql_table_close(&nsys.gpus);
	gt_sql_table_close(&nsys.metrics);
	gt_map_finish(&nsys.call_names);
	gt_map_finish(&nsys.domains);
	gt_map_finish(&nsys.thread_names);
	gt_map_finish(&nsys.named_devices);
	gt_map_finish(&nsys.memory_in_use);
	return status;
}

static const char *const own_tables[] = {
	"CUPTI_*",	"NVTX_*",      "TARGET_INFO_*", "OSRT_*",      "MPI_*",
	"SCHED_EVENTS", "GPU_METRICS", "CUDA_*",	"*META_DATA*", NULL};

const struct gt_format gt_format_nsys = {"Nsight Systems SQLite", .table = "StringIds",
					 .other_tables = own_tables, .read = read_nsys};
