/* Perfetto's protobuf: a series of packets, from writers that each keep some state. */
#include "import/format.h"
#include "import/perfetto/perfetto.h"
#include "stream/sorter.h"

#include <inttypes.h>
#include <stdlib.h>

/* clang-format off */
enum { TRACE_PACKET = 1 };
enum { PACKET_FTRACE = 1, PACKET_PROCESS_TREE = 2, PACKET_OLD_CHROME = 5, PACKET_SNAPSHOT = 6,
       PACKET_TIMESTAMP = 8, PACKET_SEQUENCE = 10, PACKET_EVENT = 11, PACKET_INTERNED = 12,
       PACKET_FLAGS = 13, PACKET_STATISTICS = 35, PACKET_HEAP_PROFILE = 37, PACKET_CLEARED = 41,
       PACKET_DROPPED = 42, PACKET_PROCESS = 43, PACKET_THREAD = 44, PACKET_SYSTEM = 45,
       PACKET_DEFLATED = 50, PACKET_GPU_COUNTERS = 52, PACKET_GPU_STAGE = 53,
       PACKET_STACK_SAMPLES = 54, PACKET_CLOCK = 58, PACKET_DEFAULTS = 59, PACKET_TRACK = 60,
       PACKET_PERF_SAMPLE = 66, PACKET_MEMORY_DUMP = 73, PACKET_WINDOWS = 95, PACKET_MACHINE = 98,
       PACKET_TASK_STATE = 117, PACKET_ZSTD = 133, PACKET_STACK_SAMPLE = 135 };
enum { OLD_CHROME_EVENT = 1 };
enum { FLAG_CLEARED = 1, FLAG_NEEDS_STATE = 2 };
enum { DEFAULTS_EVENT = 11, DEFAULTS_CLOCK = 58 };
enum { EVENT_DEFAULTS_TRACK = 11, EVENT_DEFAULTS_FIELDS };
enum { ENTRY_ID = 1, ENTRY_TEXT = 2, ENTRY_FIELDS };
/* clang-format on */

#define PACKET_TAG (TRACE_PACKET << 3 | GT_WIRE_BYTES)
#define LONGEST_PREFIX (2 * GT_VARINT_LONGEST)
#define LONGEST_DEFAULTS 4096

/* The fields that say how to read the rest of a packet, wherever they stand in it. */
struct preamble {
	uint64_t sequence;
	uint64_t flags;
	uint32_t clock;
	bool has_timestamp;
	bool follows_loss;
	bool is_remote;
	uint64_t timestamp;
	struct gt_text defaults;
};

static int read_packets(struct gt_perfetto *perfetto, struct gt_window *in, bool compressed);

static bool read_preamble(struct gt_text packet, struct preamble *preamble)
{
	*preamble = (struct preamble){0};
	for (struct gt_wire_field field; gt_wire_field(&packet, &field);) {
		if (field.number == PACKET_SEQUENCE)
			preamble->sequence = field.value;
		else if (field.number == PACKET_TIMESTAMP)
			preamble->has_timestamp = true, preamble->timestamp = field.value;
		else if (field.number == PACKET_FLAGS)
			preamble->flags |= field.value;
		else if (field.number == PACKET_CLEARED && field.value)
			preamble->flags |= FLAG_CLEARED;
		else if (field.number == PACKET_CLOCK)
			preamble->clock = (uint32_t)field.value;
		else if (field.number == PACKET_DROPPED)
			preamble->follows_loss = field.value;
		else if (field.number == PACKET_MACHINE)
			preamble->is_remote = field.value;
		else if (field.number == PACKET_DEFAULTS)
			preamble->defaults = field.bytes;
	}
	return !packet.size;
}

static void read_defaults(struct gt_sequence *sequence, struct gt_text defaults)
{
	struct gt_wire_field fields[EVENT_DEFAULTS_FIELDS];

	sequence->default_clock = 0;
	sequence->default_track = sequence->event_defaults.size = 0;
	for (struct gt_wire_field field; gt_wire_field(&defaults, &field);) {
		if (field.number == DEFAULTS_CLOCK)
			sequence->default_clock = (uint32_t)field.value;
		if (field.number != DEFAULTS_EVENT)
			continue;
		gt_wire_fields(field.bytes, fields, EVENT_DEFAULTS_FIELDS);
		sequence->default_track = fields[EVENT_DEFAULTS_TRACK].value;
		sequence->event_defaults.size = 0;
		gt_buffer_append(&sequence->event_defaults, field.bytes.bytes,
				 GT_MIN(field.bytes.size, LONGEST_DEFAULTS));
	}
}

static struct gt_sequence *sequence_of(struct gt_perfetto *perfetto,
				       const struct preamble *preamble)
{
	uint64_t *position = gt_map_put(&perfetto->sequence_by_id, preamble->sequence, 0);
	bool is_new = position && !*position;

	if (is_new && gt_array_push(&perfetto->sequences))
		*position = perfetto->sequences.count;
	if (!position || !*position)
		return NULL;

	struct gt_sequence *sequence = &perfetto->sequences.items[*position - 1];

	sequence->id = preamble->sequence;
	sequence->is_remote = preamble->is_remote;
	if (preamble->follows_loss || preamble->flags & FLAG_CLEARED) {
		sequence->has_microseconds = false;
		gt_map_finish(&sequence->counter_totals);
	}
	/* The service says this of every sequence's first packet too. */
	if (preamble->follows_loss && !is_new) {
		sequence->cleared = false;
		gt_import_damage(perfetto->import,
				 "Perfetto dropped packets while it recorded; use a larger buffer");
	}
	if (preamble->flags & FLAG_CLEARED) {
		sequence->cleared = true;
		gt_map_finish(&sequence->interned);
	}
	if (preamble->flags & FLAG_CLEARED || preamble->defaults.bytes)
		read_defaults(sequence, preamble->defaults);
	return sequence;
}

static void read_interned(struct gt_import *import, struct gt_sequence *sequence,
			  struct gt_text data)
{
	struct gt_wire_field entry[ENTRY_FIELDS];

	for (struct gt_wire_field table; gt_wire_field(&data, &table);) {
		if (table.number > GT_INTERNED_ANNOTATION_NAME &&
		    table.number != GT_INTERNED_STRING)
			continue;
		gt_wire_fields(table.bytes, entry, ENTRY_FIELDS);
		import->catalog->failed |=
			!gt_map_set(&sequence->interned, table.number, entry[ENTRY_ID].value,
				    gt_import_name(import, entry[ENTRY_TEXT].bytes));
	}
}

static int read_compressed(struct gt_perfetto *perfetto, struct gt_wire_field field)
{
	struct gt_import *import = perfetto->import;
	struct gt_bytes *packed = gt_bytes_of_memory(field.bytes.bytes, field.bytes.size);
	struct gt_window in;
	int status = gt_window_init(&in,
				    field.number == PACKET_ZSTD ? gt_bytes_unzstd(packed)
								: gt_bytes_gunzip(packed),
				    import->label, import->err);

	status = status < 0 ? -1 : read_packets(perfetto, &in, true);
	if (status == 0 && (in.at < in.end || in.source->damage))
		gt_import_damage(import, "some compressed packets are damaged, and were left out");
	gt_window_finish(&in);
	return status;
}

/* What events refer to, which may stand after them in the packet. */
static int read_state(struct gt_perfetto *perfetto, struct gt_sequence *sequence,
		      struct gt_wire_field field)
{
	switch (field.number) {
	case PACKET_INTERNED:
		read_interned(perfetto->import, sequence, field.bytes);
		return 0;
	case PACKET_SNAPSHOT:
		gt_perfetto_snapshot(perfetto, sequence, field.bytes);
		return 0;
	case PACKET_TRACK:
		return gt_perfetto_track_descriptor(perfetto, sequence, field.bytes);
	case PACKET_PROCESS:
		gt_perfetto_process_descriptor(perfetto, field.bytes);
		return 0;
	case PACKET_THREAD:
		gt_perfetto_thread_descriptor(perfetto, field.bytes, sequence);
		return 0;
	case PACKET_PROCESS_TREE:
		if (!sequence->is_remote)
			gt_perfetto_process_tree(perfetto, field.bytes);
		return 0;
	case PACKET_SYSTEM:
		if (!sequence->is_remote)
			gt_perfetto_system_info(perfetto, field.bytes);
		return 0;
	case PACKET_STATISTICS:
		gt_perfetto_statistics(perfetto, field.bytes);
		return 0;
	case PACKET_OLD_CHROME:
		for (struct gt_wire_field inner; gt_wire_field(&field.bytes, &inner);)
			perfetto->unread += inner.number == OLD_CHROME_EVENT;
		return 0;
	case PACKET_HEAP_PROFILE:
	case PACKET_MEMORY_DUMP:
	case PACKET_WINDOWS:
	case PACKET_TASK_STATE:
	case PACKET_STACK_SAMPLE:
	case PACKET_GPU_COUNTERS:
	case PACKET_GPU_STAGE:
	case PACKET_STACK_SAMPLES:
	case PACKET_PERF_SAMPLE:
		perfetto->unread++;
		return 0;
	default:
		return 0;
	}
}

static int read_packet(struct gt_perfetto *perfetto, struct gt_text packet, bool compressed)
{
	struct gt_wire_field payload = {0};
	struct preamble preamble;
	bool has_snapshot = false;

	if (!read_preamble(packet, &preamble)) {
		perfetto->import->facts.lost++;
		gt_import_damage(perfetto->import, "some packets are damaged, and were left out");
		return 0;
	}

	struct gt_sequence *sequence = sequence_of(perfetto, &preamble);

	if (!sequence)
		return gt_fail_memory(perfetto->import->err);
	for (struct gt_wire_field field; gt_wire_field(&packet, &field);) {
		has_snapshot |= field.number == PACKET_SNAPSHOT;
		if (field.number == PACKET_EVENT || field.number == PACKET_FTRACE ||
		    field.number == PACKET_DEFLATED || field.number == PACKET_ZSTD)
			payload = field;
		else if (read_state(perfetto, sequence, field) < 0)
			return -1;
	}
	if (preamble.flags & FLAG_NEEDS_STATE && !sequence->cleared) {
		perfetto->without_state += payload.number == PACKET_EVENT;
		return 0;
	}

	uint32_t clock = preamble.clock ? preamble.clock : sequence->default_clock;
	/* Any packet moves an incremental clock on, but only an event's time matters otherwise. */
	bool timed = preamble.has_timestamp && !has_snapshot &&
		     (payload.number == PACKET_EVENT || clock >= GT_PERFETTO_FIRST_SEQUENCE_CLOCK);
	int64_t time =
		timed ? gt_perfetto_time(perfetto, sequence, clock, preamble.timestamp) : INT64_MIN;

	if (payload.number == PACKET_EVENT && sequence->is_remote)
		gt_import_warn(perfetto->import,
			       "some events are from other machines; their times are not aligned, "
			       "and processes with the same pid are taken as one");
	if (payload.number == PACKET_EVENT)
		return gt_perfetto_track_event(perfetto, sequence, time, payload.bytes);
	if (payload.number == PACKET_FTRACE)
		return gt_perfetto_ftrace(perfetto, sequence, payload.bytes);
	perfetto->unread += payload.number && compressed;
	return payload.number && !compressed ? read_compressed(perfetto, payload) : 0;
}

/* Stops with the window at the first thing that is not a whole packet. */
static int read_packets(struct gt_perfetto *perfetto, struct gt_window *in, bool compressed)
{
	struct gt_import *import = perfetto->import;

	while (gt_window_fill(in, LONGEST_PREFIX, import->err) == 0) {
		struct gt_text rest = gt_window_text(in);
		uint64_t tag;
		uint64_t size;

		if (!gt_wire_varint(&rest, &tag) || tag != PACKET_TAG ||
		    !gt_wire_varint(&rest, &size))
			return 0;

		size_t prefix = (size_t)(rest.bytes - in->at);

		if (gt_window_fill(in, prefix + GT_MIN(size, GT_RECORD_LIMIT), import->err) < 0)
			return -1;
		if (size > GT_RECORD_LIMIT && !in->ended)
			return gt_fail(import->err,
				       "%s: offset %" PRIu64
				       ": a packet is longer than the limit of %d MiB; "
				       "if the file is damaged there, keep what comes before with "
				       "'head -c'",
				       import->label, gt_window_offset(in, in->at),
				       GT_RECORD_LIMIT_MIB);
		if (gt_window_size(in) - prefix < size)
			return 0;
		if (read_packet(perfetto, (struct gt_text){in->at + prefix, size}, compressed) < 0)
			return -1;
		in->at += prefix + size;
	}
	return -1;
}

static void end_import(struct gt_perfetto *perfetto)
{
	struct gt_import *import = perfetto->import;
	struct gt_window *in = import->in;

	if (in->at < in->end && in->ended && *in->at == PACKET_TAG)
		gt_import_cut_off(import);
	else if (in->at < in->end)
		gt_import_damage(import,
				 "offset %" PRIu64 ": not a packet; nothing after that was read",
				 gt_window_offset(in, in->at));
	if (perfetto->without_state)
		gt_import_damage(import,
				 "events left out because the packets with their names and tracks "
				 "were lost: %" PRIu64,
				 perfetto->without_state);
	import->facts.lost += perfetto->without_state;
	if (perfetto->unread)
		gt_import_warn(import,
			       "events of kinds that are not read (samples, objects, graphics "
			       "stages, other kernels' events): %" PRIu64,
			       perfetto->unread);
	gt_perfetto_describe_clocks(perfetto);
}

static int read_perfetto(struct gt_import *import)
{
	struct gt_perfetto perfetto = {import, .conventions.import = import,
				       .slices.import = import, .scheduler.import = import};
	int status = read_packets(&perfetto, import->in, false);

	if (status == 0)
		end_import(&perfetto);
	status = gt_slices_finish(&perfetto.slices, status);
	status = gt_scheduler_finish(&perfetto.scheduler, status);
	status = status < 0 ? -1 : gt_perfetto_emit_flows(&perfetto);
	import->catalog->failed |= perfetto.text.failed;
	for (size_t i = 0; i < perfetto.sequences.count; i++) {
		gt_map_finish(&perfetto.sequences.items[i].interned);
		gt_map_finish(&perfetto.sequences.items[i].counter_totals);
		gt_buffer_finish(&perfetto.sequences.items[i].event_defaults);
	}
	free(perfetto.sequences.items);
	free(perfetto.tracks.items);
	free(perfetto.clocks.items);
	gt_map_finish(&perfetto.clock_by_id);
	gt_sorter_destroy(perfetto.flow_points);
	gt_conventions_finish(&perfetto.conventions);
	gt_map_finish(&perfetto.sequence_by_id);
	gt_map_finish(&perfetto.track_by_uuid);
	gt_buffer_finish(&perfetto.text);
	return status;
}

const struct gt_format gt_format_perfetto = {"Perfetto protobuf", gt_perfetto_recognise,
					     .read = read_perfetto};
