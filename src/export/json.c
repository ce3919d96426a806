/* Chrome's trace event format, in PyTorch's dialect: one event a line. */
#include "export/timeline.h"
#include "export/values.h"

#include <inttypes.h>
#include <stdlib.h>

/* A trace may have millions of names that come once each. */
#define MOST_REMEMBERED_BYTES (8 << 20)

struct json {
	struct gt_catalog *catalog;
	struct gt_buffer *out;
	gt_name launch_arrow;
	bool any_event;
	/* Kernel names are long and repeat, so each is escaped once. */
	struct gt_arena arena;
	GT_ARRAY(struct gt_text) quoted;
	size_t remembered_bytes;
};

static void put_name(struct json *json, gt_name name)
{
	size_t first = json->out->size;

	if (name < json->quoted.count && json->quoted.items[name].bytes) {
		gt_buffer_append(json->out, json->quoted.items[name].bytes,
				 json->quoted.items[name].size);
		return;
	}
	gt_export_json_name(json->out, json->catalog, name);
	if (json->remembered_bytes > MOST_REMEMBERED_BYTES || json->out->failed)
		return;
	struct gt_text *quoted = gt_array_reach(&json->quoted, name);

	if (quoted) {
		quoted->size = json->out->size - first;
		json->remembered_bytes += quoted->size;
		quoted->bytes = gt_arena_copy(&json->arena, json->out->data + first, quoted->size);
	}
}

/* Microseconds, with every nanosecond. */
static void put_time(struct gt_buffer *out, int64_t ns)
{
	int fraction = (int)(ns % 1000);

	gt_buffer_int(out, ns / 1000);
	if (fraction)
		gt_buffer_append(out,
				 (char[]){'.', (char)('0' + fraction / 100),
					  (char)('0' + fraction / 10 % 10),
					  (char)('0' + fraction % 10)},
				 4);
}

static void open_event(struct json *json, char phase, int64_t pid, int64_t tid)
{
	if (json->any_event)
		gt_buffer_byte(json->out, ',');
	json->any_event = true;
	gt_buffer_text(json->out, "\n{\"ph\":\"");
	gt_buffer_byte(json->out, phase);
	gt_buffer_text(json->out, "\",\"pid\":");
	gt_buffer_int(json->out, pid);
	gt_buffer_text(json->out, ",\"tid\":");
	gt_buffer_int(json->out, tid);
}

static void put_heading(struct json *json, gt_name category, gt_name name, int64_t time)
{
	gt_buffer_text(json->out, ",\"cat\":");
	put_name(json, category);
	gt_buffer_text(json->out, ",\"name\":");
	put_name(json, name);
	gt_buffer_text(json->out, ",\"ts\":");
	put_time(json->out, time);
}

static void write_process(void *context, const struct gt_timeline_process *process)
{
	struct json *json = context;

	open_event(json, 'M', process->pid, process->pid);
	gt_buffer_text(json->out, ",\"name\":\"process_name\",\"args\":{\"name\":");
	put_name(json, process->title);
	gt_buffer_printf(json->out, ",\"owner_pid\":%" PRId64 "%s", process->pid,
			 process->fact_count ? "," : "");
	gt_export_json_members(json->out, json->catalog, process->facts, process->fact_count);
	gt_buffer_text(json->out, "}}");
}

static void write_lane(void *context, const struct gt_lane *lane)
{
	struct json *json = context;

	if (!lane->title)
		return;
	open_event(json, 'M', lane->pid, lane->tid);
	gt_buffer_text(json->out, ",\"name\":\"thread_name\",\"args\":{\"name\":");
	put_name(json, lane->title);
	gt_buffer_text(json->out, "}}");
}

static void write_arrow(void *context, const struct gt_arrow_point *point)
{
	struct json *json = context;

	open_event(json, (char)point->phase, point->lane->pid, point->lane->tid);
	put_heading(json, point->category, point->name, point->time);
	gt_buffer_text(json->out, ",\"id\":");
	gt_buffer_uint(json->out, point->arrow);
	gt_buffer_text(json->out, point->phase == GT_ARROW_END ? ",\"bp\":\"e\"}" : "}");
}

static void write_launch_arrows(struct json *json, const struct gt_slice *slice)
{
	struct gt_arrow_point point = {.lane = slice->lane,
				       .time = slice->event->start,
				       .arrow = slice->links->arrow,
				       .phase = GT_ARROW_END,
				       .name = json->launch_arrow,
				       .category = json->launch_arrow};

	if (slice->links->order == GT_LAUNCH_CALL_FIRST)
		write_arrow(json, &point);
	point.phase = GT_ARROW_START;
	for (uint64_t i = 0; i < slice->links->arrows; i++) {
		point.arrow = slice->links->first_arrow + i;
		write_arrow(json, &point);
	}
}

static void write_slice(void *context, const struct gt_slice *slice)
{
	struct json *json = context;

	open_event(json, slice->instant ? 'i' : 'X', slice->lane->pid, slice->lane->tid);
	put_heading(json, slice->category, slice->name, slice->event->start);
	if (slice->instant) {
		gt_buffer_text(json->out, ",\"s\":\"t\"");
	} else {
		gt_buffer_text(json->out, ",\"dur\":");
		put_time(json->out, slice->event->duration);
	}
	if (slice->arg_count) {
		gt_buffer_text(json->out, ",\"args\":{");
		gt_export_json_members(json->out, json->catalog, slice->args, slice->arg_count);
		gt_buffer_byte(json->out, '}');
	}
	gt_buffer_byte(json->out, '}');
	write_launch_arrows(json, slice);
}

static void write_counter(void *context, const struct gt_counter_point *point)
{
	struct json *json = context;

	open_event(json, 'C', point->pid, point->pid);
	put_heading(json, 0, point->name, point->time);
	gt_buffer_text(json->out, ",\"args\":{\"value\":");
	gt_export_double(json->out, point->value);
	gt_buffer_text(json->out, "}}");
}

static int write_json(const struct gt_export *export, struct gt_error *err)
{
	static const struct gt_timeline_writer writer = {
		.process = write_process,
		.lane = write_lane,
		.begin = write_slice,
		.arrow = write_arrow,
		.counter = write_counter,
	};
	struct gt_catalog *catalog = export->source->catalog;
	struct json json = {.catalog = catalog,
			    .out = &export->output->pending,
			    .launch_arrow = gt_catalog_name(catalog, GT_LAUNCH_ARROW)};

	gt_buffer_text(json.out, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[");
	int status = gt_timeline_write(export, &writer, &json, err);

	gt_buffer_text(json.out, "\n]}\n");
	gt_arena_finish(&json.arena);
	free(json.quoted.items);
	return status;
}

const struct gt_export_format gt_export_format_json = {
	.name = "json",
	.extensions = (const char *const[]){".json", NULL},
	.write = write_json,
};
