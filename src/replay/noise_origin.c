/* Journals lead back from the first read-back that varies to the kernel that made it vary. */
#include "replay/noise.h"
#include "replay/search.h"
#include "replay/stream_race.h"

#include <math.h>
#include <stdlib.h>

#define JOURNAL_TRIES 4
#define PATIENT_TRIES 16 /* Where finding no kernel that rounds would make it a bug. */

bool gt_journals_differ(const void *context, size_t step, size_t use, bool after)
{
	const struct gt_journal_pair *pair = context;
	const struct gt_use *own = gt_step_use(pair->a, step, use);
	const struct gt_use *twin = gt_journal_twin(pair->a, step, use, pair->b);

	return twin && gt_use_contents(pair->a, own, after)->hash !=
			       gt_use_contents(pair->b, twin, after)->hash;
}

const struct gt_slice_step *gt_first_that_differs(const struct gt_journal_pair *pair,
						  const struct gt_data_slice *slice)
{
	for (size_t i = 0; i < slice->count; i++)
		if (gt_journals_differ(pair, slice->items[i].step, slice->items[i].use, true))
			return &slice->items[i];
	return NULL;
}

int gt_noise_attribute(struct gt_pass *pass, const struct gt_journal *a, const struct gt_journal *b,
		       size_t *step, size_t use)
{
	const struct gt_use *own = gt_step_use(a, *step, use);
	struct gt_journal_hooks hooks = {
		.step_limit = *step + 1, .hashes_only = true, .watched = own->region};
	struct gt_journal first = {0}, later = {0};

	if (a->steps.items[*step].code == GT_OP_LAUNCH &&
	    !gt_journals_differ(&(struct gt_journal_pair){a, b}, *step, use, false))
		return 0;
	int status = gt_journal_round(pass, &first, &hooks);

	*step = GT_NO_STEP;
	for (int i = 0; status == 0 && *step == GT_NO_STEP && i < JOURNAL_TRIES; i++) {
		status = gt_journal_round(pass, &later, &hooks);
		if (status == 0)
			*step = gt_journal_first_difference(&first, &later, &use);
	}
	if (*step != GT_NO_STEP && first.steps.items[*step].code != GT_OP_LAUNCH)
		*step = GT_NO_STEP;
	gt_journal_finish(&first);
	gt_journal_finish(&later);
	return status;
}

static int stop_after_readback(struct gt_pass *pass, const struct gt_op *op)
{
	(void)op;
	pass->ended |= pass->walk.index >= *(const uint64_t *)pass->inspection;
	return 0;
}

/* Bytes without a type may be a workspace of floats. */
static bool is_workspace(const struct gt_use *use)
{
	return !use->region.type || use->region.type == GT_NUMBER_UINT8;
}

static bool may_be_rounding(const struct gt_journal_pair *pair, size_t step, size_t use)
{
	const struct gt_use *own = gt_step_use(pair->a, step, use);
	const struct gt_use *twin = gt_journal_twin(pair->a, step, use, pair->b);
	const struct gt_contents *contents = gt_use_contents(pair->a, own, true);

	return !twin || is_workspace(own) ||
	       gt_noise_is_rounding(
		       own->region.type, contents,
		       gt_contents_distance(contents, gt_use_contents(pair->b, twin, true)));
}

/* Returns whether what a kernel leaves in memory without a type varies as floats do. Should it not
 * vary again, that is whether it holds any. */
static int varies_as_floats(struct gt_pass *pass, size_t step, struct gt_region region)
{
	struct gt_journal_hooks hooks = {
		.step_limit = step + 1,
		.watched = {region.address, region.size, GT_NUMBER_FLOAT32}};
	struct gt_journal journal = {0};
	struct gt_contents first = {0}, now = {0};
	int status = 0;

	for (int i = 0; i <= JOURNAL_TRIES && now.hash == first.hash; i++) {
		status = gt_journal_round(pass, &journal, &hooks);
		size_t uses = journal.steps.count > step ? journal.steps.items[step].use_count : 0;

		if (status < 0 || !uses || !gt_step_use(&journal, step, uses - 1)->is_watched)
			break;
		now = *gt_use_contents(&journal, gt_step_use(&journal, step, uses - 1), true);
		first = i ? first : now;
	}
	gt_journal_finish(&journal);
	GT_TRY(status);
	return gt_noise_is_of_floats(&now, now.hash == first.hash
						   ? sqrt(now.squares)
						   : gt_contents_distance(&first, &now));
}

/* Returns 1. */
static int blame_step(struct gt_pass *pass, const struct gt_journal_pair *pair, size_t step,
		      size_t use, bool gives_integers)
{
	struct gt_replay_result *result = &pass->progress->result;

	/* An input that differs and has no writer in the slice was written unseen. */
	for (size_t i = 0; i < pair->a->steps.items[step].use_count; i++)
		if (gt_use_may_be_read(gt_step_use(pair->a, step, i)) &&
		    gt_journals_differ(pair, step, i, false))
			use = i;
	struct gt_region region = gt_step_use(pair->a, step, use)->region;
	int is_rounding = may_be_rounding(pair, step, use);

	/* Integers that the program gets may be counts that raced, or an argmax of sums. */
	if (gives_integers && !region.type)
		GT_TRY(is_rounding = varies_as_floats(pass, step, region));
	result->noise.is_rounding |= is_rounding;
	GT_TRY(gt_noise_attribute(pass, pair->a, pair->b, &step, use));
	result->has_culprit = result->culprit_is_exact = step != GT_NO_STEP;
	if (result->has_culprit)
		result->culprit = pair->a->steps.items[step].position;
	return 1;
}

/* Returns 1 once it has compared two journals in which some read-back differs. */
static int blame_origin(struct gt_pass *pass, const struct gt_journal_pair *pair,
			bool gives_integers)
{
	struct gt_data_slice slice = {0};
	size_t step = 0, use = 0;

	while (step < pair->a->steps.count && (pair->a->steps.items[step].code != GT_OP_READBACK ||
					       !gt_journals_differ(pair, step, 0, false)))
		step++;
	if (step == pair->a->steps.count)
		return 0;
	bool is_traced = gt_journal_trace(pair->a, step, gt_journals_differ, pair, &slice);
	const struct gt_slice_step *origin = gt_first_that_differs(pair, &slice);

	if (origin) {
		step = origin->step;
		use = origin->use;
	}
	free(slice.items);
	return is_traced ? blame_step(pass, pair, step, use, gives_integers)
			 : gt_fail_memory(pass->err);
}

/* A sum rounds most noise away, so its read-back may agree in every round at hand. Returns 1 if
 * floats that lead to it vary, or a workspace does and the difference is only rounding. */
static int blame_hidden_origin(struct gt_pass *pass, const struct gt_journal_pair *pair,
			       uint64_t index)
{
	size_t readback = gt_journal_readback(pair->a, index);
	struct gt_data_slice slice = {0};
	int status = 0;

	if (readback != GT_NO_STEP && !gt_journal_trace(pair->a, readback, gt_is_any, NULL, &slice))
		status = gt_fail_memory(pass->err);
	for (size_t i = 0; !status && i < slice.count; i++) {
		size_t step = slice.items[i].step;

		for (size_t k = 0; !status && k < pair->a->steps.items[step].use_count; k++) {
			const struct gt_use *use = gt_step_use(pair->a, step, k);

			if ((gt_number_is_float(use->region.type) ||
			     (is_workspace(use) &&
			      pass->progress->result.noise.is_beyond_by_rounding &&
			      !gt_use_contents(pair->a, use, true)->pointers)) &&
			    gt_use_is_written(use) && gt_journals_differ(pair, step, k, true))
				status = blame_step(pass, pair, step, k, false);
		}
	}
	free(slice.items);
	return status;
}

/* A kernel that the user has replaced, or the only one, needs no other to explain it. */
static bool is_sole_change(const struct gt_replay_plan *plan, const struct gt_journal_step *kernel)
{
	for (size_t i = 0; i < plan->options->replacement_count; i++) {
		const char *name = plan->options->replacements[i].name;

		if (gt_hash_string(name) == kernel->kernel)
			return true;
	}
	return plan->launch_count == 1 && kernel->position.node == GT_NO_NODE;
}

static void mention_writer(struct gt_pass *pass, const struct gt_journal *journal, uint64_t index)
{
	size_t step = gt_journal_readback(journal, index);

	if (step != GT_NO_STEP)
		step = gt_journal_source(journal, step, gt_step_use(journal, step, 0)->region);
	if (step == GT_NO_STEP)
		return;
	const struct gt_journal_step *writer = &journal->steps.items[step];
	struct gt_replay_result *result = &pass->progress->result;

	if (!result->has_culprit && writer->code == GT_OP_LAUNCH &&
	    is_sole_change(pass->plan, writer)) {
		result->has_culprit = result->culprit_is_exact = true;
		result->culprit = writer->position;
	} else {
		gt_journal_mention(pass, journal, "that read-back was last written by", step);
	}
}

int gt_noise_find_origin(struct gt_pass *pass, struct gt_noise_study *study)
{
	struct gt_noise *noise = &pass->progress->result.noise;
	size_t varying = gt_noise_first_varying(study);
	bool any_varies = varying < study->readbacks.count;
	/* Otherwise only the first pass differed. */
	struct gt_difference suspect = any_varies ? study->rounds[0].items[varying].place
				       : noise->finding == GT_NOISE_NONE
					       ? noise->beyond
					       : pass->setup->earlier->difference;
	uint64_t last_index = GT_MAX(suspect.index, noise->beyond.index);
	struct gt_journal_hooks hooks = {.after = stop_after_readback, .context = &last_index};
	struct gt_journal a = {0}, b = {0};
	struct gt_journal_pair pair = {&a, &b};

	/* Two rounds may agree in the first by chance, so go a little further. */
	for (size_t i = varying; i < GT_MIN(varying + 2, study->readbacks.count); i++)
		last_index = GT_MAX(last_index, study->rounds[0].items[i].place.index);
	if (any_varies)
		noise->is_rounding = gt_noise_only_rounds(&study->rounds[0].items[varying],
							  study->readbacks.items[varying].spread);
	int tries = !any_varies ? 1 : noise->is_rounding ? JOURNAL_TRIES : PATIENT_TRIES;
	int status = gt_journal_round(pass, &a, &hooks);

	for (int i = 0; status == 0 && i < tries; i++)
		if ((status = gt_journal_round(pass, &b, &hooks)) == 0)
			status = blame_origin(
				pass, &pair,
				any_varies && !study->rounds[0].items[varying].may_hold_floats);
	if (status == 0)
		status = blame_hidden_origin(pass, &pair, suspect.index);
	if (status == 0 && pass->plan->has_several_streams)
		status = gt_stream_race_explain(pass, study, suspect);
	if (status > 0 && !any_varies) {
		bool is_rounding_too = noise->is_rounding;

		study->varies_unseen = true;
		status = gt_noise_settle(pass, study);
		noise->is_rounding = is_rounding_too;
	}
	if (status >= 0 && noise->is_rounding && !noise->is_race &&
	    pass->progress->result.has_culprit && pass->plan->has_several_streams)
		status = gt_stream_race_look_further(pass, study);
	if (status >= 0 && noise->finding != GT_NOISE_COVERS && !noise->is_race)
		mention_writer(pass, &a, noise->beyond.index);
	gt_journal_finish(&a);
	gt_journal_finish(&b);
	return GT_MIN(status, 0);
}

static int compare_sent(struct gt_pass *pass)
{
	struct gt_journal a = {0}, b = {0};

	pass->shows_sent = true;
	int status = gt_journal_round(pass, &a, &(struct gt_journal_hooks){0});

	if (status == 0 &&
	    (status = gt_journal_round(pass, &b, &(struct gt_journal_hooks){0})) == 0)
		status = blame_origin(pass, &(struct gt_journal_pair){&a, &b}, false);
	gt_journal_finish(&a);
	gt_journal_finish(&b);
	return GT_MIN(status, 0);
}

bool gt_noise_is_sent(const struct gt_replay_plan *plan, struct gt_replay_result *result)
{
	struct gt_pass_setup setup = {
		.serialize_from = GT_NEVER, .earlier = result, .drive = compare_sent};
	struct gt_pass_progress again;

	gt_search_pass(plan, &setup, &again);
	if (again.result.outcome != GT_OUTCOME_FINISHED || !again.result.has_culprit ||
	    again.result.noise.is_rounding)
		return false;
	result->has_culprit = result->culprit_is_exact = true;
	result->culprit = again.result.culprit;
	return true;
}
