/* Finds nondeterminism. A round's journal has a hash of all that each kernel can reach, as it is
 * after that kernel, and the next round ends where its own differs. Up to there all inputs were the
 * same, so that kernel is to blame. */
#include "replay/noise.h"
#include "replay/search.h"
#include "replay/wording.h"

#include <inttypes.h>

#define DEFAULT_ROUNDS 4

static int blame(struct gt_pass *pass, const struct gt_journal *first,
		 const struct gt_journal *later, size_t *step, size_t use, uint64_t round)
{
	struct gt_region region = gt_step_use(first, *step, use)->region;
	size_t culprit = *step;
	struct gt_buffer text = {0};

	GT_TRY(gt_noise_attribute(pass, first, later, &culprit, use));
	gt_word_region(&text, region);
	gt_pass_blame_at(pass, culprit == GT_NO_STEP ? NULL : &first->steps.items[culprit].position,
			 (struct gt_range){region.address, region.size},
			 "from the same inputs, passes %" PRIu64 " and %" PRIu64
			 " left different values in the %s",
			 round, round + 1, gt_buffer_string(&text));
	gt_buffer_finish(&text);
	*step = GT_MIN(*step, culprit);
	return 0;
}

static int compare_rounds(struct gt_pass *pass, struct gt_journal *first, struct gt_journal *later)
{
	uint64_t rounds = pass->options->repeat ? pass->options->repeat : DEFAULT_ROUNDS;
	struct gt_journal_hooks hooks = {.may_lack_tables = true, .hashes_only = true};

	GT_TRY(gt_journal_round(pass, first, &hooks));
	for (uint64_t round = 1; round < rounds; round++) {
		size_t use;

		hooks.compared = first;
		GT_TRY(gt_journal_round(pass, later, &hooks));
		size_t step = gt_journal_first_difference(first, later, &use);

		if (step != GT_NO_STEP) {
			GT_TRY(blame(pass, first, later, &step, use, round));
			/* Only an earlier kernel would change the answer. */
			if (!(hooks.step_limit = step))
				break;
		}
		/* Only the later one is sure to have followed the tables. */
		struct gt_journal *spare = first;

		first = later;
		later = spare;
	}
	return 0;
}

static int drive(struct gt_pass *pass)
{
	const struct gt_replay_result *result = &pass->progress->result;
	struct gt_journal first = {0}, later = {0};
	int status = compare_rounds(pass, &first, &later);

	gt_journal_finish(&first);
	gt_journal_finish(&later);
	if (status < 0 || result->outcome != GT_OUTCOME_FINISHED || result->totals.different)
		return status;
	/* Running one stream at a time hides a race between them, and hashing changes the timing of
	 * one within a kernel. */
	pass->has_counted = false;
	return gt_pass_round(pass, NULL, NULL);
}

static void run(const struct gt_replay_plan *plan, struct gt_pass_progress *progress)
{
	gt_search_drive(plan, drive, NULL, progress);
}

static void describe(struct gt_document *document, const struct gt_replay_result *result)
{
	if (gt_search_found_nothing(result))
		gt_document_line(
			document,
			"run one at a time, every launch gave the same output in each pass");
}

const struct gt_search gt_search_nondeterminism = {
	.verdict = "nondeterministic",
	.exit_status = 2,
	.least_repeat = 2,
	.run = run,
	.describe = describe,
};
