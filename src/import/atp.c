/* The API trace of AMD's rocm-profiler and CodeXL. After a header come sections, each a series of
 * lists: a thread, a count, and that many rows. A call's arguments and its times are the rows of
 * the same number in two sections. */
#include "import/conventions.h"
#include "import/format.h"
#include "import/io/decimal.h"
#include "stream/sorter.h"

#include <inttypes.h>
#include <stdlib.h>

#define SORTER_BUDGET (32 << 20)
#define COPY_CALL "hsa_amd_memory_async_copy"
/* The format does not say where a copy ran; this keeps copies off the kernels' queues. */
#define COPY_STREAM 10000

enum section {
	HEADER,
	CALLS,
	CALL_TIMES,
	KERNELS,
	MARKERS,
	UNREAD
};
enum expected {
	THREAD,
	COUNT,
	ROWS
};

struct open_marker {
	int64_t start;
	gt_name name;
	gt_name group;
};

struct atp {
	struct gt_import *import;
	struct gt_conventions conventions;
	struct gt_sorter *calls; /* Rows of both sections, by thread and number. */
	GT_ARRAY(struct open_marker) markers;
	struct gt_buffer text;
	struct gt_buffer arguments;
	uint32_t process;
	enum section section;
	enum expected expected;
	int64_t thread;
	int64_t row;
	int64_t rows;
	uint64_t line;
	uint64_t correlation;
	uint64_t first_malformed;
};

static struct gt_text take_word(struct gt_text *row)
{
	*row = gt_span_trim(*row);
	return gt_span_split(row, ' ');
}

static bool take_number(struct gt_text *row, int64_t *number)
{
	return gt_decimal_integer(take_word(row), number);
}

static bool take_times(struct gt_text *row, struct gt_event *event)
{
	int64_t start;
	int64_t end;

	if (!take_number(row, &start) || !take_number(row, &end))
		return false;
	gt_import_set_times(event, start, end);
	return true;
}

static void skip_words(struct gt_text *row, int count)
{
	while (count--)
		take_word(row);
}

static gt_name take_name(struct atp *atp, struct gt_text *row)
{
	struct gt_text word = take_word(row);

	atp->text.size = 0;
	while (word.size) {
		bool space = gt_span_starts(word, "&nbsp;");
		bool comma = gt_span_starts(word, "&comma;");

		gt_buffer_byte(&atp->text, space ? ' ' : comma ? ',' : word.bytes[0]);
		word = gt_span_after(word, space   ? strlen("&nbsp;")
					   : comma ? strlen("&comma;")
						   : 1);
	}
	return gt_import_name(atp->import, (struct gt_text){atp->text.data, atp->text.size});
}

static int malformed(struct atp *atp)
{
	if (!atp->import->facts.lost++)
		atp->first_malformed = atp->line;
	return 0;
}

static int read_kernel(struct atp *atp, struct gt_text row)
{
	struct gt_event event = {
		.kind = GT_EVENT_KERNEL, .flags = GT_EVENT_ON_DEVICE, .process = atp->process};
	int64_t device;

	/* A barrier's row has no times. */
	if (gt_span_has(row, " HSA_PACKET_TYPE_BARRIER"))
		return 0;
	event.name = take_name(atp, &row);
	skip_words(&row, 1);
	if (!take_times(&row, &event))
		return malformed(atp);

	gt_name agent = take_name(atp, &row);

	skip_words(&row, 1);
	if (!take_number(&row, &event.stream))
		return malformed(atp);
	/* CodeXL 2.2 has the queue's handle here. */
	event.device = take_number(&row, &device) ? (int32_t)device : 0;
	if (!gt_span_starts(gt_catalog_text(atp->import->catalog, agent), "<Unknown"))
		gt_import_name_device(atp->import, atp->process, event.device, agent);
	for (int axis = 0; axis < 3 && atp->import->query->details; axis++) {
		char grid[] = "grid_size_?=";
		char block[] = "workgroup_size_?=";

		*strchr(grid, '?') = *strchr(block, '?') = (char)('x' + axis);
		gt_set_grid_from_work_items(&event, axis,
					    gt_decimal_leading(gt_span_past(row, grid)),
					    gt_decimal_leading(gt_span_past(row, block)));
	}
	return gt_import_emit(atp->import, &event);
}

static int close_marker(struct atp *atp, int64_t end, uint16_t flags)
{
	struct open_marker marker = atp->markers.items[--atp->markers.count];
	struct gt_event event = {.kind = GT_EVENT_MARKER,
				 .flags = flags,
				 .process = atp->process,
				 .name = marker.name,
				 .category = marker.group,
				 .thread = atp->thread};

	gt_import_set_times(&event, marker.start, flags ? GT_MAX(end, marker.start) : end);
	return gt_import_emit(atp->import, &event);
}

static int close_open_markers(struct atp *atp)
{
	if (atp->markers.count)
		gt_import_warn(atp->import, "markers that never end are marked unfinished, and "
					    "drawn to the end of the trace");
	while (atp->markers.count)
		if (close_marker(atp, atp->import->last_time, GT_EVENT_UNFINISHED) < 0)
			return -1;
	return 0;
}

static int read_marker(struct atp *atp, struct gt_text row)
{
	struct gt_text edge = take_word(&row);
	int64_t time;

	if (gt_span_is(edge, "clBeginPerfMarker")) {
		gt_name name = take_name(atp, &row);

		if (!take_number(&row, &time))
			return malformed(atp);

		struct open_marker *marker = gt_array_push(&atp->markers);

		if (!marker)
			return gt_fail_memory(atp->import->err);
		*marker = (struct open_marker){time, name, take_name(atp, &row)};
		return 0;
	}
	if (!gt_span_starts(edge, "clEndPerfMarker") || !take_number(&row, &time) ||
	    !atp->markers.count)
		return malformed(atp);

	/* clEndPerfMarkerEx names the marker anew. */
	struct open_marker *marker = &atp->markers.items[atp->markers.count - 1];
	gt_name name = take_name(atp, &row);

	if (name)
		*marker = (struct open_marker){marker->start, name, take_name(atp, &row)};
	return close_marker(atp, time, 0);
}

/* "RESULT = name ( a=1;b=2 )" */
static void add_call_args(struct atp *atp, struct gt_text call)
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
static bool take_cl_command(struct atp *atp, struct gt_text row, struct gt_event *work)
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
static void add_agent_arg(struct atp *atp, struct gt_text arguments, const char *key,
			  const char *sign)
{
	struct gt_text rest = gt_span_past(arguments, sign), agent = gt_span_split(&rest, '}');

	if (agent.size)
		gt_import_text_arg(atp->import, key,
				   gt_catalog_text(atp->import->catalog, take_name(atp, &agent)));
}

static int read_call(struct atp *atp, struct gt_text row, struct gt_text arguments)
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
	if (atp->import->query->details)
		add_call_args(atp, arguments);
	if (gt_import_emit(atp->import, &call) < 0)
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

/* The key is the thread, then twice the row's number, plus 1 for its times. */
static int hold_call_row(struct atp *atp, struct gt_text row)
{
	struct gt_sort_key key = {atp->thread, atp->row * 2 + (atp->section == CALL_TIMES)};

	if (atp->section == CALLS && !atp->import->query->details && !gt_span_has(row, COPY_CALL))
		return 0;
	return gt_sorter_add(atp->calls, key, row.bytes, row.size, atp->import->err);
}

static int emit_calls(struct atp *atp)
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

static enum section section_titled(struct gt_text title)
{
	if (gt_span_has(title, "API Trace Output"))
		return CALLS;
	if (gt_span_has(title, "Kernel Timestamp Output"))
		return KERNELS;
	if (gt_span_has(title, "Timestamp Output"))
		return CALL_TIMES;
	return gt_span_has(title, "Perfmarker Output") ? MARKERS : UNREAD;
}

static void start_list(struct atp *atp)
{
	atp->expected = atp->section == KERNELS ? COUNT : THREAD;
	atp->row = atp->rows = 0;
}

static int read_row(struct atp *atp, struct gt_text row)
{
	int status = atp->section == KERNELS   ? read_kernel(atp, row)
		     : atp->section == MARKERS ? read_marker(atp, row)
					       : hold_call_row(atp, row);

	if (++atp->row < atp->rows || status < 0)
		return status;
	start_list(atp);
	return close_open_markers(atp);
}

static int read_line(struct atp *atp, struct gt_text line)
{
	struct gt_import *import = atp->import;

	if (gt_span_starts(line, "=====") && gt_span_ends(line, "Output=====")) {
		if (atp->row < atp->rows)
			gt_import_damage(import,
					 "line %" PRIu64
					 ": a list ends before the count that it gives",
					 atp->line);
		atp->section = section_titled(line);
		start_list(atp);
		return close_open_markers(atp);
	}
	if (atp->section == HEADER && gt_span_starts(line, "Application="))
		gt_import_set_command(import, &import->facts, gt_span_past(line, "="));
	if (atp->section == HEADER || atp->section == UNREAD)
		return 0;
	if (atp->expected == ROWS)
		return read_row(atp, line);
	if (!gt_decimal_integer(line, atp->expected == THREAD ? &atp->thread : &atp->rows))
		return malformed(atp);
	if (atp->expected == COUNT && atp->rows <= 0)
		start_list(atp);
	else
		atp->expected++;
	return 0;
}

static int read_lines(struct atp *atp)
{
	struct gt_import *import = atp->import;
	struct gt_text line;
	int more;

	while ((more = gt_window_line(import->in, &line, import->err)) > 0) {
		/* A last line without its newline is whole only if it completes its list. */
		bool cut = import->in->at[-1] != import->in->newline && atp->row + 1 < atp->rows;

		atp->line++;
		line = gt_span_trim(line);
		if (line.size && !cut && read_line(atp, line) < 0)
			return -1;
	}
	if (more < 0)
		return -1;
	if (atp->row < atp->rows || (atp->expected == COUNT && atp->section != KERNELS))
		gt_import_cut_off(import);
	if (close_open_markers(atp) < 0 || emit_calls(atp) < 0)
		return -1;
	if (import->facts.lost)
		gt_import_damage(import,
				 "rows that could not be read, the first by line %" PRIu64
				 ": %" PRIu64,
				 atp->first_malformed, import->facts.lost);
	return 0;
}

static int read_atp(struct gt_import *import)
{
	struct atp atp = {import, .conventions.import = import,
			  .calls = gt_sorter_create(SORTER_BUDGET, import->err),
			  .process = gt_import_process(import, 0)};
	int status = atp.calls ? read_lines(&atp) : -1;

	import->catalog->failed |= atp.text.failed || atp.arguments.failed;
	gt_conventions_finish(&atp.conventions);
	gt_sorter_destroy(atp.calls);
	free(atp.markers.items);
	gt_buffer_finish(&atp.text);
	gt_buffer_finish(&atp.arguments);
	return status;
}

static bool recognise(struct gt_text head)
{
	return !strncasecmp(gt_json_past_space(head.bytes),
			    "TraceFileVersion=", strlen("TraceFileVersion="));
}

const struct gt_format gt_format_atp = {"rocm-profiler ATP", recognise, .read = read_atp};
