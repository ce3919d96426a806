/* Describes the launch that is to blame, and what was going on round it. */
#include "analysis/amount.h"
#include "analysis/labels.h"
#include "base/order.h"
#include "replay/culprit.h"
#include "replay/report.h"
#include "stream/stack.h"

#include <inttypes.h>
#include <stdlib.h>

#define SHOWN_BYTES 32
#define SHOWN_POINTERS 16 /* Of one argument. */

static const char *const argument_kinds[] = {"value", "pointer", "buffer", "local", "object"};
static const char *const memory_kinds[] = {"device", "host", "shared", "image"};

struct enclosing_marker {
	int64_t start, duration;
	gt_name name;
};

struct argument_row {
	gt_name kind, bytes;
};

struct pointer_row {
	uint64_t argument, at_byte, size, offset;
	gt_name address, kind, variable;
};

struct culprit_row {
	struct gt_position position;
	gt_name kernel, recorded_name, stack;
	bool exact;
	struct gt_op launch; /* Its tail is not kept. */
	struct gt_table grid, block, arguments, allocations, markers;
};

struct blame {
	struct gt_document *document;
	struct gt_recording *recording;
	struct gt_culprit culprit;
	GT_ARRAY(struct enclosing_marker) markers; /* The outermost first. */
	struct gt_buffer stack;
};

#define LIST(list_columns, items, count)                                                           \
	((struct gt_table){.columns = (list_columns),                                              \
			   .rows = (items),                                                        \
			   .row_size = sizeof(*(items)),                                           \
			   .row_count = (count)})
#define COLUMN(row, member, type) GT_COLUMN(row, member, #member, #member, type, ALWAYS)

static const struct gt_column number_columns[] = {{"", "", .type = GT_CELL_ID}, {0}};
static const struct gt_column name_columns[] = {{"", "", .type = GT_CELL_NAME}, {0}};
static const struct gt_column argument_columns[] = {
	COLUMN(argument_row, kind, NAME), COLUMN(argument_row, bytes, NAME), {0}};

static const struct gt_column pointer_columns[] = {
	COLUMN(pointer_row, argument, ID),
	COLUMN(pointer_row, at_byte, ID),
	COLUMN(pointer_row, address, NAME),
	COLUMN(pointer_row, size, BYTES),
	COLUMN(pointer_row, offset, ID),
	COLUMN(pointer_row, kind, NAME),
	GT_COLUMN(pointer_row, variable, "variable", "variable", NAME, IF_SET),
	{0},
};

static const struct gt_column culprit_columns[] = {
	GT_COLUMN(culprit_row, position.launch, "launch", "launch", ID, ALWAYS),
	GT_COLUMN(culprit_row, position.node, "node", "node", ID, IF_SET),
	COLUMN(culprit_row, kernel, NAME),
	COLUMN(culprit_row, recorded_name, NAME),
	COLUMN(culprit_row, exact, FLAG),
	GT_COLUMN(culprit_row, launch.thread, "thread", "thread", ID, ALWAYS),
	COLUMN(culprit_row, grid, TABLE),
	COLUMN(culprit_row, block, TABLE),
	COLUMN(culprit_row, arguments, TABLE),
	COLUMN(culprit_row, allocations, TABLE),
	COLUMN(culprit_row, markers, TABLE),
	GT_COLUMN(culprit_row, stack, "stack", "stack", NAME, IF_SET),
	{0},
};

/* The Python frames come first, since they are the ones that the user wrote. */
static void keep_stack(struct blame *blame, const struct gt_event *call)
{
	struct gt_catalog *catalog = blame->recording->catalog;
	struct gt_text native = gt_event_text(call, gt_catalog_name(catalog, GT_STACK_NATIVE_KEY));
	struct gt_text python = gt_event_text(call, gt_catalog_name(catalog, GT_STACK_PYTHON_KEY));

	if (!native.size)
		return;
	blame->stack.size = 0;
	gt_buffer_append(&blame->stack, python.bytes, python.size);
	gt_buffer_text(&blame->stack, python.size ? "\n" : "");
	gt_buffer_append(&blame->stack, native.bytes, native.size);
}

static int see_event(void *context, const struct gt_event *event, struct gt_error *err)
{
	struct blame *blame = context;
	const struct gt_op *launch = &blame->culprit.launch;

	if (event->process != blame->recording->index || event->start > launch->time ||
	    (gt_event_end(event) < launch->time && !(event->flags & GT_EVENT_UNFINISHED)) ||
	    (event->thread != launch->thread && !(event->flags & GT_EVENT_ASYNC)) ||
	    event->flags & (GT_EVENT_INSTANT | GT_EVENT_ON_DEVICE))
		return 0;
	if (event->kind == GT_EVENT_CALL)
		keep_stack(blame, event);
	if (event->kind != GT_EVENT_MARKER)
		return 0;
	struct enclosing_marker *marker = gt_array_push(&blame->markers);

	if (!marker)
		return gt_fail_memory(err);
	*marker = (struct enclosing_marker){event->start, event->duration, event->name};
	return 0;
}

static int compare_markers(const void *a, const void *b)
{
	const struct enclosing_marker *left = a, *right = b;

	if (left->start != right->start)
		return gt_compare(left->start, right->start);
	return gt_compare(right->duration, left->duration);
}

static void read_markers_and_stack(struct blame *blame)
{
	struct gt_query query = {.details = true,
				 .kinds = GT_KIND_BIT(GT_EVENT_MARKER) | GT_KIND_BIT(GT_EVENT_CALL),
				 .bounded = true,
				 .from = blame->culprit.launch.time,
				 .to = blame->culprit.launch.time};
	struct gt_error err;

	if (gt_source_read(blame->recording->source, &query, see_event, blame, &err) < 0)
		blame->recording->warn("the markers round the launch are unknown: %s", err.message);
	gt_array_sort(&blame->markers, compare_markers);
}

static void add_hex(struct gt_buffer *out, const struct gt_argument *argument, size_t limit)
{
	for (size_t i = 0; i < GT_MIN(argument->size, limit); i++)
		gt_buffer_printf(out, "%02x", ((const unsigned char *)argument->words)[i]);
}

/* Its type was not recorded, so a small value is shown as each that it may have. */
static void describe_value(struct gt_buffer *out, const struct gt_argument *argument)
{
	union {
		uint64_t bits;
		int32_t small;
		float single;
	} value = {0};

	if (argument->size > 8 || !argument->size) {
		gt_buffer_printf(out, "%u bytes: ", argument->size);
		add_hex(out, argument, SHOWN_BYTES);
		gt_buffer_text(out, argument->size > SHOWN_BYTES ? "..." : "");
		return;
	}
	memcpy(&value, argument->words, argument->size);
	gt_buffer_printf(out, "0x%0*" PRIx64 " (%" PRId64, 2 * (int)argument->size, value.bits,
			 argument->size == 4 ? value.small : (int64_t)value.bits);
	if (argument->size == 4 && abs(value.small / 2) >= 1 << 27)
		gt_buffer_printf(out, ", or %g", value.single);
	gt_buffer_byte(out, ')');
}

static void describe_argument(struct gt_buffer *out, const struct gt_argument *argument)
{
	if (argument->kind == GT_ARGUMENT_VALUE)
		describe_value(out, argument);
	else if (argument->kind == GT_ARGUMENT_POINTER)
		gt_buffer_printf(out, "pointer %#" PRIx64, argument->words[0]);
	else if (argument->kind == GT_ARGUMENT_LOCAL)
		gt_buffer_printf(out, "%" PRIu64 " bytes of local memory", argument->words[0]);
	else if (argument->kind == GT_ARGUMENT_OBJECT)
		gt_buffer_printf(out, "object %" PRIu64, argument->words[0]);
	else if (argument->words[0])
		gt_buffer_printf(out, "buffer of %" PRIu64 " bytes", argument->words[1]);
	else
		gt_buffer_text(out, "no buffer");
}

static void add_pointer_line(struct gt_document *document, const struct gt_pointer *pointer,
			     const struct gt_argument *argument)
{
	const struct gt_allocation *in = pointer->allocation;
	bool is_global = gt_allocation_is_global(in);
	char member[32] = "";

	if (argument->kind == GT_ARGUMENT_VALUE && argument->size > 8)
		snprintf(member, sizeof(member), "at byte %zu, ", pointer->offset);
	gt_document_line(document,
			 "    %spoints to offset %" PRIu64 " of %" PRIu64 " bytes at %#" PRIx64
			 " (%s %s)",
			 member, pointer->address - in->address, in->size, in->address,
			 is_global ? "the variable" : memory_kinds[gt_allocation_kind(in)],
			 is_global ? in->op.global.name : "memory");
}

static struct pointer_row pointer_row(struct gt_catalog *catalog, const struct gt_pointer *pointer)
{
	const struct gt_allocation *in = pointer->allocation;

	return (struct pointer_row){
		.argument = pointer->argument,
		.at_byte = pointer->offset,
		.size = in->size,
		.offset = pointer->address - in->address,
		.address = gt_name_printf(catalog, "%#" PRIx64, in->address),
		.kind = gt_catalog_name(catalog, memory_kinds[gt_allocation_kind(in)]),
		.variable = gt_allocation_is_global(in)
				    ? gt_catalog_name(catalog, in->op.global.name)
				    : 0,
	};
}

static void add_arguments(const struct blame *blame, struct culprit_row *row)
{
	struct gt_document *document = blame->document;
	struct gt_text tail = blame->culprit.launch.tail;
	const struct gt_pointer *pointers = blame->culprit.pointers.items;
	size_t pointer_count = blame->culprit.pointers.count, index = 0, next = 0, listed = 0;
	struct argument_row *arguments =
		gt_document_rows(document, gt_argument_count(tail), sizeof(*arguments));
	struct pointer_row *allocations =
		gt_document_rows(document, pointer_count, sizeof(*allocations));
	struct gt_buffer text = {0};

	for (const struct gt_argument *argument = NULL;
	     arguments && allocations && (argument = gt_argument_next(tail, argument)) &&
	     argument->kind != GT_ARGUMENT_ATTRIBUTE;
	     index++) {
		size_t first = listed;

		text.size = 0;
		add_hex(&text, argument, SIZE_MAX);
		arguments[index].kind =
			gt_catalog_name(document->catalog, argument_kinds[argument->kind]);
		arguments[index].bytes =
			gt_catalog_name(document->catalog, gt_buffer_string(&text));
		text.size = 0;
		describe_argument(&text, argument);
		gt_document_line(document, "  argument %zu: %s", index, gt_buffer_string(&text));
		for (; next < pointer_count && pointers[next].argument == index; next++) {
			if (!pointers[next].allocation)
				continue;
			if (listed - first < SHOWN_POINTERS)
				add_pointer_line(document, &pointers[next], argument);
			allocations[listed++] = pointer_row(document->catalog, &pointers[next]);
		}
		if (listed - first > SHOWN_POINTERS)
			gt_document_line(document, "    and %zu more pointers",
					 listed - first - SHOWN_POINTERS);
	}
	row->arguments = LIST(argument_columns, arguments, index);
	row->allocations = LIST(pointer_columns, allocations, listed);
	gt_buffer_finish(&text);
}

static void add_launch(const struct blame *blame, struct culprit_row *row)
{
	struct gt_document *document = blame->document;
	const struct gt_op *op = &row->launch;
	const uint64_t *grid = op->launch.grid, *block = op->launch.block;
	char node[40] = "";

	row->recorded_name = gt_catalog_name(document->catalog, blame->culprit.name);
	row->kernel = gt_catalog_demangle(document->catalog, row->recorded_name);
	row->grid = LIST(number_columns, grid, 3);
	row->block = LIST(number_columns, block, 3);
	if (row->position.node == GT_NO_NODE)
		row->position.node = GT_UNKNOWN;
	else
		snprintf(node, sizeof(node), ", node %" PRId64, row->position.node);
	gt_document_line(document, "%s: launch %" PRIu64 "%s, %s",
			 row->exact ? "culprit" : "likeliest culprit", row->position.launch, node,
			 gt_catalog_text(document->catalog, row->kernel).bytes);
	if (row->kernel != row->recorded_name)
		gt_document_line(document, "  recorded name: %s", blame->culprit.name);
	gt_document_line(document, "  %s %s, block %s, stream %" PRIu64 ", thread %" PRId64,
			 op->launch.dimensions ? "work-items" : "grid", gt_triple(grid).text,
			 gt_triple(block).text, op->launch.stream, op->thread);
}

static void add_markers_and_stack(struct blame *blame, struct culprit_row *row)
{
	struct gt_document *document = blame->document;
	gt_name *markers = gt_document_rows(document, blame->markers.count, sizeof(*markers));

	for (size_t i = 0; markers && i < blame->markers.count; i++) {
		markers[i] = blame->markers.items[i].name;
		gt_document_line(document, "  in marker: %s",
				 gt_catalog_text(document->catalog, markers[i]).bytes);
	}
	row->markers = LIST(name_columns, markers, blame->markers.count);
	row->stack = gt_catalog_name(document->catalog, gt_buffer_string(&blame->stack));
	for (const char *frame = gt_buffer_string(&blame->stack); *frame;) {
		size_t length = strcspn(frame, "\n");

		gt_document_line(document, "  called from: %.*s", (int)length, frame);
		frame += length + (frame[length] != '\0');
	}
}

void gt_blame_describe(struct gt_document *document, struct gt_recording *recording,
		       const struct gt_replay_result *result)
{
	struct culprit_row *row =
		result->has_culprit ? gt_document_rows(document, 1, sizeof(*row)) : NULL;
	struct blame blame = {.document = document, .recording = recording};
	struct gt_error err;

	if (row && gt_culprit_find(&blame.culprit, recording->process, result->culprit, &err) < 0) {
		recording->warn("%s: %s", recording->path, err.message);
		row = NULL;
	} else if (row) {
		*row = (struct culprit_row){blame.culprit.position,
					    .exact = result->culprit_is_exact,
					    .launch = blame.culprit.launch};
		read_markers_and_stack(&blame);
		add_launch(&blame, row);
		add_arguments(&blame, row);
		add_markers_and_stack(&blame, row);
	}
	gt_document_add(document, (struct gt_table){"culprit", .total_columns = culprit_columns,
						    .totals = row});
	gt_culprit_finish(&blame.culprit);
	free(blame.markers.items);
	gt_buffer_finish(&blame.stack);
}
