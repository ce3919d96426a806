/* A kernel is launched by its transfer's call, or by the ncclGroupEnd after it: either way, its
 * communicator is that of its thread's latest transfer. */
#include "analysis/sections/nccl_calls.h"

#include "analysis/amount.h"
#include "analysis/communication.h"
#include "analysis/sections/collective_sizes.h"
#include "analysis/team.h"

#include <stdlib.h>

#define NCCL(member, ...) GT_COLUMN(gt_nccl_row, member, #member, __VA_ARGS__)

static const struct gt_column nccl_columns[] = {
	NCCL(name, "name", NAME, ALWAYS),    NCCL(communicator, "communicator", NAME, ALWAYS),
	NCCL(ranks, "ranks", COUNT, ALWAYS), NCCL(count, "calls", COUNT, ALWAYS),
	NCCL(bytes, "bytes", BYTES, ALWAYS), {0},
};

static int add_row(struct gt_nccl_calls *calls, struct gt_nccl_row row, struct gt_error *err)
{
	struct gt_nccl_row *sum =
		gt_map_row(&calls->position_by_names, row.name, row.communicator, &calls->rows,
			   .name = row.name, .communicator = row.communicator);

	if (!sum)
		return gt_fail_memory(err);
	sum->ranks = GT_MAX(sum->ranks, row.ranks);
	gt_accumulate(&sum->count, row.count);
	gt_accumulate(&sum->bytes, GT_MAX(row.bytes, 0));
	return 0;
}

enum nccl_step {
	LAUNCHES_GRAPH, /* Its kernels were captured earlier, from any communicators. */
	STARTS_GROUP,
	ENDS_GROUP,
	SENDS,
	RECEIVES,
	TRANSFERS,
};

struct stored_call {
	struct gt_kernel_group group;
	enum nccl_step step;
};

static enum nccl_step step_of(const char *name)
{
	static const char *const names[TRANSFERS] = {"", "ncclGroupStart", "ncclGroupEnd",
						     "ncclSend", "ncclRecv"};
	enum nccl_step step = STARTS_GROUP;

	while (step < TRANSFERS && strcmp(name, names[step]) != 0)
		step++;
	return step;
}

static struct gt_sort_key thread_key(uint32_t process, uint32_t thread, int64_t time)
{
	return (struct gt_sort_key){(int64_t)process << 32 | thread, time};
}

/* These calls give the size of one rank's part. */
static int64_t whole_size(struct gt_kernel_group group, int64_t bytes)
{
	bool is_part = group.kind == GT_ALL_GATHER || group.kind == GT_REDUCE_SCATTER ||
		       group.kind == GT_ALL_TO_ALL || group.kind >= GT_GATHER;

	return bytes < 0 || __builtin_mul_overflow(bytes, is_part ? group.size : 1, &bytes) ? 0
											    : bytes;
}

static int add_event(struct gt_report *report, const struct gt_event *call)
{
	struct gt_nccl_calls *calls = report->nccl_calls;
	struct gt_catalog *catalog = report->catalog;
	struct gt_error *err = report->err;
	struct stored_call stored = {0};

	if (!(call->flags & GT_EVENT_GRAPH))
		stored.step = step_of(gt_catalog_text(catalog, call->name).bytes);
	if (stored.step >= SENDS) {
		struct gt_text name = gt_event_text(call, gt_catalog_name(catalog, "communicator"));

		if (!name.size)
			return 0;
		struct gt_nccl_row row = {
			call->name, gt_names_add(&catalog->names, name.bytes, name.size),
			gt_event_integer(call, gt_catalog_name(catalog, "ranks"), 0), 1,
			gt_event_integer(call, gt_catalog_name(catalog, "bytes"), 0)};

		if (add_row(calls, row, err) < 0)
			return -1;
		stored.group = (struct gt_kernel_group){
			row.communicator == gt_catalog_name(catalog, "unknown") ? 0
										: row.communicator,
			row.ranks > 0 && row.ranks <= INT32_MAX ? (uint32_t)row.ranks : 0,
			gt_communication_cached(&calls->pattern_by_name, catalog, call->name) &
				~GT_NCCL,
			gt_collective_kind_of(report, call->name), 0};
		stored.group.bytes = whole_size(stored.group, row.bytes);
	}
	struct gt_sort_key key =
		thread_key(call->process,
			   gt_work_thread(&report->work, call->process, call->thread), call->start);

	return gt_sort_later(&calls->by_thread, key, GT_RECORD(stored), err);
}

/* The calls that one launch serves: a lone transfer, or those of an outermost ncclGroupEnd. */
struct nccl_batch {
	struct gt_sort_key from;
	int64_t depth;
	int64_t counts[TRANSFERS + 1], bytes[TRANSFERS + 1];
	bool is_mixed;
	struct gt_kernel_group group;
};

static int end_batch(struct gt_nccl_calls *calls, struct nccl_batch *batch, struct gt_error *err)
{
	struct gt_nccl_change change = {batch->from, batch->group};
	struct gt_nccl_change *last =
		calls->changes.count ? &calls->changes.items[calls->changes.count - 1] : NULL;
	int64_t exchanges = GT_MIN(batch->counts[SENDS], batch->counts[RECEIVES]);
	bool has_messages = batch->counts[SENDS] || batch->counts[RECEIVES];
	bool is_empty =
		!has_messages && !batch->counts[TRANSFERS] && !batch->counts[LAUNCHES_GRAPH];

	/* An all-to-all is a send and a receive for every rank, its own included. */
	if (has_messages)
		change.group.pattern = change.group.size && exchanges >= change.group.size
					       ? GT_COLLECTIVE
				       : batch->counts[TRANSFERS] ? 0
								  : GT_MESSAGE;
	change.group.bytes = has_messages ? GT_MAX(batch->bytes[SENDS], batch->bytes[RECEIVES])
					  : batch->bytes[TRANSFERS];
	if (has_messages && change.group.pattern == GT_COLLECTIVE)
		change.group.kind = GT_ALL_TO_ALL;
	if (batch->is_mixed) {
		change.group.kind = GT_ANY_COLLECTIVE;
		change.group.bytes = 0;
	}
	*batch = (struct nccl_batch){.from.major = batch->from.major};
	if (is_empty ||
	    (last && last->from.major == change.from.major &&
	     last->group.name == change.group.name && last->group.size == change.group.size &&
	     last->group.pattern == change.group.pattern && last->group.kind == change.group.kind &&
	     last->group.bytes == change.group.bytes))
		return 0;
	if (!(last = gt_array_push(&calls->changes)))
		return gt_fail_memory(err);
	*last = change;
	return 0;
}

static void add_to_batch(struct nccl_batch *batch, struct gt_sort_key key,
			 const struct stored_call *call)
{
	const int64_t *counts = batch->counts;

	if (call->step == STARTS_GROUP || call->step == ENDS_GROUP) {
		batch->depth = GT_MAX(batch->depth + (call->step == STARTS_GROUP ? 1 : -1), 0);
		return;
	}
	if (!counts[SENDS] && !counts[RECEIVES] && !counts[TRANSFERS] && !counts[LAUNCHES_GRAPH]) {
		batch->from = key;
		batch->group = call->group;
	}
	/* Nothing says which of several communicators or operations a kernel is for. */
	batch->is_mixed |=
		batch->group.name != call->group.name || batch->group.kind != call->group.kind;
	if (batch->group.name != call->group.name)
		batch->group = (struct gt_kernel_group){0};
	if (batch->group.pattern != call->group.pattern)
		batch->group.pattern = 0;
	batch->counts[call->step]++;
	gt_accumulate(&batch->bytes[call->step], call->group.bytes);
}

static int advance(struct gt_nccl_calls *calls, struct gt_error *err)
{
	int status = calls->by_thread ? gt_sorter_next(calls->by_thread, &calls->ahead, err) : 0;

	calls->has_ahead = status > 0;
	return status;
}

/* Only one process's calls are in memory at a time. */
static int load_process(struct gt_nccl_calls *calls, uint32_t process, struct gt_error *err)
{
	const struct gt_sorted *record = &calls->ahead;
	struct nccl_batch batch = {0};
	int status = calls->processes_loaded ? 0 : advance(calls, err);

	calls->processes_loaded = (int64_t)process + 1;
	calls->changes.count = 0;
	for (; calls->has_ahead && record->key.major >> 32 <= process;
	     status = advance(calls, err)) {
		if (record->key.major >> 32 < process)
			continue;
		if ((!batch.depth || record->key.major != batch.from.major) &&
		    end_batch(calls, &batch, err) < 0)
			return -1;
		batch.from.major = record->key.major;
		add_to_batch(&batch, record->key, record->bytes);
	}
	return status < 0 ? -1 : end_batch(calls, &batch, err);
}

int gt_nccl_calls_group(struct gt_report *report, const struct gt_work *kernel,
			struct gt_kernel_group *group)
{
	struct gt_nccl_calls *calls = report->nccl_calls;
	struct gt_sort_key launch = thread_key(kernel->process, kernel->thread, kernel->launch);
	size_t before = 0;

	if (calls->processes_loaded <= kernel->process &&
	    load_process(calls, kernel->process, report->err) < 0)
		return -1;
	const struct gt_nccl_change *changes = calls->changes.items;

	for (size_t after = calls->changes.count; before < after;) {
		size_t middle = before + (after - before) / 2;
		struct gt_sort_key from = changes[middle].from;

		if (from.major < launch.major ||
		    (from.major == launch.major && from.minor <= launch.minor))
			before = middle + 1;
		else
			after = middle;
	}
	if (kernel->launch_state == GT_LAUNCH_KNOWN && before &&
	    changes[before - 1].from.major == launch.major)
		*group = changes[before - 1].group;
	return 0;
}

static int largest_first(const void *left, const void *right, void *catalog)
{
	const struct gt_nccl_row *a = left, *b = right;
	int order = strcmp(gt_catalog_text(catalog, a->name).bytes,
			   gt_catalog_text(catalog, b->name).bytes);

	if (a->bytes != b->bytes)
		return gt_compare(b->bytes, a->bytes);
	return order ? order
		     : strcmp(gt_catalog_text(catalog, a->communicator).bytes,
			      gt_catalog_text(catalog, b->communicator).bytes);
}

static void exchange(struct gt_report *report, struct gt_team_part *part)
{
	for (struct gt_nccl_row *row; (row = gt_part_array(part, report->nccl_calls->rows));) {
		row->name = gt_part_name(part, row->name);
		row->communicator = gt_part_name(part, row->communicator);
		part->status |= add_row(report->nccl_calls, *row, report->err);
	}
}

static int write_tables(struct gt_report *report)
{
	gt_array_sort_with(&report->nccl_calls->rows, largest_first, report->catalog);
	gt_document_add(&report->document,
			(struct gt_table){.key = "nccl",
					  .title = "NCCL and RCCL",
					  .remark = gt_catalog_name(report->catalog,
								    "the calls of all ranks"),
					  .columns = nccl_columns,
					  GT_ROWS(report->nccl_calls->rows)});
	return 0;
}

static void finish(struct gt_report *report)
{
	struct gt_nccl_calls *calls = report->nccl_calls;

	free(calls->rows.items);
	free(calls->changes.items);
	gt_map_finish(&calls->position_by_names);
	gt_map_finish(&calls->pattern_by_name);
	gt_sorter_destroy(calls->by_thread);
}

const struct gt_analysis gt_nccl_calls_analysis = {
	.purposes = GT_FOR_REPORT,
	.state_size = sizeof(struct gt_nccl_calls),
	.kinds = GT_KIND_BIT(GT_EVENT_CALL),
	.unfinished_kinds = GT_KIND_BIT(GT_EVENT_CALL),
	.category = "nccl",
	.flags = GT_EVENT_GRAPH,
	.add_event = add_event,
	.exchange = exchange,
	.write = write_tables,
	.finish = finish,
};
