/* Turns the planes of a file into events. */
#include "import/xplane/xplane.h"

#include "import/format.h"

#include <inttypes.h>
#include <math.h>

/* clang-format off */
enum { EVENT_TYPE = 1, EVENT_OFFSET = 2, EVENT_DURATION = 3, EVENT_STAT = 4, EVENT_OCCURRENCES = 5 };
/* clang-format on */

#define PS_PER_NS 1000
/* The key of the process that wrote the file. Planes that name no process are its own. */
#define MAIN_PROCESS INT64_MIN

struct xplane_reader {
	struct gt_import *import;
	struct gt_conventions conventions;
	struct gt_wire_stream ahead;
	struct gt_wire_stream behind;
	int64_t main_pid;
	int64_t profile_start;
	uint64_t totals; /* Events that sum up others, and have no time. */

	struct gt_xplane plane;
	int64_t pid;
	gt_name device_name;
	bool on_device;
	struct gt_xla_device device;
};

/* To the nearest, with ties to even, as every importer rounds. */
static int64_t nanoseconds(uint64_t bits)
{
	int64_t ps = (int64_t)bits;
	int64_t whole = ps / PS_PER_NS - (ps % PS_PER_NS < 0);
	uint64_t rest = bits - (uint64_t)whole * PS_PER_NS;

	return whole + (rest + (whole & 1) > PS_PER_NS / 2);
}

static void add_arg(struct xplane_reader *reader, const struct gt_xstat *stat)
{
	struct gt_arg arg = {stat->name, GT_ARG_TEXT, .text = stat->text};
	struct gt_buffer *text = &reader->conventions.text;
	double real = gt_wire_double(stat->number);

	if (stat->form == GT_XSTAT_INT) {
		arg = (struct gt_arg){stat->name, GT_ARG_INT, .integer = (int64_t)stat->number};
	} else if (stat->form == GT_XSTAT_UINT) {
		arg = (struct gt_arg){stat->name, GT_ARG_UINT, .unsigned_integer = stat->number};
	} else if (stat->form == GT_XSTAT_DOUBLE) {
		text->size = 0;
		gt_buffer_printf(text, "%.15g", real);
		arg.type = isfinite(real) ? GT_ARG_JSON : GT_ARG_TEXT;
		arg.text = gt_span(gt_buffer_string(text));
	} else if (stat->form != GT_XSTAT_TEXT) {
		return;
	}
	if (stat->name)
		gt_import_arg(reader->import, arg);
}

static void add_shared_args(struct xplane_reader *reader, const struct gt_xevent_type *type)
{
	struct gt_text packed = gt_names_get(&reader->plane.packed, type->packed_stats);

	if (type->display_name && type->display_name != type->name)
		gt_import_text_arg(reader->import, "long_name",
				   gt_catalog_text(reader->import->catalog, type->name));
	for (struct gt_xstat stat; gt_xplane_next_stat(&reader->plane, &packed, &stat);)
		add_arg(reader, &stat);
}

/* NULL for an event that names no known type. The id comes first unless it is 0. */
static const struct gt_xevent_type *type_of(const struct gt_xplane *plane, struct gt_text message)
{
	struct gt_wire_field field;
	uint64_t id = 0;

	while (!id && gt_wire_field(&message, &field))
		id = field.number == EVENT_TYPE ? field.value : 0;

	uint64_t position = gt_map_get(&plane->type_by_id, id, 0);

	return position ? &plane->types.items[position - 1] : NULL;
}

/* `event` has its process and thread, and starts with its line. */
static int read_event(struct xplane_reader *reader, struct gt_text message, enum gt_xla_row row,
		      struct gt_event event)
{
	static const struct gt_xevent_type nameless;
	struct gt_import *import = reader->import;
	const struct gt_xevent_type *type = type_of(&reader->plane, message);
	bool details = import->query->details;
	bool is_total = false;
	int64_t offset = 0;

	type = type ? type : &nameless;

	struct gt_xla_stats stats = type->stats;

	if (details)
		add_shared_args(reader, type);
	for (struct gt_wire_field field; gt_wire_field(&message, &field);) {
		if (field.number == EVENT_STAT) {
			struct gt_xstat stat = gt_xplane_stat(&reader->plane, field.bytes, details);

			if (stat.meaning)
				gt_xla_add_stat(&stats, stat.meaning, stat.number, stat.text);
			if (details)
				add_arg(reader, &stat);
		} else if (field.number == EVENT_OFFSET) {
			offset = nanoseconds(field.value);
		} else if (field.number == EVENT_DURATION) {
			event.duration = nanoseconds(field.value);
		} else {
			is_total |= field.number == EVENT_OCCURRENCES;
		}
	}
	if (GT_UNLIKELY(message.size || is_total)) {
		import->packed_args.size = 0;
		*(message.size ? &import->facts.lost : &reader->totals) += 1;
		if (message.size)
			gt_import_damage(import, "some events are damaged, and were left out");
		return 0;
	}
	if (__builtin_add_overflow(event.start, offset, &event.start))
		event.start = INT64_MIN;
	event.name = type->display_name ? type->display_name : type->name;
	if (reader->on_device) {
		gt_xla_device_event(&reader->conventions, &stats, &reader->device, row,
				    event.thread, &event);
		event.thread = 0;
	} else {
		gt_xla_host_event(&reader->conventions, &stats, &event);
	}
	gt_conventions_apply_name(&reader->conventions, &event);
	return gt_import_emit(import, &event);
}

static uint32_t process_of_plane(struct xplane_reader *reader)
{
	if (reader->pid && reader->pid != reader->main_pid)
		return gt_import_process(reader->import, reader->pid);

	uint32_t process = gt_import_process(reader->import, MAIN_PROCESS);

	gt_import_process_at(reader->import, process)->pid = reader->main_pid;
	return process;
}

static int read_line(struct xplane_reader *reader, const struct gt_xline *line,
		     struct gt_wire_message message)
{
	struct gt_import *import = reader->import;
	gt_name name = line->display_name ? line->display_name : line->name;
	enum gt_xla_row row =
		gt_xla_row_named(gt_catalog_text(import->catalog, line->name ? line->name : name));
	/* A thread's id may be a hash of 64 bits, of which XLA's own JSON keeps as many. */
	struct gt_event first = {.start = line->start,
				 .kind = GT_EVENT_FUNCTION,
				 .process = process_of_plane(reader),
				 .thread = (uint32_t)line->id};

	if (reader->on_device) {
		gt_import_name_device(import, first.process, reader->device.number,
				      reader->device_name);
		gt_import_name_stream(import, first.process, reader->device.number,
				      reader->device.first_stream + first.thread, name);
	} else {
		gt_import_name_thread(import, first.process, first.thread, name);
	}
	for (struct gt_wire_field field; gt_wire_stream_field(&reader->behind, &message, &field);) {
		if (field.number != GT_XLINE_EVENT)
			continue;

		struct gt_text event = gt_wire_stream_bytes(&reader->behind, &field);

		if (!reader->behind.fault && read_event(reader, event, row, first) < 0)
			return -1;
	}
	return 0;
}

static void read_plane_stats(struct xplane_reader *reader)
{
	struct gt_import *import = reader->import;
	struct gt_text packed = {reader->plane.own_stats.data, reader->plane.own_stats.size};

	reader->pid = reader->device_name = 0;
	for (struct gt_xstat stat; gt_xplane_next_stat(&reader->plane, &packed, &stat);) {
		struct gt_text name = gt_catalog_text(import->catalog, stat.name);

		if (gt_span_is(name, "process_id"))
			reader->pid = (int32_t)stat.number;
		else if (gt_span_is(name, "profile_start_time") && !reader->profile_start)
			reader->profile_start = (int64_t)stat.number;
		else if (gt_span_is(name, "gpu_device_name") ||
			 gt_span_is(name, "device_type_string"))
			reader->device_name = gt_import_name(import, stat.text);
		else if (gt_span_is(name, "dropped_traces") &&
			 (stat.number || (stat.text.size && !gt_span_is(stat.text, "0"))))
			gt_import_damage(
				import,
				"the profiler dropped traces of %.100s; profile fewer steps",
				gt_catalog_text(import->catalog, reader->plane.name).bytes);
	}
	reader->main_pid = reader->main_pid ? reader->main_pid : reader->pid;
}

static int read_events(struct xplane_reader *reader, struct gt_wire_message message)
{
	const struct gt_xplane *plane = &reader->plane;
	struct gt_text name = gt_catalog_text(reader->import->catalog, plane->name);
	size_t line = 0;

	reader->on_device = gt_span_has(name, "/device:");
	reader->device = gt_xla_device_named(name);
	for (struct gt_wire_field field;
	     line < plane->lines.count && gt_wire_stream_field(&reader->behind, &message, &field);)
		if (field.number == GT_XPLANE_LINE &&
		    read_line(reader, &plane->lines.items[line++],
			      gt_wire_enter(&reader->behind, &message)) < 0)
			return -1;
	return reader->behind.fault == GT_WIRE_FAILED ? -1 : 0;
}

static int read_plane(struct xplane_reader *reader, struct gt_wire_message message)
{
	struct gt_import *import = reader->import;
	int status = 0;

	reader->plane = (struct gt_xplane){.import = import};
	gt_xplane_read_tables(&reader->plane, &reader->ahead, message.end);
	if (import->catalog->failed) {
		status = gt_fail_memory(import->err);
	} else if (reader->ahead.fault) {
		import->facts.lost += reader->plane.events;
	} else {
		read_plane_stats(reader);
		status = reader->plane.events ? read_events(reader, message) : 0;
	}
	gt_xplane_finish(&reader->plane);
	return status;
}

static int end_import(struct xplane_reader *reader)
{
	struct gt_import *import = reader->import;
	const struct gt_window *ahead = reader->ahead.window;
	const char *cause = ahead->ended ? ahead->source->damage : NULL;

	if (reader->ahead.fault == GT_WIRE_FAILED)
		return -1;
	if (!cause && (reader->ahead.fault || reader->behind.fault))
		cause = reader->ahead.fault == GT_WIRE_DAMAGED ? "the file is damaged"
							       : "the file is cut off";
	if (cause)
		gt_import_damage(import,
				 "offset %" PRIu64 ": %s; the hosts and devices that are whole "
				 "before that were read",
				 gt_wire_offset(&reader->ahead), cause);
	import->in->source->damage = NULL;
	if (reader->totals)
		gt_import_warn(import, "totals that have no time, and are not read: %" PRIu64,
			       reader->totals);
	import->facts.has_clock[GT_CLOCK_REALTIME] = reader->profile_start > 0;
	import->facts.clock_offset[GT_CLOCK_REALTIME] = reader->profile_start;
	gt_import_notice_dates(import);
	return 0;
}

static int read_space(struct xplane_reader *reader)
{
	struct gt_import *import = reader->import;
	struct gt_wire_stream *stream = &reader->ahead;
	struct gt_wire_message space = {gt_wire_offset(stream), GT_WIRE_NO_END};

	for (struct gt_wire_field field; gt_wire_stream_field(stream, &space, &field);) {
		if (field.type != GT_WIRE_BYTES) {
			stream->fault = GT_WIRE_DAMAGED;
		} else if (field.number == GT_XSPACE_PLANE) {
			if (read_plane(reader, gt_wire_enter(stream, &space)) < 0)
				return -1;
		} else if (field.number == GT_XSPACE_HOST) {
			import->facts.host =
				gt_import_name(import, gt_wire_stream_bytes(stream, &field));
		} else if (field.number == GT_XSPACE_ERROR || field.number == GT_XSPACE_WARNING) {
			/* XLA writes either only where a tracer failed or dropped events. */
			gt_import_loss(import, gt_wire_stream_bytes(stream, &field));
		}
	}
	return end_import(reader);
}

static int read_xplane(struct gt_import *import)
{
	struct gt_window ahead;
	struct xplane_reader reader = {import, .conventions.import = import,
				       .ahead = {&ahead, import->err},
				       .behind = {import->in, import->err}};
	struct gt_file_part unlabelled = import->stored;

	/* One progress bar is enough. */
	unlabelled.label = NULL;

	int status = gt_window_init_decoded(&ahead, gt_bytes_of_file(unlabelled), import->label,
					    NULL, import->err);

	status = status < 0 ? -1 : read_space(&reader);
	gt_window_finish(&ahead);
	gt_conventions_finish(&reader.conventions);
	return status;
}

/* There is no magic number, but a plane begins with its id and a name that XLA chose. */
static bool recognise(struct gt_text head)
{
	static const char *const names[] = {"/host:*",		"/device:*",	"/virtualdevice:*",
					    "Task Environment", "Host Threads", "Host CPUs"};
	struct gt_wire_field outer;
	struct gt_wire_field field;

	while (gt_wire_header(&head, &outer) && outer.type == GT_WIRE_BYTES &&
	       outer.number <= GT_XSPACE_HOST) {
		struct gt_text plane = {head.bytes, GT_MIN(outer.value, head.size)};

		head = gt_span_after(head, plane.size);
		if (outer.number != GT_XSPACE_PLANE)
			continue;
		do {
			if (!gt_wire_field(&plane, &field))
				return false;
		} while (field.number == GT_XPLANE_ID && field.type == GT_WIRE_VARINT);
		if (field.number != GT_XPLANE_NAME)
			return false;
		for (size_t i = 0; i < GT_COUNT_OF(names); i++)
			if (gt_span_matches(field.bytes, names[i]))
				return true;
	}
	return false;
}

const struct gt_format gt_format_xplane = {"XPlane", recognise, .read = read_xplane};
