/* Follows data back through a journal. */
#include "replay/journal.h"

#include "base/order.h"

#include <stdlib.h>

static bool has_step_at(const struct gt_journal *journal, size_t at,
			const struct gt_journal_step *step)
{
	return at < journal->steps.count && journal->steps.items[at].place == step->place &&
	       journal->steps.items[at].iteration == step->iteration &&
	       journal->steps.items[at].code == step->code;
}

/* Once conditions have decided differently, the steps are paired within their operation. */
static size_t same_step(const struct gt_journal *journal, size_t at, const struct gt_journal *other)
{
	const struct gt_journal_step *step = &journal->steps.items[at];

	if (has_step_at(other, at, step))
		return at;
	size_t end = gt_array_count_up_to(&other->steps, index, step->index);
	size_t first = gt_array_count_up_to(&other->steps, index, step->index - 1);
	size_t guess = first + at - gt_array_count_up_to(&journal->steps, index, step->index - 1);

	guess = GT_MIN(guess, end);
	for (size_t away = 0; guess + away < end || first + away < guess; away++) {
		if (has_step_at(other, guess + away, step))
			return guess + away;
		if (has_step_at(other, guess - away - 1, step))
			return guess - away - 1;
	}
	return GT_NO_STEP;
}

const struct gt_use *gt_journal_twin(const struct gt_journal *journal, size_t step, size_t use,
				     const struct gt_journal *other)
{
	size_t same = same_step(journal, step, other);

	if (same == GT_NO_STEP || use >= other->steps.items[same].use_count)
		return NULL;
	const struct gt_use *own = gt_step_use(journal, step, use);
	const struct gt_use *twin = gt_step_use(other, same, use);

	return twin->region.address == own->region.address && twin->region.size == own->region.size
		       ? twin
		       : NULL;
}

bool gt_journal_step_differs(const struct gt_journal *a, const struct gt_journal *b, size_t step,
			     size_t *use)
{
	for (*use = 0; *use < a->steps.items[step].use_count; ++*use) {
		const struct gt_use *own = gt_step_use(a, step, *use);
		const struct gt_use *twin = gt_journal_twin(a, step, *use, b);

		if (twin &&
		    gt_use_contents(a, own, true)->hash != gt_use_contents(b, twin, true)->hash)
			return true;
	}
	return false;
}

size_t gt_journal_first_difference(const struct gt_journal *a, const struct gt_journal *b,
				   size_t *use)
{
	for (size_t step = 0; step < GT_MIN(a->steps.count, b->steps.count); step++)
		if (gt_journal_step_differs(a, b, step, use))
			return step;
	return GT_NO_STEP;
}

size_t gt_journal_writer(const struct gt_journal *journal, size_t step,
			 const struct gt_region *region)
{
	while (step--) {
		for (size_t i = 0; i < journal->steps.items[step].use_count; i++) {
			const struct gt_use *use = gt_step_use(journal, step, i);

			if (gt_use_is_written(use) && gt_regions_overlap(&use->region, region))
				return step;
		}
	}
	return GT_NO_STEP;
}

size_t gt_journal_source(const struct gt_journal *journal, size_t step, struct gt_region region)
{
	while ((step = gt_journal_writer(journal, step, &region)) != GT_NO_STEP &&
	       journal->steps.items[step].code == GT_OP_COPY)
		region = gt_step_use(journal, step, 0)->region;
	return step;
}

size_t gt_journal_readback(const struct gt_journal *journal, uint64_t place)
{
	for (size_t step = 0; step < journal->steps.count; step++)
		if (journal->steps.items[step].place == place &&
		    journal->steps.items[step].code == GT_OP_READBACK)
			return step;
	return GT_NO_STEP;
}

void gt_journal_mention(struct gt_pass *pass, const struct gt_journal *journal, const char *role,
			size_t step)
{
	const struct gt_journal_step *mentioned = &journal->steps.items[step];

	gt_pass_mention(pass, role, mentioned->index, mentioned->position.node);
}

bool gt_is_any(const void *context, size_t step, size_t use, bool after)
{
	(void)context, (void)step, (void)use, (void)after;
	return true;
}

struct tracing_back {
	const struct gt_journal *journal;
	gt_bad_fn *is_bad;
	const void *context;
	GT_ARRAY(struct gt_region) wanted; /* Bad, and their writers are still to be found. */
	bool failed;			   /* Out of memory. */
};

/* Returns whether it has any. */
static bool want_bad_inputs(struct tracing_back *it, size_t step)
{
	bool has_any = false;

	for (size_t i = 0; i < it->journal->steps.items[step].use_count; i++) {
		const struct gt_use *use = gt_step_use(it->journal, step, i);
		size_t at = 0;

		if (!gt_use_may_be_read(use) || !it->is_bad(it->context, step, i, false))
			continue;
		has_any = true;
		while (at < it->wanted.count &&
		       (it->wanted.items[at].address != use->region.address ||
			it->wanted.items[at].size != use->region.size))
			at++;
		if (at < it->wanted.count || gt_array_push(&it->wanted))
			it->wanted.items[at] = use->region;
		else
			it->failed = true;
	}
	return has_any;
}

/* Whether a written use is where something that is wanted got bad contents. */
static bool supplies(struct tracing_back *it, size_t step, size_t index)
{
	const struct gt_use *use = gt_step_use(it->journal, step, index);
	const struct gt_region *written = &use->region;
	bool is_supplier = false;

	for (size_t i = it->wanted.count; i--;) {
		struct gt_region *wanted = &it->wanted.items[i];

		if (!gt_regions_overlap(wanted, written))
			continue;
		/* What was written as another type cannot be judged. */
		is_supplier |= (written->type != wanted->type && !use->is_watched) ||
			       it->is_bad(it->context, step, index, true);
		if (use->is_fresh ||
		    (written->address <= wanted->address &&
		     written->address + written->size >= wanted->address + wanted->size))
			*wanted = it->wanted.items[--it->wanted.count];
	}
	return is_supplier;
}

bool gt_journal_trace(const struct gt_journal *journal, size_t step, gt_bad_fn *is_bad,
		      const void *context, struct gt_data_slice *slice)
{
	struct tracing_back it = {journal, is_bad, .context = context};

	slice->count = 0;
	want_bad_inputs(&it, step);
	while (!it.failed && it.wanted.count && step--) {
		size_t supplied = SIZE_MAX;

		for (size_t i = journal->steps.items[step].use_count; i--;)
			if (gt_use_is_written(gt_step_use(journal, step, i)) &&
			    supplies(&it, step, i))
				supplied = i;
		if (supplied == SIZE_MAX)
			continue;
		struct gt_slice_step *member = gt_array_push(slice);

		it.failed |= !member;
		if (member)
			*member =
				(struct gt_slice_step){step, supplied, !want_bad_inputs(&it, step)};
	}
	for (size_t i = 0; i < slice->count / 2; i++) {
		struct gt_slice_step early = slice->items[i];

		slice->items[i] = slice->items[slice->count - 1 - i];
		slice->items[slice->count - 1 - i] = early;
	}
	free(it.wanted.items);
	return !it.failed;
}
