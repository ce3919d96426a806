/* Describes the launch that is to blame, and what was going on round it. A few lines say it in the
 * user's terms, and the rest is for --verbose. JSON has it all. */
#include "analysis/amount.h"
#include "analysis/labels.h"
#include "analysis/launch_lines.h"
#include "base/order.h"
#include "base/text.h"
#include "replay/arguments.h"
#include "replay/culprit_step.h"
#include "replay/report.h"
#include "replay/wording.h"
#include "stream/operator.h"
#include "stream/stack.h"

#include <inttypes.h>
#include <stdlib.h>

#define SHOWN_LINES 3

struct enclosing_marker {
	int64_t start, duration;
	gt_name name;
};

struct culprit_row {
	struct gt_position_cells position;
	gt_name kernel, recorded_name, stack;
	gt_name operator_name, operator_call, forward, module, line, assertion, extract;
	int64_t step, rank;
	bool exact;
	struct gt_op launch; /* Its tail is not kept. */
	struct gt_table grid, block, arguments, allocations, markers;
};

struct mention_row {
	gt_name role, operation, kernel, operator_name, line;
	int64_t rank;
	struct gt_position_cells position;
};

struct blame {
	struct gt_document *document;
	struct gt_recording *recording;
	struct gt_culprit culprit;
	GT_ARRAY(struct enclosing_marker) markers; /* The outermost first. */
	struct gt_buffer python, native;	   /* Stacks. */
	gt_name forward;			   /* The operator whose gradient it computes. */
};

#define COLUMN(row, member, type) GT_COLUMN(row, member, #member, #member, type, ALWAYS)
#define IF_SET(row, member, key, type) GT_COLUMN(row, member, key, key, type, IF_SET)

static const struct gt_column number_columns[] = {{"", "", .type = GT_CELL_ID}, {0}};
static const struct gt_column name_columns[] = {{"", "", .type = GT_CELL_NAME}, {0}};

static const struct gt_column culprit_columns[] = {
	GT_COLUMN(culprit_row, position.launch, "launch", "launch", ID, ALWAYS),
	IF_SET(culprit_row, position.node, "node", ID),
	IF_SET(culprit_row, position.iteration, "iteration", ID),
	IF_SET(culprit_row, rank, "rank", ID),
	COLUMN(culprit_row, kernel, NAME),
	COLUMN(culprit_row, recorded_name, NAME),
	COLUMN(culprit_row, exact, FLAG),
	IF_SET(culprit_row, operator_name, "operator", NAME),
	IF_SET(culprit_row, operator_call, "operator_call", NAME),
	IF_SET(culprit_row, forward, "forward", NAME),
	IF_SET(culprit_row, module, "module", NAME),
	IF_SET(culprit_row, line, "line", NAME),
	IF_SET(culprit_row, step, "step", ID),
	IF_SET(culprit_row, assertion, "assertion", NAME),
	COLUMN(culprit_row, extract, NAME),
	GT_COLUMN(culprit_row, launch.thread, "thread", "thread", ID, ALWAYS),
	COLUMN(culprit_row, grid, TABLE),
	COLUMN(culprit_row, block, TABLE),
	COLUMN(culprit_row, arguments, TABLE),
	COLUMN(culprit_row, allocations, TABLE),
	COLUMN(culprit_row, markers, TABLE),
	IF_SET(culprit_row, stack, "stack", NAME),
	{0},
};

static const struct gt_column mention_columns[] = {
	COLUMN(mention_row, role, NAME),
	COLUMN(mention_row, operation, NAME),
	IF_SET(mention_row, rank, "rank", ID),
	IF_SET(mention_row, position.launch, "launch", ID),
	IF_SET(mention_row, position.node, "node", ID),
	IF_SET(mention_row, position.iteration, "iteration", ID),
	IF_SET(mention_row, kernel, "kernel", NAME),
	IF_SET(mention_row, operator_name, "operator", NAME),
	IF_SET(mention_row, line, "line", NAME),
	{0},
};

static void keep_text(struct gt_buffer *kept, struct gt_text text)
{
	if (text.size)
		kept->size = 0;
	gt_buffer_append(kept, text.bytes, text.size);
}

static void keep_stack(struct blame *blame, const struct gt_event *call)
{
	struct gt_catalog *catalog = blame->recording->catalog;

	keep_text(&blame->native,
		  gt_event_text(call, gt_catalog_name(catalog, GT_STACK_NATIVE_KEY)));
	keep_text(&blame->python,
		  gt_event_text(call, gt_catalog_name(catalog, GT_STACK_PYTHON_KEY)));
}

static void keep_forward(struct blame *blame, const struct gt_event *function)
{
	struct gt_text forward = gt_event_text(
		function, gt_catalog_name(blame->recording->catalog, GT_OPERATOR_FORWARD));

	if (forward.size)
		blame->forward =
			gt_names_add(&blame->document->catalog->names, forward.bytes, forward.size);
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
	if (event->kind == GT_EVENT_FUNCTION)
		keep_forward(blame, event);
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
				 .kinds = GT_KIND_BIT(GT_EVENT_MARKER) |
					  GT_KIND_BIT(GT_EVENT_CALL) |
					  GT_KIND_BIT(GT_EVENT_FUNCTION),
				 .bounded = true,
				 .from = blame->culprit.launch.time,
				 .to = blame->culprit.launch.time};
	struct gt_error err;

	if (gt_source_read(blame->recording->source, &query, see_event, blame, &err) < 0)
		blame->recording->warn("the markers round the launch are unknown: %s", err.message);
	gt_array_sort(&blame->markers, compare_markers);
	/* In a graph, that is where the kernel was captured. */
	if (blame->culprit.name) {
		const char *own = blame->culprit.launch.launch.python_stack;

		keep_text(&blame->python, (struct gt_text){own, strlen(own)});
	}
}

static void finish_blame(struct blame *blame)
{
	gt_culprit_finish(&blame->culprit);
	free(blame->markers.items);
	gt_buffer_finish(&blame->python);
	gt_buffer_finish(&blame->native);
}

static gt_name name_of(const struct blame *blame, const char *text)
{
	return gt_catalog_name(blame->document->catalog, text);
}

static const char *text_of(const struct blame *blame, gt_name name)
{
	return gt_catalog_text(blame->document->catalog, name).bytes;
}

/* Empties the buffer. */
static gt_name take_name(const struct blame *blame, struct gt_buffer *text)
{
	gt_name name = name_of(blame, gt_buffer_string(text));

	gt_buffer_finish(text);
	return name;
}

/* Fills `lines` with the user's own frames, the innermost first, and returns how many. */
static size_t find_lines(const struct blame *blame, gt_name lines[SHOWN_LINES])
{
	struct gt_text python = {blame->python.data, blame->python.size}, none = {"", 0};
	bool is_python = gt_user_frame(python, none).size;
	struct gt_text rest =
		is_python ? python : (struct gt_text){blame->native.data, blame->native.size};
	size_t count = 0;

	while (count < SHOWN_LINES) {
		struct gt_text frame =
			is_python ? gt_user_frame(rest, none) : gt_user_frame(none, rest);

		if (!frame.size)
			break;
		lines[count++] =
			gt_names_add(&blame->document->catalog->names, frame.bytes, frame.size);
		rest.size -= frame.bytes + frame.size - rest.bytes;
		rest.bytes = frame.bytes + frame.size;
	}
	return count;
}

static gt_name name_position(const struct blame *blame, const char *kernel, bool is_whole)
{
	struct gt_buffer text = {0};

	gt_word_position(&text, blame->culprit.position);
	gt_buffer_text(&text, ", ");
	(is_whole ? gt_buffer_text : gt_word_kernel)(&text, kernel);
	return take_name(blame, &text);
}

static void add_heading(const struct blame *blame, struct culprit_row *row, bool verbose)
{
	const struct gt_op *op = &row->launch;
	struct gt_buffer call = {0};
	char rank[32] = "";

	row->recorded_name = name_of(blame, blame->culprit.name);
	row->kernel = gt_catalog_demangle(blame->document->catalog, row->recorded_name);
	row->operator_name = name_of(blame, op->launch.operator_name);
	row->module = name_of(blame, op->launch.module);
	gt_word_operator(&call, op);
	row->operator_call = take_name(blame, &call);
	if (row->rank != GT_UNKNOWN && gt_tape_process_count(blame->recording->tape) > 1)
		snprintf(rank, sizeof(rank), "rank %" PRId64 ", ", row->rank);
	gt_document_line(
		blame->document, "%s: %s%s", row->exact ? "culprit" : "likeliest culprit", rank,
		text_of(blame, name_position(blame, text_of(blame, row->kernel), verbose)));
	if (row->assertion)
		gt_document_line(blame->document, "  assertion: %s",
				 text_of(blame, row->assertion));
	if (row->operator_call)
		gt_document_line(blame->document, "  operator: %s%s%s",
				 text_of(blame, row->operator_call), row->module ? " in " : "",
				 op->launch.module);
	if ((row->forward = blame->forward))
		gt_document_line(blame->document, "  in the backward pass of: %s",
				 text_of(blame, row->forward));
}

static void add_details(const struct blame *blame, struct culprit_row *row)
{
	const struct gt_op *op = &row->launch;
	const uint64_t *grid = op->launch.grid, *block = op->launch.block;

	row->grid = GT_LIST(number_columns, grid, 3);
	row->block = GT_LIST(number_columns, block, 3);
	if (row->kernel != row->recorded_name)
		gt_document_line(blame->document, "  recorded name: %s", blame->culprit.name);
	gt_document_line(blame->document, "  %s %s, block %s, stream %" PRIu64 ", thread %" PRId64,
			 op->launch.dimensions ? "work-items" : "grid", gt_triple(grid).text,
			 gt_triple(block).text, op->launch.stream, op->thread);
	gt_describe_arguments(blame->document, &blame->culprit, &row->arguments, &row->allocations);
}

static void add_stack(struct blame *blame, struct culprit_row *row, bool verbose)
{
	gt_name lines[SHOWN_LINES] = {0};
	size_t count = find_lines(blame, lines);

	row->line = lines[0];
	row->stack =
		gt_name_printf(blame->document->catalog, "%s%s%s", gt_buffer_string(&blame->python),
			       blame->python.size && blame->native.size ? "\n" : "",
			       gt_buffer_string(&blame->native));
	for (size_t i = 0; !verbose && i < count; i++)
		gt_document_line(blame->document, "  called from: %s", text_of(blame, lines[i]));
	for (const char *frame = text_of(blame, row->stack); verbose && *frame;) {
		size_t length = strcspn(frame, "\n");

		gt_document_line(blame->document, "  called from: %.*s", (int)length, frame);
		frame += length + (frame[length] != '\0');
	}
}

static void add_markers(const struct blame *blame, struct culprit_row *row)
{
	gt_name *markers =
		gt_document_rows(blame->document, blame->markers.count, sizeof(*markers));

	for (size_t i = 0; markers && i < blame->markers.count; i++) {
		markers[i] = blame->markers.items[i].name;
		gt_document_line(blame->document, "  in marker: %s", text_of(blame, markers[i]));
	}
	row->markers = GT_LIST(name_columns, markers, blame->markers.count);
}

static void add_step(const struct blame *blame, struct culprit_row *row)
{
	struct gt_buffer method = {0};

	row->step = gt_culprit_step(&blame->culprit, blame->recording, &method);
	if (row->step != GT_UNKNOWN)
		gt_document_line(blame->document, "  in step %" PRId64 " of the recording, %s",
				 row->step, gt_buffer_string(&method));
	gt_buffer_finish(&method);
}

static void add_extract(const struct blame *blame, struct culprit_row *row, bool shows)
{
	const struct gt_recording *recording = blame->recording;
	struct gt_position at = blame->culprit.position;
	struct gt_buffer command = {0};

	gt_buffer_text(&command, "gputape extract ");
	gt_text_shell(&command, recording->path);
	if (gt_tape_process_count(recording->tape) > 1)
		gt_buffer_printf(&command, " --process index=%zu", recording->index);
	gt_buffer_printf(&command, " --launch %" PRIu64, at.launch);
	if (at.node != GT_NO_NODE)
		gt_buffer_printf(&command, " --node %" PRId64, gt_node_kernel(at.node));
	if (gt_node_iteration(at.node))
		gt_buffer_printf(&command, " --iteration %" PRId64, gt_node_iteration(at.node));
	gt_buffer_printf(&command, " -o launch-%" PRIu64 ".tape", at.launch);
	row->extract = take_name(blame, &command);
	if (shows)
		gt_document_line(blame->document, "  as a small test: %s",
				 text_of(blame, row->extract));
}

static void describe_mention(struct blame *blame, const struct gt_mention *mention,
			     struct mention_row *row)
{
	const struct gt_op *op = &blame->culprit.launch;
	struct gt_position at = blame->culprit.position;
	const char *noun = op->code == GT_OP_READBACK ? "read-back" : gt_op_name(op->code);
	gt_name lines[SHOWN_LINES] = {0};
	gt_name what = gt_name_printf(blame->document->catalog, "the %s before launch %" PRIu64,
				      noun, at.launch);

	read_markers_and_stack(blame);
	find_lines(blame, lines);
	*row = (struct mention_row){name_of(blame, mention->role),
				    name_of(blame, gt_op_name(op->code)), .line = lines[0],
				    .rank = GT_UNKNOWN, .position = GT_NO_POSITION};
	if (blame->culprit.name) {
		row->kernel = gt_catalog_demangle(blame->document->catalog,
						  name_of(blame, blame->culprit.name));
		row->operator_name = name_of(blame, op->launch.operator_name);
		row->position = gt_position_cells_of(at);
		what = name_position(blame, text_of(blame, row->operator_name ?: row->kernel),
				     false);
	} else if (op->code == GT_OP_GRAPH_LAUNCH) {
		what = gt_name_printf(blame->document->catalog, "a copy%s in launch %" PRIu64,
				      gt_walk_graph(&blame->culprit.walk, op->graph_launch.graph)
						      ->collective_count
					      ? ", fill or collective"
					      : " or fill",
				      at.launch);
	} else if (row->line) {
		what = gt_name_printf(blame->document->catalog, "the %s", noun);
	}
	int rank = blame->recording->catalog->processes.items[blame->recording->index].rank;

	if (mention->other_process && rank >= 0) {
		row->rank = rank;
		what = gt_name_printf(blame->document->catalog, "rank %d, %s", rank,
				      text_of(blame, what));
	}
	gt_document_line(blame->document, "  %s: %s%s%s", mention->role, text_of(blame, what),
			 row->line ? " at " : "", text_of(blame, row->line));
}

static void add_mentions(struct gt_document *document, struct gt_recording *recording,
			 const struct gt_mention *mentions)
{
	struct mention_row *rows = gt_document_rows(document, GT_MENTION_LIMIT, sizeof(*rows));
	size_t count = 0;

	for (size_t i = 0; rows && i < GT_MENTION_LIMIT && *mentions[i].role; i++) {
		struct gt_recording whose = *recording;
		struct blame blame = {.document = document, .recording = &whose};
		struct gt_error ignored;

		if (mentions[i].other_process) {
			whose.index = mentions[i].other_process - 1;
			whose.process = gt_tape_process(whose.tape, whose.index);
		}
		if (gt_culprit_find_operation(&blame.culprit, whose.process, mentions[i].index,
					      mentions[i].node, &ignored) == 0)
			describe_mention(&blame, &mentions[i], &rows[count++]);
		finish_blame(&blame);
	}
	struct gt_table table = GT_LIST(mention_columns, rows, count);

	table.key = "related";
	table.quiet = true;
	if (count)
		gt_document_add(document, table);
}

/* An address means little to the reader, and OpenCL's are made up. */
static void add_argument(const struct blame *blame, struct gt_range damaged)
{
	for (size_t i = 0; i < blame->culprit.pointers.count; i++) {
		const struct gt_pointer *pointer = &blame->culprit.pointers.items[i];

		if (pointer->address - damaged.address >= damaged.size || pointer->offset)
			continue;
		gt_document_line(blame->document, "  the memory at %#" PRIx64 " is argument %zu",
				 damaged.address, pointer->argument);
		return;
	}
}

static void describe_culprit(struct blame *blame, struct culprit_row *row, struct gt_range damaged,
			     bool verbose)
{
	struct gt_document *document = blame->document;

	row->rank = blame->recording->catalog->processes.items[blame->recording->index].rank;
	if (row->rank < 0)
		row->rank = GT_UNKNOWN;
	read_markers_and_stack(blame);
	add_heading(blame, row, verbose);
	if (!row->operator_name)
		add_argument(blame, damaged);
	size_t shown = document->lines.count;

	add_details(blame, row);
	if (!verbose)
		document->lines.count = shown;
	add_stack(blame, row, verbose);
	add_markers(blame, row);
	add_step(blame, row);
}

void gt_blame_describe(struct gt_document *document, struct gt_recording *recording,
		       const struct gt_replay_result *result, bool verbose)
{
	struct culprit_row *row =
		result->has_culprit ? gt_document_rows(document, 1, sizeof(*row)) : NULL;
	struct blame blame = {.document = document, .recording = recording};
	struct gt_error err;

	if (row && gt_culprit_find(&blame.culprit, recording->process, result->culprit, &err) < 0) {
		recording->warn("%s: %s", recording->path, err.message);
		row = NULL;
	} else if (row) {
		*row = (struct culprit_row){gt_position_cells_of(blame.culprit.position),
					    .assertion = name_of(&blame, result->assertion),
					    .step = GT_UNKNOWN, .exact = result->culprit_is_exact,
					    .launch = blame.culprit.launch};
		describe_culprit(&blame, row, result->damaged, verbose);
	}
	add_mentions(document, recording, result->mentions);
	if (row)
		add_extract(&blame, row, result->totals.launches > 1);
	gt_document_add(document, (struct gt_table){"culprit", .total_columns = culprit_columns,
						    .totals = row});
	finish_blame(&blame);
}
