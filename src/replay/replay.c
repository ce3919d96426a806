/* Decides which passes a goal takes. A fault shows only at a later wait, so the first pass runs at
 * full speed and yields a window of launches; the next runs those one at a time. */
#include "replay/child.h"
#include "replay/culprit.h"

#include <inttypes.h>
#include <unistd.h>

#define SEARCH_LIMIT 3
#define NONDETERMINISM_ROUNDS 4

static bool stays_in_process(const struct gt_replay_plan *plan)
{
	return plan->options->in_process || plan->needs.is_under_tool;
}

static bool is_failure_of_a_kernel(enum gt_outcome outcome)
{
	return outcome == GT_OUTCOME_FAULT || outcome == GT_OUTCOME_HANG ||
	       outcome == GT_OUTCOME_OVERRUN;
}

static void run(const struct gt_replay_plan *plan, const struct gt_pass_setup *setup,
		struct gt_pass_progress *progress)
{
	struct gt_replay_result *result = &progress->result;

	memset(progress, 0, sizeof(*progress));
	progress->watchdog_paused = true;
	if (stays_in_process(plan))
		gt_pass_run(plan, setup, progress);
	else
		gt_child_run(plan, setup, progress);
	if (is_failure_of_a_kernel(result->outcome)) {
		result->has_culprit = progress->in_flight > 0;
		result->culprit_is_exact = progress->in_flight == 1;
		result->culprit = progress->latest;
	}
}

static void announce_search(const struct gt_replay_plan *plan,
			    const struct gt_pass_progress *progress)
{
	struct gt_error reason;

	if (!plan->options->listener.searching)
		return;
	gt_error_set(&reason,
		     "%s; running launches %" PRIu64 " to %" PRIu64 " again, one at a time",
		     progress->result.message.message, progress->first_in_flight,
		     progress->latest.launch);
	plan->options->listener.searching(reason.message);
}

static bool is_vague(const struct gt_pass_progress *progress)
{
	return is_failure_of_a_kernel(progress->result.outcome) && progress->in_flight > 1;
}

/* Runs the window again until one launch is to blame, or the failure does not come back. */
static void narrow(const struct gt_replay_plan *plan, struct gt_pass_progress *progress)
{
	bool finds_faults = plan->options->goal == GT_GOAL_FIND_FAULT;
	struct gt_pass_setup setup = {.inspector = finds_faults ? &gt_inspector_guards : NULL,
				      .rounds = 1,
				      .serialize_from = GT_NEVER,
				      .is_rerun = true};
	struct gt_pass_progress again;

	if (is_vague(progress) && stays_in_process(plan)) {
		gt_error_set(&progress->result.message, "%s; --find-fault names the exact launch",
			     progress->result.message.message);
		return;
	}
	for (int i = 0; i < SEARCH_LIMIT && is_vague(progress); i++) {
		announce_search(plan, progress);
		setup.serialize_from = GT_MIN(setup.serialize_from, progress->first_in_flight);
		setup.is_filtered = progress->is_filtered;
		setup.suspects = progress->suspects;
		run(plan, &setup, &again);
		/* Many slow kernels in one wait are no hang. */
		bool was_only_slow = finds_faults && progress->result.outcome == GT_OUTCOME_HANG &&
				     again.result.outcome == GT_OUTCOME_FINISHED;

		if (!was_only_slow &&
		    (!is_failure_of_a_kernel(again.result.outcome) || !again.in_flight)) {
			gt_error_set(&progress->result.message,
				     "%s, but not when the launches ran one at a time",
				     progress->result.message.message);
			return;
		}
		memcpy(progress, &again, sizeof(*progress));
	}
}

/* Runs again with the allocations that have a blind spot moved away from their neighbours. An
 * overrun counts. Any other failure may come from the move, and says only that it did not work. */
static void part_neighbours(const struct gt_replay_plan *recorded,
			    struct gt_pass_progress *progress)
{
	struct gt_pass_setup setup = {.inspector = &gt_inspector_guards,
				      .rounds = 1,
				      .serialize_from = GT_NEVER,
				      .is_rerun = true};
	struct gt_replay_options options = *recorded->options;
	struct gt_moves moves = progress->unseen;
	struct gt_pass_progress again = {.result.outcome = GT_OUTCOME_ERROR};
	struct gt_replay_plan plan;

	options.listener.warn = gt_ignore_warning;
	options.last_try = true;
	if (gt_plan_make(&plan, recorded->process, &options, &moves, &again.result.message) == 0)
		run(&plan, &setup, &again);
	if (again.result.outcome == GT_OUTCOME_OVERRUN)
		narrow(&plan, &again);
	if (again.result.outcome == GT_OUTCOME_OVERRUN)
		memcpy(progress, &again, sizeof(*progress));
	else if (again.result.outcome != GT_OUTCOME_FINISHED ||
		 again.result.totals.different > progress->result.totals.different)
		progress->result.has_blind_spot = true;
	gt_plan_finish(&plan);
}

static void find_nondeterminism(const struct gt_replay_plan *plan,
				struct gt_pass_progress *progress)
{
	uint64_t rounds = plan->options->repeat ? plan->options->repeat : NONDETERMINISM_ROUNDS;

	run(plan,
	    &(struct gt_pass_setup){.inspector = &gt_inspector_fingerprints, .rounds = rounds},
	    progress);
	if (progress->result.outcome != GT_OUTCOME_FINISHED || progress->result.totals.different)
		return;
	/* Running kernels one at a time hides a race between streams. */
	run(plan,
	    &(struct gt_pass_setup){.rounds = 1, .serialize_from = GT_NEVER, .is_rerun = true},
	    progress);
	progress->result.passes += rounds;
}

static void extract(const struct gt_replay_plan *plan, struct gt_pass_progress *progress)
{
	struct gt_position wanted = plan->options->extract;
	struct gt_pass_setup setup = {.inspector = &gt_inspector_extraction,
				      .rounds = 1,
				      .serialize_from = wanted.launch};
	struct gt_error warning;

	run(plan, &setup, progress);
	if (!is_failure_of_a_kernel(progress->result.outcome) || !progress->extracting)
		return;
	gt_error_set(&warning,
		     "launch %" PRIu64 " does not finish (%s), so its outputs are left out",
		     wanted.launch, progress->result.message.message);
	plan->options->listener.warn(warning.message);
	unlink(plan->options->extract_path);
	setup.inputs_only = setup.is_rerun = true;
	run(plan, &setup, progress);
}

static int check_launch_exists(const struct gt_replay_plan *plan, struct gt_error *err)
{
	uint64_t launch = plan->options->extract.launch;

	if (!plan->launch_count)
		return gt_fail(err, "it holds no launch");
	if (launch < plan->first_launch || launch - plan->first_launch >= plan->launch_count)
		return gt_fail(
			err, "there is no launch %" PRIu64 "; it holds %" PRIu64 " to %" PRIu64,
			launch, plan->first_launch, plan->first_launch + plan->launch_count - 1);
	return 0;
}

static void pursue(const struct gt_replay_plan *plan, struct gt_pass_progress *progress)
{
	const struct gt_replay_options *options = plan->options;
	struct gt_pass_setup setup = {.rounds = GT_MAX(options->repeat, 1),
				      .serialize_from = GT_NEVER};

	setup.is_filtered = options->kernel_filter != NULL;
	if (options->goal == GT_GOAL_FIND_FAULT)
		setup.inspector = &gt_inspector_guards;
	if (options->goal == GT_GOAL_FIND_NONDETERMINISM)
		find_nondeterminism(plan, progress);
	else if (options->goal == GT_GOAL_EXTRACT)
		extract(plan, progress);
	else
		run(plan, &setup, progress);
	narrow(plan, progress);
	if (progress->result.outcome == GT_OUTCOME_FINISHED && progress->unseen.count)
		part_neighbours(plan, progress);
}

void gt_replay(struct gt_tape_process *process, const struct gt_replay_options *options,
	       struct gt_replay_result *result)
{
	struct gt_pass_progress progress;
	struct gt_replay_plan plan;

	*result = (struct gt_replay_result){.outcome = GT_OUTCOME_ERROR};
	if (gt_plan_make(&plan, process, options, NULL, &result->message) == 0 &&
	    (options->goal != GT_GOAL_EXTRACT ||
	     check_launch_exists(&plan, &result->message) == 0)) {
		pursue(&plan, &progress);
		*result = progress.result;
		result->threads = options->multi_thread ? plan.thread_count : 1;
		result->has_kernels = plan.has_kernels;
		result->guarded = plan.guarded;
		result->crowded = plan.crowded;
	}
	if (result->totals.different &&
	    (result->outcome == GT_OUTCOME_FINISHED || result->outcome == GT_OUTCOME_DIVERGED))
		result->has_culprit =
			gt_culprit_of_difference(process, &result->difference, &result->culprit);
	gt_plan_finish(&plan);
}
