/* Runs the other searches until one has an answer. An overrun can cause all that follows it here,
 * and unwritten memory a NaN, so the first answer is the cause and not its victim. */
#include "replay/noise.h"
#include "replay/search.h"

#include <stdlib.h>

static const struct diagnosis_stage {
	const struct gt_search *search;
	const char *announcement;
} stages[] = {
	{&gt_search_fault, NULL},
	{&gt_search_unwritten, "looking for reads of memory that nothing wrote"},
	{&gt_search_nan, "looking for NaNs and infinities"},
};

/* What each stage found nothing in. A process makes one diagnosis. */
static struct gt_replay_result cleared[GT_COUNT_OF(stages)];

static void run_stage(const struct gt_replay_plan *whole, const struct diagnosis_stage *stage,
		      struct gt_pass_progress *progress)
{
	struct gt_replay_options options = *whole->options;
	struct gt_replay_plan plan;

	options.search = stage->search;
	if (stage->announcement) {
		options.listener = (struct gt_replay_listener){
			gt_ignore_warning, .searching = options.listener.searching};
		options.is_repeat = true;
		if (options.listener.searching)
			options.listener.searching(stage->announcement);
	}
	progress->result.outcome = GT_OUTCOME_ERROR;
	if (gt_plan_make(&plan, whole->process, &options, NULL, &progress->result.message) == 0)
		stage->search->run(&plan, progress);
	progress->result.search = stage->search;
	if (stage->search == &gt_search_fault)
		gt_search_nan_before_fault(&plan, progress);
	gt_plan_finish(&plan);
}

static void call_nondeterministic(struct gt_replay_result *result)
{
	result->search = &gt_search_nondeterminism;
	result->outcome = GT_OUTCOME_FOUND;
	gt_error_set(&result->message,
		     result->noise.is_race ? "results depend on the timing of streams"
					   : "results vary between replays by more than rounding");
}

/* Sums that round differently are no bug. */
static void judge_difference(const struct gt_replay_plan *plan, struct gt_replay_result *result)
{
	static const struct gt_search plain;

	gt_noise_explain(plan, result);
	if (!result->noise.is_race && result->noise.finding != GT_NOISE_COVERS &&
	    !result->noise.is_beyond_by_rounding && !plan->options->has_other_inputs) {
		result->search = &plain;
	} else if (result->noise.is_race ||
		   (result->noise.finding != GT_NOISE_NONE && !result->noise.is_rounding)) {
		call_nondeterministic(result);
	}
	/* The peers' noise is not in it. */
	if (plan->options->has_other_inputs)
		result->noise.finding = GT_NOISE_UNKNOWN;
}

/* The last stage ran one stream at a time, and differs where the first did not. */
static void judge_order(const struct gt_replay_plan *plan, struct gt_replay_result *result)
{
	struct gt_replay_result in_order = cleared[GT_COUNT_OF(stages) - 1];

	if (!in_order.totals.different || !plan->has_several_streams)
		return;
	gt_noise_explain(plan, &in_order);
	if (!in_order.noise.is_race)
		return;
	in_order.passes = result->passes;
	*result = in_order;
	call_nondeterministic(result);
}

static void run(const struct gt_replay_plan *plan, struct gt_pass_progress *progress)
{
	uint64_t passes = 0;

	for (size_t i = 0; i < GT_COUNT_OF(stages); i++) {
		run_stage(plan, &stages[i], progress);
		progress->result.passes = passes += progress->result.passes;
		if (!gt_search_found_nothing(&progress->result))
			return;
		cleared[i] = progress->result;
	}
	/* The first is the only one that leaves memory and streams as they were. */
	progress->result = cleared[0];
	progress->result.passes = passes;
	progress->result.search = &gt_search_diagnose;
	if (progress->result.totals.different)
		judge_difference(plan, &progress->result);
	else
		judge_order(plan, &progress->result);
	if (progress->result.search == &gt_search_diagnose && plan->has_collectives &&
	    gt_noise_is_sent(plan, &progress->result))
		call_nondeterministic(&progress->result);
}

static void describe(struct gt_document *document, const struct gt_replay_result *result)
{
	for (size_t i = 0; gt_search_found_nothing(result) && i < GT_COUNT_OF(stages); i++)
		stages[i].search->describe(document, &cleared[i]);
}

const struct gt_search gt_search_diagnose = {
	.clears = true,
	.run = run,
	.describe = describe,
};
