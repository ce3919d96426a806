/* The API trace of AMD's rocm-profiler and CodeXL. After a header come sections, each a series of
 * lists: a thread, a count, and that many rows. A call's arguments and its times are the rows of
 * the same number in two sections. */
#include "import/atp/reader.h"
#include "import/format.h"

#include <inttypes.h>
#include <stdlib.h>

#define SORTER_BUDGET (32 << 20)

static int read_kernel(struct gt_atp_reader *atp, struct gt_text row)
{
	struct gt_event event = {
		.kind = GT_EVENT_KERNEL, .flags = GT_EVENT_ON_DEVICE, .process = atp->process};
	int64_t device;

	/* A barrier's row has no times. */
	if (gt_span_has(row, " HSA_PACKET_TYPE_BARRIER"))
		return 0;
	event.name = take_name(atp, &row);
	skip_words(&row, 1);
	if (!take_times(&row, &event))
		return malformed(atp);

	gt_name agent = take_name(atp, &row);

	skip_words(&row, 1);
	if (!take_number(&row, &event.stream))
		return malformed(atp);
	/* CodeXL 2.2 has the queue's handle here. */
	event.device = take_number(&row, &device) ? (int32_t)device : 0;
	if (!gt_span_starts(gt_catalog_text(atp->import->catalog, agent), "<Unknown"))
		gt_import_name_device(atp->import, atp->process, event.device, agent);
	for (int axis = 0; axis < 3 && atp->import->query->details; axis++) {
		char grid[] = "grid_size_?=";
		char block[] = "workgroup_size_?=";

		*strchr(grid, '?') = *strchr(block, '?') = (char)('x' + axis);
		gt_set_grid_from_work_items(&event, axis,
					    gt_decimal_leading(gt_span_past(row, grid)),
					    gt_decimal_leading(gt_span_past(row, block)));
	}
	return gt_import_emit(atp->import, &event);
}

static int close_marker(struct gt_atp_reader *atp, int64_t end, uint16_t flags)
{
	struct gt_atp_open_marker marker = atp->markers.items[--atp->markers.count];
	struct gt_event event = {.kind = GT_EVENT_MARKER,
				 .flags = flags,
				 .process = atp->process,
				 .name = marker.name,
				 .category = marker.group,
				 .thread = atp->thread};

	gt_import_set_times(&event, marker.start, flags ? GT_MAX(end, marker.start) : end);
	return gt_import_emit(atp->import, &event);
}

static int close_open_markers(struct gt_atp_reader *atp)
{
	if (atp->markers.count)
		gt_import_warn(atp->import, "markers that never end are marked unfinished, and "
					    "drawn to the end of the trace");
	while (atp->markers.count)
		if (close_marker(atp, atp->import->last_time, GT_EVENT_UNFINISHED) < 0)
			return -1;
	return 0;
}

static int read_marker(struct gt_atp_reader *atp, struct gt_text row)
{
	struct gt_text edge = take_word(&row);
	int64_t time;

	if (gt_span_is(edge, "clBeginPerfMarker")) {
		gt_name name = take_name(atp, &row);

		if (!take_number(&row, &time))
			return malformed(atp);

		struct gt_atp_open_marker *marker = gt_array_push(&atp->markers);

		if (!marker)
			return gt_fail_memory(atp->import->err);
		*marker = (struct gt_atp_open_marker){time, name, take_name(atp, &row)};
		return 0;
	}
	if (!gt_span_starts(edge, "clEndPerfMarker") || !take_number(&row, &time) ||
	    !atp->markers.count)
		return malformed(atp);

	/* clEndPerfMarkerEx names the marker anew. */
	struct gt_atp_open_marker *marker = &atp->markers.items[atp->markers.count - 1];
	gt_name name = take_name(atp, &row);

	if (name)
		*marker = (struct gt_atp_open_marker){marker->start, name, take_name(atp, &row)};
	return close_marker(atp, time, 0);
}

static enum gt_atp_section section_titled(struct gt_text title)
{
	if (gt_span_has(title, "API Trace Output"))
		return CALLS;
	if (gt_span_has(title, "Kernel Timestamp Output"))
		return KERNELS;
	if (gt_span_has(title, "Timestamp Output"))
		return CALL_TIMES;
	return gt_span_has(title, "Perfmarker Output") ? MARKERS : UNREAD;
}

static void start_list(struct gt_atp_reader *atp)
{
	atp->expected = atp->section == KERNELS ? COUNT : THREAD;
	atp->row = atp->rows = 0;
}

static int read_row(struct gt_atp_reader *atp, struct gt_text row)
{
	int status = atp->section == KERNELS   ? read_kernel(atp, row)
		     : atp->section == MARKERS ? read_marker(atp, row)
					       : gt_atp_hold_call_row(atp, row);

	if (++atp->row < atp->rows || status < 0)
		return status;
	start_list(atp);
	return close_open_markers(atp);
}

static int read_line(struct gt_atp_reader *atp, struct gt_text line)
{
	struct gt_import *import = atp->import;

	if (gt_span_starts(line, "=====") && gt_span_ends(line, "Output=====")) {
		if (atp->row < atp->rows)
			gt_import_damage(import,
					 "line %" PRIu64
					 ": a list ends before the count that it gives",
					 atp->line);
		atp->section = section_titled(line);
		start_list(atp);
		return close_open_markers(atp);
	}
	if (atp->section == HEADER && gt_span_starts(line, "Application="))
		gt_import_set_command(import, &import->facts, gt_span_past(line, "="));
	if (atp->section == HEADER || atp->section == UNREAD)
		return 0;
	if (atp->expected == ROWS)
		return read_row(atp, line);
	if (!gt_decimal_integer(line, atp->expected == THREAD ? &atp->thread : &atp->rows))
		return malformed(atp);
	if (atp->expected == COUNT && atp->rows <= 0)
		start_list(atp);
	else
		atp->expected++;
	return 0;
}

static int read_lines(struct gt_atp_reader *atp)
{
	struct gt_import *import = atp->import;
	struct gt_text line;
	int more;

	while ((more = gt_window_line(import->in, &line, import->err)) > 0) {
		/* A last line without its newline is whole only if it completes its list. */
		bool cut = import->in->at[-1] != import->in->newline && atp->row + 1 < atp->rows;

		atp->line++;
		line = gt_span_trim(line);
		if (line.size && !cut && read_line(atp, line) < 0)
			return -1;
	}
	if (more < 0)
		return -1;
	if (atp->row < atp->rows || (atp->expected == COUNT && atp->section != KERNELS))
		gt_import_cut_off(import);
	if (close_open_markers(atp) < 0 || gt_atp_emit_calls(atp) < 0)
		return -1;
	if (import->facts.lost)
		gt_import_damage(import,
				 "rows that could not be read, the first by line %" PRIu64
				 ": %" PRIu64,
				 atp->first_malformed, import->facts.lost);
	return 0;
}

static int read_atp(struct gt_import *import)
{
	struct gt_atp_reader atp = {import, .conventions.import = import,
				    .calls = gt_sorter_create(SORTER_BUDGET, import->err),
				    .process = gt_import_process(import, 0)};
	int status = atp.calls ? read_lines(&atp) : -1;

	import->catalog->failed |= atp.text.failed || atp.arguments.failed;
	gt_conventions_finish(&atp.conventions);
	gt_sorter_destroy(atp.calls);
	free(atp.markers.items);
	gt_buffer_finish(&atp.text);
	gt_buffer_finish(&atp.arguments);
	return status;
}

static bool recognise(struct gt_text head)
{
	return !strncasecmp(gt_json_past_space(head.bytes),
			    "TraceFileVersion=", strlen("TraceFileVersion="));
}

const struct gt_format gt_format_atp = {"rocm-profiler ATP", recognise, .read = read_atp};
