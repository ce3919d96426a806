/* In Perfetto an arrow is an id on several slices, which it joins in order of time. */
#include "import/perfetto/perfetto.h"
#include "stream/sorter.h"

#define SORTER_BUDGET (16 << 20)

int gt_perfetto_flow_point(struct gt_perfetto *perfetto, struct gt_event slice, uint64_t id,
			   bool terminates)
{
	struct gt_error *err = perfetto->import->err;
	struct gt_event point = {.start = slice.start,
				 .kind = GT_EVENT_FLOW,
				 .flags = (slice.flags & GT_EVENT_ON_DEVICE) |
					  (terminates ? GT_EVENT_FLOW_END : 0),
				 .process = slice.process,
				 .name = slice.name,
				 .thread = slice.thread,
				 .correlation = id,
				 .stream = slice.stream,
				 .device = slice.device};

	if (!perfetto->flow_points)
		perfetto->flow_points = gt_sorter_create(SORTER_BUDGET, err);
	if (!perfetto->flow_points)
		return -1;
	return gt_sorter_add(perfetto->flow_points, (struct gt_sort_key){(int64_t)id, slice.start},
			     GT_RECORD(point), err);
}

int gt_perfetto_emit_flows(struct gt_perfetto *perfetto)
{
	struct gt_import *import = perfetto->import;
	struct gt_event held = {.flags = GT_EVENT_FLOW_END};
	struct gt_sorted record;
	uint64_t id = 0;
	uint64_t arrows = 0;
	bool holding = false;

	for (int more = perfetto->flow_points != NULL; more;) {
		more = gt_sorter_next(perfetto->flow_points, &record, import->err);
		if (more < 0)
			return -1;

		bool goes_on = more && holding && (uint64_t)record.key.major == id &&
			       !(held.flags & GT_EVENT_FLOW_END);
		gt_name name = held.name;

		held.flags |= goes_on ? 0 : GT_EVENT_FLOW_END;
		/* A point that begins and ends an arrow joins nothing. */
		if (holding && (goes_on || !(held.flags & GT_EVENT_FLOW_BEGIN)) &&
		    gt_import_emit(import, &held) < 0)
			return -1;
		if (!more)
			break;
		held = *(const struct gt_event *)record.bytes;
		holding = true;
		id = held.correlation;
		/* An id may be used again once its arrow has ended, so each arrow gets a new one.
		 */
		held.correlation = ~(arrows += !goes_on);
		held.flags |= goes_on ? 0 : GT_EVENT_FLOW_BEGIN;
		held.name = goes_on ? name : held.name;
	}
	return 0;
}
