/* The CSV files of rocprofv3, and the results.csv of rocprof. Columns vary by release, so they are
 * found by name; those that have no field in an event become arguments. */
#include "import/io/csv.h"
#include "import/format.h"
#include "import/io/decimal.h"
#include "import/rocprof/rocprof.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* The key of the process that all the files of a run describe. */
#define RUN_PROCESS 0
#define NUMBER_SIZE 64

enum column {
	START,
	END,
	DOMAIN,
	NAME,
	KERNEL_NAME,
	PID,
	TID,
	CORRELATION,
	AGENT,
	SOURCE,
	DESTINATION,
	STREAM,
	QUEUE,
	DISPATCH,
	BYTES,
	COUNTER_NAME,
	COUNTER_VALUE,
	GRID,
	BLOCK = GRID + 3,
	COLUMNS = BLOCK + 3
};

static const struct {
	const char *title;
	enum column column;
} titles[] = {
	{"Start_Timestamp", START},
	{"BeginNs", START},
	{"End_Timestamp", END},
	{"EndNs", END},
	{"Kind", DOMAIN},
	{"Domain", DOMAIN},
	{"Function", NAME},
	{"Direction", NAME},
	{"Operation", NAME},
	{"Kernel_Name", KERNEL_NAME},
	{"KernelName", KERNEL_NAME},
	{"Process_Id", PID},
	{"pid", PID},
	{"Thread_Id", TID},
	{"tid", TID},
	{"Correlation_Id", CORRELATION},
	{"Agent_Id", AGENT},
	{"gpu-id", AGENT},
	{"GPU_ID", AGENT},
	{"Source_Agent_Id", SOURCE},
	{"Destination_Agent_Id", DESTINATION},
	{"Stream_Id", STREAM},
	{"Queue_Id", QUEUE},
	{"queue-id", QUEUE},
	{"Dispatch_Id", DISPATCH},
	{"Bytes", BYTES},
	{"Counter_Name", COUNTER_NAME},
	{"Counter_Value", COUNTER_VALUE},
	{"Grid_Size_X", GRID},
	{"Grid_Size_Y", GRID + 1},
	{"Grid_Size_Z", GRID + 2},
	{"Workgroup_Size_X", BLOCK},
	{"Workgroup_Size_Y", BLOCK + 1},
	{"Workgroup_Size_Z", BLOCK + 2},
};

/* The last two are no-break spaces. */
static const char *const group_marks[] = {",", ".", " ", "'", "\xc2\xa0", "\xe2\x80\xaf"};

struct faults {
	uint64_t count;
	uint64_t first_line;
};

struct csv_table {
	struct gt_import *import;
	struct gt_conventions conventions;
	struct gt_csv csv;
	size_t width;
	int position[COLUMNS]; /* From 1; 0 when the column is missing. */
	gt_name arg_keys[GT_CSV_MOST_FIELDS];
	int64_t first_pid;
	int64_t latest_dispatch;
	struct faults unread_values;
	struct faults unread_numbers;
	struct faults malformed;
};

static void note_fault(const struct csv_table *table, struct faults *faults)
{
	if (!faults->count++)
		faults->first_line = table->csv.line;
}

static struct gt_text text_in(const struct csv_table *table, enum column column)
{
	int position = table->position[column];

	return position ? table->csv.fields[position - 1] : gt_span("");
}

/* A whole number whose digits a spreadsheet has grouped in threes, by any country's mark. */
static bool read_grouped(struct gt_text text, int64_t *number)
{
	char digits[20];
	size_t count = 0, in_group = 0;

	for (size_t i = 0; i < text.size && count < sizeof(digits); i++) {
		if (text.bytes[i] >= '0' && text.bytes[i] <= '9') {
			digits[count++] = text.bytes[i];
			in_group++;
			continue;
		}
		size_t mark = 0;

		for (size_t k = 0; k < GT_COUNT_OF(group_marks) && !mark; k++)
			if (gt_span_starts(gt_span_after(text, i), group_marks[k]))
				mark = strlen(group_marks[k]);
		if (!mark || !in_group || in_group > 3 || (in_group < 3 && count > in_group))
			return false;
		i += mark - 1;
		in_group = 0;
	}
	return in_group == 3 && count < sizeof(digits) && digits[0] != '0' &&
	       gt_decimal_integer((struct gt_text){digits, count}, number);
}

/* Every such column holds whole numbers. An agent is "Agent 4", or in older releases 4. */
static int64_t number_in(struct csv_table *table, enum column column, int64_t otherwise)
{
	struct gt_text text = text_in(table, column);
	int64_t number;

	if (gt_decimal_integer(text, &number) || read_grouped(text, &number) ||
	    gt_decimal_scaled(text, 0, &number) ||
	    gt_decimal_scaled(gt_span_past(text, " "), 0, &number))
		return number;
	/* A time that is missing has a warning of its own. */
	if (text.size && column != START && column != END)
		note_fault(table, &table->unread_numbers);
	return otherwise;
}

/* Spreadsheets save a long number as they show it: 8.81933E+15. */
static bool is_rounded(struct gt_text time)
{
	return gt_span_has(time, "E+") || gt_span_has(time, "e+");
}

/* Spells a spreadsheet's number plainly, in `copy` if need be; empty if it is none. Beside
 * semicolons a half is 0,5, and 1.234 may be a thousand or a fraction. */
static struct gt_text plain_number(const struct csv_table *table, struct gt_text text,
				   char copy[NUMBER_SIZE])
{
	char separator = table->csv.separator;
	int64_t grouped;

	if (gt_json_is_strict_word(text))
		return separator == ';' && gt_span_has(text, ".") && read_grouped(text, &grouped)
			       ? gt_span("")
			       : text;
	if ((separator != ',' && separator != ';') || text.size >= NUMBER_SIZE)
		return gt_span("");
	struct gt_text fraction = text,
		       whole = gt_span_split(&fraction, separator == ';' ? ',' : '.');
	int size = read_grouped(whole, &grouped)
			   ? snprintf(copy, NUMBER_SIZE, "%" PRId64, grouped)
			   : snprintf(copy, NUMBER_SIZE, "%.*s", (int)whole.size, whole.bytes);

	if (whole.size < text.size)
		snprintf(copy + size, NUMBER_SIZE - (size_t)size, ".%.*s", (int)fraction.size,
			 fraction.bytes);
	return gt_span(gt_json_is_strict_word(gt_span(copy)) ? copy : "");
}

static void read_titles(struct csv_table *table)
{
	table->width = table->csv.count;
	for (size_t i = 0; i < table->width; i++) {
		enum column column = COLUMNS;

		for (size_t known = 0; known < GT_COUNT_OF(titles); known++)
			if (gt_span_is_any_case(gt_span_trim(table->csv.fields[i]),
						titles[known].title))
				column = titles[known].column;
		if (column < COLUMNS)
			table->position[column] = (int)i + 1;
		if (column == COLUMNS || column == DISPATCH || column == QUEUE)
			table->arg_keys[i] = gt_import_name(table->import, table->csv.fields[i]);
	}
}

static uint32_t process_of(struct csv_table *table)
{
	int64_t pid = number_in(table, PID, 0);

	if (!table->first_pid)
		table->first_pid = pid;
	if (pid && pid != table->first_pid)
		return gt_import_process(table->import, pid);

	uint32_t process = gt_import_process(table->import, RUN_PROCESS);

	if (pid)
		gt_import_process_at(table->import, process)->pid = pid;
	return process;
}

static void add_args(struct csv_table *table)
{
	for (size_t i = 0; i < table->width && table->import->query->details; i++) {
		struct gt_json_value value = {table->csv.fields[i], GT_JSON_STRING};
		char copy[NUMBER_SIZE];

		if (!table->arg_keys[i] || !value.text.size)
			continue;
		struct gt_text number = plain_number(table, value.text, copy);

		if (number.size)
			value = (struct gt_json_value){number, GT_JSON_WORD};
		gt_conventions_json_arg(&table->conventions, table->arg_keys[i], value);
	}
}

static void describe(struct csv_table *table, struct gt_event *event)
{
	struct gt_import *import = table->import;

	if (table->position[KERNEL_NAME]) {
		event->kind = GT_EVENT_KERNEL;
		event->flags = GT_EVENT_ON_DEVICE;
		event->name = gt_rocprof_kernel_name(import, text_in(table, KERNEL_NAME));
	} else {
		gt_rocprof_classify(import, text_in(table, DOMAIN), event);
		event->name = gt_import_name(import, text_in(table, NAME));
	}
	event->thread = number_in(table, TID, 0);
	event->correlation = (uint64_t)number_in(table, CORRELATION, 0);
	if (!gt_event_is_gpu_work(event))
		return;
	gt_conventions_apply_name(&table->conventions, event);

	bool leaves_device = event->direction == GT_DIRECTION_DEVICE_TO_HOST;

	event->device = (int32_t)number_in(
		table, AGENT, number_in(table, leaves_device ? SOURCE : DESTINATION, 0));
	event->stream = number_in(table, STREAM, number_in(table, QUEUE, 0));
	event->bytes = (uint64_t)number_in(table, BYTES, 0);
	for (int axis = 0; axis < 3; axis++)
		gt_set_grid_from_work_items(event, axis, number_in(table, GRID + axis, 0),
					    number_in(table, BLOCK + axis, 0));
}

/* A file of counters has a row for each counter of each kernel. */
static int emit_counter(struct csv_table *table, const struct gt_event *kernel)
{
	struct gt_event event = {
		.start = kernel->start,
		.kind = GT_EVENT_COUNTER,
		.process = kernel->process,
		.name = gt_import_name(table->import, text_in(table, COUNTER_NAME))};
	char copy[NUMBER_SIZE];

	if (gt_decimal_double(plain_number(table, text_in(table, COUNTER_VALUE), copy),
			      &event.value))
		return gt_import_emit(table->import, &event);
	note_fault(table, &table->unread_values);
	return 0;
}

static bool is_title_of(struct gt_text text, enum column column)
{
	for (size_t i = 0; i < GT_COUNT_OF(titles); i++)
		if (titles[i].column == column && gt_span_is_any_case(text, titles[i].title))
			return true;
	return false;
}

/* Files that were joined with cat repeat their titles. Returns 1 for such a row. */
static int check_for_titles(const struct csv_table *table)
{
	for (size_t i = 0; i < table->csv.count; i++) {
		if (!is_title_of(table->csv.fields[i], START))
			continue;
		if ((int)i + 1 == table->position[START] && table->csv.count == table->width)
			return 1;
		return gt_fail(table->import->err,
			       "%s: line %" PRIu64 ": a table with other columns begins here; give "
			       "the files or their folder, without joining them",
			       table->import->label, table->csv.line);
	}
	return 0;
}

/* A comma in a name that has lost its quotes moves every later field. */
static bool has_surplus(const struct csv_table *table)
{
	for (size_t i = table->width; i < table->csv.count; i++)
		if (table->csv.fields[i].size)
			return true;
	return false;
}

static int read_row(struct csv_table *table)
{
	struct gt_import *import = table->import;
	struct gt_event event = {0};
	bool whole = table->csv.count >= table->width;

	if (whole)
		gt_import_set_times(&event, number_in(table, START, INT64_MIN),
				    number_in(table, END, INT64_MIN));
	int are_titles = whole && event.start != INT64_MIN ? 0 : check_for_titles(table);

	if (are_titles)
		return GT_MIN(are_titles, 0);
	if (table->csv.unterminated && (!whole || event.duration < 0)) {
		gt_import_cut_off(import);
		return 0;
	}
	if (!whole || has_surplus(table) ||
	    (table->position[KERNEL_NAME] && !text_in(table, KERNEL_NAME).size)) {
		note_fault(table, &table->malformed);
		return 0;
	}
	if (is_rounded(text_in(table, START)) || is_rounded(text_in(table, END)))
		return gt_fail(import->err,
			       "%s: line %" PRIu64 ": its times have an exponent, so a spreadsheet "
			       "has rounded them; use the file as the profiler wrote it",
			       import->label, table->csv.line);
	event.process = process_of(table);
	if (table->position[COUNTER_NAME]) {
		int64_t previous = table->latest_dispatch;

		table->latest_dispatch = number_in(table, DISPATCH, event.start);
		if (emit_counter(table, &event) < 0)
			return -1;
		if (import->kernels_elsewhere || table->latest_dispatch == previous)
			return 0;
	}
	describe(table, &event);
	add_args(table);
	return gt_rocprof_emit(&table->conventions, &event);
}

static void warn_of_faults(const struct csv_table *table)
{
	struct gt_import *import = table->import;

	import->facts.lost = table->malformed.count;
	if (table->unread_values.count)
		gt_import_warn(import,
			       "line %" PRIu64 ": a counter's value is no number, or is ambiguous, "
			       "as 1.234 is beside semicolons; such values were left out: %" PRIu64,
			       table->unread_values.first_line, table->unread_values.count);
	if (table->unread_numbers.count)
		gt_import_warn(import,
			       "line %" PRIu64
			       ": an id or a size is no number, and was taken as missing",
			       table->unread_numbers.first_line);
	if (table->malformed.count)
		gt_import_damage(import,
				 "line %" PRIu64 ": a field is missing or extra; "
				 "such rows were left out: %" PRIu64,
				 table->malformed.first_line, table->malformed.count);
}

static int read_rows(struct csv_table *table)
{
	struct gt_import *import = table->import;
	int status = gt_csv_next(&table->csv, import->err);

	if (status <= 0)
		return status;
	read_titles(table);
	if (!table->position[START] || !table->position[END]) {
		gt_import_warn(import,
			       "it has no start and end times, so it adds no events; those are "
			       "in the files whose names end in _trace.csv");
		return 0;
	}
	if (!table->position[KERNEL_NAME] && !table->position[NAME])
		gt_import_warn(import,
			       "it has no column of names, such as Kernel_Name or Function");
	/* rocprof, which has no such column, reads another clock. */
	import->facts.has_clock[GT_CLOCK_BOOTTIME] = table->position[CORRELATION];
	while ((status = gt_csv_next(&table->csv, import->err)) > 0)
		if (read_row(table) < 0)
			return -1;
	warn_of_faults(table);
	return status;
}

static int read_csv(struct gt_import *import)
{
	struct csv_table *table = calloc(1, sizeof(*table));

	if (!table)
		return gt_fail_memory(import->err);
	table->import = table->conventions.import = import;
	table->csv.in = import->in;
	table->latest_dispatch = INT64_MIN;

	int status = read_rows(table);

	gt_csv_finish(&table->csv);
	gt_conventions_finish(&table->conventions);
	free(table);
	return status;
}

/* Whether the line has the title as a whole field, whatever its separators, quotes and case. */
static bool has_title(const char *line, const char *title)
{
	static const char edges[] = ",;\t\"\r ";

	for (const char *at = line; (at = strcasestr(at, title)); at++)
		if ((at == line || strchr(edges, at[-1])) && strchr(edges, at[strlen(title)]))
			return true;
	return false;
}

static bool recognise(struct gt_text head)
{
	/* Other tables have times too, so each signature is several titles. The last four mark
	 * files without events, which a pattern such as *.csv brings along. */
	static const char *const signs[][3] = {
		{"Start_Timestamp", "Kernel_Name"},
		{"Start_Timestamp", "Dispatch_Id"},
		{"Start_Timestamp", "Domain", "Function"},
		{"Start_Timestamp", "Kind", "Correlation_Id"},
		{"Start_Timestamp", "Kind", "Agent_Id"},
		{"Start_Timestamp", "Source_Agent_Id"},
		{"BeginNs", "EndNs"},
		{"Counter_Name", "Dispatch_Id"},
		{"TotalDurationNs", "Calls"},
		{"Logical_Node_Id"},
		{"Sample_Timestamp", "Exec_Mask"},
	};
	struct gt_text rest = gt_span_trim(head);
	struct gt_text first = gt_span_split(&rest, '\n');
	char line[4096] = "";

	memcpy(line, first.bytes, GT_MIN(first.size, sizeof(line) - 1));
	for (const char *at = line; *at; at++)
		if ((unsigned char)*at < ' ' && !gt_is_space(*at))
			return false;
	for (size_t i = 0; i < GT_COUNT_OF(signs); i++) {
		bool all = true;

		for (size_t n = 0; n < GT_COUNT_OF(signs[i]) && signs[i][n]; n++)
			all = all && has_title(line, signs[i][n]);
		if (all)
			return true;
	}
	return false;
}

const struct gt_format gt_format_rocprof_csv = {"rocprof CSV", recognise, .read = read_csv};
