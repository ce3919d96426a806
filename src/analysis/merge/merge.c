#include "analysis/merge/merge.h"

#include "analysis/merge/merge_meetings.h"

#include <stdlib.h>

struct merged_process {
	struct gt_process own; /* As its file has it. */
	size_t part;
	bool has_events;
	int64_t first;
	int64_t last;
};

struct merge {
	struct gt_source source;
	struct gt_source *input;
	GT_ARRAY(struct merged_process) members; /* One for each process. */
	GT_ARRAY(struct gt_merge_part) parts;
	int64_t least_shift;
	int64_t greatest_shift;
	bool has_real_time;
	int64_t real_time_offset;
};

struct merged_reading {
	const struct merge *merge;
	const struct gt_query *wanted;
	struct gt_query passed_on;
	gt_event_fn *deliver;
	void *context;
};

static int survey_event(void *context, const struct gt_event *event, struct gt_error *err)
{
	struct merged_process *member =
		gt_array_reach(&((struct merge *)context)->members, event->process);

	if (!member)
		return gt_fail_memory(err);
	if (!member->has_events || event->start < member->first)
		member->first = event->start;
	if (!member->has_events || gt_event_end(event) > member->last)
		member->last = gt_event_end(event);
	member->has_events = true;
	return 0;
}

static void join_part(struct gt_merge_part *part, const struct merged_process *member)
{
	for (int clock = 0; clock < GT_CLOCKS; clock++) {
		if (member->own.has_clock[clock] && !part->clocks.has_clock[clock]) {
			part->clocks.has_clock[clock] = true;
			part->clocks.clock_offset[clock] = member->own.clock_offset[clock];
		}
	}
	if (!member->has_events)
		return;
	part->first = part->has_span ? GT_MIN(part->first, member->first) : member->first;
	part->last = part->has_span ? GT_MAX(part->last, member->last) : member->last;
	part->has_span = true;
	part->empty = false;
}

/* The traces in a folder come as one file, and each may count from a date of its own. */
static uint64_t own_epoch(const struct gt_process *process)
{
	bool tells = !process->boot_id && process->has_clock[GT_CLOCK_REALTIME];

	return tells ? (uint64_t)process->clock_offset[GT_CLOCK_REALTIME] : 0;
}

static int form_parts(struct merge *merge, bool saw_every_event, struct gt_error *err)
{
	const struct gt_catalog *catalog = merge->input->catalog;
	struct gt_map part_by_key = {0};
	int status = 0;

	for (size_t i = 0; !status && i < catalog->processes.count; i++) {
		const struct gt_process *process = &catalog->processes.items[i];
		struct merged_process *member = gt_array_reach(&merge->members, i);
		struct gt_merge_part *part =
			gt_map_row(&part_by_key, (uint64_t)process->file << 32 | process->boot_id,
				   own_epoch(process), &merge->parts,
				   .clocks = {.file = process->file,
					      .host = process->host,
					      .rank = process->rank,
					      .boot_id = process->boot_id},
				   .empty = saw_every_event);

		if (!member || !part) {
			status = gt_fail_memory(err);
		} else {
			member->own = *process;
			member->part = (size_t)(part - merge->parts.items);
			member->has_events &= saw_every_event;
			join_part(part, member);
		}
	}
	gt_map_finish(&part_by_key);
	return status;
}

static int align_parts(struct merge *merge, const struct gt_merge_options *options,
		       struct gt_error *err)
{
	struct gt_merge_part *parts = merge->parts.items;

	if (gt_merge_align(parts, merge->parts.count, options, merge->input->catalog, err) < 0)
		return -1;
	size_t *part_of = calloc(merge->members.count + 1, sizeof(*part_of));

	if (!part_of)
		return gt_fail_memory(err);
	for (size_t i = 0; i < merge->members.count; i++)
		part_of[i] = merge->members.items[i].part;
	int status = gt_merge_by_meetings(merge->input, parts, merge->parts.count, part_of, options,
					  err);

	free(part_of);
	return status;
}

/* Clock data comes from files, so it may wrap; a result that did is refused when it is used. */
static int64_t wrapping_minus(int64_t a, int64_t b)
{
	return (int64_t)((uint64_t)a - (uint64_t)b);
}

static void summarise_parts(struct merge *merge)
{
	for (size_t i = 0; i < merge->parts.count; i++) {
		const struct gt_merge_part *part = &merge->parts.items[i];

		merge->least_shift = i ? GT_MIN(merge->least_shift, part->shift) : part->shift;
		merge->greatest_shift =
			i ? GT_MAX(merge->greatest_shift, part->shift) : part->shift;
		if (!merge->has_real_time && !part->empty &&
		    part->clocks.has_clock[GT_CLOCK_REALTIME]) {
			merge->has_real_time = true;
			merge->real_time_offset =
				wrapping_minus(part->clocks.clock_offset[GT_CLOCK_REALTIME],
					       (int64_t)part->aligned);
		}
	}
}

/* The input sees the clocks that it wrote, and everyone else those of the merged times. All get
 * one real-time clock, so that reading the result again does not undo an offset. */
static void set_clocks(const struct merge *merge, bool merged)
{
	for (size_t i = 0; i < merge->members.count; i++) {
		const struct merged_process *member = &merge->members.items[i];
		struct gt_process *process = &merge->input->catalog->processes.items[i];
		int64_t shift = merged ? merge->parts.items[member->part].shift : 0;

		for (int clock = 0; clock < GT_CLOCKS; clock++) {
			process->has_clock[clock] = member->own.has_clock[clock];
			process->clock_offset[clock] =
				wrapping_minus(member->own.clock_offset[clock], shift);
		}
		if (merged && merge->has_real_time) {
			process->has_clock[GT_CLOCK_REALTIME] = true;
			process->clock_offset[GT_CLOCK_REALTIME] = merge->real_time_offset;
		}
	}
}

static int64_t clamped_minus(int64_t time, int64_t shift)
{
	return GT_MAX(-GT_TIME_LIMIT, GT_MIN(time, GT_TIME_LIMIT)) - shift;
}

/* A reader may narrow its query as it goes, so this is done after each event. */
static void pass_on_query(struct merged_reading *reading)
{
	reading->passed_on.from =
		clamped_minus(reading->wanted->from, reading->merge->greatest_shift);
	reading->passed_on.to = clamped_minus(reading->wanted->to, reading->merge->least_shift);
}

static int move_event(void *context, const struct gt_event *event, struct gt_error *err)
{
	struct merged_reading *reading = context;
	const struct merge *merge = reading->merge;

	if (event->process >= merge->members.count)
		return gt_fail(err, "a file changed while it was read; wait until it is whole");
	int64_t shift = merge->parts.items[merge->members.items[event->process].part].shift;

	struct gt_event moved;

	if (shift) {
		moved = *event;
		moved.start += shift;
		if (moved.flags & GT_EVENT_HAS_LAUNCH)
			moved.launch_start += shift;
		if (moved.start < -GT_TIME_LIMIT || gt_event_end(event) + shift > GT_TIME_LIMIT)
			return gt_fail(err, "an offset moves events over 146 years from zero; use "
					    "a smaller one");
	}
	int status = reading->deliver(reading->context, shift ? &moved : event, err);

	pass_on_query(reading);
	return status;
}

static int read_merged(struct gt_source *source, const struct gt_query *query, gt_event_fn *deliver,
		       void *context, struct gt_error *err)
{
	struct merge *merge = (struct merge *)source;
	struct merged_reading reading = {merge, query, *query, deliver, context};

	pass_on_query(&reading);
	set_clocks(merge, false);
	int status = gt_source_read(merge->input, &reading.passed_on, move_event, &reading, err);

	set_clocks(merge, true);
	return status;
}

static void destroy_merge(struct gt_source *source)
{
	struct merge *merge = (struct merge *)source;

	gt_source_destroy(merge->input);
	free(merge->members.items);
	free(merge->parts.items);
	free(merge);
}

struct gt_source *gt_merge_open(struct gt_source *input, const struct gt_merge_options *options,
				struct gt_error *err)
{
	struct merge *merge = calloc(1, sizeof(*merge));

	if (!merge) {
		gt_error_set(err, "out of memory");
		return NULL;
	}
	merge->source = (struct gt_source){input->catalog, read_merged, .destroy = destroy_merge};
	merge->input = input;

	struct gt_query survey = {
		.bounded = options->catalog_only, .from = -GT_TIME_LIMIT, .to = -GT_TIME_LIMIT};

	if (gt_source_read(input, &survey, survey_event, merge, err) < 0 ||
	    form_parts(merge, !options->catalog_only, err) < 0 ||
	    align_parts(merge, options, err) < 0) {
		merge->input = NULL;
		destroy_merge(&merge->source);
		return NULL;
	}
	summarise_parts(merge);
	set_clocks(merge, true);
	return &merge->source;
}
