/* Puts every timestamp on one clock, by the snapshots that read several at once. */
#include "base/clock.h"
#include "import/perfetto/perfetto.h"

/* clang-format off */
enum { SNAPSHOT_CLOCK = 1, SNAPSHOT_PRIMARY = 2 };
enum { CLOCK_ID = 1, CLOCK_TIMESTAMP = 2, CLOCK_INCREMENTAL = 3, CLOCK_UNIT = 4, CLOCK_FIELDS };
enum { ID_REALTIME = 1, ID_MONOTONIC = 3, ID_BOOTTIME = 6 };
/* clang-format on */

/* Snapshots disagree by the time it takes to read the clocks. Following that would change the
 * length of a slice that spans one; a larger step is a suspend, or a change of date. */
#define LEAST_STEP GT_NS_PER_MS

static struct gt_perfetto_clock *clock_of(struct gt_perfetto *perfetto,
					  struct gt_sequence *sequence, uint64_t id)
{
	if (id < GT_PERFETTO_MACHINE_CLOCKS)
		return &perfetto->clocks[id];
	id -= GT_PERFETTO_MACHINE_CLOCKS;
	return sequence && id < GT_PERFETTO_SEQUENCE_CLOCKS ? &sequence->clocks[id] : NULL;
}

static void settle(struct gt_perfetto *perfetto, uint64_t id)
{
	if (perfetto->trace_clock || !id || id >= GT_PERFETTO_MACHINE_CLOCKS)
		return;
	perfetto->trace_clock = (uint32_t)id;
	perfetto->clocks[id] = (struct gt_perfetto_clock){.known = true, .unit = 1};
}

static bool next_reading(struct gt_text *snapshot, struct gt_field reading[CLOCK_FIELDS])
{
	for (struct gt_field field; gt_wire_field(snapshot, &field);) {
		if (field.number == SNAPSHOT_CLOCK) {
			gt_wire_fields(field.bytes, reading, CLOCK_FIELDS);
			reading[CLOCK_UNIT].value = GT_MAX(reading[CLOCK_UNIT].value, 1);
			return true;
		}
	}
	return false;
}

/* The moment of the snapshot on the trace's clock, by the best of its readings. */
static bool moment_of(struct gt_perfetto *perfetto, struct gt_text snapshot, uint64_t *moment)
{
	struct gt_field reading[CLOCK_FIELDS];
	bool found = false;

	while (next_reading(&snapshot, reading)) {
		uint64_t id = reading[CLOCK_ID].value;
		const struct gt_perfetto_clock *clock = clock_of(perfetto, NULL, id);

		if (clock && clock->known && (!found || id == perfetto->trace_clock)) {
			*moment = reading[CLOCK_TIMESTAMP].value * reading[CLOCK_UNIT].value +
				  clock->offset;
			found = true;
		}
	}
	return found;
}

static void choose_trace_clock(struct gt_perfetto *perfetto, struct gt_text snapshot)
{
	struct gt_field fields[SNAPSHOT_PRIMARY + 1];
	struct gt_field reading[CLOCK_FIELDS];

	gt_wire_fields(snapshot, fields, GT_COUNT_OF(fields));
	settle(perfetto, fields[SNAPSHOT_PRIMARY].value);
	for (struct gt_text rest = snapshot; next_reading(&rest, reading);)
		if (reading[CLOCK_ID].value == ID_BOOTTIME)
			settle(perfetto, ID_BOOTTIME);
	while (next_reading(&snapshot, reading))
		settle(perfetto, reading[CLOCK_ID].value);
}

void gt_perfetto_snapshot(struct gt_perfetto *perfetto, struct gt_sequence *sequence,
			  struct gt_text snapshot)
{
	struct gt_field reading[CLOCK_FIELDS];
	uint64_t moment = 0;

	choose_trace_clock(perfetto, snapshot);

	bool tied = moment_of(perfetto, snapshot, &moment);

	perfetto->has_snapshot |= tied;
	while (next_reading(&snapshot, reading)) {
		uint64_t id = reading[CLOCK_ID].value;
		struct gt_perfetto_clock *clock = clock_of(perfetto, sequence, id);
		uint64_t offset =
			tied ? moment - reading[CLOCK_TIMESTAMP].value * reading[CLOCK_UNIT].value
			     : 0;

		if (!clock || (id < GT_PERFETTO_MACHINE_CLOCKS && !tied))
			continue;
		if (id < GT_PERFETTO_MACHINE_CLOCKS && clock->known &&
		    offset - clock->offset + LEAST_STEP < 2 * LEAST_STEP)
			offset = clock->offset;
		*clock = (struct gt_perfetto_clock){true, reading[CLOCK_INCREMENTAL].value,
						    reading[CLOCK_UNIT].value,
						    reading[CLOCK_TIMESTAMP].value, offset};
	}
}

int64_t gt_perfetto_time(struct gt_perfetto *perfetto, struct gt_sequence *sequence, uint32_t id,
			 uint64_t timestamp)
{
	id = id ? id : ID_BOOTTIME;
	settle(perfetto, id);

	struct gt_perfetto_clock *clock = clock_of(perfetto, sequence, id);

	if (GT_UNLIKELY(!clock || !clock->known)) {
		gt_import_warn(perfetto->import, "some times are on a clock that no snapshot ties "
						 "to the others; they were taken as they are");
		return (int64_t)timestamp;
	}
	if (clock->incremental)
		timestamp = clock->latest += timestamp;
	return (int64_t)(timestamp * clock->unit + clock->offset);
}

void gt_perfetto_describe_clocks(struct gt_perfetto *perfetto)
{
	static const int ids[GT_CLOCKS] = {[GT_CLOCK_REALTIME] = ID_REALTIME,
					   [GT_CLOCK_MONOTONIC] = ID_MONOTONIC,
					   [GT_CLOCK_BOOTTIME] = ID_BOOTTIME};
	struct gt_process *facts = &perfetto->import->facts;

	/* Without a snapshot, boot time is only the default that converters leave in place. */
	for (int i = 0; i < GT_CLOCKS && perfetto->has_snapshot; i++) {
		facts->has_clock[i] = perfetto->clocks[ids[i]].known;
		facts->clock_offset[i] = (int64_t)(0 - perfetto->clocks[ids[i]].offset);
	}
}
