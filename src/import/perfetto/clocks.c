/* Puts every timestamp on one clock, by the snapshots that read several at once. */
#include "base/clock.h"
#include "import/perfetto/perfetto.h"

/* clang-format off */
enum { SNAPSHOT_CLOCK = 1, SNAPSHOT_PRIMARY = 2 };
enum { CLOCK_ID = 1, CLOCK_TIMESTAMP = 2, CLOCK_INCREMENTAL = 3, CLOCK_UNIT = 4, CLOCK_FIELDS };
/* clang-format on */

/* Snapshots disagree by the time it takes to read the clocks. Following that would change the
 * length of a slice that spans one; a larger step is a suspend, or a change of date. */
#define LEAST_STEP GT_NS_PER_MS
#define NS_PER_US 1000

static bool is_sequence_clock(uint64_t id)
{
	return id >= GT_PERFETTO_FIRST_SEQUENCE_CLOCK && id < GT_PERFETTO_FIRST_GLOBAL_CLOCK;
}

static uint64_t scope_of(const struct gt_sequence *sequence, uint64_t id)
{
	return sequence && is_sequence_clock(id) ? sequence->id : 0;
}

/* NULL if nothing has described it. */
static struct gt_perfetto_clock *clock_of(struct gt_perfetto *perfetto,
					  const struct gt_sequence *sequence, uint64_t id)
{
	uint64_t position = gt_map_get(&perfetto->clock_by_id, id, scope_of(sequence, id));

	return position ? &perfetto->clocks.items[position - 1] : NULL;
}

static void set_clock(struct gt_perfetto *perfetto, const struct gt_sequence *sequence, uint64_t id,
		      struct gt_perfetto_clock value)
{
	struct gt_perfetto_clock *clock = clock_of(perfetto, sequence, id);

	if (clock && clock->tied && value.tied && !value.incremental &&
	    value.offset - clock->offset + LEAST_STEP < 2 * LEAST_STEP)
		value.offset = clock->offset;
	if (!clock && (clock = gt_array_push(&perfetto->clocks)) &&
	    !gt_map_set(&perfetto->clock_by_id, id, scope_of(sequence, id), perfetto->clocks.count))
		clock = NULL;
	if (clock)
		*clock = value;
	perfetto->import->catalog->failed |= !clock;
}

static void set_trace_clock(struct gt_perfetto *perfetto, uint64_t id)
{
	if (GT_LIKELY(perfetto->trace_clock) || !id || id >= GT_PERFETTO_FIRST_SEQUENCE_CLOCK)
		return;
	perfetto->trace_clock = (uint32_t)id;
	set_clock(perfetto, NULL, id, (struct gt_perfetto_clock){.tied = true, .unit = 1});
}

static bool next_reading(struct gt_text *snapshot, struct gt_wire_field reading[CLOCK_FIELDS])
{
	for (struct gt_wire_field field; gt_wire_field(snapshot, &field);) {
		if (field.number == SNAPSHOT_CLOCK) {
			gt_wire_fields(field.bytes, reading, CLOCK_FIELDS);
			reading[CLOCK_UNIT].value = GT_MAX(reading[CLOCK_UNIT].value, 1);
			return true;
		}
	}
	return false;
}

/* The moment of the snapshot on the trace's clock, by the best of its readings. */
static bool moment_of(struct gt_perfetto *perfetto, const struct gt_sequence *sequence,
		      struct gt_text snapshot, uint64_t *moment)
{
	struct gt_wire_field reading[CLOCK_FIELDS];
	int best = 0;

	while (next_reading(&snapshot, reading)) {
		uint64_t id = reading[CLOCK_ID].value;
		const struct gt_perfetto_clock *clock = clock_of(perfetto, sequence, id);
		int rank = id == perfetto->trace_clock		   ? 3
			   : id < GT_PERFETTO_FIRST_SEQUENCE_CLOCK ? 2
								   : 1;

		if (clock && clock->tied && rank > best) {
			*moment = reading[CLOCK_TIMESTAMP].value * reading[CLOCK_UNIT].value +
				  clock->offset;
			best = rank;
		}
	}
	return best;
}

static void choose_trace_clock(struct gt_perfetto *perfetto, struct gt_text snapshot)
{
	struct gt_wire_field fields[SNAPSHOT_PRIMARY + 1];
	struct gt_wire_field reading[CLOCK_FIELDS];

	gt_wire_fields(snapshot, fields, GT_COUNT_OF(fields));
	set_trace_clock(perfetto, fields[SNAPSHOT_PRIMARY].value);
	for (struct gt_text rest = snapshot; next_reading(&rest, reading);)
		if (reading[CLOCK_ID].value == GT_PERFETTO_BOOTTIME)
			set_trace_clock(perfetto, GT_PERFETTO_BOOTTIME);
	while (next_reading(&snapshot, reading))
		set_trace_clock(perfetto, reading[CLOCK_ID].value);
}

void gt_perfetto_snapshot(struct gt_perfetto *perfetto, struct gt_sequence *sequence,
			  struct gt_text snapshot)
{
	struct gt_wire_field reading[CLOCK_FIELDS];
	uint64_t moment = 0;

	if (!sequence->is_remote)
		choose_trace_clock(perfetto, snapshot);

	bool tied = moment_of(perfetto, sequence, snapshot, &moment);

	perfetto->has_snapshot |= tied && !sequence->is_remote;
	while (next_reading(&snapshot, reading)) {
		uint64_t id = reading[CLOCK_ID].value;
		struct gt_perfetto_clock clock = {tied, reading[CLOCK_INCREMENTAL].value,
						  reading[CLOCK_UNIT].value,
						  reading[CLOCK_TIMESTAMP].value, 0};

		clock.offset = tied ? moment - clock.latest * clock.unit : 0;
		if (is_sequence_clock(id) || !sequence->is_remote)
			set_clock(perfetto, sequence, id, clock);
	}
}

void gt_perfetto_tie_to_boot(struct gt_perfetto *perfetto, struct gt_sequence *sequence,
			     uint32_t id, uint64_t reading, uint64_t boot)
{
	uint64_t moment = (uint64_t)gt_perfetto_time(perfetto, NULL, GT_PERFETTO_BOOTTIME, boot);

	if (id != perfetto->trace_clock)
		set_clock(perfetto, sequence, id,
			  (struct gt_perfetto_clock){
				  .tied = true, .unit = 1, .offset = moment - reading});
}

int64_t gt_perfetto_legacy_time(struct gt_perfetto *perfetto, uint64_t microseconds)
{
	const struct gt_perfetto_clock *clock = clock_of(perfetto, NULL, GT_PERFETTO_MONOTONIC);

	return (int64_t)(microseconds * NS_PER_US + (clock ? clock->offset : 0));
}

int64_t gt_perfetto_time(struct gt_perfetto *perfetto, struct gt_sequence *sequence, uint32_t id,
			 uint64_t timestamp)
{
	set_trace_clock(perfetto, id ? id : GT_PERFETTO_BOOTTIME);
	if (!id)
		return (int64_t)timestamp;

	struct gt_perfetto_clock *clock = clock_of(perfetto, sequence, id);

	if (GT_UNLIKELY(!clock || !clock->tied))
		gt_import_warn(perfetto->import, "some times are on a clock that no snapshot ties "
						 "to the others; they were taken as they are");
	if (!clock)
		return (int64_t)timestamp;
	if (clock->incremental)
		timestamp = clock->latest += timestamp;
	return (int64_t)(timestamp * clock->unit + clock->offset);
}

void gt_perfetto_describe_clocks(struct gt_perfetto *perfetto)
{
	static const unsigned ids[GT_CLOCKS] = {[GT_CLOCK_REALTIME] = GT_PERFETTO_REALTIME,
						[GT_CLOCK_MONOTONIC] = GT_PERFETTO_MONOTONIC,
						[GT_CLOCK_BOOTTIME] = GT_PERFETTO_BOOTTIME};
	struct gt_process *facts = &perfetto->import->facts;

	/* Without a snapshot, boot time is only the default that converters leave in place. */
	for (int i = 0; i < GT_CLOCKS && perfetto->has_snapshot; i++) {
		const struct gt_perfetto_clock *clock = clock_of(perfetto, NULL, ids[i]);

		facts->has_clock[i] = clock && clock->tied;
		facts->clock_offset[i] = clock ? (int64_t)(0 - clock->offset) : 0;
	}
}
