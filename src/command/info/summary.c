#include "base/text.h"
#include "command/info/facts.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* A system trace has thousands, and the JSON has them all. */
#define FOREIGN_PROCESSES_SHOWN 32

static void add_row(struct gt_buffer *out, int indent, const char *label, const char *format, ...)
	GT_PRINTF(4, 5);

static void add_row(struct gt_buffer *out, int indent, const char *label, const char *format, ...)
{
	enum {
		VALUE_COLUMN = 17
	};
	size_t line = out->size;
	va_list arguments;
	char *value;

	va_start(arguments, format);
	int size = vasprintf(&value, format, arguments);
	va_end(arguments);
	if (size < 0) {
		out->failed = true;
		return;
	}
	gt_buffer_printf(out, "%*s", indent, "");
	gt_text_terminal(out, label, strlen(label));
	gt_buffer_printf(out, ":%*s",
			 (int)GT_MAX(VALUE_COLUMN - 1 - (int64_t)(out->size - line), 1), "");
	gt_text_terminal(out, value, (size_t)size);
	gt_buffer_byte(out, '\n');
	free(value);
}

static void add_tape_rows(struct gt_buffer *out, const struct gt_tape_process *process)
{
	const char *key, *text;
	enum gt_note_kind kind;

	for (size_t i = 0; gt_tape_property_at(process, i, &key, &text); i++)
		add_row(out, 2, key, "%s", text);
	for (size_t i = 0; (text = gt_tape_note(process, i, &kind)); i++)
		if (kind == GT_NOTE_UNREPLAYABLE)
			add_row(out, 2, "cannot replay", "%s", text);
}

static void add_foreign_rows(struct gt_buffer *out, const struct gt_catalog *catalog,
			     const struct gt_process *process)
{
	add_row(out, 2, "pid", "%" PRId64, process->pid);
	if (process->name)
		add_row(out, 2, "name", "%s", gt_catalog_text(catalog, process->name).bytes);
	if (process->command)
		add_row(out, 2, "command", "%s", gt_catalog_text(catalog, process->command).bytes);
	if (process->host)
		add_row(out, 2, "host", "%s", gt_catalog_text(catalog, process->host).bytes);
	if (process->rank >= 0)
		add_row(out, 2, "rank", "%d", process->rank);
}

static void add_process(struct gt_buffer *out, const struct gt_info *info, size_t index)
{
	const struct gt_process *process = &info->source->catalog->processes.items[index];
	const struct gt_process_facts *facts = &info->processes.items[index];

	gt_buffer_printf(out, "\nProcess %zu\n", index);
	if (facts->tape_process) {
		add_tape_rows(out, facts->tape_process);
		add_row(out, 2, "ending", "%s", facts->ending);
	} else {
		add_foreign_rows(out, info->source->catalog, process);
	}
	add_row(out, 2, "events", "%" PRIu64, facts->events);
	if (process->lost)
		add_row(out, 2, "lost", "%" PRIu64, process->lost);
	if (facts->operations)
		add_row(out, 2, "operations", "%" PRIu64, facts->operations);
	if (facts->blobs)
		add_row(out, 2, "code and data", "%s in %" PRIu64 " blob%s, stored as %s",
			gt_label_bytes(facts->blob_bytes).text, facts->blobs,
			facts->blobs == 1 ? "" : "s",
			gt_label_bytes(facts->blob_bytes_stored).text);
}

void gt_info_text(const struct gt_info *info, struct gt_buffer *out)
{
	const struct gt_catalog *catalog = info->source->catalog;
	size_t count = info->processes.count;
	size_t shown = info->tape ? count : GT_MIN(count, FOREIGN_PROCESSES_SHOWN);

	add_row(out, 0, "File", "%s", info->path);
	if (info->tape)
		add_row(out, 0, "Format", "tape, version %d, %s", GT_TAPE_VERSION,
			gt_label_bytes(info->tape_bytes).text);
	else
		add_row(out, 0, "Format", "%s", info->format);
	add_row(out, 0, "Complete", "%s%s%s",
		gt_catalog_complete(catalog) ? "yes" : "no, it is incomplete",
		info->live ? "; it is still being written" : "",
		info->needs_repair ? "; 'gputape repair' makes a clean tape of it" : "");
	if (gt_catalog_lost(catalog))
		add_row(out, 0, "Lost records", "%" PRIu64, gt_catalog_lost(catalog));
	add_row(out, 0, "Processes", "%zu", count);
	add_row(out, 0, "Events", "%" PRIu64 " over %s", info->events,
		gt_label_duration(info->end - info->start).text);
	for (int kind = 0; kind < GT_EVENT_KINDS; kind++)
		if (info->events_by_kind[kind])
			add_row(out, 2, gt_event_kind_name(kind), "%" PRIu64,
				info->events_by_kind[kind]);
	if (info->tape && gt_tape_run(info->tape)->properties.count) {
		gt_buffer_text(out, "\nRun\n");
		add_tape_rows(out, gt_tape_run(info->tape));
	}
	for (size_t i = 0; i < shown; i++)
		add_process(out, info, i);
	if (shown < count)
		gt_buffer_printf(out, "\nAnd %zu more processes, which --json lists.\n",
				 count - shown);
}

static void add_string(struct gt_buffer *out, const char *before, const char *text)
{
	gt_buffer_text(out, before);
	gt_text_json(out, text, strlen(text));
}

static void add_properties(struct gt_buffer *out, const struct gt_tape_process *process)
{
	const char *key, *value;

	gt_buffer_text(out, ", \"properties\": {");
	for (size_t i = 0; gt_tape_property_at(process, i, &key, &value); i++) {
		add_string(out, i ? ", " : "", key);
		add_string(out, ": ", value);
	}
	gt_buffer_byte(out, '}');
}

static void add_tape_members(struct gt_buffer *out, const struct gt_process_facts *facts)
{
	const char *separator = "", *text;
	enum gt_note_kind kind;

	add_string(out, ", \"ending\": ", facts->ending);
	gt_buffer_printf(out,
			 ", \"operations\": %" PRIu64 ", \"blobs\": {\"count\": %" PRIu64
			 ", \"bytes\": %" PRIu64 ", \"stored_bytes\": %" PRIu64 "}",
			 facts->operations, facts->blobs, facts->blob_bytes,
			 facts->blob_bytes_stored);
	add_properties(out, facts->tape_process);
	gt_buffer_text(out, ", \"unreplayable\": [");
	for (size_t i = 0; (text = gt_tape_note(facts->tape_process, i, &kind)); i++)
		if (kind == GT_NOTE_UNREPLAYABLE) {
			add_string(out, separator, text);
			separator = ", ";
		}
	gt_buffer_byte(out, ']');
}

static const char *boolean(bool value)
{
	return value ? "true" : "false";
}

static void add_process_object(struct gt_buffer *out, const struct gt_info *info, size_t index)
{
	const struct gt_catalog *catalog = info->source->catalog;
	const struct gt_process *process = &catalog->processes.items[index];
	const struct gt_process_facts *facts = &info->processes.items[index];

	gt_buffer_printf(out, "%s\n  {\"pid\": %" PRId64, index ? "," : "", process->pid);
	add_string(out, ", \"name\": ", gt_catalog_text(catalog, process->name).bytes);
	add_string(out, ", \"command\": ", gt_catalog_text(catalog, process->command).bytes);
	add_string(out, ", \"host\": ", gt_catalog_text(catalog, process->host).bytes);
	if (process->rank >= 0)
		gt_buffer_printf(out, ", \"rank\": %d", process->rank);
	else
		gt_buffer_text(out, ", \"rank\": null");
	gt_buffer_printf(out, ", \"complete\": %s, \"lost\": %" PRIu64 ", \"events\": %" PRIu64,
			 boolean(!process->incomplete && !process->lost), process->lost,
			 facts->events);
	if (facts->tape_process)
		add_tape_members(out, facts);
	gt_buffer_byte(out, '}');
}

void gt_info_json(const struct gt_info *info, struct gt_buffer *out)
{
	const struct gt_catalog *catalog = info->source->catalog;

	add_string(out, "\"file\": ", info->path);
	add_string(out, ", \"format\": ", info->format);
	gt_buffer_printf(out, ", \"complete\": %s, \"lost\": %" PRIu64,
			 boolean(gt_catalog_complete(catalog)), gt_catalog_lost(catalog));
	if (info->tape) {
		gt_buffer_printf(out,
				 ",\n \"version\": %d, \"bytes\": %" PRIu64
				 ", \"live\": %s, \"needs_repair\": %s",
				 GT_TAPE_VERSION, info->tape_bytes, boolean(info->live),
				 boolean(info->needs_repair));
		add_properties(out, gt_tape_run(info->tape));
	}
	gt_buffer_printf(out,
			 ",\n \"start_ns\": %" PRId64 ", \"end_ns\": %" PRId64
			 ", \"event_count\": %" PRIu64 ",\n \"by_kind\": {",
			 info->start, info->end, info->events);
	for (int kind = 0; kind < GT_EVENT_KINDS; kind++)
		gt_buffer_printf(out, "%s\"%s\": %" PRIu64, kind ? ", " : "",
				 gt_event_kind_name(kind), info->events_by_kind[kind]);
	gt_buffer_text(out, "},\n \"processes\": [");
	for (size_t i = 0; i < info->processes.count; i++)
		add_process_object(out, info, i);
	gt_buffer_text(out, "],\n \"warnings\": [");
	for (size_t i = 0; i < catalog->warnings.count; i++)
		add_string(out, i ? ", " : "",
			   gt_catalog_text(catalog, catalog->warnings.items[i]).bytes);
	gt_buffer_byte(out, ']');
}
