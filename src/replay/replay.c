/* Decides which passes a goal takes. A fault shows only at a later wait, so the first pass runs at
 * full speed and yields a window of launches; the next runs those one at a time. */
#include "replay/child.h"
#include "replay/culprit.h"

#include <inttypes.h>
#include <unistd.h>

#define SEARCH_LIMIT 3
#define NONDETERMINISM_ROUNDS 4

static bool stays_in_process(const struct gt_plan *plan)
{
	return plan->options->in_process || plan->needs.is_watched;
}

static bool is_failure_of_a_kernel(enum gt_outcome outcome)
{
	return outcome == GT_OUTCOME_FAULT || outcome == GT_OUTCOME_HANG ||
	       outcome == GT_OUTCOME_OVERRUN;
}

static void run(const struct gt_plan *plan, const struct gt_pass_setup *setup,
		struct gt_board *board)
{
	struct gt_replay_result *result = &board->result;

	memset(board, 0, sizeof(*board));
	board->unwatched = true;
	if (stays_in_process(plan))
		gt_pass_run(plan, setup, board);
	else
		gt_child_run(plan, setup, board);
	if (is_failure_of_a_kernel(result->outcome)) {
		result->has_culprit = board->unconfirmed > 0;
		result->culprit_is_exact = board->unconfirmed == 1;
		result->culprit = board->latest;
	}
}

static void announce_search(const struct gt_plan *plan, const struct gt_board *board)
{
	struct gt_error reason;

	if (!plan->options->listener.searching)
		return;
	gt_error_set(&reason,
		     "%s; running launches %" PRIu64 " to %" PRIu64 " again, one at a time",
		     board->result.message.message, board->first_unconfirmed, board->latest.launch);
	plan->options->listener.searching(reason.message);
}

static bool is_vague(const struct gt_board *board)
{
	return is_failure_of_a_kernel(board->result.outcome) && board->unconfirmed > 1;
}

/* Runs the window again until one launch is to blame, or the failure does not come back. */
static void narrow(const struct gt_plan *plan, struct gt_board *board)
{
	bool finds_faults = plan->options->goal == GT_GOAL_FIND_FAULT;
	struct gt_pass_setup setup = {.inspector = finds_faults ? &gt_inspector_guards : NULL,
				      .rounds = 1,
				      .careful_from = GT_NEVER,
				      .is_search = true};
	struct gt_board again;

	if (is_vague(board) && stays_in_process(plan)) {
		gt_error_set(&board->result.message, "%s; --find-fault names the exact launch",
			     board->result.message.message);
		return;
	}
	for (int i = 0; i < SEARCH_LIMIT && is_vague(board); i++) {
		announce_search(plan, board);
		setup.careful_from = GT_MIN(setup.careful_from, board->first_unconfirmed);
		setup.is_filtered = board->is_filtered;
		setup.suspects = board->suspects;
		run(plan, &setup, &again);
		/* Many slow kernels in one wait are no hang. */
		bool was_only_slow = finds_faults && board->result.outcome == GT_OUTCOME_HANG &&
				     again.result.outcome == GT_OUTCOME_FINISHED;

		if (!was_only_slow &&
		    (!is_failure_of_a_kernel(again.result.outcome) || !again.unconfirmed)) {
			gt_error_set(&board->result.message,
				     "%s, but not when the launches ran one at a time",
				     board->result.message.message);
			return;
		}
		memcpy(board, &again, sizeof(*board));
	}
}

/* Runs again with the allocations that have a blind spot moved away from their neighbours. An
 * overrun counts. Any other failure may come from the move, and says only that it did not work. */
static void part_neighbours(const struct gt_plan *recorded, struct gt_board *board)
{
	struct gt_pass_setup setup = {.inspector = &gt_inspector_guards,
				      .rounds = 1,
				      .careful_from = GT_NEVER,
				      .is_search = true};
	struct gt_replay_options options = *recorded->options;
	struct gt_moves moves = board->unseen;
	struct gt_board again = {.result.outcome = GT_OUTCOME_ERROR};
	struct gt_plan plan;

	options.listener.warn = gt_ignore_warning;
	options.last_try = true;
	if (gt_plan_make(&plan, recorded->process, &options, &moves, &again.result.message) == 0)
		run(&plan, &setup, &again);
	if (again.result.outcome == GT_OUTCOME_OVERRUN)
		narrow(&plan, &again);
	if (again.result.outcome == GT_OUTCOME_OVERRUN)
		memcpy(board, &again, sizeof(*board));
	else if (again.result.outcome != GT_OUTCOME_FINISHED ||
		 again.result.totals.different > board->result.totals.different)
		board->result.has_blind_spot = true;
	gt_plan_finish(&plan);
}

static void find_nondeterminism(const struct gt_plan *plan, struct gt_board *board)
{
	uint64_t rounds = plan->options->repeat ? plan->options->repeat : NONDETERMINISM_ROUNDS;

	run(plan,
	    &(struct gt_pass_setup){.inspector = &gt_inspector_fingerprints, .rounds = rounds},
	    board);
	if (board->result.outcome != GT_OUTCOME_FINISHED || board->result.totals.different)
		return;
	/* Running kernels one at a time hides a race between streams. */
	run(plan, &(struct gt_pass_setup){.rounds = 1, .careful_from = GT_NEVER, .is_search = true},
	    board);
	board->result.passes += rounds;
}

static void extract(const struct gt_plan *plan, struct gt_board *board)
{
	struct gt_position wanted = plan->options->extract;
	struct gt_pass_setup setup = {
		.inspector = &gt_inspector_extraction, .rounds = 1, .careful_from = wanted.launch};
	struct gt_error warning;

	run(plan, &setup, board);
	if (!is_failure_of_a_kernel(board->result.outcome) || !board->extracting)
		return;
	gt_error_set(&warning,
		     "launch %" PRIu64 " does not finish (%s), so its outputs are left out",
		     wanted.launch, board->result.message.message);
	plan->options->listener.warn(warning.message);
	unlink(plan->options->extract_path);
	setup.inputs_only = setup.is_search = true;
	run(plan, &setup, board);
}

static int check_launch_exists(const struct gt_plan *plan, struct gt_error *err)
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

static void pursue(const struct gt_plan *plan, struct gt_board *board)
{
	const struct gt_replay_options *options = plan->options;
	struct gt_pass_setup setup = {.rounds = GT_MAX(options->repeat, 1),
				      .careful_from = GT_NEVER};

	setup.is_filtered = options->kernel_filter != NULL;
	if (options->goal == GT_GOAL_FIND_FAULT)
		setup.inspector = &gt_inspector_guards;
	if (options->goal == GT_GOAL_FIND_NONDETERMINISM)
		find_nondeterminism(plan, board);
	else if (options->goal == GT_GOAL_EXTRACT)
		extract(plan, board);
	else
		run(plan, &setup, board);
	narrow(plan, board);
	if (board->result.outcome == GT_OUTCOME_FINISHED && board->unseen.count)
		part_neighbours(plan, board);
}

void gt_replay(struct gt_tape_process *process, const struct gt_replay_options *options,
	       struct gt_replay_result *result)
{
	struct gt_board board;
	struct gt_plan plan;

	*result = (struct gt_replay_result){.outcome = GT_OUTCOME_ERROR};
	if (gt_plan_make(&plan, process, options, NULL, &result->message) == 0 &&
	    (options->goal != GT_GOAL_EXTRACT ||
	     check_launch_exists(&plan, &result->message) == 0)) {
		pursue(&plan, &board);
		*result = board.result;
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
