/* Perfetto's protobuf: track events on one sequence with interned names, and the scheduler's
 * slices as the kernel's sched_switch events. Field numbers are from protos/perfetto/trace. */
#include "export/protobuf.h"
#include "export/timeline.h"
#include "export/values.h"

#include <stdlib.h>

/* clang-format off */
enum { TRACE_PACKET = 1 };
enum { PACKET_FTRACE = 1, PACKET_TIMESTAMP = 8, PACKET_SEQUENCE = 10, PACKET_EVENT = 11,
       PACKET_INTERNED = 12, PACKET_FLAGS = 13, PACKET_TRACK = 60 };
enum { SEQUENCE_CLEARED = 1, SEQUENCE_NEEDS_STATE = 2 };
enum { TRACK_UUID = 1, TRACK_NAME = 2, TRACK_PROCESS = 3, TRACK_THREAD = 4, TRACK_PARENT = 5,
       TRACK_COUNTER = 8 };
enum { PROCESS_PID = 1, PROCESS_NAME = 6, PROCESS_LABEL = 8 };
enum { THREAD_PID = 1, THREAD_TID = 2, THREAD_NAME = 5 };
enum { EVENT_CATEGORY = 3, EVENT_ANNOTATION = 4, EVENT_LEGACY = 6, EVENT_TYPE = 9, EVENT_NAME = 10,
       EVENT_TRACK = 11, EVENT_VALUE = 44, EVENT_FLOW = 47, EVENT_FLOW_END = 48 };
enum { TYPE_BEGIN = 1, TYPE_END = 2, TYPE_INSTANT = 3, TYPE_COUNTER = 4 };
enum { LEGACY_PHASE = 2, LEGACY_ID = 6, LEGACY_BIND_TO_ENCLOSING = 12 };
enum { ANNOTATION_NAME = 1, ANNOTATION_UINT = 3, ANNOTATION_INT = 4, ANNOTATION_STRING = 6,
       ANNOTATION_POINTER = 7, ANNOTATION_JSON = 9 };
enum intern_table { TABLE_CATEGORIES = 1, TABLE_EVENT_NAMES = 2, TABLE_ANNOTATION_NAMES = 3 };
enum { ENTRY_ID = 1, ENTRY_TEXT = 2 };
enum { BUNDLE_CPU = 1, BUNDLE_EVENT = 2 };
enum { FTRACE_TIMESTAMP = 1, FTRACE_PID = 2, FTRACE_SWITCH = 4 };
enum { SWITCH_PREV_COMM = 1, SWITCH_PREV_PID = 2, SWITCH_PREV_STATE = 4, SWITCH_NEXT_COMM = 5,
       SWITCH_NEXT_PID = 6 };
/* clang-format on */

#define SEQUENCE 1
/* Perfetto numbers the arrows of legacy events itself, from 0, in the same table as these. */
#define FIRST_FLOW_ID (UINT64_C(1) << 48)

enum uuid_space {
	UUID_LANE = 1,
	UUID_PROCESS,
	UUID_COUNTER,
};

struct running {
	int64_t tid; /* 0 is the idle task. */
	gt_name name;
	gt_name leaves_as;
};

struct cpu {
	uint32_t number;
	struct running thread;
	int64_t until;
};

struct perfetto {
	struct gt_catalog *catalog;
	struct gt_buffer *out;
	struct gt_buffer label;
	GT_ARRAY(uint8_t) tables_of_name; /* A bit for each table that holds the name already. */
	uint32_t series_count;
	GT_ARRAY(struct cpu) cpu_of_lane;
};

struct open_event {
	size_t packet;
	size_t event;
};

static uint64_t uuid(enum uuid_space space, uint64_t number)
{
	return number << 2 | space;
}

static void put_name(struct perfetto *perfetto, unsigned field, gt_name name)
{
	gt_proto_text(perfetto->out, field, gt_catalog_text(perfetto->catalog, name));
}

static size_t open_packet(struct perfetto *perfetto)
{
	size_t packet = gt_proto_open(perfetto->out, TRACE_PACKET);

	gt_proto_uint(perfetto->out, PACKET_SEQUENCE, SEQUENCE);
	return packet;
}

/* Returns the name's id in the table. Call it between packets, before the one that needs it. */
static uint64_t intern(struct perfetto *perfetto, enum intern_table table, gt_name name)
{
	uint8_t *tables = gt_array_reach(&perfetto->tables_of_name, name);
	struct gt_buffer *out = perfetto->out;

	if (GT_LIKELY(tables && *tables >> table & 1))
		return (uint64_t)name + 1;
	size_t packet = open_packet(perfetto);
	size_t interned = gt_proto_open(out, PACKET_INTERNED);
	size_t entry = gt_proto_open(out, table);

	gt_proto_uint(out, ENTRY_ID, (uint64_t)name + 1);
	put_name(perfetto, ENTRY_TEXT, name);
	gt_proto_close(out, entry);
	gt_proto_close(out, interned);
	gt_proto_uint(out, PACKET_FLAGS, SEQUENCE_NEEDS_STATE);
	gt_proto_close(out, packet);
	if (tables)
		*tables |= 1 << table;
	return (uint64_t)name + 1;
}

static struct open_event open_event(struct perfetto *perfetto, int64_t time, uint64_t track)
{
	struct open_event open = {.packet = open_packet(perfetto)};

	gt_proto_uint(perfetto->out, PACKET_TIMESTAMP, (uint64_t)time);
	open.event = gt_proto_open(perfetto->out, PACKET_EVENT);
	gt_proto_uint(perfetto->out, EVENT_TRACK, track);
	return open;
}

static struct open_event open_named_event(struct perfetto *perfetto, int64_t time,
					  const struct gt_lane *lane, gt_name category,
					  gt_name name)
{
	uint64_t category_id = intern(perfetto, TABLE_CATEGORIES, category);
	uint64_t name_id = intern(perfetto, TABLE_EVENT_NAMES, name);
	struct open_event open = open_event(perfetto, time, uuid(UUID_LANE, lane->number));

	gt_proto_uint(perfetto->out, EVENT_CATEGORY, category_id);
	gt_proto_uint(perfetto->out, EVENT_NAME, name_id);
	return open;
}

static void close_event(struct perfetto *perfetto, struct open_event open)
{
	gt_proto_close(perfetto->out, open.event);
	gt_proto_close(perfetto->out, open.packet);
}

static void close_named_event(struct perfetto *perfetto, struct open_event open)
{
	gt_proto_close(perfetto->out, open.event);
	gt_proto_uint(perfetto->out, PACKET_FLAGS, SEQUENCE_NEEDS_STATE);
	gt_proto_close(perfetto->out, open.packet);
}

static struct open_event open_track(struct perfetto *perfetto, uint64_t track)
{
	struct open_event open = {.packet = open_packet(perfetto)};

	open.event = gt_proto_open(perfetto->out, PACKET_TRACK);
	gt_proto_uint(perfetto->out, TRACK_UUID, track);
	return open;
}

static void write_process(void *context, const struct gt_timeline_process *process)
{
	struct perfetto *perfetto = context;
	struct gt_buffer *out = perfetto->out, *label = &perfetto->label;
	struct open_event open = open_track(perfetto, uuid(UUID_PROCESS, (uint64_t)process->pid));
	size_t descriptor = gt_proto_open(out, TRACK_PROCESS);

	gt_proto_uint(out, PROCESS_PID, (uint64_t)process->pid);
	put_name(perfetto, PROCESS_NAME, process->title);
	for (size_t i = 0; i < process->fact_count; i++) {
		label->size = 0;
		gt_buffer_printf(label, "%s=",
				 gt_catalog_text(perfetto->catalog, process->facts[i].key).bytes);
		gt_export_value(label, &process->facts[i]);
		gt_proto_text(out, PROCESS_LABEL, (struct gt_text){label->data, label->size});
	}
	out->failed |= label->failed;
	gt_proto_close(out, descriptor);
	close_event(perfetto, open);
}

static void write_lane(void *context, const struct gt_lane *lane)
{
	struct perfetto *perfetto = context;
	struct gt_buffer *out = perfetto->out;

	if (lane->role == GT_LANE_CPU)
		return;
	struct open_event open = open_track(perfetto, uuid(UUID_LANE, lane->number));

	if (lane->role == GT_LANE_THREAD && !lane->thread) {
		size_t descriptor = gt_proto_open(out, TRACK_THREAD);

		gt_proto_uint(out, THREAD_PID, (uint64_t)lane->pid);
		gt_proto_uint(out, THREAD_TID, (uint64_t)lane->tid);
		if (lane->title)
			put_name(perfetto, THREAD_NAME, lane->title);
		gt_proto_close(out, descriptor);
	} else {
		put_name(perfetto, TRACK_NAME, lane->title);
		gt_proto_uint(out, TRACK_PARENT,
			      lane->thread ? uuid(UUID_LANE, lane->thread->number)
					   : uuid(UUID_PROCESS, (uint64_t)lane->pid));
	}
	close_event(perfetto, open);
}

/* The bits as Perfetto reads them when a trace names no kernel version. */
static uint64_t state_bits(const char *state)
{
	static const char letters[] = "SDTtXZxKWPN+";
	uint64_t bits = 0;

	if (strcmp(state, "I") == 0)
		state = "DN";
	for (; *state; state++) {
		const char *found = strchr(letters, *state);

		bits |= found ? UINT64_C(1) << (found - letters) : 0;
	}
	return bits;
}

static void switch_thread(struct perfetto *perfetto, struct cpu *cpu, int64_t time,
			  struct running next)
{
	struct gt_buffer *out = perfetto->out;
	size_t packet = open_packet(perfetto);
	size_t bundle = gt_proto_open(out, PACKET_FTRACE);

	gt_proto_uint(out, BUNDLE_CPU, cpu->number);
	size_t event = gt_proto_open(out, BUNDLE_EVENT);

	gt_proto_uint(out, FTRACE_TIMESTAMP, (uint64_t)time);
	gt_proto_uint(out, FTRACE_PID, (uint64_t)cpu->thread.tid);
	size_t change = gt_proto_open(out, FTRACE_SWITCH);

	put_name(perfetto, SWITCH_PREV_COMM, cpu->thread.name);
	gt_proto_uint(out, SWITCH_PREV_PID, (uint64_t)cpu->thread.tid);
	gt_proto_uint(out, SWITCH_PREV_STATE,
		      state_bits(gt_catalog_text(perfetto->catalog, cpu->thread.leaves_as).bytes));
	put_name(perfetto, SWITCH_NEXT_COMM, next.name);
	gt_proto_uint(out, SWITCH_NEXT_PID, (uint64_t)next.tid);
	gt_proto_close(out, change);
	gt_proto_close(out, event);
	gt_proto_close(out, bundle);
	gt_proto_close(out, packet);
	cpu->thread = next;
}

static void go_idle(struct perfetto *perfetto, struct cpu *cpu)
{
	if (cpu->thread.tid)
		switch_thread(perfetto, cpu, cpu->until, (struct running){0});
}

static void write_scheduled(struct perfetto *perfetto, const struct gt_slice *slice)
{
	const struct gt_event *event = slice->event;
	struct cpu *cpu = gt_array_reach(&perfetto->cpu_of_lane, slice->lane->number);

	if (!cpu) {
		perfetto->out->failed = true;
		return;
	}
	cpu->number = (uint32_t)slice->lane->cpu;
	if (cpu->until < event->start)
		go_idle(perfetto, cpu);
	switch_thread(perfetto, cpu, event->start,
		      (struct running){slice->thread ? slice->thread->tid : 0, slice->name,
				       event->category});
	cpu->until = gt_event_end(event);
}

static void put_annotation(struct gt_buffer *out, const struct gt_arg *arg)
{
	static const unsigned fields[] = {
		[GT_ARG_INT] = ANNOTATION_INT,	       [GT_ARG_UINT] = ANNOTATION_UINT,
		[GT_ARG_POINTER] = ANNOTATION_POINTER, [GT_ARG_TEXT] = ANNOTATION_STRING,
		[GT_ARG_JSON] = ANNOTATION_JSON,
	};
	size_t annotation = gt_proto_open(out, EVENT_ANNOTATION);

	gt_proto_uint(out, ANNOTATION_NAME, (uint64_t)arg->key + 1);
	if (gt_arg_holds_text(arg->type))
		gt_proto_text(out, fields[arg->type], arg->text);
	else
		gt_proto_uint(out, fields[arg->type], arg->unsigned_integer);
	gt_proto_close(out, annotation);
}

static void put_flow(struct gt_buffer *out, unsigned field, uint64_t arrow)
{
	uint64_t id = FIRST_FLOW_ID + arrow;

	gt_proto_fixed(out, field, &id);
}

static void write_slice(void *context, const struct gt_slice *slice)
{
	struct perfetto *perfetto = context;
	struct gt_buffer *out = perfetto->out;

	if (slice->lane->role == GT_LANE_CPU) {
		write_scheduled(perfetto, slice);
		return;
	}
	for (size_t i = 0; i < slice->arg_count; i++)
		intern(perfetto, TABLE_ANNOTATION_NAMES, slice->args[i].key);
	struct open_event open = open_named_event(perfetto, slice->event->start, slice->lane,
						  slice->category, slice->name);

	gt_proto_uint(out, EVENT_TYPE, slice->instant ? TYPE_INSTANT : TYPE_BEGIN);
	for (size_t i = 0; i < slice->arg_count; i++)
		put_annotation(out, &slice->args[i]);
	/* An id that came again would chain the kernels of a graph, so each has its own. */
	for (uint64_t i = 0; i < slice->links->arrows; i++)
		put_flow(out, EVENT_FLOW, slice->links->first_arrow + i);
	if (slice->links->order == GT_LAUNCH_CALL_FIRST)
		put_flow(out, EVENT_FLOW_END, slice->links->arrow);
	close_named_event(perfetto, open);
}

static void write_end(void *context, const struct gt_lane *lane, int64_t time)
{
	struct perfetto *perfetto = context;

	if (lane->role == GT_LANE_CPU)
		return;
	struct open_event open = open_event(perfetto, time, uuid(UUID_LANE, lane->number));

	gt_proto_uint(perfetto->out, EVENT_TYPE, TYPE_END);
	close_event(perfetto, open);
}

/* Only a legacy event can put an arrow on a slice that has begun already. */
static void write_arrow(void *context, const struct gt_arrow_point *point)
{
	struct perfetto *perfetto = context;
	struct gt_buffer *out = perfetto->out;
	struct open_event open =
		open_named_event(perfetto, point->time, point->lane, point->category, point->name);
	size_t legacy = gt_proto_open(out, EVENT_LEGACY);

	gt_proto_uint(out, LEGACY_PHASE, point->phase);
	gt_proto_uint(out, LEGACY_ID, point->arrow);
	gt_proto_uint(out, LEGACY_BIND_TO_ENCLOSING, true);
	gt_proto_close(out, legacy);
	close_named_event(perfetto, open);
}

static void write_counter(void *context, const struct gt_counter_point *point)
{
	struct perfetto *perfetto = context;
	struct gt_buffer *out = perfetto->out;
	uint64_t track = uuid(UUID_COUNTER, point->series);

	if (point->series == perfetto->series_count) {
		struct open_event descriptor = open_track(perfetto, track);

		put_name(perfetto, TRACK_NAME, point->name);
		gt_proto_uint(out, TRACK_PARENT, uuid(UUID_PROCESS, (uint64_t)point->pid));
		gt_proto_close(out, gt_proto_open(out, TRACK_COUNTER));
		close_event(perfetto, descriptor);
		perfetto->series_count++;
	}
	struct open_event open = open_event(perfetto, point->time, track);

	gt_proto_uint(out, EVENT_TYPE, TYPE_COUNTER);
	gt_proto_fixed(out, EVENT_VALUE, &point->value);
	close_event(perfetto, open);
}

static int write_perfetto(const struct gt_export *export, struct gt_error *err)
{
	static const struct gt_timeline_writer writer = {
		.machine_cpus = true,
		.process = write_process,
		.lane = write_lane,
		.begin = write_slice,
		.end = write_end,
		.arrow = write_arrow,
		.counter = write_counter,
	};
	struct perfetto perfetto = {.catalog = export->source->catalog,
				    .out = &export->output->pending};
	size_t first_packet = open_packet(&perfetto);

	gt_proto_uint(perfetto.out, PACKET_FLAGS, SEQUENCE_CLEARED);
	gt_proto_close(perfetto.out, first_packet);
	int status = gt_timeline_write(export, &writer, &perfetto, err);

	for (size_t i = 0; i < perfetto.cpu_of_lane.count; i++)
		go_idle(&perfetto, &perfetto.cpu_of_lane.items[i]);
	free(perfetto.cpu_of_lane.items);
	free(perfetto.tables_of_name.items);
	gt_buffer_finish(&perfetto.label);
	return status;
}

const struct gt_export_format gt_export_format_perfetto = {
	.name = "perfetto",
	.extensions = (const char *const[]){".pftrace", ".perfetto-trace", ".perfetto", ".pb",
					    ".proto", NULL},
	.binary = true,
	.write = write_perfetto,
};
