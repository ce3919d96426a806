/* Makes a journal. Scans are queued round each step and collected in batches, so a use first holds
 * the indices of its scans' results, and those of the journal's contents once it has been settled.
 * The scan after one step and that before the next go in one launch.
 *
 * Following a table of pointers takes a wait, so a first round only notes the kernels that were
 * given one. If there are any it is made again. */
#include "replay/journal.h"

#include "base/hash.h"

#include <stdlib.h>

#define SETTLE_EVERY (GT_SCAN_SLOTS / 2)
#define COMPARED_LEAST 64 /* Steps. */

struct journaling {
	struct gt_journal *journal;
	const struct gt_journal_hooks *hooks;
	struct gt_region_list reached;
	GT_ARRAY(struct gt_region) batch; /* Not yet queued. */
	uint64_t stream;		  /* Of the batch. */
	struct gt_map used;		  /* Identities. */
	struct gt_map interned;		  /* To an index in the contents, plus 1. */
	size_t settled;			  /* Steps. */
	bool has_new_tables;
};

static int flush(struct gt_pass *pass, struct journaling *it)
{
	size_t count = it->batch.count;

	it->batch.count = 0;
	return gt_scan_queue(pass, it->stream, it->batch.items, count);
}

/* Gives the index that the region's result will have. */
static int request(struct gt_pass *pass, struct journaling *it, struct gt_region region,
		   uint32_t *result)
{
	size_t at = 0;

	if (it->hooks->hashes_only)
		region.type = GT_UNTYPED;
	while (at < it->batch.count &&
	       (it->batch.items[at].address != region.address ||
		it->batch.items[at].size != region.size || it->batch.items[at].type != region.type))
		at++;
	if (at == it->batch.count && !gt_array_push(&it->batch))
		return gt_fail_memory(pass->err);
	it->batch.items[at] = region;
	*result = pass->scans.results.count + at;
	return 0;
}

static int intern(struct gt_pass *pass, struct journaling *it, const struct gt_region *region,
		  uint32_t *index)
{
	const struct gt_contents *scanned = &pass->scans.results.items[*index];
	struct gt_journal *journal = it->journal;
	uint64_t shape = region->size * GT_NUMBER_TYPES + region->type;
	struct gt_contents *kept =
		journal->contents.count < UINT32_MAX
			? gt_map_row(&it->interned, scanned->hash, shape, &journal->contents, 0)
			: NULL;

	if (!kept)
		return gt_fail_memory(pass->err);
	*kept = *scanned;
	*index = kept - journal->contents.items;
	return 0;
}

static bool is_table(const struct gt_journal *journal, const struct gt_use *use)
{
	return gt_use_may_be_read(use) && gt_region_may_be_table(&use->region) &&
	       gt_use_contents(journal, use, false)->pointers;
}

static int settle(struct gt_pass *pass, struct journaling *it)
{
	struct gt_journal *journal = it->journal;

	GT_TRY(flush(pass, it));
	GT_TRY(gt_scan_collect(pass));
	for (; it->settled < journal->steps.count; it->settled++) {
		const struct gt_journal_step *step = &journal->steps.items[it->settled];

		for (size_t i = 0; i < step->use_count; i++) {
			struct gt_use *use = &journal->uses.items[step->first_use + i];

			GT_TRY(intern(pass, it, &use->region, &use->before));
			GT_TRY(intern(pass, it, &use->region, &use->after));
			if (pass->knows_tables || step->code != GT_OP_LAUNCH ||
			    !is_table(journal, use))
				continue;
			it->has_new_tables = true;
			if (!gt_map_put(&pass->steps_with_tables, it->settled, 0))
				return gt_fail_memory(pass->err);
		}
		pass->ended |=
			it->hooks->compared && gt_journal_step_differs(journal, it->hooks->compared,
								       it->settled, &(size_t){0});
	}
	pass->scans.results.count = 0;
	return 0;
}

/* Each takes a wait, so a comparison has one whenever the round has grown by a quarter. */
static bool must_settle(const struct gt_pass *pass, const struct journaling *it)
{
	return pass->scans.results.count >= SETTLE_EVERY ||
	       (it->hooks->compared &&
		it->journal->steps.count - it->settled >= GT_MAX(it->settled / 4, COMPARED_LEAST));
}

static int add_use(struct gt_pass *pass, struct journaling *it, const struct gt_reached *reached)
{
	struct gt_use *use = gt_array_push(&it->journal->uses);
	uint64_t *uses = gt_map_put(&it->used, reached->identity, 0);

	if (!use || !uses)
		return gt_fail_memory(pass->err);
	*use = (struct gt_use){reached->region, .argument = reached->argument,
			       .is_overwritten = reached->is_overwritten,
			       .is_watched = reached->is_watched,
			       .is_fresh = reached->identity && !(*uses)++};
	it->journal->steps.items[it->journal->steps.count - 1].use_count++;
	return use->is_overwritten ? 0 : request(pass, it, use->region, &use->before);
}

static uint64_t hash_of(const char *text)
{
	return *text ? gt_hash_string(text) : 0;
}

static int begin_step(struct gt_pass *pass, struct journaling *it, const struct gt_op *op)
{
	struct gt_journal *journal = it->journal;
	const struct gt_region *watched = &it->hooks->watched;
	bool is_kernel = op->code == GT_OP_LAUNCH;

	GT_TRY(gt_regions_of(pass, op, &it->reached));
	if (gt_map_find(&pass->steps_with_tables, journal->steps.count, 0))
		GT_TRY(gt_regions_follow(pass, &it->reached));
	struct gt_journal_step *step = gt_array_push(&journal->steps);

	if (!step)
		return gt_fail_memory(pass->err);
	*step = (struct gt_journal_step){op->code,
					 gt_pass_position(pass),
					 pass->walk.index,
					 gt_pass_place(pass),
					 pass->iteration,
					 .marks = it->hooks->mark ? it->hooks->mark(pass, op) : 0,
					 .first_use = journal->uses.count};
	if (is_kernel) {
		step->kernel = hash_of(gt_walk_kernel(&pass->walk, op)->op.kernel.name);
		step->operator_name = hash_of(op->launch.operator_name);
	}
	it->stream = gt_op_stream(op);
	for (size_t i = 0; i < it->reached.count; i++)
		GT_TRY(add_use(pass, it, &it->reached.items[i]));
	if (is_kernel && watched->size &&
	    gt_memory_covers(&pass->walk.memory, watched->address, watched->size))
		GT_TRY(add_use(pass, it,
			       &(struct gt_reached){*watched, .argument = -1, .is_watched = true}));
	return flush(pass, it);
}

static int end_step(struct gt_pass *pass, struct journaling *it, const struct gt_op *op)
{
	struct gt_journal *journal = it->journal;
	const struct gt_journal_step *step = &journal->steps.items[journal->steps.count - 1];

	for (size_t i = 0; i < step->use_count; i++) {
		struct gt_use *use = &journal->uses.items[step->first_use + i];

		if (op->code == GT_OP_READBACK || (op->code == GT_OP_COPY && i == 0))
			use->after = use->before;
		else
			GT_TRY(request(pass, it, use->region, &use->after));
		if (use->is_overwritten)
			use->before = use->after;
	}
	pass->ended |= journal->steps.count == it->hooks->step_limit;
	return pass->ended ? flush(pass, it) : 0;
}

static int call_hook(struct gt_pass *pass, struct journaling *it, const struct gt_op *op,
		     int (*hook)(struct gt_pass *, const struct gt_op *))
{
	if (!hook)
		return 0;
	GT_TRY(flush(pass, it));
	pass->inspection = it->hooks->context;
	int status = hook(pass, op);

	pass->inspection = it;
	return status;
}

static bool only_concerns_tensors(const struct gt_op *op)
{
	return op->code == GT_OP_TENSOR || op->code == GT_OP_TENSOR_FREE;
}

static int before(struct gt_pass *pass, const struct gt_op *op)
{
	struct journaling *it = pass->inspection;

	if (gt_op_uses_memory(op) && gt_op_stream(op) != it->stream) {
		GT_TRY(flush(pass, it));
		GT_TRY(gt_pass_keep_order(pass, op));
	} else if (!gt_op_uses_memory(op) && !only_concerns_tensors(op)) {
		GT_TRY(flush(pass, it));
	}
	GT_TRY(call_hook(pass, it, op, it->hooks->before));
	if (gt_op_uses_memory(op) && must_settle(pass, it))
		GT_TRY(settle(pass, it));
	return gt_op_uses_memory(op) && !pass->ended ? begin_step(pass, it, op) : 0;
}

static int after(struct gt_pass *pass, const struct gt_op *op)
{
	struct journaling *it = pass->inspection;

	if (gt_op_uses_memory(op))
		GT_TRY(end_step(pass, it, op));
	return call_hook(pass, it, op, it->hooks->after);
}

static int at_end(struct gt_pass *pass)
{
	return flush(pass, pass->inspection);
}

static int make_round(struct gt_pass *pass, struct gt_journal *journal,
		      const struct gt_journal_hooks *hooks, bool *has_new_tables)
{
	static const struct gt_inspector inspector = {before, after, at_end, .in_order = true};
	struct journaling it = {journal, .hooks = hooks};

	journal->steps.count = journal->uses.count = journal->contents.count = 0;
	int status = gt_pass_round(pass, &inspector, &it);

	if (status == 0)
		status = settle(pass, &it);
	*has_new_tables = it.has_new_tables;
	pass->knows_tables = true;
	free(it.reached.items);
	free(it.batch.items);
	gt_map_finish(&it.used);
	gt_map_finish(&it.interned);
	return status;
}

int gt_journal_round(struct gt_pass *pass, struct gt_journal *journal,
		     const struct gt_journal_hooks *hooks)
{
	bool has_new_tables;

	GT_TRY(make_round(pass, journal, hooks, &has_new_tables));
	return has_new_tables && !hooks->may_lack_tables
		       ? make_round(pass, journal, hooks, &has_new_tables)
		       : 0;
}

void gt_journal_finish(struct gt_journal *journal)
{
	free(journal->steps.items);
	free(journal->uses.items);
	free(journal->contents.items);
	*journal = (struct gt_journal){0};
}
