/* Turns the records in rocprofv3's JSON into events. */
#include "import/io/decimal.h"
#include "import/rocprof/json_reader.h"
#include "stream/sorter.h"

#define SORTER_BUDGET (16 << 20)

/* A message is an event that has only a name; it sorts just before its marker. */
static int hold_marker(struct gt_rocprof_json *reader, const struct gt_event *event,
		       bool is_message)
{
	struct gt_error *err = reader->import->err;
	struct gt_sort_key key = {(int64_t)event->correlation,
				  (int64_t)event->process * 2 + !is_message};
	struct gt_event stored = *event;

	if (!reader->markers)
		reader->markers = gt_sorter_create(SORTER_BUDGET, err);
	return reader->markers ? gt_sorter_add(reader->markers, key, GT_RECORD(stored), err) : -1;
}

int gt_rocprof_json_message(struct gt_rocprof_json *reader, struct gt_json_value message)
{
	struct gt_event event = {.process = process_of(reader),
				 .name = name_in(reader, message, "value"),
				 .correlation = (uint64_t)id_of(gt_json_get(message, "key"))};

	return hold_marker(reader, &event, true);
}

int gt_rocprof_json_emit_markers(struct gt_rocprof_json *reader)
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

struct json_record {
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
static void take_agent(struct gt_rocprof_json *reader, struct gt_json_value agent,
		       struct gt_event *event)
{
	int64_t id = id_of(agent);
	uint64_t index = table_get(reader, TABLE_GPU_INDEX, id);

	if (!index)
		return;
	event->device = (int32_t)(index - 1);
	gt_import_name_device(reader->import, event->process, event->device,
			      (gt_name)table_get(reader, TABLE_GPU_NAME, id));
}

static void take_call_args(struct gt_rocprof_json *reader, struct gt_json_value list)
{
	struct gt_json items = gt_json_inside(list, GT_JSON_ARRAY);

	for (struct gt_json_value arg; gt_json_item(&items, &arg);)
		gt_conventions_json_arg(&reader->conventions, name_in(reader, arg, "name"),
					gt_json_get(arg, "value"));
}

static void take_other(struct gt_rocprof_json *reader, struct gt_json_member member)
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

static void take_dispatch(struct gt_rocprof_json *reader, struct gt_json_value info,
			  struct json_record *record)
{
	struct gt_json json = gt_json_inside(info, GT_JSON_OBJECT);

	record->is_dispatch = true;
	for (struct gt_json_member member; gt_json_member(&json, &member);) {
		struct gt_text key = member.key.text;

		if (gt_span_is(key, "kernel_id"))
			record->event.name =
				(gt_name)table_get(reader, TABLE_KERNEL, id_of(member.value));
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

static void take_member(struct gt_rocprof_json *reader, struct gt_json_member member,
			struct json_record *record)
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

int gt_rocprof_json_record(struct gt_rocprof_json *reader, struct gt_json_value item)
{
	struct gt_import *import = reader->import;
	struct gt_json json = gt_json_inside(item, GT_JSON_OBJECT);
	struct json_record record = {.event.process = process_of(reader), .start = INT64_MIN};
	struct gt_event *event = &record.event;

	for (struct gt_json_member member; gt_json_member(&json, &member);)
		take_member(reader, member, &record);
	gt_import_set_times(event, record.start, record.end);
	if (record.is_dispatch) {
		gt_rocprof_classify(import, gt_span("KERNEL_DISPATCH"), event);
		event->stream = record.has_stream ? event->stream : record.queue;
	} else {
		gt_name domain = (gt_name)table_get(reader, TABLE_DOMAIN, record.domain);

		gt_rocprof_classify(import, gt_catalog_text(import->catalog, domain), event);
		event->name = (gt_name)table_get(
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

static int read_counter_values(struct gt_rocprof_json *reader, struct gt_json_value item)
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

		gt_name name = more ? (gt_name)table_get(reader, TABLE_COUNTER,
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

int gt_rocprof_json_dispatch(struct gt_rocprof_json *reader, struct gt_json_value item)
{
	reader->sections |= SAW_DISPATCHES;
	return gt_rocprof_json_record(reader, item);
}

int gt_rocprof_json_counted_kernel(struct gt_rocprof_json *reader, struct gt_json_value item)
{
	struct gt_json_value dispatch = gt_json_get(item, "dispatch_data");

	/* Early releases give it no times. */
	if (!id_of(gt_json_get(dispatch, "start_timestamp")))
		return 0;
	reader->sections |= SAW_COUNTED_KERNELS;
	if (!reader->second_pass && ~reader->sections & (SAW_NAMES | SAW_COUNTER_NAMES))
		reader->sections |= DEFERRED_COUNTERS;
	if (reader->second_pass == !!(reader->sections & DEFERRED_COUNTERS) &&
	    read_counter_values(reader, item) < 0)
		return -1;
	/* A run that only collected counters has its kernels nowhere else. */
	return reader->second_pass && !(reader->sections & SAW_DISPATCHES)
		       ? gt_rocprof_json_record(reader, dispatch)
		       : 0;
}
