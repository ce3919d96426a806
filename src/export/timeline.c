#include "export/timeline.h"

#include "export/titles.h"
#include "stream/exchange.h"
#include "stream/operator.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define WAITING_POINTS 64

struct timeline {
	const struct gt_timeline_writer *writer;
	void *context;
	struct gt_catalog *catalog;
	uint32_t only_process; /* As its source has it. */
	struct gt_tracks *tracks;
	struct gt_exchange exchange;
	int64_t shift; /* Added to every time, so that none is negative. */
	gt_name launch_arrow;
	/* Work that started before its call waits here: arrow to lane number + 1. */
	struct gt_map early_work;
	struct gt_map series_by_key;
	GT_ARRAY(gt_name) series_names;
	/* Ends of arrows that lie on no slice so far. Some formats, such as rocprof's, cut their
	 * times to the microsecond, so the slice may begin later in the same one. */
	struct gt_linked_event waiting[WAITING_POINTS];
	size_t waiting_count;
	uint64_t stray_points;
	uint64_t odd_values;
};

static void write_processes(struct timeline *timeline)
{
	uint32_t only = timeline->only_process;
	size_t end = only ? only : timeline->catalog->processes.count;
	bool is_first = true;

	for (uint32_t i = only ? only - 1 : 0; i < end; i++) {
		struct gt_timeline_process process = {.pid = gt_tracks_pid(timeline->tracks, i)};

		if (!only && gt_tracks_is_alias(timeline->tracks, i))
			continue;
		process.title = gt_title_process(
			timeline->catalog, &timeline->catalog->processes.items[i], process.pid);
		gt_exchange_describe_process(&timeline->exchange, i, timeline->shift);
		if (is_first)
			gt_exchange_add_warnings(&timeline->exchange);
		is_first = false;
		process.facts = timeline->exchange.args.items;
		process.fact_count = timeline->exchange.args.count;
		timeline->writer->process(timeline->context, &process);
	}
}

static void write_launch_point(struct timeline *timeline, const struct gt_lane *lane, int64_t time,
			       uint64_t arrow, enum gt_arrow_phase phase)
{
	struct gt_arrow_point point = {
		lane, time, arrow, phase, timeline->launch_arrow, timeline->launch_arrow};

	timeline->writer->arrow(timeline->context, &point);
}

/* A viewer draws no arrow back in time. One to work that is still running when its call starts
 * lands there and then; one to work that is already over is turned round. */
static int write_early_arrows(struct timeline *timeline, const struct gt_slice *slice)
{
	const struct gt_links *links = slice->links;
	int64_t now = slice->event->start;

	if (links->order == GT_LAUNCH_WORK_OVER)
		write_launch_point(timeline, slice->lane, now, links->arrow, GT_ARROW_START);
	if (links->order == GT_LAUNCH_WORK_FIRST &&
	    !gt_map_set(&timeline->early_work, links->arrow, 0, slice->lane->number + 1))
		return -1;
	for (uint64_t i = 0; i < links->early_arrows; i++) {
		uint64_t arrow = links->first_early_arrow + i;
		uint64_t waiting = gt_map_get(&timeline->early_work, arrow, 0);
		const struct gt_lane *target = slice->lane;

		if (waiting) {
			gt_map_remove(&timeline->early_work, arrow, 0);
			write_launch_point(timeline, slice->lane, now, arrow, GT_ARROW_START);
			target = gt_tracks_lane(timeline->tracks, waiting - 1);
		}
		write_launch_point(timeline, target, now, arrow, GT_ARROW_END);
	}
	return 0;
}

static enum gt_lane_role role_of(const struct timeline *timeline, const struct gt_event *event)
{
	if (event->kind == GT_EVENT_SCHEDULED)
		return timeline->writer->machine_cpus ? GT_LANE_CPU : GT_LANE_PROCESS_CPU;
	if (gt_event_is_gpu_work(event))
		return event->flags & GT_EVENT_ESTIMATED ? GT_LANE_STREAM_ESTIMATES
							 : GT_LANE_STREAM;
	if (event->flags & GT_EVENT_ON_DEVICE)
		return GT_LANE_STREAM_RANGES;
	if (!(event->flags & GT_EVENT_ASYNC))
		return GT_LANE_THREAD;
	return strcmp(gt_catalog_text(timeline->catalog, event->category).bytes,
		      GT_CATEGORY_PYTHON_SAMPLE)
		       ? GT_LANE_THREAD_ASYNC
		       : GT_LANE_THREAD_SAMPLES;
}

static bool is_instant(const struct gt_event *event)
{
	/* Arrows hold on to slices, however short. */
	if (event->kind == GT_EVENT_CALL || gt_event_is_gpu_work(event) ||
	    event->kind == GT_EVENT_SCHEDULED)
		return false;
	return event->kind == GT_EVENT_CALL_COUNT || event->flags & GT_EVENT_INSTANT;
}

static int write_slice(struct timeline *timeline, const struct gt_linked_event *linked)
{
	const struct gt_event *event = &linked->event;
	enum gt_lane_role role = role_of(timeline, event);
	struct gt_slice slice = {.event = event,
				 .links = &linked->links,
				 .instant = is_instant(event),
				 .name = gt_catalog_demangle(timeline->catalog, event->name),
				 .category = gt_exchange_category(&timeline->exchange, event)};

	slice.lane = slice.instant ? gt_tracks_place_instant(timeline->tracks, role, event)
				   : gt_tracks_place(timeline->tracks, role, event);
	if (slice.lane && role == GT_LANE_CPU && slice.lane->cpu < 0)
		slice.lane = gt_tracks_place(timeline->tracks, GT_LANE_PROCESS_CPU, event);
	if (!slice.lane)
		return -1;
	slice.thread = slice.lane->thread;
	if (event->kind == GT_EVENT_SCHEDULED && event->thread) {
		slice.thread = gt_tracks_first_lane(timeline->tracks, GT_LANE_THREAD, event);
		if (!slice.thread)
			return -1;
		slice.name = event->name ? event->name : slice.thread->title;
	}
	gt_exchange_describe_event(&timeline->exchange, event,
				   slice.thread ? slice.thread->tid : 0);
	slice.args = timeline->exchange.args.items;
	slice.arg_count = timeline->exchange.args.count;
	timeline->writer->begin(timeline->context, &slice);
	return timeline->writer->arrow ? write_early_arrows(timeline, &slice) : 0;
}

/* False when it lies on no slice. */
static bool write_flow_point(struct timeline *timeline, const struct gt_linked_event *linked)
{
	const struct gt_event *event = &linked->event;
	bool on_device = event->flags & GT_EVENT_ON_DEVICE;
	struct gt_arrow_point point = {
		.lane = gt_tracks_lane_around(timeline->tracks,
					      on_device ? GT_LANE_STREAM : GT_LANE_THREAD, event),
		.time = event->start,
		.arrow = linked->links.arrow,
		.phase = event->flags & GT_EVENT_FLOW_BEGIN ? GT_ARROW_START
			 : event->flags & GT_EVENT_FLOW_END ? GT_ARROW_END
							    : GT_ARROW_STEP,
		.name = event->name,
		.category = event->category,
	};

	if (!point.lane)
		point.lane = gt_tracks_lane_around(
			timeline->tracks, on_device ? GT_LANE_STREAM_RANGES : GT_LANE_THREAD_ASYNC,
			event);
	if (point.lane)
		timeline->writer->arrow(timeline->context, &point);
	return point.lane;
}

static void add_flow_point(struct timeline *timeline, const struct gt_linked_event *linked)
{
	if (write_flow_point(timeline, linked))
		return;
	if (timeline->waiting_count < WAITING_POINTS)
		timeline->waiting[timeline->waiting_count++] = *linked;
	else
		timeline->stray_points++;
}

static void retry_flow_points(struct timeline *timeline, int64_t now)
{
	size_t kept = 0;

	for (size_t i = 0; i < timeline->waiting_count; i++) {
		struct gt_linked_event moved = timeline->waiting[i];
		bool is_late = now - moved.event.start >= 1000;

		moved.event.start = now;
		timeline->stray_points += is_late;
		if (!is_late && !write_flow_point(timeline, &moved))
			timeline->waiting[kept++] = timeline->waiting[i];
	}
	timeline->waiting_count = kept;
}

static int write_counter(struct timeline *timeline, const struct gt_event *event)
{
	bool is_memory = event->kind == GT_EVENT_ALLOCATION;
	bool on_device = event->flags & GT_EVENT_ON_DEVICE;
	struct gt_counter_point point = {.pid = gt_tracks_pid(timeline->tracks, event->process),
					 .time = event->start,
					 .value = is_memory ? (double)event->count : event->value};

	if (!isfinite(point.value)) {
		timeline->odd_values++;
		return 0;
	}
	uint64_t *position = gt_map_put(&timeline->series_by_key,
					(uint64_t)event->process << 2 | is_memory << 1 | on_device,
					(uint64_t)(on_device ? event->device : 0) << 32 |
						(is_memory ? event->category : event->name));

	if (!position)
		return -1;
	if (!*position) {
		gt_name *name = gt_array_push(&timeline->series_names);

		if (!name)
			return -1;
		*name = gt_title_series(timeline->catalog, event);
		*position = timeline->series_names.count;
	}
	point.series = (uint32_t)*position - 1;
	point.name = timeline->series_names.items[point.series];
	timeline->writer->counter(timeline->context, &point);
	return 0;
}

/* Fails only for want of memory. */
static int write_event(struct timeline *timeline, struct gt_linked_event *linked)
{
	struct gt_event *event = &linked->event;

	event->start += timeline->shift;
	if (event->flags & GT_EVENT_HAS_LAUNCH)
		event->launch_start += timeline->shift;
	switch (event->kind) {
	case GT_EVENT_COUNTER:
	case GT_EVENT_ALLOCATION:
		return timeline->writer->counter ? write_counter(timeline, event) : 0;
	case GT_EVENT_FLOW:
		if (timeline->writer->arrow)
			add_flow_point(timeline, linked);
		return 0;
	default:
		return write_slice(timeline, linked);
	}
}

static void warn_of_changes(const struct timeline *timeline, const char *label)
{
	if (timeline->shift)
		gt_catalog_warn(timeline->catalog,
				"%s: %" PRId64 " ns were added to every time, since viewers drop "
				"negative times",
				label, timeline->shift);
	if (timeline->stray_points)
		gt_catalog_warn(timeline->catalog,
				"%s: %" PRIu64 " ends of arrows lie on no slice and were left out",
				label, timeline->stray_points);
	if (timeline->odd_values)
		gt_catalog_warn(timeline->catalog,
				"%s: %" PRIu64 " counter values are not finite and were left out",
				label, timeline->odd_values);
}

static int walk(struct timeline *timeline, struct gt_ordered *ordered, struct gt_output *output,
		struct gt_error *err)
{
	const struct gt_catalog *catalog = timeline->catalog;
	struct gt_linked_event *linked;
	int status;

	if (timeline->writer->process)
		write_processes(timeline);
	while ((status = gt_ordered_next(ordered, &linked, err)) > 0) {
		if (write_event(timeline, linked) < 0)
			return gt_fail_memory(err);
		retry_flow_points(timeline, linked->event.start);
		if (gt_output_drain(output, err) < 0)
			return -1;
	}
	timeline->stray_points += timeline->waiting_count;
	for (size_t i = 0; !status && i < gt_tracks_lane_count(timeline->tracks); i++) {
		gt_tracks_end_slices(timeline->tracks, i);
		status = gt_output_drain(output, err);
	}
	return !status && (catalog->failed || catalog->names.failed) ? gt_fail_memory(err) : status;
}

int gt_timeline_write(const struct gt_export *export, const struct gt_timeline_writer *writer,
		      void *context, struct gt_error *err)
{
	struct gt_catalog *catalog = export->source->catalog;
	struct gt_ordered *ordered = gt_ordered_create(export->source, err);

	if (!ordered)
		return -1;
	struct timeline timeline = {
		.writer = writer,
		.context = context,
		.catalog = catalog,
		.only_process = export->source->only_process,
		.tracks = gt_tracks_create(
			catalog, gt_ordered_busy_processes(ordered),
			(struct gt_tracks_listener){context, writer->lane, writer->end}),
		.exchange = {.catalog = catalog},
		.shift = GT_MAX(0, -gt_ordered_start(ordered)),
		.launch_arrow = gt_catalog_name(catalog, GT_LAUNCH_ARROW),
	};
	int status = timeline.tracks ? walk(&timeline, ordered, export->output, err)
				     : gt_fail_memory(err);

	if (!status)
		warn_of_changes(&timeline, export->label);
	free(timeline.series_names.items);
	gt_map_finish(&timeline.series_by_key);
	gt_map_finish(&timeline.early_work);
	gt_exchange_finish(&timeline.exchange);
	gt_tracks_destroy(timeline.tracks);
	gt_ordered_destroy(ordered);
	return status;
}
