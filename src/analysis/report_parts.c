/* A part is a series of rows, each a kind, a size and a structure as it lies in memory. The names
 * and processes come first, so that the receiver can renumber them in the rest. */
#include "analysis/report_parts.h"

#include "analysis/labels.h"

#include <stdlib.h>

enum row_kind {
	ROW_END,
	ROW_NAME,
	ROW_PROCESS,
	ROW_TRACK,
	ROW_WARNING,
	ROW_COUNTS,
	ROW_EXTENT,
	ROW_UNFINISHED,
	ROW_GPU,
	ROW_COMMUNICATION_KERNEL,
	ROW_POOL,
	ROW_THREAD,
	ROW_NCCL,
	ROW_RANK,
	ROW_LINK,
	ROW_ATTENDANCE,
	ROW_LINE,
	ROW_TOTAL, /* Plus the kind of event. */
};

struct row_head {
	uint32_t kind;
	uint32_t size;
	struct gt_sort_key key; /* Of a sorter's record; else `major` is the index in its array. */
};

struct counts {
	int64_t events;
	int64_t unfinished;
	bool has_profile;
	bool has_measurements;
};

struct sender {
	struct gt_pipe *out;
	struct gt_error *err;
	int status;
};

static void put(struct sender *sender, unsigned kind, struct gt_sort_key key, const void *bytes,
		size_t size)
{
	struct row_head head = {kind, (uint32_t)size, key};

	if (!sender->status)
		sender->status = sender->out->move(sender->out, &head, sizeof(head), sender->err);
	if (!sender->status)
		sender->status = sender->out->move(sender->out, (void *)bytes, size, sender->err);
}

static void put_array(struct sender *sender, unsigned kind, const void *items, size_t count,
		      size_t size)
{
	for (size_t i = 0; i < count; i++)
		put(sender, kind, (struct gt_sort_key){(int64_t)i, 0},
		    (const char *)items + i * size, size);
}

#define PUT_ARRAY(sender, kind, array)                                                             \
	put_array(sender, kind, (array).items, (array).count, sizeof(*(array).items))

static void put_sorted(struct sender *sender, unsigned kind, struct gt_sorter *sorter)
{
	struct gt_sorted record;

	while (sorter && !sender->status &&
	       (sender->status = gt_sorter_next(sorter, &record, sender->err)) > 0) {
		sender->status = 0;
		put(sender, kind, record.key, record.bytes, record.size);
	}
}

static void put_catalog(struct sender *sender, const struct gt_catalog *catalog)
{
	int64_t *keys = calloc(catalog->processes.count + 1, sizeof(*keys));

	if (!keys) {
		sender->status = gt_fail_memory(sender->err);
		return;
	}
	for (gt_name name = 1; name <= catalog->names.texts.count; name++) {
		struct gt_text text = gt_catalog_text(catalog, name);

		put(sender, ROW_NAME, (struct gt_sort_key){name, 0}, text.bytes, text.size);
	}
	for (struct gt_map_entry *entry = NULL;
	     (entry = gt_map_next(&catalog->process_by_key, entry));)
		if (entry->value)
			keys[entry->value - 1] = (int64_t)entry->key[1];
	for (size_t i = 0; i < catalog->processes.count; i++)
		put(sender, ROW_PROCESS, (struct gt_sort_key){(int64_t)i, keys[i]},
		    &catalog->processes.items[i], sizeof(struct gt_process));
	free(keys);
	PUT_ARRAY(sender, ROW_TRACK, catalog->tracks);
	PUT_ARRAY(sender, ROW_WARNING, catalog->distinct_warnings);
}

int gt_report_send(struct gt_report *report, struct gt_pipe *out, struct gt_error *err)
{
	struct sender sender = {out, err, 0};
	struct counts counts = {report->events, report->unfinished_count, report->has_profile,
				report->has_measurements};

	put_catalog(&sender, report->source->catalog);
	put_array(&sender, ROW_COUNTS, &counts, 1, sizeof(counts));
	PUT_ARRAY(&sender, ROW_EXTENT, report->extents);
	PUT_ARRAY(&sender, ROW_UNFINISHED, report->unfinished);
	PUT_ARRAY(&sender, ROW_GPU, report->gpu_time.gpus);
	put_sorted(&sender, ROW_COMMUNICATION_KERNEL, report->collectives.by_end);
	PUT_ARRAY(&sender, ROW_POOL, report->memory.pools);
	PUT_ARRAY(&sender, ROW_THREAD, report->thread_time.rows);
	PUT_ARRAY(&sender, ROW_NCCL, report->nccl.rows);
	PUT_ARRAY(&sender, ROW_RANK, report->mpi.ranks);
	PUT_ARRAY(&sender, ROW_LINK, report->mpi.links);
	put_sorted(&sender, ROW_ATTENDANCE, report->mpi.meetings.by_meeting);
	PUT_ARRAY(&sender, ROW_LINE, report->line_time.lines.rows);
	for (unsigned kind = 0; kind < GT_COUNT_OF(report->totals); kind++)
		PUT_ARRAY(&sender, ROW_TOTAL + kind, report->totals[kind].rows);
	put(&sender, ROW_END, (struct gt_sort_key){0}, "", 0);
	return sender.status;
}

struct receiver {
	struct gt_report *report;
	struct gt_catalog *catalog;
	GT_ARRAY(gt_name) names; /* By the sender's numbers. */
	GT_ARRAY(uint32_t) processes;
	size_t first_gpu;
};

union row {
	struct gt_process process;
	struct gt_track track;
	gt_name name;
	struct counts counts;
	struct gt_process_span extent;
	struct gt_unfinished unfinished;
	struct gt_gpu gpu;
	struct gt_collective_member member;
	struct gt_pool pool;
	struct gt_thread_row thread;
	struct gt_nccl_row nccl;
	struct gt_mpi_rank rank;
	struct gt_mpi_link link;
	struct gt_attendance attendance;
	struct gt_total total;
};

static gt_name own_name(const struct receiver *receiver, int64_t name)
{
	return (size_t)name < receiver->names.count ? receiver->names.items[name] : 0;
}

static uint32_t own_process(const struct receiver *receiver, int64_t process)
{
	return (size_t)process < receiver->processes.count ? receiver->processes.items[process] : 0;
}

/* Stores `value` at a place that gt_array_push or gt_array_reach gave, or notes their failure. */
#define STORE(receiver, place, value)                                                              \
	do {                                                                                       \
		__typeof__(value) *stored = (place);                                               \
                                                                                                   \
		if (stored)                                                                        \
			*stored = (value);                                                         \
		(receiver)->catalog->failed |= !stored;                                            \
	} while (0)

/* Every worker knows a tape's processes, but only the one that read them knows their damage. */
static void take_process(struct receiver *receiver, struct gt_sort_key key,
			 struct gt_process theirs)
{
	struct gt_catalog *catalog = receiver->catalog;
	size_t known = catalog->processes.count;
	int64_t index = gt_catalog_process(catalog, theirs.file, key.minor);

	if (index < 0)
		return;
	struct gt_process *own = &catalog->processes.items[index];

	theirs.name = own_name(receiver, theirs.name);
	theirs.command = own_name(receiver, theirs.command);
	theirs.host = own_name(receiver, theirs.host);
	theirs.boot_id = own_name(receiver, theirs.boot_id);
	if ((size_t)index >= known)
		*own = theirs;
	own->incomplete |= theirs.incomplete;
	own->lost = GT_MAX(own->lost, theirs.lost);
	STORE(receiver, gt_array_reach(&receiver->processes, key.major), (uint32_t)index);
}

static void take_total(struct receiver *receiver, struct gt_totals *totals, struct gt_total theirs)
{
	struct gt_total *own =
		gt_totals_row(totals, receiver->catalog, own_name(receiver, theirs.name));

	receiver->catalog->failed |= !own;
	if (own)
		gt_total_merge(own, &theirs);
}

/* Rows that belong to one process, which only the sender read. */
static void take_own_row(struct receiver *receiver, struct row_head head, union row *row)
{
	struct gt_report *report = receiver->report;
	uint32_t process = own_process(receiver, head.key.major); /* Of an array by process. */

	if (head.kind == ROW_EXTENT && row->extent.any) {
		STORE(receiver, gt_array_reach(&report->extents, process), row->extent);
	} else if (head.kind == ROW_RANK && row->rank.calls) {
		row->rank.process = process;
		STORE(receiver, gt_array_reach(&report->mpi.ranks, process), row->rank);
	} else if (head.kind == ROW_UNFINISHED && report->unfinished.count < GT_UNFINISHED_LIMIT) {
		row->unfinished.name = own_name(receiver, row->unfinished.name);
		row->unfinished.kind = own_name(receiver, row->unfinished.kind);
		row->unfinished.process = own_process(receiver, row->unfinished.process);
		STORE(receiver, gt_array_push(&report->unfinished), row->unfinished);
	} else if (head.kind == ROW_GPU) {
		row->gpu.process = own_process(receiver, row->gpu.process);
		STORE(receiver, gt_array_push(&report->gpu_time.gpus), row->gpu);
	} else if (head.kind == ROW_POOL) {
		row->pool.process = own_process(receiver, row->pool.process);
		row->pool.category = own_name(receiver, row->pool.category);
		STORE(receiver, gt_array_push(&report->memory.pools), row->pool);
	} else if (head.kind == ROW_THREAD) {
		row->thread.process = own_process(receiver, row->thread.process);
		row->thread.name = own_name(receiver, row->thread.name);
		STORE(receiver, gt_array_push(&report->thread_time.rows), row->thread);
	} else if (head.kind == ROW_LINK) {
		row->link.process = own_process(receiver, row->link.process);
		STORE(receiver, gt_array_push(&report->mpi.links), row->link);
	}
}

static int take_row(struct receiver *receiver, struct row_head head, union row *row,
		    struct gt_error *err)
{
	struct gt_report *report = receiver->report;

	switch (head.kind) {
	case ROW_PROCESS:
		take_process(receiver, head.key, row->process);
		return 0;
	case ROW_TRACK:
		row->track.process = own_process(receiver, row->track.process);
		row->track.name = own_name(receiver, row->track.name);
		gt_catalog_set_track(receiver->catalog, row->track);
		return 0;
	case ROW_WARNING:
		gt_catalog_warn(
			receiver->catalog, "%s",
			gt_catalog_text(receiver->catalog, own_name(receiver, row->name)).bytes);
		return 0;
	case ROW_COUNTS:
		report->events += row->counts.events;
		report->unfinished_count += row->counts.unfinished;
		report->has_profile |= row->counts.has_profile;
		report->has_measurements |= row->counts.has_measurements;
		return 0;
	case ROW_COMMUNICATION_KERNEL:
		row->member.arrival.who += (uint32_t)receiver->first_gpu;
		head.key.major = own_name(receiver, head.key.major);
		return gt_collectives_add_member(&report->collectives, head.key, &row->member, err);
	case ROW_NCCL:
		row->nccl.name = own_name(receiver, row->nccl.name);
		row->nccl.communicator = own_name(receiver, row->nccl.communicator);
		return gt_nccl_calls_add_row(&report->nccl, row->nccl, err);
	case ROW_ATTENDANCE:
		row->attendance.arrival.who = own_process(receiver, row->attendance.arrival.who);
		row->attendance.name = own_name(receiver, row->attendance.name);
		head.key.major = own_name(receiver, head.key.major);
		return gt_sort_later(&report->mpi.meetings.by_meeting, head.key, &row->attendance,
				     sizeof(row->attendance), err);
	case ROW_LINE:
		take_total(receiver, &report->line_time.lines, row->total);
		return 0;
	default:
		if (head.kind - ROW_TOTAL < GT_COUNT_OF(report->totals))
			take_total(receiver, &report->totals[head.kind - ROW_TOTAL], row->total);
		else
			take_own_row(receiver, head, row);
		return 0;
	}
}

static int take_rows(struct receiver *receiver, struct gt_pipe *in, struct gt_buffer *room,
		     struct gt_error *err)
{
	struct gt_catalog *catalog = receiver->catalog;

	for (struct row_head head; in->move(in, &head, sizeof(head), err) == 0;) {
		char *bytes = gt_buffer_reserve(room, GT_MAX(head.size, sizeof(union row)));

		if (!bytes || catalog->failed)
			return gt_fail_memory(err);
		if (head.kind == ROW_END)
			return 0;
		if (in->move(in, bytes, head.size, err) < 0)
			return -1;
		if (head.kind == ROW_NAME)
			STORE(receiver, gt_array_reach(&receiver->names, head.key.major),
			      gt_names_add(&catalog->names, bytes, head.size));
		else if (take_row(receiver, head, (union row *)bytes, err) < 0)
			return -1;
	}
	return -1;
}

int gt_report_absorb(struct gt_report *report, struct gt_pipe *in, struct gt_error *err)
{
	struct receiver receiver = {.report = report,
				    .catalog = report->source->catalog,
				    .first_gpu = report->gpu_time.gpus.count};
	struct gt_buffer room = {0};
	int status = take_rows(&receiver, in, &room, err);

	if (status == 0)
		gt_gpu_time_name(&report->gpu_time);
	gt_buffer_finish(&room);
	free(receiver.names.items);
	free(receiver.processes.items);
	return status;
}
