/* Finds the launch that made the first NaN or infinity that mattered.
 *
 * A journal counts both in every region of floats. The search takes the first result that holds
 * any and is not harmless, follows them back, and lets nan_repair.h decide by experiment between
 * the places where they appeared. Where NaNs came of infinities it follows those too.
 *
 * Results are the read-backs, the inputs of a kernel that faults, the outputs of the last kernel if
 * nothing is read back after it, and what nan_hidden.h finds behind the last read-back. What a
 * collective brought takes a further pass in each rank that sent it, whose only result is that
 * rank's input to it. */
#include "analysis/labels.h"
#include "replay/checkpoint.h"
#include "replay/fill.h"
#include "replay/job/part.h"
#include "replay/search.h"
#include "replay/searches/nan_account.h"
#include "replay/searches/nan_hidden.h"
#include "replay/searches/nan_sentinel.h"
#include "replay/searches/nan_types.h"
#include "replay/wording.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum step_mark {
	FILLS = 1 << 0,
	HAS_FLAWED_ARGUMENT = 1 << 1,
	CHECKS_LOSS_SCALE = 1 << 2,
	IS_SENT = 1 << 3,
	IS_RECEIVED = 1 << 4,
	IS_TORCHS = 1 << 5, /* Its kernels that store infinities are the fills. */
	/* Set once nan_sentinel.h has been asked, and has not seen arithmetic. */
	STORES = 1 << 6,
	MAY_STORE = 1 << 7,
};

/* After so many of a kernel's launches, the others are taken to do the same. */
#define TRIED_LAUNCHES 4
/* So many steps before a flaw, an overflow that left no infinity is tried as its cause. */
#define ABSORBED_WITHIN 64

/* Above those marks, these two have their collective's number. */
#define COLLECTIVE_SHIFT 8

/* The first launch of which nan_sentinel.h has said one thing. */
struct sentinel_writer {
	bool is_known;
	struct gt_position position;
	char kernel[256];
};

/* The search's data, which begins with counts of results. */
struct nan_findings {
	uint64_t checked, untyped, masked, scaled, undecided, stale;
	bool has_cached_code;
	struct sentinel_writer writers[GT_INFINITY_COMPUTED]; /* By cause. */
	struct gt_sentinel_trial trial;
};

#define FINDINGS(result) GT_SEARCH_DATA(struct nan_findings, result)

/* Counts of a kernel's launches. */
struct kernel_habit {
	uint64_t launches, with_flawed_argument, with_infinite_output;
	uint64_t tried; /* By nan_sentinel.h. */
	/* What it has said of a kernel that always writes infinities. */
	bool is_tested, computes;
};

/* Once a pass has died after an experiment, those after it change less. */
static enum gt_sentinel_reach allowed_reach = GT_CHANGES_COUNTS;

struct nan_search {
	const struct gt_position *fault; /* NULL, or the kernel before which each round ends. */
	struct gt_journal journal;
	struct gt_journal cleared; /* With zeros in new tensors; empty until it is needed. */
	struct gt_checkpoint checkpoint;
	struct gt_data_slice slice;
	enum gt_flaw_kind flaw; /* That is being followed. */
	struct gt_map habit_by_kernel;
	GT_ARRAY(struct kernel_habit) habits;
	struct gt_map
		harmless; /* Results, by address and count of flaws, to STORES or MAY_STORE. */
};

static bool is_excused(const struct gt_pass *pass)
{
	const struct gt_job_part *part = pass->options->part;

	for (size_t i = 0; part && i < part->excuses.count; i++)
		if (part->excuses.shapes[i] == pass->collective_shape)
			return true;
	return false;
}

static uint64_t mark(struct gt_pass *pass, const struct gt_op *op)
{
	const struct gt_position *fault = pass->setup->context;
	uint64_t marks = 0;

	if (gt_op_is_sent(op) || (gt_op_is_received(op) && !is_excused(pass)))
		return pass->collective_count << COLLECTIVE_SHIFT |
		       (gt_op_is_sent(op) ? IS_SENT : IS_RECEIVED);
	if (op->code != GT_OP_LAUNCH)
		return 0;
	const char *name = gt_walk_kernel(&pass->walk, op)->op.kernel.name;

	pass->ended |= fault && fault->launch == pass->walk.launch && fault->node == pass->node;
	if (strstr(name, "FillFunctor") || strstr(name, "masked_fill"))
		marks |= FILLS;
	if (gt_starts_with(op->launch.operator_name, "aten::"))
		marks |= IS_TORCHS;
	if (strstr(name, "non_finite_check") ||
	    strstr(op->launch.operator_name, "non_finite_check"))
		marks |= CHECKS_LOSS_SCALE;
	for (const struct gt_argument *argument = NULL;
	     (argument = gt_argument_next(op->tail, argument));)
		marks |= gt_is_flawed_constant(argument) ? HAS_FLAWED_ARGUMENT : 0;
	return marks;
}

static const struct gt_contents *contents_at(const struct gt_journal *journal, struct gt_moment at)
{
	return gt_use_contents(journal, gt_step_use(journal, at.step, at.use), at.after);
}

static bool is_bad(const void *context, size_t step, size_t use, bool after)
{
	const struct nan_search *it = context;

	return gt_flaw_count(contents_at(&it->journal, (struct gt_moment){step, use, after}),
			     it->flaw);
}

/* The most flaws in any one input, or output. */
static uint64_t most_flaws(const struct gt_journal *journal, size_t step, enum gt_flaw_kind flaw,
			   bool after)
{
	uint64_t most = 0;

	for (size_t i = 0; i < journal->steps.items[step].use_count; i++) {
		const struct gt_use *use = gt_step_use(journal, step, i);

		if (after ? gt_use_is_written(use) : gt_use_may_be_read(use))
			most = GT_MAX(most,
				      gt_flaw_count(gt_use_contents(journal, use, after), flaw));
	}
	return most;
}

static bool learn_habits(struct nan_search *it)
{
	for (size_t i = 0; i < it->journal.steps.count; i++) {
		const struct gt_journal_step *step = &it->journal.steps.items[i];
		struct kernel_habit *habit =
			gt_map_row(&it->habit_by_kernel, step->kernel, 0, &it->habits, 0);

		if (!habit)
			return false;
		habit->launches++;
		habit->with_flawed_argument += (step->marks & HAS_FLAWED_ARGUMENT) != 0;
		habit->with_infinite_output +=
			most_flaws(&it->journal, i, GT_FLAW_INFINITY, true) != 0;
	}
	return true;
}

static bool has_float_input(const struct gt_journal *journal, size_t step)
{
	for (size_t i = 0; i < journal->steps.items[step].use_count; i++)
		if (gt_use_may_be_read(gt_step_use(journal, step, i)) &&
		    gt_number_is_float(gt_step_use(journal, step, i)->region.type))
			return true;
	return false;
}

static struct kernel_habit *habit_of(const struct nan_search *it,
				     const struct gt_journal_step *step)
{
	return &it->habits.items[gt_map_get(&it->habit_by_kernel, step->kernel, 0) - 1];
}

static bool is_known_to_store(const struct nan_search *it, size_t index, enum gt_flaw_kind flaw)
{
	const struct gt_journal_step *step = &it->journal.steps.items[index];
	const struct kernel_habit *habit = habit_of(it, step);

	return step->code != GT_OP_LAUNCH || step->marks & FILLS ||
	       habit->with_flawed_argument == habit->launches ||
	       (flaw == GT_FLAW_INFINITY && step->marks & (STORES | MAY_STORE));
}

/* Whether a step writes such values on purpose, as for a mask or padding. */
static bool step_means_it(const struct nan_search *it, size_t index, enum gt_flaw_kind flaw)
{
	const struct gt_journal_step *step = &it->journal.steps.items[index];
	const struct kernel_habit *habit = habit_of(it, step);

	if (step->marks & IS_RECEIVED)
		return false;
	if (is_known_to_store(it, index, flaw))
		return true;
	return flaw == GT_FLAW_INFINITY && !habit->computes &&
	       habit->with_infinite_output == habit->launches &&
	       (habit->launches > 1 || !has_float_input(&it->journal, index));
}

static bool is_meant(const void *context, struct gt_moment at, enum gt_flaw_kind flaw)
{
	const struct nan_search *it = context;
	const struct gt_use *use = gt_step_use(&it->journal, at.step, at.use);
	size_t step = at.after	      ? at.step
		      : use->is_fresh ? GT_NO_STEP
				      : gt_journal_source(&it->journal, at.step, use->region);

	return step != GT_NO_STEP && step_means_it(it, step, flaw);
}

/* Gives the steps that may have passed flaws to a result. */
static bool trace(struct nan_search *it, struct gt_moment result, enum gt_flaw_kind flaw)
{
	it->flaw = flaw;
	if (!gt_journal_trace(&it->journal, result.step, is_bad, it, &it->slice))
		return false;
	struct gt_slice_step *own = result.after ? gt_array_push(&it->slice) : NULL;

	if (own)
		*own = (struct gt_slice_step){result.step, result.use,
					      !most_flaws(&it->journal, result.step, flaw, false)};
	return own || !result.after;
}

/* Whether anything is finite in a result, or beside the infinities that were copied out to it. */
static bool is_partly_finite(const struct nan_search *it, struct gt_moment result)
{
	const struct gt_journal *journal = &it->journal;
	size_t at = it->slice.count;

	while (gt_flaw_count(contents_at(journal, result), it->flaw) ==
	       gt_region_elements(&gt_step_use(journal, result.step, result.use)->region)) {
		if (it->flaw != GT_FLAW_INFINITY || !at-- ||
		    journal->steps.items[result.step].code == GT_OP_LAUNCH)
			return false;
		result =
			(struct gt_moment){it->slice.items[at].step, it->slice.items[at].use, true};
	}
	return true;
}

/* A part of a result may be a mask, or padding that has not spread. */
static bool is_masked(const struct nan_search *it, struct gt_moment result)
{
	const struct gt_journal *journal = &it->journal;
	bool has_kernel = false, is_meant_all = true;

	for (size_t i = 0; i < it->slice.count; i++) {
		const struct gt_slice_step *member = &it->slice.items[i];

		has_kernel |= journal->steps.items[member->step].code == GT_OP_LAUNCH ||
			      journal->steps.items[member->step].marks & IS_RECEIVED;
		if (member->is_origin)
			is_meant_all &= step_means_it(it, member->step, it->flaw);
		else if (it->flaw == GT_FLAW_NAN &&
			 journal->steps.items[member->step].code == GT_OP_LAUNCH)
			is_meant_all &= most_flaws(journal, member->step, it->flaw, true) <=
					most_flaws(journal, member->step, it->flaw, false);
	}
	bool is_only_filled = it->slice.count && it->slice.items[it->slice.count - 1].is_origin;

	if (!it->slice.count)
		return gt_step_use(journal, result.step, result.use)->is_fresh;
	return !has_kernel || (is_meant_all && (is_only_filled || is_partly_finite(it, result)));
}

/* Returns whether a read-back's flaws are what an earlier tensor left, and no kernel has spread. */
static int is_stale(struct gt_pass *pass, struct nan_search *it, struct gt_moment result)
{
	const struct gt_journal *journal = &it->journal;

	if (!pass->plan->has_tensors || journal->steps.items[result.step].code != GT_OP_READBACK)
		return false;
	for (size_t i = 0; i < it->slice.count; i++) {
		size_t step = it->slice.items[i].step;
		const struct gt_use *use = gt_step_use(journal, step, it->slice.items[i].use);
		uint64_t left = gt_flaw_count(gt_use_contents(journal, use, true), it->flaw);

		if (journal->steps.items[step].code == GT_OP_LAUNCH &&
		    (left > gt_flaw_count(gt_use_contents(journal, use, false), it->flaw) ||
		     left == gt_region_elements(&use->region)))
			return false;
	}
	if (!it->cleared.steps.count)
		GT_TRY(gt_journal_round(pass, &it->cleared,
					&(struct gt_journal_hooks){
						.after = gt_pass_clear_new_tensor, .mark = mark}));
	const struct gt_use *twin = gt_journal_twin(journal, result.step, result.use, &it->cleared);

	return twin && twin->region.type &&
	       !gt_flaw_count(gt_use_contents(&it->cleared, twin, false), it->flaw);
}

static bool slice_wrote(const struct nan_search *it, const struct gt_use *checked)
{
	for (size_t i = 0; i < it->slice.count; i++) {
		const struct gt_slice_step *member = &it->slice.items[i];

		for (size_t k = 0; k < it->journal.steps.items[member->step].use_count; k++) {
			const struct gt_use *use = gt_step_use(&it->journal, member->step, k);

			if (gt_use_is_written(use) &&
			    use->region.address == checked->region.address &&
			    (use->after == checked->before || use->after == checked->after))
				return true;
		}
	}
	return false;
}

/* The flaws came through gradients that a loss scaler checks, which then skips the step. */
static bool is_scaled_overflow(const struct nan_search *it)
{
	const struct gt_journal *journal = &it->journal;

	for (size_t step = it->slice.items[0].step; step < journal->steps.count; step++)
		for (size_t i = 0; journal->steps.items[step].marks & CHECKS_LOSS_SCALE &&
				   i < journal->steps.items[step].use_count;
		     i++)
			if (is_bad(it, step, i, false) &&
			    slice_wrote(it, gt_step_use(journal, step, i)))
				return true;
	return false;
}

static int find_source(struct gt_pass *pass, struct nan_search *it, struct gt_moment result,
		       enum gt_flaw_kind result_flaw, struct gt_flaw_source *source)
{
	struct gt_flaw_trial trial = {&it->journal, it->flaw, &it->slice, result,
				      result_flaw,  is_meant, it};

	return gt_flaw_find_source(pass, &trial, source);
}

/* Returns the cause of a source's infinities, and marks its step unless that is arithmetic. */
static int try_for_sentinel(struct gt_pass *pass, struct nan_search *it,
			    struct gt_flaw_source *source)
{
	struct nan_findings *findings = FINDINGS(&pass->progress->result);
	struct gt_journal_step *steps = it->journal.steps.items, *step = &steps[source->at.step];
	int cause;

	if (!source->at.after || source->is_meant || step->marks & IS_TORCHS)
		return GT_INFINITY_COMPUTED;
	GT_TRY(cause = gt_infinity_cause_of(pass, &it->journal, source, &findings->trial));
	if (cause == GT_INFINITY_COMPUTED)
		return cause;
	struct sentinel_writer *writer = &findings->writers[cause];
	uint64_t marks = cause == GT_INFINITY_STORED ? STORES : MAY_STORE;

	if (!writer->is_known) {
		*writer = (struct sentinel_writer){true, .position = step->position};
		memcpy(writer->kernel, findings->trial.kernel, sizeof(writer->kernel));
	}
	step->marks |= marks;
	if (++habit_of(it, step)->tried == TRIED_LAUNCHES)
		for (size_t i = 0; i < it->journal.steps.count; i++)
			steps[i].marks |= steps[i].kernel == step->kernel ? marks : 0;
	return cause;
}

/* A kernel may as well divide by zero in every launch. Tries each in the slice that only its habit
 * speaks for, once. */
static int test_habits(struct gt_pass *pass, struct nan_search *it)
{
	for (size_t i = 0; it->flaw == GT_FLAW_INFINITY && i < it->slice.count; i++) {
		const struct gt_slice_step *member = &it->slice.items[i];
		const struct gt_journal_step *step = &it->journal.steps.items[member->step];
		struct gt_flaw_source source = {{member->step, member->use, true},
						.is_meant = true};
		struct kernel_habit *habit = habit_of(it, step);
		int cause;

		if (!member->is_origin || habit->is_tested || step->marks & IS_TORCHS ||
		    is_known_to_store(it, member->step, it->flaw) ||
		    !step_means_it(it, member->step, it->flaw))
			continue;
		GT_TRY(cause = gt_infinity_cause_of(pass, &it->journal, &source,
						    &FINDINGS(&pass->progress->result)->trial));
		habit->is_tested = true;
		habit->computes = cause == GT_INFINITY_COMPUTED;
	}
	return 0;
}

static bool slice_is_undecided(const struct nan_search *it)
{
	for (size_t i = 0; it->flaw == GT_FLAW_INFINITY && i < it->slice.count; i++)
		if (it->journal.steps.items[it->slice.items[i].step].marks & MAY_STORE)
			return true;
	return false;
}

/* Blames the last collective up to a step that brought flaws, if the slice has one. */
static bool blame_arrival(struct gt_pass *pass, const struct nan_search *it, size_t last)
{
	for (size_t i = it->slice.count; i--;) {
		struct gt_moment at = {it->slice.items[i].step, it->slice.items[i].use, true};
		const struct gt_journal_step *step = &it->journal.steps.items[at.step];
		const struct gt_region *region =
			&gt_step_use(&it->journal, at.step, at.use)->region;

		if (at.step > last || !(step->marks & IS_RECEIVED))
			continue;
		gt_pass_blame_at(pass, NULL, (struct gt_range){region->address, region->size},
				 "a collective brought %s",
				 it->flaw == GT_FLAW_NAN ? "NaN" : "infinity");
		gt_journal_mention(pass, &it->journal, "it came with", at.step);
		pass->progress->result.arrival = step->marks >> COLLECTIVE_SHIFT;
		return true;
	}
	return false;
}

static bool came_by_collective(struct gt_pass *pass, const struct nan_search *it,
			       const struct gt_flaw_source *source)
{
	struct gt_region first = gt_step_use(&it->journal, source->at.step, source->at.use)->region;

	first.size = gt_number_formats[first.type].width;
	first.address += source->first_element * first.size;
	size_t writer = source->at.after ? GT_NO_STEP
					 : gt_journal_source(&it->journal, source->at.step, first);

	return writer != GT_NO_STEP && it->journal.steps.items[writer].marks & IS_RECEIVED &&
	       blame_arrival(pass, it, writer);
}

static bool is_recent(const void *last, size_t step, size_t use, bool after)
{
	(void)use, (void)after;
	return step + ABSORBED_WITHIN >= *(const size_t *)last;
}

/* Division by an infinity leaves zeros, of which a later kernel makes NaN, or another infinity.
 * Returns 1 with a kernel whose arithmetic overflowed so. */
static int find_absorbed(struct gt_pass *pass, struct nan_search *it, struct gt_moment later,
			 struct gt_flaw_source *source)
{
	enum gt_flaw_kind later_flaw = it->flaw;
	size_t kept = 0;
	bool any_overflows = false;
	int status;

	if (!gt_journal_trace(&it->journal, later.step, is_recent, &later.step, &it->slice))
		return gt_fail_memory(pass->err);
	for (size_t i = 0; i < it->slice.count; i++) {
		size_t step = it->slice.items[i].step;

		if (!most_flaws(&it->journal, step, GT_FLAW_INFINITY, true))
			continue;
		any_overflows |= !most_flaws(&it->journal, step, GT_FLAW_INFINITY, false) &&
				 !step_means_it(it, step, GT_FLAW_INFINITY);
		it->slice.items[kept++] = it->slice.items[i];
	}
	it->slice.count = kept;
	it->flaw = GT_FLAW_INFINITY;
	GT_TRY(status = any_overflows ? find_source(pass, it, later, later_flaw, source) : 0);
	if (!status || source->is_meant || !source->at.after || source->at.step == later.step)
		return 0;
	GT_TRY(status = try_for_sentinel(pass, it, source));
	return status == GT_INFINITY_COMPUTED;
}

/* Its values may have done their harm through whole numbers, as after an argmin. */
static void mention_first_alike(struct gt_pass *pass, const struct gt_journal *journal,
				struct gt_moment at, enum gt_flaw_kind flaw)
{
	const struct gt_journal_step *steps = journal->steps.items, *own = &steps[at.step];

	for (size_t i = 0; at.after && i < at.step; i++) {
		if (steps[i].kernel != own->kernel ||
		    steps[i].operator_name != own->operator_name ||
		    steps[i].use_count != own->use_count ||
		    gt_step_use(journal, i, at.use)->region.size !=
			    gt_step_use(journal, at.step, at.use)->region.size ||
		    most_flaws(journal, i, flaw, true) <= most_flaws(journal, i, flaw, false))
			continue;
		gt_journal_mention(pass, journal, "that kernel first left such values in", i);
		return;
	}
}

/* Returns 1, or fails. */
static int blame(struct gt_pass *pass, struct nan_search *it, struct gt_flaw_source source)
{
	enum gt_flaw_kind flaw = it->flaw;
	struct gt_flaw_source infinite;
	int status = 0, cause = GT_INFINITY_COMPUTED;

	if (flaw == GT_FLAW_NAN && source.at.after &&
	    most_flaws(&it->journal, source.at.step, GT_FLAW_INFINITY, false)) {
		if (!trace(it, source.at, GT_FLAW_INFINITY))
			return gt_fail_memory(pass->err);
		GT_TRY(test_habits(pass, it));
		GT_TRY(status = find_source(pass, it, source.at, GT_FLAW_NAN, &infinite));
		if (status)
			GT_TRY(cause = try_for_sentinel(pass, it, &infinite));
	} else if (source.at.after) {
		GT_TRY(status = find_absorbed(pass, it, source.at, &infinite));
	}
	if (status && (infinite.is_meant || cause == GT_INFINITY_STORED)) {
		gt_journal_mention(pass, &it->journal, "the infinities that it met came by",
				   infinite.at.step);
	} else if (status) {
		gt_journal_mention(pass, &it->journal,
				   flaw == GT_FLAW_NAN ? "that became NaN in"
						       : "that led to another infinity in",
				   source.at.step);
		source = infinite;
		flaw = GT_FLAW_INFINITY;
	}
	if (came_by_collective(pass, it, &source))
		return 1;
	GT_TRY(gt_flaw_blame(pass, &it->journal, &source, flaw));
	mention_first_alike(pass, &it->journal, source.at, flaw);
	return 1;
}

#define LOOK_AGAIN 2

/* Returns 1 once it has an answer, or LOOK_AGAIN if a source has turned out to be meant. */
static int examine_flaw(struct gt_pass *pass, struct nan_search *it, struct gt_moment result,
			enum gt_flaw_kind flaw)
{
	struct nan_findings *findings = FINDINGS(&pass->progress->result);
	const struct gt_region *region =
		&gt_step_use(&it->journal, result.step, result.use)->region;
	uint64_t count = gt_flaw_count(contents_at(&it->journal, result), flaw);
	struct gt_flaw_source source;

	if (!count)
		return 0;
	uint64_t *is_known = gt_map_put(&it->harmless, region->address, 2 * count + flaw);

	if (!is_known || (!*is_known && !trace(it, result, flaw)))
		return gt_fail_memory(pass->err);
	const struct gt_journal_step *first =
		!*is_known && it->slice.count ? &it->journal.steps.items[it->slice.items[0].step]
					      : NULL;

	if (first && it->slice.count == 1 && count == gt_region_elements(region) &&
	    gt_step_is_snapshot(pass, first)) {
		gt_pass_blame_at(pass, NULL, (struct gt_range){region->address, region->size},
				 GT_TOO_LATE "a result in which nothing is finite");
		return 1;
	}
	if (!*is_known)
		GT_TRY(test_habits(pass, it));
	if (*is_known || is_masked(it, result)) {
		uint64_t marks = *is_known		  ? *is_known
				 : slice_is_undecided(it) ? MAY_STORE
							  : STORES;

		*is_known = count < gt_region_elements(region) ? marks : 0;
		++*(marks == STORES ? &findings->masked : &findings->undecided);
		return 0;
	}
	if (it->slice.count && is_scaled_overflow(it)) {
		findings->scaled++;
		return 0;
	}
	int status = is_stale(pass, it, result);

	findings->stale += status > 0;
	if (status)
		return GT_MIN(status, 0);
	status = find_source(pass, it, result, flaw, &source);
	if (status > 0 && flaw == GT_FLAW_INFINITY) {
		int cause = try_for_sentinel(pass, it, &source);

		if (cause != GT_INFINITY_COMPUTED)
			return cause < 0 ? cause : LOOK_AGAIN;
	}
	if (status > 0)
		status = blame(pass, it, source);
	else if (status == 0 && !blame_arrival(pass, it, result.step))
		gt_pass_blame_at(
			pass, NULL, (struct gt_range){region->address, region->size},
			"a result holds %s, and no launch is seen to cause that; --find-fault "
			"looks for a write outside a tensor",
			flaw == GT_FLAW_NAN ? "NaN" : "infinity");
	gt_journal_mention(pass, &it->journal,
			   it->journal.steps.items[result.step].marks & IS_SENT
				   ? "it left this rank with"
				   : "the first bad result shows in",
			   result.step);
	return status < 0 ? status : 1;
}

/* Whether the host gets back just what it sent. */
static bool is_own_upload(const struct gt_journal *journal, size_t step, struct gt_region region)
{
	size_t writer = gt_journal_writer(journal, step, &region);

	return writer != GT_NO_STEP && journal->steps.items[writer].code == GT_OP_UPLOAD &&
	       !journal->steps.items[writer].marks &&
	       gt_step_use(journal, writer, 0)->after == gt_step_use(journal, step, 0)->before;
}

static int examine(struct gt_pass *pass, struct nan_search *it, struct gt_moment result)
{
	struct nan_findings *findings = FINDINGS(&pass->progress->result);
	int status = examine_flaw(pass, it, result, GT_FLAW_NAN);

	if (it->journal.steps.items[result.step].code == GT_OP_READBACK) {
		struct gt_region region = gt_step_use(&it->journal, result.step, 0)->region;

		findings->checked += region.type != GT_UNTYPED;
		findings->untyped +=
			!region.type && !is_own_upload(&it->journal, result.step, region);
	}
	if (status)
		return status;
	do
		status = examine_flaw(pass, it, result, GT_FLAW_INFINITY);
	while (status == LOOK_AGAIN);
	return status;
}

static int examine_all(struct gt_pass *pass, struct nan_search *it)
{
	const struct gt_journal *journal = &it->journal;
	size_t last = GT_NO_STEP, last_readback = GT_NO_STEP;
	struct gt_moment hidden;
	int status = 0;

	for (size_t step = 0; !status && step < journal->steps.count; step++) {
		if (journal->steps.items[step].code == GT_OP_LAUNCH)
			last = step;
		if (journal->steps.items[step].code != GT_OP_READBACK)
			continue;
		last = GT_NO_STEP;
		last_readback = step;
		status = examine(pass, it, (struct gt_moment){step, 0, false});
	}
	for (size_t i = 0;
	     !status && last != GT_NO_STEP && i < journal->steps.items[last].use_count; i++)
		if ((it->fault ? gt_use_may_be_read
			       : gt_use_is_written)(gt_step_use(journal, last, i)))
			status = examine(pass, it, (struct gt_moment){last, i, !it->fault});
	if (!status && !it->fault && last_readback != GT_NO_STEP &&
	    (status = gt_nan_find_hidden(pass, journal, last_readback, &hidden)) > 0)
		status = examine_flaw(pass, it, hidden, GT_FLAW_NAN);
	return GT_MIN(status, 0);
}

/* The round has ended with it, unless it did not get so far. */
static int examine_suspect(struct gt_pass *pass, struct nan_search *it)
{
	uint64_t marks = pass->options->part->suspect << COLLECTIVE_SHIFT | IS_SENT;
	size_t count = it->journal.steps.count;

	if (!count || it->journal.steps.items[count - 1].marks != marks)
		return gt_fail(pass->err, "its replay ends before the collective");
	int status = examine(pass, it, (struct gt_moment){count - 1, 0, false});

	pass->progress->result.is_harmless = FINDINGS(&pass->progress->result)->masked ||
					     FINDINGS(&pass->progress->result)->undecided ||
					     FINDINGS(&pass->progress->result)->stale ||
					     FINDINGS(&pass->progress->result)->scaled;
	return GT_MIN(status, 0);
}

static int drive(struct gt_pass *pass)
{
	struct nan_search it = {.fault = pass->setup->context};

	FINDINGS(&pass->progress->result)->trial.allowed = allowed_reach;
	FINDINGS(&pass->progress->result)->has_cached_code = pass->plan->has_cached_code;
	pass->keeps_path = true;
	pass->checkpoint = &it.checkpoint;
	pass->shows_sent = pass->options->part && pass->options->part->suspect && !it.fault;
	int status =
		gt_nan_journal_round(pass, &it.journal, &(struct gt_journal_hooks){.mark = mark});

	if (status == 0 && !learn_habits(&it))
		status = gt_fail_memory(pass->err);
	if (status == 0)
		status = (pass->shows_sent ? examine_suspect : examine_all)(pass, &it);
	pass->checkpoint = NULL;
	gt_checkpoint_finish(&it.checkpoint);
	gt_journal_finish(&it.journal);
	gt_journal_finish(&it.cleared);
	gt_map_finish(&it.habit_by_kernel);
	gt_map_finish(&it.harmless);
	free(it.habits.items);
	free(it.slice.items);
	return status;
}

static void make_pass(const struct gt_replay_plan *plan, const struct gt_pass_setup *setup,
		      struct gt_pass_progress *progress)
{
	const struct gt_replay_result *result = &progress->result;

	for (;;) {
		gt_search_pass(plan, setup, progress);
		unsigned used = GT_MIN((unsigned)FINDINGS(result)->trial.used, allowed_reach);

		if (gt_checkpoint_give_up(progress))
			continue;
		if (!used || result->outcome == GT_OUTCOME_FINISHED ||
		    result->outcome == GT_OUTCOME_FOUND)
			return;
		allowed_reach = used - 1;
	}
}

/* A rank alone has only its own input to a collective to look at. */
static void follow_own_inputs(const struct gt_replay_plan *whole, struct gt_pass_progress *progress)
{
	struct gt_replay_result *result = &progress->result;
	struct gt_pass_setup setup = {
		.serialize_from = GT_NEVER, .earlier = result, .drive = drive};
	struct gt_replay_options options = *whole->options;
	struct gt_replay_plan plan = *whole;
	struct gt_job_part part = {.suspect = UINT64_MAX};
	struct gt_pass_progress sent;

	if (options.part)
		return;
	options.part = &part;
	plan.options = &options;
	while (result->arrival && result->arrival < part.suspect) {
		part.suspect = result->arrival;
		make_pass(&plan, &setup, &sent);
		if (sent.result.outcome == GT_OUTCOME_FOUND)
			memcpy(progress, &sent, sizeof(sent));
	}
	if (result->arrival)
		gt_error_set(&result->message,
			     "%s that this rank is not seen to send; --find-nan on the whole job "
			     "looks at the others",
			     result->message.message);
}

void gt_search_nan_before_fault(const struct gt_replay_plan *plan,
				struct gt_pass_progress *progress)
{
	struct gt_replay_result *result = &progress->result;
	struct gt_pass_setup setup = {.serialize_from = GT_NEVER,
				      .earlier = result,
				      .drive = drive,
				      .context = &result->culprit};
	struct gt_pass_progress before;

	if (result->outcome != GT_OUTCOME_FAULT || !result->culprit_is_exact)
		return;
	make_pass(plan, &setup, &before);
	if (before.result.outcome != GT_OUTCOME_FOUND ||
	    !(before.result.has_culprit || before.result.arrival))
		return;
	follow_own_inputs(plan, &before);
	gt_error_set(&before.result.message, "%s; it ended in this fault: %s",
		     before.result.message.message, result->message.message);
	before.result.search = &gt_search_nan;
	memcpy(progress, &before, sizeof(before));
}

static void run(const struct gt_replay_plan *plan, struct gt_pass_progress *progress)
{
	make_pass(plan, &(struct gt_pass_setup){.serialize_from = GT_NEVER, .drive = drive},
		  progress);
	if (progress->result.outcome != GT_OUTCOME_FOUND)
		gt_search_narrow(plan, NULL, progress);
	follow_own_inputs(plan, progress);
	gt_search_nan_before_fault(plan, progress);
}

/* "launch 7 (relax)" */
static const char *name_writer(struct gt_catalog *catalog, const struct sentinel_writer *writer)
{
	gt_name kernel = gt_catalog_demangle(
		catalog,
		gt_name_printf(catalog, "%.*s", (int)sizeof(writer->kernel), writer->kernel));
	struct gt_buffer text = {0};

	gt_word_position(&text, writer->position);
	gt_buffer_text(&text, " (");
	gt_word_kernel(&text, gt_catalog_text(catalog, kernel).bytes);
	gt_name name = gt_name_printf(catalog, "%s)", gt_buffer_string(&text));

	gt_buffer_finish(&text);
	return gt_catalog_text(catalog, name).bytes;
}

static void describe_sentinels(struct gt_document *document, const struct nan_findings *findings)
{
	const struct sentinel_writer *stored = &findings->writers[GT_INFINITY_STORED];

	if (stored->is_known)
		gt_document_line(document,
				 "  the infinities of %s stay when its floats change, and are "
				 "taken for sentinels",
				 name_writer(document->catalog, stored));
	if (findings->undecided)
		gt_document_caution(
			document,
			gt_name_printf(document->catalog,
				       "%s wrote infinities that reach %" PRIu64 " result%s; it "
				       "cannot be told whether it stores them on purpose",
				       name_writer(document->catalog,
						   &findings->writers[GT_INFINITY_UNDECIDED]),
				       findings->undecided, gt_plural(findings->undecided, "s")));
}

static void describe(struct gt_document *document, const struct gt_replay_result *result)
{
	static const struct gt_column columns[] = {
		GT_COLUMN(nan_findings, checked, "checked", "checked", COUNT, ALWAYS),
		GT_COLUMN(nan_findings, untyped, "untyped", "untyped", COUNT, ALWAYS),
		GT_COLUMN(nan_findings, masked, "masked", "masked", COUNT, ALWAYS),
		GT_COLUMN(nan_findings, scaled, "scaled", "scaled", COUNT, ALWAYS),
		GT_COLUMN(nan_findings, undecided, "undecided", "undecided", COUNT, ALWAYS),
		{0},
	};
	const struct nan_findings *findings = FINDINGS(result);

	gt_document_add(document,
			(struct gt_table){"results", .total_columns = columns, .totals = findings});
	if (!gt_search_found_nothing(result))
		return;
	gt_document_line(document, "no harmful NaN or infinity %sin %" PRIu64 " read-back%s",
			 findings->undecided ? "is proven " : "", findings->checked,
			 gt_plural(findings->checked, "s"));
	if (findings->masked)
		gt_document_line(document, "  masks or padding, written on purpose, in %" PRIu64,
				 findings->masked);
	if (findings->stale)
		gt_document_line(document,
				 "  what an earlier tensor left, and no kernel spread, in %" PRIu64,
				 findings->stale);
	describe_sentinels(document, findings);
	if (findings->scaled)
		gt_document_line(document, "  overflows that loss scaling expects, in %" PRIu64,
				 findings->scaled);
	if (findings->untyped)
		gt_document_caution(
			document,
			gt_name_printf(document->catalog,
				       "%" PRIu64 " read-back%s could not be checked for NaN: no "
				       "tensor or kernel's declaration gives the type%s",
				       findings->untyped, gt_plural(findings->untyped, "s"),
				       findings->has_cached_code
					       ? "; PyOpenCL's cache hides structs and typedefs, "
						 "so record with PYOPENCL_NO_CACHE=1"
					       : ""));
}

const struct gt_search gt_search_nan = {
	.verdict = "nan",
	.exit_status = 2,
	.clears = true,
	.run = run,
	.describe = describe,
};
