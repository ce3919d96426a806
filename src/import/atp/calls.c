/* Joins each call's arguments to its times, and to the work that it queued. */
#include "import/atp/reader.h"

#define COPY_CALL "hsa_amd_memory_async_copy"
/* The format does not say where a copy ran; this keeps copies off the kernels' queues. */
#define COPY_STREAM 10000

/* "RESULT = name ( a=1;b=2 )" */
static void add_call_args(struct gt_atp_reader *atp, struct gt_text call)
{
	struct gt_text list = gt_span_past(call, "( ");
	struct gt_text front = gt_span_split(&call, '(');

	if (gt_span_has(front, " = "))
		gt_import_text_arg(atp->import, "result", take_word(&front));
	list.size -= gt_span_ends(list, ")");
	for (list = gt_span_trim(list); list.size;) {
		struct gt_text value = gt_span_split(&list, ';');
		gt_name key = gt_import_name(atp->import, gt_span_split(&value, '='));
		bool is_number = gt_json_is_strict_word(value);

		if (value.size)
			gt_conventions_json_arg(
				&atp->conventions, key,
				(struct gt_json_value){value,
						       is_number ? GT_JSON_WORD : GT_JSON_STRING});
	}
}

/* "{1024,768}" */
static void take_cl_sizes(struct gt_text *row, int64_t sizes[3])
{
	struct gt_text list = gt_span_past(take_word(row), "{");

	for (int axis = 0; axis < 3; axis++)
		sizes[axis] =
			list.size || !axis ? gt_decimal_leading(gt_span_split(&list, ',')) : 1;
}

/* After a call's times: the command's number and name, four times, the queue and its handle, the
 * context and its handle, the device; then a kernel's handle, name and sizes, or a copy's size. */
static bool take_cl_command(struct gt_atp_reader *atp, struct gt_text row, struct gt_event *work)
{
	int64_t global[3];
	int64_t local[3];

	skip_words(&row, 1);
	work->name = take_name(atp, &row);
	skip_words(&row, 2);
	if (!take_times(&row, work) || !take_number(&row, &work->stream))
		return false;
	skip_words(&row, 3);
	gt_import_name_device(atp->import, atp->process, 0, take_name(atp, &row));

	struct gt_text command = gt_catalog_text(atp->import->catalog, work->name);

	if (gt_span_ends(command, "_KERNEL") || gt_span_ends(command, "_TASK")) {
		work->kind = GT_EVENT_KERNEL;
		skip_words(&row, 1);
		work->name = take_name(atp, &row);
		take_cl_sizes(&row, global);
		take_cl_sizes(&row, local);
		for (int axis = 0; axis < 3 && local[0]; axis++)
			gt_set_grid_from_work_items(work, axis, global[axis], local[axis]);
		return true;
	}
	work->direction = gt_span_has(command, "_READ_")    ? GT_DIRECTION_DEVICE_TO_HOST
			  : gt_span_has(command, "_WRITE_") ? GT_DIRECTION_HOST_TO_DEVICE
			  : gt_span_has(command, "_COPY_")  ? GT_DIRECTION_DEVICE_TO_DEVICE
							    : GT_DIRECTION_UNKNOWN;
	work->kind = work->direction		    ? GT_EVENT_COPY
		     : gt_span_has(command, "FILL") ? GT_EVENT_MEMSET
						    : GT_EVENT_OTHER;
	work->bytes = (uint64_t)gt_decimal_leading(take_word(&row));
	return true;
}

/* "...;src_agent={7,gfx900};..." */
static void add_agent_arg(struct gt_atp_reader *atp, struct gt_text arguments, const char *key,
			  const char *sign)
{
	struct gt_text rest = gt_span_past(arguments, sign), agent = gt_span_split(&rest, '}');

	if (agent.size)
		gt_import_text_arg(atp->import, key,
				   gt_catalog_text(atp->import->catalog, take_name(atp, &agent)));
}

static bool wants_calls(const struct gt_atp_reader *atp)
{
	uint32_t kinds = atp->import->query->kinds;

	return !kinds || kinds & GT_KIND_BIT(GT_EVENT_CALL);
}

static bool wants_arguments(const struct gt_atp_reader *atp)
{
	const struct gt_query *query = atp->import->query;

	return query->details && wants_calls(atp) &&
	       !(query->plain_kinds & GT_KIND_BIT(GT_EVENT_CALL));
}

static int read_call(struct gt_atp_reader *atp, struct gt_text row, struct gt_text arguments)
{
	struct gt_event call = {
		.kind = GT_EVENT_CALL, .process = atp->process, .thread = atp->thread};
	struct gt_event work = {
		.kind = GT_EVENT_COPY, .flags = GT_EVENT_ON_DEVICE, .process = atp->process};
	bool has_work;

	skip_words(&row, 1);
	call.name = take_name(atp, &row);
	if (!take_times(&row, &call))
		return malformed(atp);
	if (gt_span_starts(gt_catalog_text(atp->import->catalog, call.name), COPY_CALL)) {
		has_work = take_times(&row, &work);
		work.name = call.name;
		work.stream = COPY_STREAM;
		work.bytes = (uint64_t)gt_decimal_leading(gt_span_past(
			arguments, gt_span_has(arguments, "( size=") ? "( size=" : ";size="));
	} else {
		has_work = take_cl_command(atp, row, &work);
	}
	if (has_work)
		call.correlation = work.correlation = ++atp->correlation;
	gt_conventions_apply_name(&atp->conventions, &call);
	if (wants_arguments(atp))
		add_call_args(atp, arguments);
	if (wants_calls(atp) && gt_import_emit(atp->import, &call) < 0)
		return -1;
	if (!has_work)
		return 0;
	if (work.kind == GT_EVENT_COPY) {
		add_agent_arg(atp, arguments, "src_agent", "src_agent={");
		add_agent_arg(atp, arguments, "dst_agent", "dst_agent={");
		gt_import_int_arg(atp->import, "call index", atp->row);
	}
	return gt_import_emit(atp->import, &work);
}

/* Such a call's name comes before its arguments, which are most of the row. */
static bool is_copy(struct gt_text call)
{
	struct gt_text front = gt_span_split(&call, '(');

	return front.size >= strlen(COPY_CALL) && gt_span_has(front, COPY_CALL);
}

/* Without any, a row has only a number, a name and two times. */
static bool has_work(struct gt_text times)
{
	skip_words(&times, 4);
	return times.size;
}

/* The key is the thread, then twice the row's number, plus 1 for its times. */
int gt_atp_hold_call_row(struct gt_atp_reader *atp, struct gt_text row)
{
	struct gt_sort_key key = {atp->thread, atp->row * 2 + (atp->section == CALL_TIMES)};

	if (!wants_arguments(atp) && atp->section == CALLS && !is_copy(row))
		return 0;
	if (!wants_arguments(atp) && atp->section == CALL_TIMES && !has_work(row))
		return read_call(atp, row, gt_span(""));
	return gt_sorter_add(atp->calls, key, row.bytes, row.size, atp->import->err);
}

int gt_atp_emit_calls(struct gt_atp_reader *atp)
{
	struct gt_sort_key held = {0, -2};
	struct gt_sorted record;
	int more;

	while ((more = gt_sorter_next(atp->calls, &record, atp->import->err)) > 0) {
		if (record.key.minor % 2 == 0) {
			held = record.key;
			atp->arguments.size = 0;
			gt_buffer_append(&atp->arguments, record.bytes, record.size);
			continue;
		}

		bool paired = held.major == record.key.major && held.minor + 1 == record.key.minor;
		struct gt_text arguments = {gt_buffer_string(&atp->arguments),
					    paired ? atp->arguments.size : 0};

		atp->thread = record.key.major;
		atp->row = record.key.minor / 2;
		if (read_call(atp, (struct gt_text){record.bytes, record.size}, arguments) < 0)
			return -1;
	}
	return more;
}
