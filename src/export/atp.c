/* The API trace of AMD's rocm-profiler and CodeXL, in its HSA form, version 3.2. Its sections
 * list rows by thread, each list after its length, so the rows go through a sorter of their own.
 * Those of calls and kernels wait there as packed events, in a quarter of the room of their text.
 */
#include "base/text.h"
#include "export/timeline.h"
#include "export/values.h"
#include "stream/packed.h"
#include "stream/sorter.h"

#include <inttypes.h>
#include <stdlib.h>

#define ROW_BUDGET (32 << 20)
/* The format has copies only as this call, which its readers know by the number. */
#define COPY_CALL "hsa_amd_memory_async_copy"
#define COPY_CALL_NUMBER 128
#define HOST_AGENT UINT32_MAX
#define UNKNOWN_CALL_NUMBER "-1   "

enum section {
	SECTION_CALLS,
	SECTION_CALL_TIMES,
	SECTION_KERNELS,
	SECTION_MARKERS,
};

/* The last byte of a row in the sorter. */
enum row_form {
	ROW_TEXT,
	ROW_EVENT,
};

struct open_slices {
	GT_ARRAY(bool) is_marker;
};

struct atp {
	const struct gt_export *export;
	struct gt_catalog *catalog;
	gt_name copy_call;
	struct gt_sorter *rows;
	struct gt_map row_counts;    /* By the major key of the rows. */
	struct gt_map tid_of_thread; /* For the threads that made calls. */
	GT_ARRAY(struct open_slices) lanes;
	struct gt_buffer row;
	struct gt_buffer word;
	struct gt_unpacked_args unpacked;
	uint64_t kernels;
	uint64_t left_out;
	bool failed;
	struct gt_error error;
};

static void pad(struct gt_buffer *row, size_t first, size_t width)
{
	size_t spaces = first + width > row->size ? first + width - row->size : 1;
	char *room = gt_buffer_reserve(row, spaces);

	if (room) {
		memset(room, ' ', spaces);
		row->size += spaces;
	}
}

/* Readers split rows at spaces, and a name at commas. */
static void put_word(struct atp *atp, struct gt_text text, const char *fallback, size_t width)
{
	size_t first = atp->row.size;

	atp->word.size = 0;
	gt_text_terminal(&atp->word, text.bytes, text.size);
	if (!text.size)
		gt_buffer_text(&atp->word, fallback);
	for (const char *at = gt_buffer_string(&atp->word); *at;) {
		size_t plain = strcspn(at, width ? " ," : " ");

		gt_buffer_append(&atp->row, at, plain);
		at += plain;
		if (*at)
			gt_buffer_text(&atp->row, *at++ == ' ' ? "&nbsp;" : "&comma;");
	}
	pad(&atp->row, first, width);
}

static void put_name(struct atp *atp, gt_name name, const char *fallback, size_t width)
{
	put_word(atp, gt_catalog_text(atp->catalog, name), fallback, width);
}

static void add_row(struct atp *atp, enum row_form form, enum section section, int32_t tid,
		    int64_t order)
{
	struct gt_sort_key key = {(int64_t)section << 32 | tid, order};
	uint64_t *count = gt_map_put(&atp->row_counts, (uint64_t)key.major, 0);

	while (form == ROW_TEXT && atp->row.size && atp->row.data[atp->row.size - 1] == ' ')
		atp->row.size--;
	gt_buffer_byte(&atp->row, (char)form);
	if (!count || atp->row.failed || atp->word.failed)
		atp->catalog->failed = true;
	else if (!atp->failed)
		atp->failed = gt_sorter_add(atp->rows, key, atp->row.data, atp->row.size,
					    &atp->error) < 0;
	if (count)
		++*count;
	atp->row.size = 0;
}

static void add_event(struct atp *atp, const struct gt_event *event, enum section section,
		      int32_t tid, int64_t order)
{
	gt_pack_head(&atp->row, event);
	gt_pack_args(&atp->row, event);
	add_row(atp, ROW_EVENT, section, tid, order);
}

static void put_arguments(struct atp *atp, const struct gt_event *event, size_t first)
{
	atp->word.size = 0;
	for (uint32_t i = 0; i < event->arg_count; i++) {
		struct gt_text key = gt_catalog_text(atp->catalog, event->args[i].key);

		if (i || atp->row.size > first)
			gt_buffer_byte(&atp->word, ';');
		gt_buffer_append(&atp->word, key.bytes, key.size);
		gt_buffer_byte(&atp->word, '=');
		gt_export_value(&atp->word, &event->args[i]);
	}
	gt_text_terminal(&atp->row, atp->word.data, atp->word.size);
	gt_buffer_text(&atp->row, " )");
}

static void add_call(struct atp *atp, const struct gt_slice *slice)
{
	const struct gt_event *event = slice->event;
	int32_t tid = (slice->thread ? slice->thread : slice->lane)->tid;

	if (!gt_map_set(&atp->tid_of_thread, event->process, (uint64_t)event->thread,
			(uint64_t)tid))
		atp->catalog->failed = true;
	if (event->name == atp->copy_call && slice->links->copies)
		return;
	struct gt_event kept = {
		.name = slice->name, .args = event->args, .arg_count = event->arg_count};

	add_event(atp, &kept, SECTION_CALLS, tid, event->start);
	kept.arg_count = 0;
	kept.start = event->start;
	kept.duration = event->duration;
	add_event(atp, &kept, SECTION_CALL_TIMES, tid, event->start);
}

static void put_call(struct atp *atp, const struct gt_event *event)
{
	put_name(atp, event->name, "<Unknown>", 0);
	gt_buffer_text(&atp->row, "( ");
	put_arguments(atp, event, atp->row.size);
}

static void put_number(struct atp *atp, int64_t number, size_t width)
{
	size_t first = atp->row.size;

	gt_buffer_int(&atp->row, number);
	pad(&atp->row, first, width);
}

static void put_call_times(struct atp *atp, const struct gt_event *event)
{
	gt_buffer_text(&atp->row, UNKNOWN_CALL_NUMBER);
	put_name(atp, event->name, "<Unknown>", 0);
	pad(&atp->row, 0, 50);
	put_number(atp, event->start, 21);
	gt_buffer_int(&atp->row, gt_event_end(event));
}

static gt_name device_name(const struct atp *atp, const struct gt_event *event)
{
	return gt_catalog_track_name(atp->catalog, (struct gt_track){.kind = GT_TRACK_DEVICE,
								     .process = event->process,
								     .id = event->device});
}

static void put_agent(struct atp *atp, const char *key, const struct gt_event *event, bool is_host)
{
	gt_buffer_printf(&atp->row, ";%s={%" PRIu32 ",", key,
			 is_host ? HOST_AGENT : (uint32_t)event->device);
	put_name(atp, is_host ? 0 : device_name(atp, event),
		 is_host ? "Host" : "<UnknownDeviceName>", 1);
	atp->row.size -= !atp->row.failed;
	gt_buffer_byte(&atp->row, '}');
}

static void add_copy(struct atp *atp, const struct gt_slice *slice)
{
	const struct gt_event *event = slice->event;
	bool linked = slice->links->order != GT_LAUNCH_UNLINKED;
	int64_t call_start = linked ? event->launch_start : event->start;
	uint64_t call_duration =
		slice->links->call_name == atp->copy_call ? slice->links->call_duration : 0;
	uint64_t caller =
		linked ? gt_map_get(&atp->tid_of_thread, event->process, (uint64_t)event->thread)
		       : 0;
	int32_t tid = caller ? (int32_t)caller : slice->lane->tid;

	gt_buffer_printf(&atp->row, "HSA_STATUS_SUCCESS = " COPY_CALL " ( ");
	size_t first = atp->row.size;

	gt_buffer_printf(&atp->row, "size=%" PRIu64, event->bytes);
	if (event->direction) {
		put_agent(atp, "src_agent", event, gt_direction_from_host(event->direction));
		put_agent(atp, "dst_agent", event, gt_direction_to_host(event->direction));
	}
	put_arguments(atp, event, first);
	add_row(atp, ROW_TEXT, SECTION_CALLS, tid, call_start);
	gt_buffer_printf(&atp->row,
			 "%-4d %-44s %-20" PRId64 " %-20" PRId64 " %-20" PRId64 " %" PRId64,
			 COPY_CALL_NUMBER, COPY_CALL, call_start,
			 call_start + (int64_t)call_duration, event->start, gt_event_end(event));
	add_row(atp, ROW_TEXT, SECTION_CALL_TIMES, tid, call_start);
}

static void add_kernel(struct atp *atp, const struct gt_slice *slice)
{
	struct gt_event kept = *slice->event;

	kept.name = slice->name;
	kept.arg_count = 0;
	add_event(atp, &kept, SECTION_KERNELS, 0, 0);
}

static void put_size(struct atp *atp, const char *key, int axis, uint64_t size)
{
	gt_buffer_text(&atp->row, key);
	gt_buffer_append(&atp->row, (char[]){(char)('x' + axis), '='}, 2);
	gt_buffer_uint(&atp->row, size);
}

static void put_kernel(struct atp *atp, const struct gt_event *event)
{
	put_name(atp, event->name, "<UnknownKernelName>", 50);
	size_t first = atp->row.size;

	gt_export_value(&atp->row,
			&(struct gt_arg){.type = GT_ARG_POINTER, .unsigned_integer = event->name});
	pad(&atp->row, first, 21);
	put_number(atp, event->start, 21);
	put_number(atp, gt_event_end(event), 21);
	put_name(atp, device_name(atp, event), "<UnknownDeviceName>", 64);
	first = atp->row.size;
	gt_buffer_byte(&atp->row, '{');
	gt_buffer_uint(&atp->row, (uint32_t)event->device);
	gt_buffer_byte(&atp->row, '}');
	pad(&atp->row, first, 21);
	put_number(atp, (uint32_t)event->stream, 21);
	put_number(atp, (uint32_t)event->device, 10);
	gt_buffer_text(&atp->row, "HSA_PACKET_TYPE_KERNEL_DISPATCH    ");
	put_number(atp, (int64_t)atp->kernels++, 21);
	gt_buffer_byte(&atp->row, '{');
	for (int axis = 0; event->block[0] && axis < 3; axis++)
		put_size(atp, axis ? ",workgroup_size_" : "workgroup_size_", axis,
			 event->block[axis]);
	/* HSA counts a grid in work-items. */
	for (int axis = 0; event->block[0] && axis < 3; axis++)
		put_size(atp, ",grid_size_", axis,
			 (uint64_t)event->grid[axis] * event->block[axis]);
	gt_buffer_byte(&atp->row, '}');
}

static void end_marker(struct atp *atp, const struct gt_lane *lane, int64_t time)
{
	gt_buffer_printf(&atp->row, "%-20s%" PRId64, "clEndPerfMarker", time);
	add_row(atp, ROW_TEXT, SECTION_MARKERS, lane->tid, 0);
}

static void begin_marker(struct atp *atp, const struct gt_slice *slice)
{
	gt_buffer_printf(&atp->row, "%-20s", "clBeginPerfMarker");
	put_name(atp, slice->name, "<Unknown>", 0);
	pad(&atp->row, 0, 70);
	gt_buffer_printf(&atp->row, "%-19" PRId64 " ", slice->event->start);
	put_name(atp, slice->event->category, "Default", 0);
	add_row(atp, ROW_TEXT, SECTION_MARKERS, slice->lane->tid, 0);
	if (slice->instant)
		end_marker(atp, slice->lane, slice->event->start);
}

static void begin_slice(void *context, const struct gt_slice *slice)
{
	struct atp *atp = context;
	struct open_slices *open = gt_array_reach(&atp->lanes, slice->lane->number);
	enum gt_event_kind kind = slice->event->kind;

	if (!slice->instant) {
		bool *is_marker = open ? gt_array_push(&open->is_marker) : NULL;

		if (is_marker)
			*is_marker = kind == GT_EVENT_MARKER;
		else
			atp->catalog->failed = true;
	}
	if (slice->event->flags & GT_EVENT_ESTIMATED) /* The format could not say so. */
		kind = GT_EVENT_OTHER;
	if (kind == GT_EVENT_CALL)
		add_call(atp, slice);
	else if (kind == GT_EVENT_COPY)
		add_copy(atp, slice);
	else if (kind == GT_EVENT_KERNEL)
		add_kernel(atp, slice);
	else if (kind == GT_EVENT_MARKER)
		begin_marker(atp, slice);
	else
		atp->left_out++;
}

static void end_slice(void *context, const struct gt_lane *lane, int64_t time)
{
	struct atp *atp = context;

	if (atp->catalog->failed)
		return;
	struct open_slices *open = &atp->lanes.items[lane->number];

	if (open->is_marker.items[--open->is_marker.count])
		end_marker(atp, lane, time);
}

static void skip_counter(void *context, const struct gt_counter_point *point)
{
	(void)point;
	((struct atp *)context)->left_out++;
}

static void end_line(const struct gt_export *export)
{
	gt_buffer_text(&export->output->pending, export->crlf ? "\r\n" : "\n");
}

static void write_line(const struct gt_export *export, const char *key, const char *value)
{
	gt_buffer_text(&export->output->pending, key);
	gt_text_terminal(&export->output->pending, value, strlen(value));
	end_line(export);
}

static void write_header(const struct gt_export *export, const struct gt_catalog *catalog)
{
	const struct gt_process *first =
		catalog->processes.count ? catalog->processes.items : &(struct gt_process){0};
	const char *name = gt_catalog_text(catalog, first->name).bytes;
	const char *arguments = strchr(gt_catalog_text(catalog, first->command).bytes, ' ');

	write_line(export, "TraceFileVersion=", "3.2");
	write_line(export, "ProfilerVersion=", GPUTAPE_VERSION);
	write_line(export, "Application=", name);
	write_line(export, "ApplicationArgs=", arguments ? arguments + 1 : "");
	write_line(export, "WorkingDirectory=", "");
	write_line(export, "UserTimer=", "False");
	write_line(export, "OS Version=", "");
	write_line(export, "DisplayName=", name);
	write_line(export, "HSAExcludedAPIs=", "");
}

static struct gt_text text_of(struct atp *atp, enum section section, const struct gt_sorted *row)
{
	struct gt_text kept = {row->bytes, row->size - 1};
	struct gt_event event;

	if (kept.bytes[kept.size] == ROW_TEXT)
		return kept;
	gt_unpack_head(kept, &event, &atp->unpacked);
	atp->row.size = 0;
	if (section == SECTION_KERNELS)
		put_kernel(atp, &event);
	else if (section == SECTION_CALL_TIMES)
		put_call_times(atp, &event);
	else if (gt_unpack_args(&event, &atp->unpacked))
		put_call(atp, &event);
	else
		atp->row.failed = true;
	atp->export->output->pending.failed |= atp->row.failed || atp->word.failed;
	return (struct gt_text){atp->row.data, atp->row.size};
}

static int write_sections(struct atp *atp, struct gt_error *err)
{
	static const char *const headings[] = {
		[SECTION_CALLS] = "=====hsa API Trace Output=====",
		[SECTION_CALL_TIMES] = "=====hsa Timestamp Output=====",
		[SECTION_KERNELS] = "=====hsa Kernel Timestamp Output=====",
		[SECTION_MARKERS] = "=====Perfmarker Output=====",
	};
	struct gt_buffer *out = &atp->export->output->pending;
	struct gt_sorted row;
	int64_t list = -1;
	int status;

	while ((status = gt_sorter_next(atp->rows, &row, err)) > 0) {
		int64_t section = row.key.major >> 32;

		if (list < 0 || section != list >> 32)
			write_line(atp->export, headings[section], "");
		if (row.key.major != list) {
			list = row.key.major;
			if (section != SECTION_KERNELS) {
				gt_buffer_uint(out, (uint32_t)list);
				end_line(atp->export);
			}
			gt_buffer_uint(out, gt_map_get(&atp->row_counts, (uint64_t)list, 0));
			end_line(atp->export);
		}
		struct gt_text text = text_of(atp, (enum section)section, &row);

		gt_buffer_append(out, text.bytes, text.size);
		end_line(atp->export);
		if (gt_output_drain(atp->export->output, err) < 0)
			return -1;
	}
	return status;
}

static int write_file(struct atp *atp, struct gt_error *err)
{
	static const struct gt_timeline_writer writer = {
		.begin = begin_slice, .end = end_slice, .counter = skip_counter};

	if (!atp->rows || gt_timeline_write(atp->export, &writer, atp, err) < 0)
		return -1;
	if (atp->failed)
		return gt_fail(err, "%s", atp->error.message);
	if (atp->left_out)
		gt_catalog_warn(atp->catalog,
				"%s: %" PRIu64
				" events were left out: an .atp file holds only timed "
				"calls, kernels, copies and markers",
				atp->export->label, atp->left_out);
	write_header(atp->export, atp->catalog);
	return write_sections(atp, err);
}

static int write_atp(const struct gt_export *export, struct gt_error *err)
{
	struct atp atp = {.export = export,
			  .catalog = export->source->catalog,
			  .copy_call = gt_catalog_name(export->source->catalog, COPY_CALL),
			  .rows = gt_sorter_create(ROW_BUDGET, err)};
	int status = write_file(&atp, err);

	for (size_t i = 0; i < atp.lanes.count; i++)
		free(atp.lanes.items[i].is_marker.items);
	free(atp.lanes.items);
	free(atp.unpacked.args.items);
	gt_sorter_destroy(atp.rows);
	gt_map_finish(&atp.row_counts);
	gt_map_finish(&atp.tid_of_thread);
	gt_buffer_finish(&atp.row);
	gt_buffer_finish(&atp.word);
	return status;
}

const struct gt_export_format gt_export_format_atp = {
	.name = "atp",
	.extensions = (const char *const[]){".atp", NULL},
	.has_lines = true,
	.write = write_atp,
};
