#include "analysis/sections/overview.h"
#include "analysis/view/html.h"

#include <inttypes.h>
#include <stdlib.h>

#define LABEL_LIMIT 160
#define NAMES_SIZE_LIMIT (600 << 10)
#define TRACK_LIMIT 500

/* A slot has one of these for each activity, from none of its time to all of it. */
static const char levels[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ+-*";

struct name_table {
	struct gt_buffer json;
	struct gt_map position_by_name;
};

static void write_strip(struct gt_buffer *out, const struct gt_report *report, size_t gpu)
{
	const struct gt_overview *overview = report->overview;
	const struct gt_gpu *known = &report->gpu_time->gpus.items[gpu];
	double carried[GT_ACTIVITIES] = {0};

	gt_buffer_text(out, "\n{\"name\":");
	gt_html_string(out, gt_catalog_text(report->catalog, known->name), LABEL_LIMIT);
	gt_buffer_printf(out, ",\"process\":%" PRIu32 ",\"slots\":\"", known->process);
	for (size_t slot = 0; slot < overview->slot_count; slot++) {
		for (int activity = 0; activity < GT_ACTIVITIES; activity++) {
			int64_t busy = overview->slots[gpu * overview->slot_count + slot][activity];
			const int top = sizeof(levels) - 2;

			/* What rounding drops goes to the next slot, so that wide views are right.
			 */
			carried[activity] += top * gt_share(busy, overview->slot_ns);
			int level = GT_MIN((int)carried[activity], top);

			carried[activity] -= level;
			gt_buffer_byte(out, levels[level]);
		}
	}
	gt_buffer_text(out, "\"},");
}

/* Position 0 stands for the names that there was no room for. */
static uint64_t name_position(struct name_table *names, struct gt_catalog *catalog, gt_name name)
{
	uint64_t position = gt_map_get(&names->position_by_name, name, 0);

	if (position || names->json.size > NAMES_SIZE_LIMIT)
		return position;
	position = names->position_by_name.count + 1;
	names->json.failed |= !gt_map_set(&names->position_by_name, name, 0, position);
	gt_buffer_byte(&names->json, ',');
	gt_html_string(&names->json, gt_catalog_text(catalog, gt_catalog_demangle(catalog, name)),
		       LABEL_LIMIT);
	return position;
}

static bool is_marker(const struct gt_overview_slice *slice)
{
	return slice->activity == GT_ACTIVITIES;
}

static int by_track(const void *left, const void *right)
{
	const struct gt_overview_slice *a = left, *b = right;

	if (a->process != b->process)
		return gt_compare(a->process, b->process);
	return is_marker(a) != is_marker(b) ? is_marker(b) - is_marker(a)
					    : gt_compare(a->track, b->track);
}

static void begin_track(struct gt_buffer *out, const struct gt_report *report,
			const struct gt_overview_slice *slice)
{
	struct gt_catalog *catalog = report->catalog;
	struct gt_track track = {GT_TRACK_THREAD, slice->process, .id = slice->track};
	int64_t gpu = -1;

	if (!is_marker(slice)) {
		const struct gt_gpu_stream *lane = &report->work.lanes.items[slice->track];

		track = (struct gt_track){GT_TRACK_STREAM, lane->process, lane->device,
					  .id = lane->stream};
		gpu = report->gpu_time->lanes[slice->track].gpu;
	}
	gt_name name = gt_catalog_track_name(catalog, track);

	if (!name)
		name = gt_name_printf(catalog, "%s %" PRId64, gpu < 0 ? "thread" : "stream",
				      track.id);
	if (gpu < 0 && catalog->processes.count > 1)
		name = gt_name_printf(
			catalog, "%s, %s",
			gt_catalog_text(catalog, gt_process_label(catalog, slice->process)).bytes,
			gt_catalog_text(catalog, name).bytes);
	gt_buffer_text(out, "\n{\"name\":");
	gt_html_string(out, gt_catalog_text(catalog, name), LABEL_LIMIT);
	gt_buffer_printf(out, ",\"process\":%" PRIu32 ",\"gpu\":%" PRId64 ",\"slices\":[",
			 slice->process, gpu);
}

static void write_tracks(struct gt_buffer *out, const struct gt_report *report,
			 struct name_table *names)
{
	size_t count = report->overview->slices.count, tracks = 0;
	struct gt_overview_slice *slices = count ? calloc(count, sizeof(*slices)) : NULL;

	out->failed |= count && !slices;
	if (!slices)
		return;
	memcpy(slices, report->overview->slices.items, count * sizeof(*slices));
	qsort(slices, count, sizeof(*slices), by_track);
	for (size_t first = 0, i = 0; first < count && tracks++ < TRACK_LIMIT; first = i) {
		begin_track(out, report, &slices[first]);
		for (; i < count && by_track(&slices[first], &slices[i]) == 0; i++)
			gt_buffer_printf(out, "[%" PRId64 ",%" PRId64 ",%" PRIu64 ",%d],",
					 slices[i].start - report->span.from, slices[i].duration,
					 name_position(names, report->catalog, slices[i].name),
					 slices[i].activity);
		gt_html_end_list(out, "]},");
	}
	free(slices);
}

void gt_html_timeline(struct gt_buffer *out, const struct gt_report *report)
{
	const struct gt_overview *overview = report->overview;
	struct name_table names = {0};

	gt_buffer_printf(out,
			 "{\"span_ns\":%" PRId64 ",\"slot_ns\":%" PRId64 ",\"slices_seen\":%" PRIu64
			 ",\"levels\":\"%s\",\"gpus\":[",
			 report->span.to - report->span.from, overview->slot_ns,
			 overview->slices_seen, levels);
	for (size_t gpu = 0; gpu < overview->gpu_count; gpu++)
		write_strip(out, report, gpu);
	gt_html_end_list(out, "],\"tracks\":[");
	write_tracks(out, report, &names);
	gt_html_end_list(out, "],\n\"names\":[\"(too many names to keep)\"");
	gt_buffer_append(out, names.json.data, names.json.size);
	gt_buffer_text(out, "]}");
	out->failed |= names.json.failed;
	gt_buffer_finish(&names.json);
	gt_map_finish(&names.position_by_name);
}
