/* Finds nondeterminism. The first round writes down a hash of every piece of memory that each
 * kernel can reach, as it is after that kernel, and later rounds compare theirs with it. Up to the
 * first kernel that differs all inputs were the same, so that one is to blame. */
#include "base/file.h"
#include "replay/reach.h"
#include "replay/search.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define DEFAULT_ROUNDS 4

struct output_hashes {
	FILE *file;
	uint64_t round;		  /* The one for which the file is positioned. */
	uint64_t first_different; /* The count of the earliest kernel that has differed, or 0. */
	struct gt_replay_totals first_totals;
};

static int fail_file(struct gt_pass *pass)
{
	return gt_fail(pass->err, "cannot keep the kernels' hashes in %s: %s; set TMPDIR",
		       gt_temp_folder(), strerror(errno));
}

static void blame(struct gt_pass *pass, const struct gt_allocation *allocation)
{
	struct output_hashes *hashes = pass->inspection;

	hashes->first_different = pass->kernel_count;
	gt_pass_blame(pass, allocation,
		      "from the same inputs, passes 1 and %" PRIu64
		      " left different bytes in the %" PRIu64 " at %#" PRIx64,
		      pass->round + 1, allocation->size, allocation->address);
}

static int take(struct gt_pass *pass, const struct gt_allocation *allocation, uint64_t hash)
{
	struct output_hashes *hashes = pass->inspection;
	uint64_t first;

	if (pass->round == 0)
		return fwrite(&hash, sizeof(hash), 1, hashes->file) == 1 ? 0 : fail_file(pass);
	if (!pass->ended && (fread(&first, sizeof(first), 1, hashes->file) != 1 || first != hash))
		blame(pass, allocation);
	return ferror(hashes->file) ? fail_file(pass) : 0;
}

static int prepare_file(struct gt_pass *pass)
{
	struct output_hashes *hashes = pass->inspection;

	if (!hashes->file) {
		int fd = gt_file_temporary(pass->err);

		if (fd < 0)
			return -1;
		if (!(hashes->file = fdopen(fd, "w+"))) {
			close(fd);
			return fail_file(pass);
		}
	}
	if (hashes->round != pass->round && fseek(hashes->file, 0, SEEK_SET) < 0)
		return fail_file(pass);
	hashes->round = pass->round;
	return 0;
}

static int before(struct gt_pass *pass, const struct gt_op *op)
{
	const struct output_hashes *hashes = pass->inspection;

	/* Only an earlier kernel would change the answer. */
	pass->ended |=
		op->code == GT_OP_LAUNCH && pass->kernel_count + 1 == hashes->first_different;
	return 0;
}

static int after(struct gt_pass *pass, const struct gt_op *op)
{
	struct gt_reachable reach = {.pass = pass};

	if (op->code != GT_OP_LAUNCH)
		return 0;
	GT_TRY(prepare_file(pass));
	gt_reachable_add_work(&reach, op);
	int status = gt_reachable_hash(&reach, take);

	gt_reachable_finish(&reach);
	return status;
}

static int at_end(struct gt_pass *pass)
{
	struct output_hashes *hashes = pass->inspection;

	if (pass->round == 0)
		hashes->first_totals = *pass->totals;
	return 0;
}

static void release(struct gt_pass *pass)
{
	struct output_hashes *hashes = pass->inspection;

	/* The counts are those of one whole round, and the times those of all. */
	hashes->first_totals.wall_ns = pass->totals->wall_ns;
	hashes->first_totals.end_time = pass->totals->end_time;
	if (hashes->first_different || hashes->first_totals.different)
		*pass->totals = hashes->first_totals;
	if (hashes->file)
		fclose(hashes->file);
}

/* A later round may show that an earlier kernel varies too. */
static const struct gt_inspector inspector = {before,
					      after,
					      at_end,
					      release,
					      .state_size = sizeof(struct output_hashes),
					      .runs_all_rounds = true};

static void run(const struct gt_replay_plan *plan, struct gt_pass_progress *progress)
{
	uint64_t rounds = plan->options->repeat ? plan->options->repeat : DEFAULT_ROUNDS;

	gt_search_pass(plan, &(struct gt_pass_setup){&inspector, .rounds = rounds}, progress);
	struct gt_replay_result serialized = progress->result;
	struct gt_pass_setup full_speed = {
		.rounds = 1, .serialize_from = GT_NEVER, .earlier = &serialized};

	/* Running kernels one at a time hides a race between streams. */
	if (serialized.outcome == GT_OUTCOME_FINISHED && !serialized.totals.different) {
		gt_search_pass(plan, &full_speed, progress);
		progress->result.passes += rounds;
	}
	gt_search_narrow(plan, NULL, progress);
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
