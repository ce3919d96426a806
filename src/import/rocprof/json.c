/* The JSON of rocprofv3: for each process, tables of names and then records that refer to them. */
#include "import/format.h"
#include "import/io/decimal.h"
#include "import/io/json_stream.h"
#include "import/rocprof/rocprof.h"
#include "stream/sorter.h"

#include <inttypes.h>
#include <stdlib.h>

#define ROOT_KEY "rocprofiler-sdk-tool"
#define SORTER_BUDGET (16 << 20)
#define AGENT_IS_GPU 2

enum table {
	TABLE_DOMAIN,
	TABLE_OPERATION,
	TABLE_KERNEL,
	TABLE_COUNTER,
	TABLE_GPU_INDEX,
	TABLE_GPU_NAME,
	TABLE_SECTIONS, /* What the first pass met. */
};

enum section {
	SAW_STRINGS = 1 << 0,
	SAW_KERNEL_SYMBOLS = 1 << 1,
	SAW_DISPATCHES = 1 << 2,
	SAW_COUNTED_KERNELS = 1 << 3,
	PUT_OFF_RECORDS = 1 << 4,
	PUT_OFF_COUNTERS = 1 << 5,
};

struct reader {
	struct gt_import *import;
	struct gt_conventions conventions;
	struct gt_json_stream stream;
	struct gt_map tables;
	struct gt_sorter *markers; /* Their messages and their times are far apart in the file. */
	struct gt_buffer text;
	bool second_pass;
	bool needs_second_pass;
	uint64_t run; /* Which process of the file this is. */
	uint64_t position;
	uint64_t sections;
	uint64_t samples;
};

typedef int item_fn(struct reader *reader, struct gt_json_value item);

static void remember(struct reader *reader, enum table table, int64_t key, uint64_t value)
{
	reader->import->catalog->failed |=
		!gt_map_set(&reader->tables, reader->run << 8 | table, (uint64_t)key, value);
}

static uint64_t recall(const struct reader *reader, enum table table, int64_t key)
{
	return gt_map_get(&reader->tables, reader->run << 8 | table, (uint64_t)key);
}

static struct gt_text text_of(struct reader *reader, struct gt_json_value value)
{
	return gt_json_text(value, &reader->text);
}

static gt_name name_in(struct reader *reader, struct gt_json_value object, const char *key)
{
	return gt_import_name(reader->import, text_of(reader, gt_json_get(object, key)));
}

/* Ids are numbers, or objects such as {"handle": 7} and {"internal": 7, "external": 0}. */
static int64_t id_of(struct gt_json_value value)
{
	if (value.type != GT_JSON_OBJECT)
		return gt_json_integer(value, 0);

	struct gt_json_value handle = gt_json_get(value, "handle");

	return gt_json_integer(handle.type ? handle : gt_json_get(value, "internal"), 0);
}

static uint32_t process_of(struct reader *reader)
{
	return gt_import_process(reader->import, (int64_t)reader->run);
}

static int each_item(struct reader *reader, item_fn *visit)
{
	struct gt_json_value item;

	if (!gt_json_stream_enter(&reader->stream, '['))
		return 0;
	for (reader->position = 0;
	     gt_json_stream_item(&reader->stream) && gt_json_stream_value(&reader->stream, &item);
	     reader->position++)
		if (visit(reader, item) < 0)
			return -1;
	return 0;
}

static void read_metadata(struct reader *reader, struct gt_json_value metadata)
{
	struct gt_process *process = gt_import_process_at(reader->import, process_of(reader));
	struct gt_json words = gt_json_inside(gt_json_get(metadata, "command"), GT_JSON_ARRAY);
	struct gt_buffer command = {0};

	process->pid = gt_json_integer(gt_json_get(metadata, "pid"), 0);
	process->host = name_in(reader, gt_json_get(metadata, "node"), "hostname");
	for (struct gt_json_value word; gt_json_item(&words, &word);) {
		gt_json_unescape(word.text, &command);
		gt_buffer_byte(&command, ' ');
	}
	gt_import_set_command(reader->import, process, gt_span(gt_buffer_string(&command)));
	gt_buffer_finish(&command);
}

static int read_agent(struct reader *reader, struct gt_json_value agent)
{
	int64_t id = id_of(gt_json_get(agent, "id"));
	int64_t index = gt_json_integer(gt_json_get(agent, "gpu_index"),
					id_of(gt_json_get(agent, "node_id")));

	if (id_of(gt_json_get(agent, "type")) == AGENT_IS_GPU) {
		remember(reader, TABLE_GPU_INDEX, id, (uint64_t)index + 1);
		remember(reader, TABLE_GPU_NAME, id, name_in(reader, agent, "product_name"));
	}
	return 0;
}

static int read_counter_name(struct reader *reader, struct gt_json_value counter)
{
	remember(reader, TABLE_COUNTER, id_of(gt_json_get(counter, "id")),
		 name_in(reader, counter, "name"));
	return 0;
}

static int read_kernel_symbol(struct reader *reader, struct gt_json_value symbol)
{
	struct gt_json_value name = gt_json_get(symbol, "formatted_kernel_name");

	if (!name.text.size)
		name = gt_json_get(symbol, "kernel_name");
	remember(reader, TABLE_KERNEL, id_of(gt_json_get(symbol, "kernel_id")),
		 gt_rocprof_kernel_name(reader->import, text_of(reader, name)));
	return 0;
}

static int64_t operation_key(uint64_t domain, uint64_t operation)
{
	return (int64_t)(domain << 32 | (uint32_t)operation);
}

static int read_domain(struct reader *reader, struct gt_json_value domain)
{
	struct gt_json names = gt_json_inside(gt_json_get(domain, "operations"), GT_JSON_ARRAY);
	uint64_t operation = 0;

	remember(reader, TABLE_DOMAIN, (int64_t)reader->position, name_in(reader, domain, "kind"));
	for (struct gt_json_value name; gt_json_item(&names, &name); operation++)
		remember(reader, TABLE_OPERATION, operation_key(reader->position, operation),
			 gt_import_name(reader->import, text_of(reader, name)));
	return 0;
}

/* A message is an event that has only a name; it sorts just before its marker. */
static int hold_marker(struct reader *reader, const struct gt_event *event, bool is_message)
{
	struct gt_error *err = reader->import->err;
	struct gt_sort_key key = {(int64_t)event->correlation,
				  (int64_t)event->process * 2 + !is_message};

	if (!reader->markers)
		reader->markers = gt_sorter_create(SORTER_BUDGET, err);
	return reader->markers ? gt_sorter_add(reader->markers, key, event, sizeof(*event), err)
			       : -1;
}

static int read_message(struct reader *reader, struct gt_json_value message)
{
	struct gt_event event = {.process = process_of(reader),
				 .name = name_in(reader, message, "value"),
				 .correlation = (uint64_t)id_of(gt_json_get(message, "key"))};

	return hold_marker(reader, &event, true);
}

static int emit_markers(struct reader *reader)
{
	struct gt_event message = {0};
	struct gt_sorted record;
	int more;

	while ((more = gt_sorter_next(reader->markers, &record, reader->import->err)) > 0) {
		struct gt_event event = *(const struct gt_event *)record.bytes;

		if (record.key.minor % 2 == 0) {
			message = event;
			continue;
		}
		if (message.name && message.process == event.process &&
		    message.correlation == event.correlation)
			event.name = message.name;
		if (gt_rocprof_emit(&reader->conventions, &event) < 0)
			return -1;
	}
	return more;
}

struct record {
	struct gt_event event;
	int64_t start;
	int64_t end;
	int64_t domain;
	int64_t operation;
	int64_t queue;
	bool has_stream;
	bool is_dispatch;
	struct gt_json_value grid;
	struct gt_json_value block;
};

/* Of a copy's two agents, the GPU; the later one, its destination, if both are. */
static void take_agent(struct reader *reader, struct gt_json_value agent, struct gt_event *event)
{
	int64_t id = id_of(agent);
	uint64_t index = recall(reader, TABLE_GPU_INDEX, id);

	if (!index)
		return;
	event->device = (int32_t)(index - 1);
	gt_import_name_device(reader->import, event->process, event->device,
			      (gt_name)recall(reader, TABLE_GPU_NAME, id));
}

static void take_call_args(struct reader *reader, struct gt_json_value list)
{
	struct gt_json items = gt_json_inside(list, GT_JSON_ARRAY);

	for (struct gt_json_value arg; gt_json_item(&items, &arg);)
		gt_conventions_json_arg(&reader->conventions, name_in(reader, arg, "name"),
					gt_json_get(arg, "value"));
}

static void take_other(struct reader *reader, struct gt_json_member member)
{
	if (!reader->import->query->details || gt_span_is(member.key.text, "size"))
		return;
	if (gt_span_is(member.key.text, "args"))
		take_call_args(reader, member.value);
	else
		gt_conventions_json_arg(&reader->conventions,
					gt_import_name(reader->import, member.key.text),
					member.value);
}

static void take_dispatch(struct reader *reader, struct gt_json_value info, struct record *record)
{
	struct gt_json json = gt_json_inside(info, GT_JSON_OBJECT);

	record->is_dispatch = true;
	for (struct gt_json_member member; gt_json_member(&json, &member);) {
		struct gt_text key = member.key.text;

		if (gt_span_is(key, "kernel_id"))
			record->event.name =
				(gt_name)recall(reader, TABLE_KERNEL, id_of(member.value));
		else if (gt_span_is(key, "agent_id"))
			take_agent(reader, member.value, &record->event);
		else if (gt_span_is(key, "queue_id"))
			record->queue = id_of(member.value);
		else if (gt_span_is(key, "grid_size"))
			record->grid = member.value;
		else if (gt_span_is(key, "workgroup_size"))
			record->block = member.value;
		else
			take_other(reader, member);
	}
	gt_import_int_arg(reader->import, "queue_id", record->queue);
	for (int axis = 0; axis < 3 && reader->import->query->details; axis++) {
		const char name[] = {(char)('x' + axis), '\0'};

		gt_set_grid_from_work_items(&record->event, axis,
					    id_of(gt_json_get(record->grid, name)),
					    id_of(gt_json_get(record->block, name)));
	}
}

static void take_member(struct reader *reader, struct gt_json_member member, struct record *record)
{
	struct gt_text key = member.key.text;
	struct gt_event *event = &record->event;

	if (gt_span_is(key, "start_timestamp"))
		record->start = gt_json_integer(member.value, INT64_MIN);
	else if (gt_span_is(key, "end_timestamp"))
		record->end = gt_json_integer(member.value, INT64_MIN);
	else if (gt_span_is(key, "kind"))
		record->domain = id_of(member.value);
	else if (gt_span_is(key, "operation"))
		record->operation = id_of(member.value);
	else if (gt_span_is(key, "thread_id"))
		event->thread = id_of(member.value);
	else if (gt_span_is(key, "correlation_id"))
		event->correlation = (uint64_t)id_of(member.value);
	else if (gt_span_is(key, "stream_id"))
		record->has_stream = true, event->stream = id_of(member.value);
	else if (gt_span_is(key, "bytes"))
		event->bytes = (uint64_t)id_of(member.value);
	else if (gt_span_is(key, "src_agent_id") || gt_span_is(key, "dst_agent_id"))
		take_agent(reader, member.value, event);
	else if (gt_span_is(key, "dispatch_info"))
		take_dispatch(reader, member.value, record);
	else
		take_other(reader, member);
}

static int read_record(struct reader *reader, struct gt_json_value item)
{
	struct gt_import *import = reader->import;
	struct gt_json json = gt_json_inside(item, GT_JSON_OBJECT);
	struct record record = {.event.process = process_of(reader), .start = INT64_MIN};
	struct gt_event *event = &record.event;

	for (struct gt_json_member member; gt_json_member(&json, &member);)
		take_member(reader, member, &record);
	gt_import_set_times(event, record.start, record.end);
	if (record.is_dispatch) {
		gt_rocprof_classify(import, gt_span("KERNEL_DISPATCH"), event);
		event->stream = record.has_stream ? event->stream : record.queue;
	} else {
		gt_name domain = (gt_name)recall(reader, TABLE_DOMAIN, record.domain);

		gt_rocprof_classify(import, gt_catalog_text(import->catalog, domain), event);
		event->name = (gt_name)recall(
			reader, TABLE_OPERATION,
			operation_key((uint64_t)record.domain, (uint64_t)record.operation));
	}
	if (!gt_event_is_gpu_work(event))
		event->stream = event->device = 0;
	if (event->kind != GT_EVENT_MARKER)
		return gt_rocprof_emit(&reader->conventions, event);
	import->packed_args.size = 0;
	return hold_marker(reader, event, false);
}

static int count_sample(struct reader *reader, struct gt_json_value item)
{
	(void)item;
	reader->samples++;
	return 0;
}

static int read_counter_values(struct reader *reader, struct gt_json_value item)
{
	struct gt_json values = gt_json_inside(gt_json_get(item, "records"), GT_JSON_ARRAY);
	struct gt_json_value start =
		gt_json_get(gt_json_get(item, "dispatch_data"), "start_timestamp");
	struct gt_event event = {
		.start = id_of(start), .kind = GT_EVENT_COUNTER, .process = process_of(reader)};
	double total = 0;
	/* A counter has a record for each unit of the GPU, one after the other. */
	for (bool more = true; more;) {
		struct gt_json_value record = {0};
		double value;

		more = gt_json_item(&values, &record);

		gt_name name = more ? (gt_name)recall(reader, TABLE_COUNTER,
						      id_of(gt_json_get(record, "counter_id")))
				    : 0;

		event.value = total;
		if (event.name && name != event.name && gt_import_emit(reader->import, &event) < 0)
			return -1;
		total = name == event.name ? total : 0;
		event.name = name;
		if (more && gt_decimal_double(gt_json_get(record, "value").text, &value))
			total += value;
	}
	return 0;
}

static int read_dispatch(struct reader *reader, struct gt_json_value item)
{
	reader->sections |= SAW_DISPATCHES;
	return read_record(reader, item);
}

static int read_counted_kernel(struct reader *reader, struct gt_json_value item)
{
	struct gt_json_value dispatch = gt_json_get(item, "dispatch_data");

	/* Early releases give it no times. */
	if (!id_of(gt_json_get(dispatch, "start_timestamp")))
		return 0;
	reader->sections |=
		SAW_COUNTED_KERNELS | (reader->sections & SAW_STRINGS ? 0 : PUT_OFF_COUNTERS);
	if (reader->second_pass == !!(reader->sections & PUT_OFF_COUNTERS) &&
	    read_counter_values(reader, item) < 0)
		return -1;
	/* A run that only collected counters has its kernels nowhere else. */
	return reader->second_pass && !(reader->sections & SAW_DISPATCHES)
		       ? read_record(reader, dispatch)
		       : 0;
}

/* How this pass reads the list `key` in the object `section`; NULL to skip it. */
static item_fn *reader_of(struct reader *reader, const char *section, const char *key)
{
	bool has_names = reader->sections & SAW_STRINGS && reader->sections & SAW_KERNEL_SYMBOLS;
	bool put_off = reader->sections & PUT_OFF_RECORDS;

	if (!strcmp(section, "strings")) {
		if (reader->second_pass)
			return NULL;
		return !strcmp(key, "buffer_records") ? read_domain
		       : !strcmp(key, "marker_api")   ? read_message
						      : NULL;
	}
	if (!strcmp(section, "callback_records"))
		return !strcmp(key, "counter_collection") ? read_counted_kernel : NULL;
	/* A tool that sorts keys puts the records before their names. */
	if (!reader->second_pass && (!has_names || put_off)) {
		reader->sections |= PUT_OFF_RECORDS;
		return NULL;
	}
	if (reader->second_pass && !put_off)
		return NULL;
	if (!strcmp(key, "kernel_dispatch"))
		return read_dispatch;
	return gt_span_starts(gt_span(key), "pc_sample") ? count_sample : read_record;
}

static int read_lists(struct reader *reader, const char *section)
{
	char key[64];

	if (!gt_json_stream_enter(&reader->stream, '{'))
		return 0;
	while (gt_json_stream_key(&reader->stream, key)) {
		item_fn *visit = reader_of(reader, section, key);

		if (!visit)
			gt_json_stream_skip(&reader->stream);
		else if (each_item(reader, visit) < 0)
			return -1;
	}
	return 0;
}

static int read_section(struct reader *reader, const char *key)
{
	struct gt_json_value value;

	reader->sections |= !strcmp(key, "strings") ? SAW_STRINGS : 0;
	reader->sections |= !strcmp(key, "kernel_symbols") ? SAW_KERNEL_SYMBOLS : 0;
	if (!strcmp(key, "strings") || !strcmp(key, "buffer_records") ||
	    !strcmp(key, "callback_records"))
		return read_lists(reader, key);
	if (!strcmp(key, "kernel_symbols"))
		return each_item(reader, read_kernel_symbol);
	if (!strcmp(key, "agents"))
		return each_item(reader, read_agent);
	if (!strcmp(key, "counters"))
		return each_item(reader, read_counter_name);
	if (strcmp(key, "metadata") != 0)
		gt_json_stream_skip(&reader->stream);
	else if (gt_json_stream_value(&reader->stream, &value))
		read_metadata(reader, value);
	return 0;
}

static int read_run(struct reader *reader)
{
	char key[64];

	if (!gt_json_stream_enter(&reader->stream, '{'))
		return 0;
	reader->sections = recall(reader, TABLE_SECTIONS, 0);
	while (gt_json_stream_key(&reader->stream, key))
		if (read_section(reader, key) < 0)
			return -1;
	remember(reader, TABLE_SECTIONS, 0, reader->sections);
	reader->needs_second_pass |=
		reader->sections & (PUT_OFF_RECORDS | PUT_OFF_COUNTERS) ||
		(reader->sections & (SAW_COUNTED_KERNELS | SAW_DISPATCHES)) == SAW_COUNTED_KERNELS;
	return 0;
}

static int read_pass(struct reader *reader, struct gt_window *in)
{
	struct gt_json_stream *stream = &reader->stream;
	char key[64];

	*stream = (struct gt_json_stream){in, reader->import->err, .fault = GT_JSON_NO_FAULT};
	reader->run = 0;
	gt_json_stream_enter(stream, '{');
	while (gt_json_stream_key(stream, key)) {
		if (strcmp(key, ROOT_KEY) != 0)
			gt_json_stream_skip(stream);
		else if (gt_json_stream_enter(stream, '['))
			for (; gt_json_stream_item(stream); reader->run++)
				if (read_run(reader) < 0)
					return -1;
	}
	gt_json_stream_peek(stream);
	return stream->fault == GT_JSON_FAILED ? -1 : 0;
}

static int read_passes(struct reader *reader)
{
	struct gt_import *import = reader->import;
	struct gt_window again;
	int status = read_pass(reader, import->in);

	if (reader->stream.fault == GT_JSON_CUT)
		gt_import_cut_off(import);
	if (reader->stream.fault == GT_JSON_DAMAGED)
		gt_import_damage(import,
				 "offset %" PRIu64 ": not valid JSON; nothing after that was read",
				 reader->stream.fault_offset);
	if (status == 0 && reader->needs_second_pass) {
		reader->second_pass = true;
		status = gt_window_init_decoded(&again, gt_bytes_of_file(import->stored),
						import->label, NULL, import->err);
		status = status < 0 ? -1 : read_pass(reader, &again);
		gt_window_finish(&again);
	}
	if (reader->samples)
		gt_import_warn(import, "program counter samples, which are not read: %" PRIu64,
			       reader->samples);
	return status == 0 && reader->markers ? emit_markers(reader) : status;
}

static int read_json(struct gt_import *import)
{
	struct reader reader = {import, .conventions.import = import};
	int status = read_passes(&reader);

	import->facts.has_clock[GT_CLOCK_BOOTTIME] = true;
	import->catalog->failed |= reader.text.failed;
	gt_conventions_finish(&reader.conventions);
	gt_sorter_destroy(reader.markers);
	gt_map_finish(&reader.tables);
	gt_buffer_finish(&reader.text);
	return status;
}

static bool recognise(struct gt_text head)
{
	struct gt_json json = {head.bytes, head.bytes + head.size, GT_JSON_FINE};
	struct gt_json_value key;

	return gt_json_enter(&json, '{') && gt_json_key(&json, &key) &&
	       gt_span_is(key.text, ROOT_KEY);
}

const struct gt_format gt_format_rocprof_json = {"rocprofv3 JSON", recognise, .read = read_json};
