#include "replay/blame.h"

#include "base/order.h"
#include "base/text.h"
#include "cli/command.h"
#include "stream/stack.h"

#include <inttypes.h>
#include <stdlib.h>

#define SHOWN_BYTES 32
#define SHOWN_POINTERS 16 /* Of one argument. */

static const char *const argument_kinds[] = {"value", "pointer", "buffer", "local", "object"};
static const char *const memory_kinds[] = {"device", "host", "shared", "image"};

/* The Python frames come first, since they are the ones that the user wrote. */
static void keep_stack(struct gt_blame *blame, const struct gt_event *call)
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
	struct gt_blame *blame = context;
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
	struct gt_open_marker *marker = gt_array_push(&blame->markers);

	if (!marker)
		return gt_fail_memory(err);
	*marker = (struct gt_open_marker){event->start, event->duration, event->name};
	return 0;
}

static int compare_markers(const void *a, const void *b)
{
	const struct gt_open_marker *left = a, *right = b;

	if (left->start != right->start)
		return gt_compare(left->start, right->start);
	return gt_compare(right->duration, left->duration);
}

bool gt_blame_find(struct gt_blame *blame, struct gt_recording *recording,
		   const struct gt_replay_result *result)
{
	struct gt_catalog *catalog = recording->catalog;
	struct gt_error err;

	*blame = (struct gt_blame){.recording = recording, .is_exact = result->culprit_is_exact};
	if (!result->has_culprit)
		return false;
	if (gt_culprit_find(&blame->culprit, recording->process, result->culprit, &err) < 0) {
		gt_cli_warning("%s: %s", recording->path, err.message);
		return false;
	}
	struct gt_query query = {.details = true,
				 .kinds = GT_KIND_BIT(GT_EVENT_MARKER) | GT_KIND_BIT(GT_EVENT_CALL),
				 .bounded = true,
				 .from = blame->culprit.launch.time,
				 .to = blame->culprit.launch.time};

	if (gt_source_read(recording->source, &query, see_event, blame, &err) < 0)
		gt_cli_warning("the markers round the launch are unknown: %s", err.message);
	gt_array_sort(&blame->markers, compare_markers);
	gt_name name = gt_catalog_demangle(catalog, gt_catalog_name(catalog, blame->culprit.name));

	blame->name = gt_catalog_text(catalog, name).bytes;
	return true;
}

void gt_blame_finish(struct gt_blame *blame)
{
	gt_culprit_finish(&blame->culprit);
	free(blame->markers.items);
	gt_buffer_finish(&blame->stack);
}

static const struct gt_argument *next_argument(const struct gt_blame *blame,
					       const struct gt_argument *previous)
{
	const struct gt_argument *next = gt_argument_next(blame->culprit.launch.tail, previous);

	return next && next->kind != GT_ARGUMENT_ATTRIBUTE ? next : NULL;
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

static void print_pointer(const struct gt_pointer *pointer, const struct gt_argument *argument,
			  FILE *out, const char *prefix)
{
	const struct gt_allocation *in = pointer->allocation;
	bool is_global = gt_allocation_is_global(in);
	char member[32] = "";

	if (argument->kind == GT_ARGUMENT_VALUE && argument->size > 8)
		snprintf(member, sizeof(member), "at byte %zu, ", pointer->offset);
	gt_cli_line(out,
		    "%s    %spoints to offset %" PRIu64 " of %" PRIu64 " bytes at %#" PRIx64
		    " (%s %s)",
		    prefix, member, pointer->address - in->address, in->size, in->address,
		    is_global ? "the variable" : memory_kinds[gt_allocation_kind(in)],
		    is_global ? in->op.global.name : "memory");
}

static void print_arguments(const struct gt_blame *blame, FILE *out, const char *prefix)
{
	const struct gt_culprit *culprit = &blame->culprit;
	struct gt_buffer text = {0};
	size_t index = 0, next = 0;

	for (const struct gt_argument *argument = NULL; (argument = next_argument(blame, argument));
	     index++) {
		size_t count = 0;

		text.size = 0;
		describe_argument(&text, argument);
		gt_cli_line(out, "%s  argument %zu: %s", prefix, index, gt_buffer_string(&text));
		for (; next < culprit->pointers.count &&
		       culprit->pointers.items[next].argument == index;
		     next++)
			if (culprit->pointers.items[next].allocation && count++ < SHOWN_POINTERS)
				print_pointer(&culprit->pointers.items[next], argument, out,
					      prefix);
		if (count > SHOWN_POINTERS)
			gt_cli_line(out, "%s    and %zu more pointers", prefix,
				    count - SHOWN_POINTERS);
	}
	gt_buffer_finish(&text);
}

static struct gt_text marker_name(const struct gt_blame *blame, size_t index)
{
	return gt_catalog_text(blame->recording->catalog, blame->markers.items[index].name);
}

void gt_blame_print(const struct gt_blame *blame, FILE *out, const char *prefix)
{
	const struct gt_culprit *culprit = &blame->culprit;
	const struct gt_op *op = &culprit->launch;
	const uint64_t *grid = op->launch.grid, *block = op->launch.block;
	char node[40] = "";

	if (culprit->position.node != GT_NO_NODE)
		snprintf(node, sizeof(node), ", node %" PRId64, culprit->position.node);
	gt_cli_line(out, "%s%s: launch %" PRIu64 "%s, %s", prefix,
		    blame->is_exact ? "culprit" : "likeliest culprit", culprit->position.launch,
		    node, blame->name);
	if (strcmp(blame->name, culprit->name) != 0)
		gt_cli_line(out, "%s  recorded name: %s", prefix, culprit->name);
	gt_cli_line(out,
		    "%s  %s [%" PRIu64 ",%" PRIu64 ",%" PRIu64 "], block [%" PRIu64 ",%" PRIu64
		    ",%" PRIu64 "], stream %" PRIu64 ", thread %" PRId64,
		    prefix, op->launch.dimensions ? "work-items" : "grid", grid[0], grid[1],
		    grid[2], block[0], block[1], block[2], op->launch.stream, op->thread);
	print_arguments(blame, out, prefix);
	for (size_t i = 0; i < blame->markers.count; i++)
		gt_cli_line(out, "%s  in marker: %s", prefix, marker_name(blame, i).bytes);
	for (size_t at = 0; at < blame->stack.size;) {
		const char *frame = blame->stack.data + at;
		const char *end = memchr(frame, '\n', blame->stack.size - at);
		size_t length = end ? (size_t)(end - frame) : blame->stack.size - at;

		gt_cli_line(out, "%s  called from: %.*s", prefix, (int)length, frame);
		at += length + 1;
	}
}

static void add_text(struct gt_buffer *out, const char *key, const char *text)
{
	gt_buffer_printf(out, ", \"%s\": ", key);
	gt_text_json(out, text, strlen(text));
}

static void add_triple(struct gt_buffer *out, const char *key, const uint64_t *values)
{
	gt_buffer_printf(out, ", \"%s\": [%" PRIu64 ", %" PRIu64 ", %" PRIu64 "]", key, values[0],
			 values[1], values[2]);
}

static void add_pointers(const struct gt_blame *blame, struct gt_buffer *out)
{
	const char *separator = "";

	gt_buffer_text(out, ", \"allocations\": [");
	for (size_t i = 0; i < blame->culprit.pointers.count; i++) {
		const struct gt_pointer *pointer = &blame->culprit.pointers.items[i];
		const struct gt_allocation *in = pointer->allocation;

		if (!in)
			continue;
		gt_buffer_printf(out,
				 "%s{\"argument\": %zu, \"at_byte\": %zu, \"address\": \"%#" PRIx64
				 "\", \"size\": %" PRIu64 ", \"offset\": %" PRIu64,
				 separator, pointer->argument, pointer->offset, in->address,
				 in->size, pointer->address - in->address);
		add_text(out, "kind", memory_kinds[gt_allocation_kind(in)]);
		if (gt_allocation_is_global(in))
			add_text(out, "variable", in->op.global.name);
		gt_buffer_byte(out, '}');
		separator = ", ";
	}
	gt_buffer_byte(out, ']');
}

void gt_blame_json(const struct gt_blame *blame, struct gt_buffer *out)
{
	const struct gt_culprit *culprit = &blame->culprit;
	const char *separator = "";

	gt_buffer_printf(out, "{\"launch\": %" PRIu64, culprit->position.launch);
	if (culprit->position.node != GT_NO_NODE)
		gt_buffer_printf(out, ", \"node\": %" PRId64, culprit->position.node);
	add_text(out, "kernel", blame->name);
	add_text(out, "recorded_name", culprit->name);
	gt_buffer_printf(out, ", \"exact\": %s, \"thread\": %" PRId64,
			 blame->is_exact ? "true" : "false", culprit->launch.thread);
	add_triple(out, "grid", culprit->launch.launch.grid);
	add_triple(out, "block", culprit->launch.launch.block);
	gt_buffer_text(out, ", \"arguments\": [");
	for (const struct gt_argument *argument = NULL;
	     (argument = next_argument(blame, argument));) {
		gt_buffer_printf(out, "%s{\"kind\": \"%s\", \"bytes\": \"", separator,
				 argument_kinds[argument->kind]);
		add_hex(out, argument, SIZE_MAX);
		gt_buffer_text(out, "\"}");
		separator = ", ";
	}
	gt_buffer_byte(out, ']');
	add_pointers(blame, out);
	gt_buffer_text(out, ", \"markers\": [");
	for (size_t i = 0; i < blame->markers.count; i++) {
		gt_buffer_text(out, i ? ", " : "");
		gt_text_json(out, marker_name(blame, i).bytes, marker_name(blame, i).size);
	}
	gt_buffer_byte(out, ']');
	if (blame->stack.size) {
		gt_buffer_text(out, ", \"stack\": ");
		gt_text_json(out, blame->stack.data, blame->stack.size);
	}
	gt_buffer_byte(out, '}');
}

void gt_describe_difference(struct gt_buffer *out, const struct gt_difference *difference)
{
	gt_buffer_printf(out,
			 "the first is read-back %" PRIu64 ", of %" PRIu64 " bytes at %#" PRIx64,
			 difference->number, difference->size, difference->range.address);
	if (difference->offset_is_exact || difference->offset)
		gt_buffer_printf(out, ", %s byte %" PRIu64,
				 difference->offset_is_exact ? "from" : "somewhere after",
				 difference->offset);
}
