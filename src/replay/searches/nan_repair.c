#include "replay/searches/nan_repair.h"

#include "replay/checkpoint.h"

#include <math.h>
#include <stdlib.h>

struct flaw_repair {
	struct gt_flaw_source source;
	size_t rank; /* Those that are meant come first, and then the earliest. */
	size_t first_run, run_count;
	bool *is_given; /* By element, while its step runs. NULL for none. */
};

struct repairing {
	const struct gt_flaw_trial *trial;
	GT_ARRAY(struct flaw_repair) repairs; /* In the order of their steps. */
	GT_ARRAY(struct gt_range) runs;	      /* Of flawed elements. */

	/* A kernel that adds to what is NaN already changes nothing, so the slice lacks it. If that
	 * leaves the result as bad as it was, every step from the slice's first on is repaired. */
	bool is_wide;

	/* Of one round. */
	bool is_collecting;
	size_t first_rank; /* Otherwise: of the repairs to make. */
	size_t step, next; /* In the slice or in the repairs. */
	uint64_t outcome;  /* The flaws in the result. */
};

static bool is_flawed(double value, enum gt_flaw_kind flaw)
{
	return flaw == GT_FLAW_NAN ? isnan(value) : isinf(value);
}

static const struct gt_region *region_of(const struct repairing *it, struct gt_moment at)
{
	return &gt_step_use(it->trial->journal, at.step, at.use)->region;
}

static bool add_element(struct repairing *it, struct flaw_repair *repair, struct gt_range element)
{
	struct gt_range *run = repair->run_count ? &it->runs.items[it->runs.count - 1] : NULL;

	if (!run || run->address + run->size != element.address) {
		if (!(run = gt_array_push(&it->runs)))
			return false;
		run->address = element.address;
		repair->run_count++;
	}
	run->size += element.size;
	return true;
}

static int list_flaws(struct gt_pass *pass, struct repairing *it, struct flaw_repair *repair)
{
	const struct gt_region *region = region_of(it, repair->source.at);
	size_t width = gt_number_formats[region->type].width;
	struct gt_elements each = {pass, .region = region};
	int status;

	while ((status = gt_elements_next(&each)) > 0) {
		if (!is_flawed(each.value, it->trial->flaw))
			continue;
		if (!repair->source.count++)
			repair->source.first_element = each.index;
		if (!add_element(it, repair,
				 (struct gt_range){region->address + each.index * width, width}))
			return gt_fail_memory(pass->err);
	}
	return status;
}

static int make_repair(struct gt_pass *pass, const struct repairing *it,
		       const struct flaw_repair *repair)
{
	const struct gt_region *region = region_of(it, repair->source.at);
	const struct gt_range *run = it->runs.items + repair->first_run,
			      *end = run + repair->run_count;
	size_t width = gt_number_formats[region->type].width;
	uint64_t one = gt_number_one(region->type);

	for (uint64_t done = 0; run < end;) {
		uint64_t first = GT_MAX(run->address, done);
		size_t size = GT_MIN(end[-1].address + end[-1].size - first, GT_BLOB_LIMIT);

		done = first + size;
		GT_TRY(gt_pass_read_range(pass, first, pass->scratch, size));
		for (; run < end && run->address < done; run++) {
			for (uint64_t at = GT_MAX(run->address, first);
			     at < GT_MIN(run->address + run->size, done); at += width)
				if (!repair->is_given ||
				    !repair->is_given[(at - region->address) / width])
					memcpy(pass->scratch + (at - first), &one, width);
			if (run->address + run->size > done)
				break;
		}
		GT_TRY(gt_pass_write_range(pass, first, pass->scratch, size));
	}
	return 0;
}

/* An output may merely hold what was left there. Not so if the kernel's launch before this one left
 * flaws in it, and none once the earlier ones had been repaired. */
static bool works_in_place(const struct repairing *it, const struct flaw_repair *repair)
{
	const struct gt_journal *journal = it->trial->journal;
	const struct gt_journal_step *steps = journal->steps.items;
	struct gt_moment at = repair->source.at;

	while (at.step-- && steps[at.step].kernel != steps[repair->source.at.step].kernel)
		continue;
	for (const struct flaw_repair *other = it->repairs.items; other < repair; other++)
		if (other->source.at.step == at.step)
			return false;
	return at.step != GT_NO_STEP && at.use < steps[at.step].use_count &&
	       gt_flaw_count(gt_use_contents(journal, gt_step_use(journal, at.step, at.use), true),
			     it->trial->flaw);
}

static int mark_given(struct gt_pass *pass, const struct repairing *it, struct flaw_repair *repair,
		      const struct gt_region *input)
{
	struct gt_elements each = {pass, .region = input};
	int status;

	if (!repair->is_given && !(repair->is_given = calloc(gt_region_elements(input), 1)))
		return gt_fail_memory(pass->err);
	while ((status = gt_elements_next(&each)) > 0)
		repair->is_given[each.index] |= is_flawed(each.value, it->trial->flaw);
	return status;
}

/* Before a step: finds the elements that are flawed in an input of the output's length. */
static int find_given(struct gt_pass *pass, const struct repairing *it, struct flaw_repair *repair)
{
	const struct gt_journal *journal = it->trial->journal;
	struct gt_moment at = repair->source.at;

	for (size_t i = 0; i < journal->steps.items[at.step].use_count; i++) {
		const struct gt_use *use = gt_step_use(journal, at.step, i);
		struct gt_contents now;

		if (!gt_use_may_be_read(use) ||
		    !gt_flaw_count(gt_use_contents(journal, use, false), it->trial->flaw) ||
		    gt_region_elements(&use->region) != gt_region_elements(region_of(it, at)) ||
		    (i == at.use && !works_in_place(it, repair)))
			continue;
		GT_TRY(gt_scan_now(pass, &use->region, 1, &now));
		if (gt_flaw_count(&now, it->trial->flaw))
			GT_TRY(mark_given(pass, it, repair, &use->region));
	}
	return 0;
}

/* Makes the repairs of the moment at hand, and gets ready for those after its step. */
static int make_repairs(struct gt_pass *pass, struct repairing *it, bool after)
{
	for (size_t i = it->next;
	     i < it->repairs.count && it->repairs.items[i].source.at.step == it->step; i++) {
		struct flaw_repair *repair = &it->repairs.items[i];
		bool is_due = repair->source.at.after == after;

		it->next += is_due;
		if (repair->rank < it->first_rank)
			continue;
		GT_TRY(is_due ? make_repair(pass, it, repair) : find_given(pass, it, repair));
		if (is_due) {
			free(repair->is_given);
			repair->is_given = NULL;
		}
	}
	return 0;
}

/* A fresh region that the step changes holds what the pool left there. */
static bool needs_a_look(const struct repairing *it, const struct gt_use *use, bool after)
{
	if (!gt_flaw_count(gt_use_contents(it->trial->journal, use, after), it->trial->flaw))
		return false;
	return after ? it->is_wide || gt_use_is_written(use)
		     : !use->is_fresh || use->before == use->after;
}

static int collect(struct gt_pass *pass, struct repairing *it, bool after)
{
	const struct gt_flaw_trial *trial = it->trial;

	for (size_t i = 0; i < trial->journal->steps.items[it->step].use_count; i++) {
		const struct gt_use *use = gt_step_use(trial->journal, it->step, i);
		struct gt_contents now;

		if (!needs_a_look(it, use, after))
			continue;
		GT_TRY(gt_scan_now(pass, &use->region, 1, &now));
		if (!gt_flaw_count(&now, trial->flaw))
			continue;
		struct flaw_repair *repair = gt_array_push(&it->repairs);

		if (!repair)
			return gt_fail_memory(pass->err);
		repair->source.at = (struct gt_moment){it->step, i, after};
		repair->source.is_meant =
			trial->is_meant(trial->context, repair->source.at, trial->flaw);
		repair->first_run = it->runs.count;
		GT_TRY(list_flaws(pass, it, repair));
		GT_TRY(make_repair(pass, it, repair));
	}
	return 0;
}

static int visit(struct gt_pass *pass, const struct gt_op *op, bool after)
{
	struct repairing *it = pass->inspection;
	const struct gt_flaw_trial *trial = it->trial;
	bool is_result = it->step == trial->result.step && after == trial->result.after;
	struct gt_contents result;

	if (it->is_collecting) {
		bool is_in_slice = it->next < trial->slice->count &&
				   trial->slice->items[it->next].step == it->step;

		/* Infinities are repaired to see whether NaNs go. */
		if ((is_in_slice || (it->is_wide && it->next)) && op->code == GT_OP_LAUNCH &&
		    !(is_result && trial->flaw != trial->result_flaw))
			GT_TRY(collect(pass, it, after));
		it->next += is_in_slice && after;
	}
	if (!it->is_collecting)
		GT_TRY(make_repairs(pass, it, after));
	it->step += after;
	if (!is_result)
		return 0;
	GT_TRY(gt_scan_now(pass, region_of(it, trial->result), 1, &result));
	it->outcome = gt_flaw_count(&result, trial->result_flaw);
	pass->ended = true;
	return 0;
}

static int before(struct gt_pass *pass, const struct gt_op *op)
{
	return gt_op_uses_memory(op) ? visit(pass, op, false) : 0;
}

static int after(struct gt_pass *pass, const struct gt_op *op)
{
	return gt_op_uses_memory(op) ? visit(pass, op, true) : 0;
}

static int try_from(struct gt_pass *pass, struct repairing *it, size_t first_rank)
{
	static const struct gt_inspector inspector = {before, after, .in_order = true};

	const struct gt_flaw_trial *trial = it->trial;
	size_t first = trial->result.step;

	if (it->is_collecting && trial->slice->count)
		first = trial->slice->items[0].step;
	for (size_t i = 0; !it->is_collecting && i < it->repairs.count; i++)
		if (it->repairs.items[i].rank >= first_rank)
			first = GT_MIN(first, it->repairs.items[i].source.at.step);
	it->first_rank = first_rank;
	it->step = it->next = 0;
	return gt_checkpoint_round(pass, first, trial->result.step, &inspector, it);
}

/* Returns how many are meant. */
static size_t rank_repairs(struct repairing *it)
{
	size_t meant = 0;

	for (size_t i = 0; i < it->repairs.count; i++)
		if (it->repairs.items[i].source.is_meant)
			it->repairs.items[i].rank = meant++;
	for (size_t i = 0, rank = meant; i < it->repairs.count; i++)
		if (!it->repairs.items[i].source.is_meant)
			it->repairs.items[i].rank = rank++;
	return meant;
}

/* Whether flaws came back, after a repair, through a kernel that the slice lacks. */
static bool lacks_a_writer(const struct repairing *it)
{
	const struct gt_journal *journal = it->trial->journal;

	for (size_t i = 1; i < it->repairs.count; i++) {
		struct gt_moment at = it->repairs.items[i].source.at;
		size_t writer = at.after || gt_step_use(journal, at.step, at.use)->is_fresh
					? GT_NO_STEP
					: gt_journal_source(journal, at.step, *region_of(it, at));

		if (writer != GT_NO_STEP && journal->steps.items[writer].code == GT_OP_LAUNCH)
			return true;
	}
	return false;
}

static int bisect(struct gt_pass *pass, struct repairing *it, struct gt_flaw_source *source)
{
	const struct gt_flaw_trial *trial = it->trial;
	const struct gt_use *result =
		gt_step_use(trial->journal, trial->result.step, trial->result.use);
	uint64_t worst = gt_flaw_count(gt_use_contents(trial->journal, result, trial->result.after),
				       trial->result_flaw);

	it->is_collecting = true;
	GT_TRY(try_from(pass, it, 0));
	if ((it->outcome >= worst && trial->flaw == trial->result_flaw) || lacks_a_writer(it)) {
		it->is_wide = true;
		it->repairs.count = it->runs.count = 0;
		GT_TRY(try_from(pass, it, 0));
	}
	it->is_collecting = false;
	size_t meant = rank_repairs(it), low = 0, high = it->repairs.count;
	uint64_t best = it->outcome;

	if (!high || best >= worst)
		return 0;
	if (meant && meant < high) {
		GT_TRY(try_from(pass, it, meant));
		if (it->outcome < worst) {
			low = meant;
			best = it->outcome;
		} else {
			high = meant;
		}
	}
	/* Padding may be in the result by right, so of such sources any that adds to it will do. */
	if (high == meant)
		best = worst - 1;
	/* With the repairs from `low` on the result is at its best, and from `high` on it is not.
	 */
	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;

		GT_TRY(try_from(pass, it, middle));
		*(it->outcome <= best ? &low : &high) = middle;
	}
	for (size_t i = 0; i < it->repairs.count; i++)
		if (it->repairs.items[i].rank == low)
			*source = it->repairs.items[i].source;
	return 1;
}

int gt_flaw_find_source(struct gt_pass *pass, const struct gt_flaw_trial *trial,
			struct gt_flaw_source *source)
{
	struct repairing it = {.trial = trial};
	int status = bisect(pass, &it, source);

	for (size_t i = 0; i < it.repairs.count; i++)
		free(it.repairs.items[i].is_given);
	free(it.repairs.items);
	free(it.runs.items);
	return status;
}
