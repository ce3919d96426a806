#include "compat/rocprofv3/rocpd.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "compat/amd/stand_in.h"
#include "compat/rocprofv3/files.h"
#include "export/sqlite_rows.h"
#include "export/values.h"

#include <inttypes.h>
#include <math.h>
#include <sys/utsname.h>

/* The file is renamed into place only when it is whole, so it needs no journal. */
#define BEGINNING                                                                                  \
	"PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;"
#define UNKNOWN INT64_MIN /* Is stored as NULL. */

enum rocpd_insertion {
	STRING,
	NODE,
	PROCESS,
	THREAD,
	AGENT,
	QUEUE,
	STREAM,
	CODE_OBJECT,
	SYMBOL,
	COUNTER,
	TRACK,
	EVENT,
	ARGUMENT,
	REGION,
	SAMPLE,
	DISPATCH,
	COUNTED,
	COPY,
	ALLOCATION,
	INSERTIONS
};

/* A table, and the columns that a row gives: first its numbers, and then its texts. */
static const char *const insertions[INSERTIONS][2] = {
	[STRING] = {"string", "id, string"},
	[NODE] = {"info_node",
		  "id, hash, machine_id, system_name, hostname, release, version, hardware_name"},
	[PROCESS] = {"info_process", "id, pid, init, fini, start, \"end\", command"},
	[THREAD] = {"info_thread", "id, tid, pid, name"},
	[AGENT] = {"info_agent", "id, absolute_index, logical_index, type_index, type, name, "
				 "product_name, user_name"},
	[QUEUE] = {"info_queue", "id, name"},
	[STREAM] = {"info_stream", "id, name"},
	[CODE_OBJECT] = {"info_code_object", "id, agent_id"},
	[SYMBOL] = {"info_kernel_symbol",
		    "id, code_object_id, arch_vgpr_count, kernel_name, display_name, extdata"},
	[COUNTER] = {"info_pmc", "id, agent_id, name, symbol"},
	[TRACK] = {"track", "id, tid, name_id"},
	[EVENT] = {"event", "id, category_id, stack_id, parent_stack_id, extdata"},
	[ARGUMENT] = {"arg", "event_id, position, name, value"},
	[REGION] = {"region", "id, event_id, tid, start, \"end\", name_id"},
	[SAMPLE] = {"sample", "id, event_id, track_id, timestamp"},
	[DISPATCH] = {"kernel_dispatch",
		      "event_id, tid, start, \"end\", dispatch_id, agent_id, kernel_id, queue_id, "
		      "stream_id, region_name_id, group_segment_size, workgroup_size_x, "
		      "workgroup_size_y, workgroup_size_z, grid_size_x, grid_size_y, grid_size_z"},
	[COUNTED] = {"pmc_event", "event_id, pmc_id, value"},
	[COPY] = {"memory_copy", "event_id, tid, start, \"end\", name_id, src_agent_id, "
				 "dst_agent_id, size, queue_id, stream_id"},
	[ALLOCATION] = {"memory_allocate",
			"event_id, tid, start, \"end\", agent_id, address, size, type"},
};

struct rocpd_file {
	struct gt_catalog *catalog;
	const struct gt_marker_ranges *ranges;
	uint32_t process;
	int64_t pid;
	sqlite3 *handle;
	struct gt_sqlite_rows tables[INSERTIONS];
	struct gt_error problem; /* The first one. */
	struct gt_map added;	 /* By an insertion and an id. */
	struct gt_map symbols;	 /* By a name with an agent, and the registers. */
	struct gt_map counted;	 /* Events of the launches with counters, by call and start. */
	int64_t events, first, last;
	uint64_t calls[GT_ROCPROFV3_TABLES];
	struct gt_buffer text;
};

/* gt_counter_rows_write() has no context for its caller. */
static struct rocpd_file file;

static void check(bool succeeded)
{
	if (!succeeded && !*file.problem.message)
		gt_error_set(&file.problem, "%s", sqlite3_errmsg(file.handle));
}

#define NUMBERS(...) (const int64_t[]){__VA_ARGS__}, GT_COUNT_OF(((const int64_t[]){__VA_ARGS__}))
#define TEXTS(...)                                                                                 \
	(const char *const[])                                                                      \
	{                                                                                          \
		__VA_ARGS__, NULL                                                                  \
	}

static void insert(enum rocpd_insertion which, const int64_t *numbers, size_t count,
		   const char *const *texts)
{
	for (size_t i = 0; i < count; i++)
		gt_sqlite_put_number(&file.tables[which], numbers[i] != UNKNOWN, numbers[i]);
	for (; texts && *texts; texts++)
		gt_sqlite_put_text(&file.tables[which], *texts, strlen(*texts));
}

static bool is_new(enum rocpd_insertion which, int64_t id)
{
	uint64_t *added = gt_map_put(&file.added, which, (uint64_t)id);

	file.catalog->failed |= !added;
	return added && !(*added)++;
}

static const char *text_of(gt_name name)
{
	return gt_catalog_text(file.catalog, name).bytes;
}

static const char *track_name(enum gt_track_kind kind, int32_t device, int64_t id)
{
	return text_of(gt_catalog_track_name(file.catalog,
					     (struct gt_track){kind, file.process, device, id, 0}));
}

/* Each of these adds a row unless it is there, and returns its id. */
static int64_t string_id(gt_name name)
{
	if (is_new(STRING, name))
		insert(STRING, NUMBERS(name), TEXTS(text_of(name)));
	return name;
}

static int64_t text_id(const char *text)
{
	return string_id(gt_catalog_name(file.catalog, text));
}

static int64_t thread_id(int64_t tid)
{
	if (is_new(THREAD, tid))
		insert(THREAD, NUMBERS(tid, tid, file.pid),
		       TEXTS(track_name(GT_TRACK_THREAD, 0, tid)));
	return tid;
}

static int64_t agent_id(int64_t agent)
{
	if (!is_new(AGENT, agent))
		return agent;
	bool is_gpu = agent != GT_ROCPROFV3_HOST_AGENT;
	const char *name = is_gpu ? track_name(GT_TRACK_DEVICE, 0, agent - 1) : "Host";

	insert(AGENT, NUMBERS(agent, agent, agent, agent - is_gpu),
	       TEXTS(is_gpu ? "GPU" : "CPU", name, name, name));
	return agent;
}

/* Of its queue too. */
static int64_t stream_id(int64_t stream)
{
	if (is_new(STREAM, stream)) {
		insert(STREAM, NUMBERS(stream), TEXTS(gt_word_printf("Stream %" PRId64, stream)));
		insert(QUEUE, NUMBERS(stream), TEXTS(gt_word_printf("Queue %" PRId64, stream)));
	}
	return stream;
}

/* One code object stands for all of an agent's. */
static int64_t symbol_id(const struct gt_row *row, int64_t agent)
{
	gt_name name =
		row->catalog == file.catalog
			? row->event->name
			: gt_catalog_name(file.catalog,
					  gt_catalog_text(row->catalog, row->event->name).bytes);
	int64_t registers = (int64_t)gt_row_number(row, GT_REGISTERS_KEY);
	uint64_t *id = gt_map_put(&file.symbols, (uint64_t)agent << 32 | name, (uint64_t)registers);

	file.catalog->failed |= !id;
	if (id && !*id) {
		*id = file.symbols.count;
		if (is_new(CODE_OBJECT, agent))
			insert(CODE_OBJECT, NUMBERS(agent, agent), NULL);
		file.text.size = 0;
		gt_buffer_printf(&file.text,
				 "{\"kernel_id\": %" PRIu64 ", \"formatted_kernel_name\": ", *id);
		gt_export_json_name(&file.text, file.catalog, name);
		gt_buffer_byte(&file.text, '}');
		insert(SYMBOL, NUMBERS((int64_t)*id, agent, registers ? registers : UNKNOWN),
		       TEXTS(text_of(name), text_of(name), gt_buffer_string(&file.text)));
	}
	return id ? (int64_t)*id : 0;
}

/* A call and the GPU work that it caused share a `stack_id`. */
static int64_t add_event(const struct gt_row *row, int64_t category, const char *extra)
{
	const struct gt_event *event = row->event;
	int64_t stack = (int64_t)gt_rocprofv3_correlation(row);

	file.first = file.events ? GT_MIN(file.first, event->start) : event->start;
	file.last = GT_MAX(file.last, gt_event_end(event));
	insert(EVENT,
	       NUMBERS(++file.events, category, stack, gt_event_is_gpu_work(event) ? stack : 0),
	       TEXTS(extra));
	return file.events;
}

#define SLICE(id, event) id, thread_id((event)->thread), (event)->start, gt_event_end(event)

static int64_t add_dispatch(const struct gt_row *row)
{
	const struct gt_event *event = row->event;
	int64_t id = add_event(row, text_id("KERNEL_DISPATCH"), "{}");
	int64_t agent = agent_id(gt_rocprofv3_agent(event)), stream = stream_id(event->stream);
	struct gt_event launch = *event;

	launch.process = file.process;
	insert(DISPATCH,
	       NUMBERS(SLICE(id, event), (int64_t)row->number, agent, symbol_id(row, agent), stream,
		       stream, string_id(gt_marker_range_around(file.ranges, &launch)),
		       (int64_t)gt_row_number(row, GT_SHARED_MEMORY_KEY), event->block[0],
		       event->block[1], event->block[2], (int64_t)gt_row_work_items(row, 0),
		       (int64_t)gt_row_work_items(row, 1), (int64_t)gt_row_work_items(row, 2)),
	       NULL);
	return id;
}

static void add_copy(const struct gt_row *row)
{
	const struct gt_event *event = row->event;
	int64_t id = add_event(row, text_id("MEMORY_COPY"), "{}");
	int64_t host = GT_ROCPROFV3_HOST_AGENT, gpu = agent_id(gt_rocprofv3_agent(event));

	insert(COPY,
	       NUMBERS(SLICE(id, event), text_id(gt_rocprofv3_direction(event)),
		       gt_direction_from_host(event->direction) ? host : gpu,
		       gt_direction_to_host(event->direction) ? host : gpu, (int64_t)event->bytes,
		       stream_id(event->stream), event->stream),
	       NULL);
}

static void add_allocation(const struct gt_row *row)
{
	const struct gt_event *event = row->event;
	int64_t id = add_event(row, text_id("MEMORY_ALLOCATION"), "{}");
	bool is_freed = event->flags & GT_EVENT_FREED;

	insert(ALLOCATION,
	       NUMBERS(SLICE(id, event), is_freed ? UNKNOWN : agent_id(gt_rocprofv3_agent(event)),
		       (int64_t)gt_row_number(row, "address"),
		       is_freed ? 0 : (int64_t)event->bytes),
	       TEXTS(is_freed ? "FREE" : "ALLOC"));
}

/* It bears the name of a function of ROCTx, and its text is in its event. */
static void add_marker(const struct gt_row *row)
{
	const struct gt_event *event = row->event;
	int64_t category = text_id("MARKER_CORE_RANGE_API");

	file.text.size = 0;
	gt_buffer_text(&file.text, "{\"message\": ");
	gt_export_json_name(&file.text, file.catalog, event->name);
	gt_buffer_byte(&file.text, '}');
	int64_t id = add_event(row, category, gt_buffer_string(&file.text));

	if (!(event->flags & GT_EVENT_INSTANT)) {
		const char *name =
			event->flags & GT_EVENT_ASYNC ? "roctxProcessRangeA" : "roctxThreadRangeA";

		insert(REGION, NUMBERS(id, SLICE(id, event), text_id(name)), NULL);
		return;
	}
	if (is_new(TRACK, event->thread))
		insert(TRACK, NUMBERS(event->thread, thread_id(event->thread), category), NULL);
	insert(SAMPLE, NUMBERS(id, id, event->thread, event->start), NULL);
}

static void add_call(struct gt_row call)
{
	const struct gt_row *row = &call;
	const struct gt_event *event = row->event;
	enum gt_domain domain = gt_domain_of(file.catalog, event);

	/* Numbered as in its CSV file, so that it has the same id in both. */
	for (size_t i = 0; i < GT_ROCPROFV3_TABLES; i++)
		if (gt_rocprofv3_tables[i].domains & domain)
			call.number = ++file.calls[i];
	file.text.size = 0;
	gt_rocprofv3_put_domain(&file.text, row);
	if (gt_starts_with(gt_buffer_string(&file.text), "HIP_"))
		gt_buffer_text(&file.text, "_EXT");
	int64_t id = add_event(row, text_id(gt_buffer_string(&file.text)), "{}");

	insert(REGION, NUMBERS(id, SLICE(id, event), string_id(event->name)), NULL);
	for (uint32_t i = 0; i < event->arg_count; i++) {
		file.text.size = 0;
		gt_export_value(&file.text, &event->args[i]);
		insert(ARGUMENT, NUMBERS(id, i),
		       TEXTS(text_of(event->args[i].key), gt_buffer_string(&file.text)));
	}
}

static void add_row(const struct gt_row *row)
{
	const struct gt_event *event = row->event;

	if (event->kind == GT_EVENT_KERNEL) {
		uint64_t *counted =
			gt_map_find(&file.counted, event->correlation, (uint64_t)event->start);
		int64_t id = add_dispatch(row);

		if (counted)
			*counted = (uint64_t)id;
	} else if (event->kind == GT_EVENT_COPY) {
		add_copy(row);
	} else if (event->kind == GT_EVENT_ALLOCATION) {
		add_allocation(row);
	} else if (event->kind == GT_EVENT_MARKER) {
		add_marker(row);
	} else if (event->kind == GT_EVENT_CALL) {
		add_call(*row);
	}
}

static void expect_counted(const struct gt_row *row, const struct gt_counter_table *table)
{
	(void)table;
	file.catalog->failed |=
		!gt_map_put(&file.counted, row->event->correlation, (uint64_t)row->event->start);
}

/* A launch with counters is a dispatch even where kernels are not traced. */
static void add_counted(const struct gt_row *row, const struct gt_counter_table *table)
{
	int64_t event = (int64_t)gt_map_get(&file.counted, row->event->correlation,
					    (uint64_t)row->event->start);
	int64_t agent = gt_rocprofv3_agent(row->event);
	const double *values = row->context;

	if (!event)
		event = add_dispatch(row);
	for (size_t i = 0; i < table->columns.count; i++) {
		const char *title = table->columns.items[i].title;
		int64_t counter = agent * (int64_t)table->columns.count + (int64_t)i;

		if (isnan(values[i]))
			continue;
		if (is_new(COUNTER, counter))
			insert(COUNTER, NUMBERS(counter, agent), TEXTS(title, title));
		insert(COUNTED, NUMBERS(event, counter), NULL);
		gt_sqlite_put_real(&file.tables[COUNTED], values[i]);
	}
}

static bool open_table(enum rocpd_insertion which, const char *suffix)
{
	file.text.size = 0;
	gt_buffer_printf(&file.text, "rocpd_%s%s (%s)", insertions[which][0], suffix,
			 insertions[which][1]);
	return gt_sqlite_rows_init(&file.tables[which], file.handle, gt_buffer_string(&file.text));
}

/* The tables' names end in an id that no other file has, so that AMD's scripts can join files. */
static int begin(const char *path, struct gt_error *err)
{
	struct utsname machine = {0};

	uname(&machine);
	uint64_t hash = gt_hash_string(machine.nodename) >> 1;
	struct gt_digest id =
		gt_digest_of((int64_t[]){(int64_t)hash, file.pid, gt_clock_read(CLOCK_REALTIME)},
			     3 * sizeof(int64_t));
	const char *digits = gt_word_printf("%016" PRIx64 "%016" PRIx64, id.high, id.low);
	char *suffix = gt_word_printf("_%.8s_%.4s_%.4s_%.4s_%s", digits, digits + 8, digits + 12,
				      digits + 16, digits + 20);
	struct gt_words parts = {0};

	gt_words_split(&parts, "", suffix, "_");
	gt_buffer_text(&file.text, BEGINNING);
	gt_rocpd_schema(&file.text, gt_words_join(&parts, '-'), suffix, (uint32_t)hash, file.pid);
	check(!sqlite3_open_v2(path, &file.handle,
			       SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
			       NULL) &&
	      !sqlite3_exec(file.handle, gt_buffer_string(&file.text), NULL, NULL, NULL));
	for (enum rocpd_insertion which = 0; which < INSERTIONS; which++)
		if (!open_table(which, suffix))
			return gt_fail_memory(err);
	insert(NODE, NUMBERS((uint32_t)hash, (int64_t)hash),
	       TEXTS(gt_word_printf("%016" PRIx64, hash), machine.sysname, machine.nodename,
		     machine.release, machine.version, machine.machine));
	agent_id(GT_ROCPROFV3_HOST_AGENT);
	return 0;
}

static int fill(const struct gt_export *export, struct gt_error *err)
{
	const struct gt_rocpd_subject *subject = export->subject;
	struct gt_domain_view view = subject->view;
	struct gt_export events = *export, counters = *export;

	/* The schema has a column for the range, beside the kernel's own name. */
	view.renames = NULL;
	events.source = &view.source;
	counters.subject = subject->counters;
	if (gt_counter_rows_write(&counters, expect_counted, err) < 0 ||
	    gt_rows_write(&events, add_row, NULL, err) < 0 ||
	    gt_counter_rows_write(&counters, add_counted, err) < 0)
		return -1;
	insert(PROCESS, NUMBERS(file.pid, file.pid, file.first, file.last, file.first, file.last),
	       TEXTS(text_of(file.catalog->processes.items[file.process].command)));
	for (size_t i = 0; i < INSERTIONS && !*file.problem.message; i++)
		if (gt_sqlite_rows_flush(&file.tables[i]))
			file.problem = file.tables[i].problem;
	check(!sqlite3_exec(file.handle, "COMMIT", NULL, NULL, NULL));
	if (file.catalog->failed || file.text.failed)
		return gt_fail_memory(err);
	return *file.problem.message
		       ? gt_fail(err, "%s: cannot write: %s", export->label, file.problem.message)
		       : 0;
}

int gt_rocpd_write(const struct gt_export *export, struct gt_error *err)
{
	const struct gt_domain_view *view =
		&((const struct gt_rocpd_subject *)export->subject)->view;

	if (!export->path)
		return gt_fail(err, "%s: a database cannot be written into a pipe or a device",
			       export->label);
	file = (struct rocpd_file){view->source.catalog, view->renames,
				   .process = view->source.only_process - 1};
	file.pid = file.catalog->processes.items[file.process].pid;
	int status = begin(export->path, err) < 0 ? -1 : fill(export, err);

	for (size_t i = 0; i < INSERTIONS; i++)
		gt_sqlite_rows_finish(&file.tables[i]);
	sqlite3_close(file.handle);
	gt_map_finish(&file.added);
	gt_map_finish(&file.symbols);
	gt_map_finish(&file.counted);
	gt_buffer_finish(&file.text);
	return status;
}
