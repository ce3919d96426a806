#include "base/text.h"
#include "command/info/facts.h"
#include "export/ordered.h"
#include "export/values.h"
#include "import/tape_arguments.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

struct listing {
	const struct gt_info *info;
	struct gt_catalog *catalog;
	bool json;
	bool is_first;
	struct gt_buffer line;
	struct gt_buffer value;
};

/* Adds `value` under a key, and empties it. In JSON it is a number or an array unless `is_text`. */
static void add_member(struct listing *list, const char *key, bool is_text)
{
	gt_buffer_printf(&list->line, list->json ? ", \"%s\": " : " %s=", key);
	if (!list->json)
		gt_text_terminal(&list->line, list->value.data, list->value.size);
	else if (is_text)
		gt_text_json(&list->line, list->value.data, list->value.size);
	else
		gt_buffer_append(&list->line, list->value.data, list->value.size);
	list->value.size = 0;
}

static void add_number(struct listing *list, const char *key, int64_t value)
{
	gt_buffer_int(&list->value, value);
	add_member(list, key, false);
}

static void add_count(struct listing *list, const char *key, uint64_t value)
{
	if (!value)
		return;
	gt_buffer_uint(&list->value, value);
	add_member(list, key, false);
}

static void add_text(struct listing *list, const char *key, const char *text)
{
	if (!*text)
		return;
	gt_buffer_text(&list->value, text);
	add_member(list, key, true);
}

static void add_shape(struct listing *list, const char *key, const uint32_t *sizes)
{
	if (!(sizes[0] | sizes[1] | sizes[2]))
		return;
	gt_buffer_printf(&list->value, "[%u,%u,%u]", sizes[0], sizes[1], sizes[2]);
	add_member(list, key, false);
}

static void add_fields(struct listing *list, const struct gt_event *event)
{
	add_text(list, "category", gt_catalog_text(list->catalog, event->category).bytes);
	if (event->flags & GT_EVENT_ON_DEVICE || gt_event_is_gpu_work(event) || event->device)
		add_number(list, "device", event->device);
	if (gt_event_is_gpu_work(event) || event->stream)
		add_number(list, "stream", event->stream);
	add_count(list, "correlation", event->correlation);
	add_text(list, "direction", event->direction ? gt_direction_name(event->direction) : "");
	add_count(list, "bytes", event->bytes);
	if (event->kind == GT_EVENT_COUNTER) {
		gt_export_double(&list->value, event->value);
		add_member(list, "value", !isfinite(event->value));
	} else {
		add_count(list, "count", event->count);
	}
	add_shape(list, "grid", event->grid);
	add_shape(list, "block", event->block);
	gt_event_flags_text(&list->value,
			    event->flags & ~(GT_EVENT_ON_DEVICE | GT_EVENT_HAS_LAUNCH));
	if (list->value.size)
		add_member(list, "flags", true);
}

static void add_name_and_arguments(struct listing *list, const struct gt_event *event)
{
	struct gt_text name =
		gt_catalog_text(list->catalog, gt_catalog_demangle(list->catalog, event->name));

	if (list->json) {
		gt_buffer_text(&list->line, "\"name\": ");
		gt_text_json(&list->line, name.bytes, name.size);
		gt_buffer_text(&list->line, ", \"args\": {");
		gt_export_json_members(&list->line, list->catalog, event->args, event->arg_count);
		gt_buffer_byte(&list->line, '}');
		return;
	}
	gt_buffer_append(&list->value, name.bytes, name.size);
	for (uint32_t i = 0; i < event->arg_count; i++) {
		gt_buffer_printf(&list->value, "%s%s=", i ? ", " : "(",
				 gt_catalog_text(list->catalog, event->args[i].key).bytes);
		gt_export_value(&list->value, &event->args[i]);
	}
	gt_buffer_text(&list->value, event->arg_count ? ")" : "");
	gt_text_terminal(&list->line, list->value.data, list->value.size);
	list->value.size = 0;
}

static int print_line(struct listing *list, const char *kind, const struct gt_event *event,
		      struct gt_error *err)
{
	list->line.size = 0;
	if (list->json)
		gt_buffer_printf(&list->line,
				 "%s\n  {\"start_ns\": %" PRId64 ", \"duration_ns\": %" PRId64
				 ", \"process\": %u, \"thread\": %" PRId64 ", \"kind\": \"%s\", ",
				 list->is_first ? "" : ",", event->start, event->duration,
				 event->process, event->thread, kind);
	else
		gt_buffer_printf(&list->line, "%15" PRId64 " %12" PRId64 " %7u %8" PRId64 "  %-11s",
				 (int64_t)((uint64_t)event->start - (uint64_t)list->info->start),
				 event->duration, event->process, event->thread, kind);
	add_name_and_arguments(list, event);
	add_fields(list, event);
	gt_buffer_byte(&list->line, list->json ? '}' : '\n');
	list->is_first = false;
	if (list->line.failed || list->value.failed || list->catalog->failed)
		return gt_fail_memory(err);
	fwrite(list->line.data, 1, list->line.size, stdout);
	return 0;
}

static int print_events(struct listing *list, struct gt_error *err)
{
	struct gt_ordered *ordered = gt_ordered_create(list->info->source, err);
	struct gt_linked_event *next;
	int status = ordered ? 0 : -1;

	while (status == 0 && !ferror(stdout) &&
	       (status = gt_ordered_next(ordered, &next, err)) > 0)
		status = print_line(list, gt_event_kind_name(next->event.kind), &next->event, err);
	gt_ordered_destroy(ordered);
	return status;
}

static int print_operation(struct listing *list, struct gt_tape_arguments *arguments,
			   uint32_t index, const struct gt_record *record, struct gt_error *err)
{
	struct gt_tape_process *process = gt_tape_process(list->info->tape, index);
	const struct gt_layout *layout = gt_tape_layout(process, record->head.type);
	struct gt_event event = {
		.start = record->start,
		.duration = (int64_t)((uint64_t)record->end - (uint64_t)record->start),
		.process = index,
		.name = gt_catalog_name(list->catalog, layout->name),
		.category = gt_catalog_name(list->catalog, layout->category),
	};

	for (size_t i = 0; i < layout->field_count; i++)
		if (layout->fields[i].role == GT_ROLE_THREAD)
			event.thread = (int64_t)record->fields[i];
	arguments->keys.count = 0;
	gt_tape_fill_arguments(
		arguments, process, layout, gt_tape_add_keys(arguments, layout), record->fields,
		(struct gt_text){gt_record_tail(record), record->head.tail_size}, &event);
	return print_line(list, "operation", &event, err);
}

static int print_operations(struct listing *list, uint32_t index, struct gt_error *err)
{
	struct gt_tape_arguments *arguments = calloc(1, sizeof(*arguments));

	if (!arguments)
		return gt_fail_memory(err);
	struct gt_tape_cursor *cursor =
		gt_tape_operations(gt_tape_process(list->info->tape, index), err);
	const struct gt_record *record;
	int status = cursor ? 0 : -1;

	arguments->catalog = list->catalog;
	while (status == 0 && !ferror(stdout) &&
	       (status = gt_tape_cursor_next(cursor, &record, err)) > 0)
		status = print_operation(list, arguments, index, record, err);
	gt_tape_cursor_close(cursor);
	gt_tape_arguments_finish(arguments);
	free(arguments);
	return status;
}

int gt_info_print_events(const struct gt_info *info, bool json, struct gt_error *err)
{
	struct listing list = {
		.info = info, .catalog = info->source->catalog, .json = json, .is_first = true};

	if (json)
		fputs(",\n \"events\": [", stdout);
	else
		printf("\n%15s %12s %7s %8s  %-11s%s\n", "start (ns)", "length (ns)", "process",
		       "thread", "kind", "name");
	int status = print_events(&list, err);

	for (uint32_t i = 0; status == 0 && i < info->processes.count; i++)
		if (info->processes.items[i].operations)
			status = print_operations(&list, i, err);
	if (json)
		putchar(']');
	gt_buffer_finish(&list.line);
	gt_buffer_finish(&list.value);
	return status;
}
