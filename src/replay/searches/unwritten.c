/* Finds a result that depends on memory that nothing wrote.
 *
 * Fresh and freed memory is filled with zeros in one round, and in another with a pattern that is a
 * NaN to most types and a wild index to the rest. Kernels pass much garbage on harmlessly, so only
 * what the program reads back counts. If that differs, more rounds tell it from noise, and
 * unwritten_origin.c goes back from there. If not, one round tries large numbers instead. */
#include "replay/searches/unwritten.h"

#include "analysis/labels.h"
#include "replay/checkpoint.h"
#include "replay/fill.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define ROUND_LIMIT 4 /* The even ones have zeros. */
/* Sums in another order differ by no more steps of their type than this. */
#define ROUNDING_STEPS 8
#define NOISY_NANS_LIMIT 4

struct seen_readback {
	uint64_t index;
	enum gt_number_type type;
	uint64_t size;
	struct gt_contents written; /* With the pattern taken for zeros. */
	uint64_t hash;
};

struct readback_round {
	struct gt_filling filling;
	struct gt_region_list regions;
	GT_ARRAY(struct seen_readback) seen;
	size_t limit; /* Of read-backs; 0 for none. */
};

int gt_unwritten_fill(struct gt_pass *pass, const struct gt_op *op)
{
	struct gt_filling *filling = pass->inspection;
	struct gt_range range = {0};

	if (pass->plan->has_views)
		GT_TRY(gt_unwritten_follow_views(pass, op));
	/* A snapshot leaves out zeros, and so does the watch on memory that the host writes. */
	if (op->code == GT_OP_ALLOCATE && op->allocate.kind == GT_MEMORY_DEVICE &&
	    !op->allocate.backing && !pass->walk.in_snapshot)
		range = (struct gt_range){op->allocate.address, op->allocate.size};
	if (op->code == GT_OP_TENSOR || op->code == GT_OP_TENSOR_FREE) {
		const struct gt_tensor *tensor =
			gt_tensors_find(&pass->walk.tensors, op->tensor.address);
		/* One that outlives its graph may carry something from launch to launch. */
		bool has_content =
			op->code == GT_OP_TENSOR && (tensor->flags & GT_TENSOR_RESTORED ||
						     (op->tensor.graph && !tensor->end_node));

		if (!has_content && gt_tensor_may_be_filled(&pass->walk, tensor))
			range = (struct gt_range){tensor->address, tensor->size};
	}
	if (!range.size)
		return 0;
	filling->filled += op->code != GT_OP_TENSOR_FREE;
	GT_UNWRITTEN_FINDINGS(&pass->progress->result)->is_patterned = filling->is_patterned;
	return gt_pass_fill(pass, range, filling->is_patterned ? gt_unwritten_pattern(pass) : 0, 2);
}

static int scan_readback(struct gt_pass *pass, const struct gt_op *op)
{
	struct readback_round *round = pass->inspection;

	pass->ended = round->limit && round->seen.count == round->limit;
	GT_UNWRITTEN_FINDINGS(&pass->progress->result)->has_wide_grid |=
		op->code == GT_OP_LAUNCH && (op->launch.grid[1] > 1 || op->launch.grid[2] > 1);
	/* Types are learnt from every use. */
	GT_TRY(gt_regions_of(pass, op, &round->regions));
	if (pass->ended || op->code != GT_OP_READBACK || !round->regions.count)
		return 0;
	struct gt_region region = round->regions.items->region;
	struct seen_readback *seen = gt_array_push(&round->seen);

	if (!seen)
		return gt_fail_memory(pass->err);
	*seen = (struct seen_readback){gt_pass_place(pass), .type = region.type,
				       .size = region.size};
	pass->scans.masked = gt_unwritten_pattern(pass);
	GT_TRY(gt_scan_queue(pass, gt_op_stream(op), &region, 1));
	/* The gaps between a box's rows are not read. */
	if (region.size == gt_extent_size(op->readback.extent))
		pass->scans.masked = 0;
	region.type = GT_UNTYPED;
	return gt_scan_queue(pass, gt_op_stream(op), &region, 1);
}

static void forget_round(struct readback_round *round)
{
	free(round->regions.items);
	free(round->seen.items);
}

static int make_round(struct gt_pass *pass, struct readback_round *round, bool is_patterned,
		      size_t limit)
{
	static const struct gt_inspector inspector = {scan_readback, gt_unwritten_fill,
						      .in_order = true};

	forget_round(round);
	*round = (struct readback_round){.filling.is_patterned = is_patterned, .limit = limit};
	GT_TRY(gt_pass_round(pass, &inspector, round));
	GT_TRY(gt_scan_collect(pass));
	for (size_t i = 0; i < round->seen.count; i++) {
		round->seen.items[i].written = pass->scans.results.items[2 * i];
		round->seen.items[i].hash = pass->scans.results.items[2 * i + 1].hash;
	}
	pass->scans.results.count = 0;
	return 0;
}

static bool is_rounding(const struct seen_readback *a, const struct seen_readback *b)
{
	return gt_number_is_float(a->type) &&
	       gt_contents_distance(&a->written, &b->written) <=
		       ROUNDING_STEPS * gt_number_epsilon(a->type) * sqrt(a->written.squares);
}

/* `*is_noisy` says whether this or an earlier read-back has varied with the same filling. */
static enum gt_dependence judge(const struct readback_round *rounds, size_t count, size_t at,
				bool *is_noisy)
{
	const struct seen_readback *zeros = &rounds[0].seen.items[at];
	const struct seen_readback *pattern = &rounds[1].seen.items[at];
	bool in_nans = gt_contents_differ_in_nans(&zeros->written, &pattern->written);

	for (size_t i = 2; i < count && at < rounds[i].seen.count; i++) {
		const struct gt_contents *again = &rounds[i].seen.items[at].written;

		*is_noisy |= again->hash != rounds[i % 2].seen.items[at].written.hash;
		in_nans &= gt_contents_differ_in_nans(&zeros->written, again) == i % 2;
	}
	if (in_nans)
		return GT_DIFFERS_IN_NANS;
	if (zeros->written.hash == pattern->written.hash)
		return zeros->hash != pattern->hash && !*is_noisy ? GT_HOLDS_FILLING
								  : GT_INDEPENDENT;
	return *is_noisy || is_rounding(zeros, pattern) ? GT_INDEPENDENT : GT_DIFFERS;
}

static bool is_of_bytes(const struct seen_readback *seen)
{
	return gt_number_formats[seen->type].width == 1;
}

static bool is_innocent(const struct gt_unwritten_findings *findings,
			const struct seen_readback *seen, enum gt_dependence dependence)
{
	for (size_t i = 0; i < GT_MIN(findings->innocent_count, GT_INNOCENT_LIMIT); i++)
		if (seen->size == findings->innocent[i].size &&
		    (dependence == GT_HOLDS_FILLING ||
		     (findings->innocent[i].has_padding && is_of_bytes(seen))))
			return true;
	return false;
}

/* The first read-back that was computed from the filling, or else the first that holds it. */
static enum gt_dependence find_dependent(struct gt_pass *pass, const struct readback_round *rounds,
					 size_t count, size_t *at)
{
	struct gt_unwritten_findings *findings = GT_UNWRITTEN_FINDINGS(&pass->progress->result);
	enum gt_dependence found = GT_INDEPENDENT;
	bool is_noisy = false;

	findings->unjudged = 0;
	for (size_t i = 0; found <= GT_HOLDS_FILLING && i < rounds->seen.count; i++) {
		is_noisy |= i + 1 == findings->first_noisy;
		enum gt_dependence dependence = judge(rounds, count, i, &is_noisy);
		const struct seen_readback *seen = &rounds->seen.items[i];

		if (dependence == GT_DIFFERS_IN_NANS && is_noisy &&
		    (i < findings->last_noisy || findings->noisy_nans >= NOISY_NANS_LIMIT)) {
			findings->unjudged++;
			continue;
		}
		findings->unjudged += is_noisy && !gt_number_is_float(seen->type) &&
				      seen->written.hash != rounds[1].seen.items[i].written.hash;
		/* An extracted launch reads back whole pools. */
		if (dependence == GT_HOLDS_FILLING && pass->plan->is_extracted)
			continue;
		if (is_innocent(findings, seen, dependence))
			continue;
		if (dependence > found) {
			found = dependence;
			*at = i;
		}
	}
	return found;
}

/* Further rounds need go only to the suspect, and to those that would count despite noise. */
static size_t readbacks_to_confirm(const struct readback_round *rounds, size_t suspect)
{
	size_t count = rounds->seen.count;

	while (count > suspect + 1 &&
	       !gt_contents_differ_in_nans(&rounds[0].seen.items[count - 1].written,
					   &rounds[1].seen.items[count - 1].written))
		count--;
	return count;
}

/* Returns 1 if the read-back was innocent, and may have hidden another. */
static int examine(struct gt_pass *pass, const struct readback_round *rounds, size_t number,
		   enum gt_dependence found)
{
	const struct seen_readback *seen = &rounds[0].seen.items[number];
	struct gt_contents got[] = {seen->written, rounds[1].seen.items[number].written};
	int is_noise = 0;
	struct gt_unwritten_findings *findings = GT_UNWRITTEN_FINDINGS(&pass->progress->result);
	enum gt_unwritten_gaps gaps = GT_GAPS_UNKNOWN;

	if (found == GT_HOLDS_FILLING || is_of_bytes(seen))
		GT_TRY(gt_unwritten_find_gaps(pass, seen->index, &gaps));
	findings->is_patterned = false;
	if (gaps != GT_GAPS_REPEAT)
		GT_TRY(is_noise = gt_unwritten_trace(pass, seen->index,
						     gaps ? GT_HOLDS_FILLING : found, got));
	if (is_noise) {
		findings->first_noisy = GT_MIN(findings->first_noisy - 1, number) + 1;
		findings->noisy_nans += found == GT_DIFFERS_IN_NANS;
		findings->last_noisy = GT_MAX(findings->last_noisy, number + 1);
		return 1;
	}
	if (pass->progress->result.outcome != GT_OUTCOME_FINISHED ||
	    findings->innocent_count >= GT_INNOCENT_LIMIT)
		return 0;
	findings->innocent[findings->innocent_count++] = (struct gt_innocent_readback){
		seen->index, seen->size, number, gaps == GT_GAPS_REPEAT};
	return 1;
}

/* Whether it takes more rounds to tell this from noise. Noise seldom makes a NaN. And where all
 * agrees up to a result that was computed, unwritten_origin.c tests the launch that brought it in.
 */
static bool is_in_doubt(const struct readback_round *rounds, size_t suspect,
			enum gt_dependence found)
{
	if (found != GT_DIFFERS || is_of_bytes(&rounds->seen.items[suspect]))
		return found != GT_DIFFERS_IN_NANS;
	for (size_t i = 0; i < suspect; i++)
		if (rounds[0].seen.items[i].written.hash != rounds[1].seen.items[i].written.hash)
			return true;
	return false;
}

/* Goes on from the first two rounds, and returns as `examine` does. */
static int compare_once(struct gt_pass *pass, struct readback_round *rounds)
{
	struct gt_unwritten_findings *findings = GT_UNWRITTEN_FINDINGS(&pass->progress->result);
	size_t at = 0;
	enum gt_dependence found = find_dependent(pass, rounds, 2, &at);
	bool confirms = is_in_doubt(rounds, at, found);

	for (size_t count = 2; confirms && found && count < ROUND_LIMIT; count++) {
		GT_TRY(make_round(pass, &rounds[count], count % 2,
				  readbacks_to_confirm(rounds, at)));
		found = find_dependent(pass, rounds, count + 1, &at);
	}
	findings->is_patterned = false;
	return found ? examine(pass, rounds, at, found) : 0;
}

static int compare_rounds(struct gt_pass *pass, struct readback_round *rounds)
{
	struct gt_unwritten_findings *findings = GT_UNWRITTEN_FINDINGS(&pass->progress->result);
	int status;

	for (size_t i = 0; i < 2; i++)
		GT_TRY(make_round(pass, &rounds[i], i, 0));
	findings->filled = rounds->filling.filled;
	findings->reuses_views = rounds->filling.reused_views;
	while ((status = compare_once(pass, rounds)) > 0)
		continue;
	return status;
}

/* Zeros may give a NaN too, which need not have the same bits. */
static bool agree(const struct seen_readback *a, const struct seen_readback *b)
{
	return a->hash == b->hash ||
	       (a->written.nans && gt_contents_distance(&a->written, &b->written) == 0);
}

/* Returns 1 if large numbers change a read-back that NaNs left as it was. */
static int shows_large_numbers(struct gt_pass *pass, struct readback_round *rounds)
{
	const struct seen_readback *zeros = rounds[0].seen.items, *nans = rounds[1].seen.items;
	struct readback_round *large = &rounds[2];
	size_t count = GT_MIN(rounds[0].seen.count, rounds[1].seen.count);

	while (count && !agree(&zeros[count - 1], &nans[count - 1]))
		count--;
	if (!count || !(rounds->filling.filled || rounds->filling.reused_views))
		return 0;
	GT_UNWRITTEN_FINDINGS(&pass->progress->result)->pattern = GT_UNWRITTEN_LARGE;
	GT_TRY(make_round(pass, large, true, count));
	for (size_t i = 0; i < GT_MIN(count, large->seen.count); i++)
		if (agree(&zeros[i], &nans[i]) && !agree(&zeros[i], &large->seen.items[i]))
			return 1;
	return 0;
}

static int try_patterns(struct gt_pass *pass, struct readback_round *rounds)
{
	GT_UNWRITTEN_FINDINGS(&pass->progress->result)->pattern = GT_UNWRITTEN;
	GT_TRY(compare_rounds(pass, rounds));
	int shows = pass->progress->result.outcome == GT_OUTCOME_FINISHED
			    ? shows_large_numbers(pass, rounds)
			    : 0;

	return shows > 0 ? compare_rounds(pass, rounds) : shows;
}

static int drive(struct gt_pass *pass)
{
	struct readback_round rounds[ROUND_LIMIT] = {0};

	/* What a rank sends may be read back only by another. */
	pass->shows_sent = true;
	int status = try_patterns(pass, rounds);

	for (size_t i = 0; i < ROUND_LIMIT; i++)
		forget_round(&rounds[i]);
	return status;
}

static void keep_pattern(struct gt_pass *pass)
{
	GT_UNWRITTEN_FINDINGS(&pass->progress->result)->pattern =
		GT_UNWRITTEN_FINDINGS(pass->setup->earlier)->pattern;
}

static int fill_with_pattern(struct gt_pass *pass, const struct gt_op *op)
{
	keep_pattern(pass);
	((struct gt_filling *)pass->inspection)->is_patterned = true;
	return gt_unwritten_fill(pass, op);
}

static int blame_failure(struct gt_pass *pass)
{
	keep_pattern(pass);
	return gt_unwritten_blame_failure(pass, pass->setup->earlier->culprit);
}

static int widen_grids(struct gt_pass *pass)
{
	const struct gt_unwritten_findings *earlier = GT_UNWRITTEN_FINDINGS(pass->setup->earlier);

	keep_pattern(pass);
	pass->shows_sent = true;
	for (size_t i = 0; i < GT_MIN(earlier->innocent_count, GT_INNOCENT_LIMIT); i++)
		if (earlier->innocent[i].has_padding &&
		    pass->progress->result.outcome == GT_OUTCOME_FINISHED)
			GT_TRY(gt_unwritten_widen_grid(pass, earlier->innocent[i].place));
	return 0;
}

/* Any failure of these passes is their own doing. */
static void try_further(const struct gt_replay_plan *plan, struct gt_pass_progress *progress)
{
	const struct gt_unwritten_findings *findings = GT_UNWRITTEN_FINDINGS(&progress->result);
	struct gt_pass_setup setup = {
		.serialize_from = GT_NEVER, .earlier = &progress->result, .drive = widen_grids};
	struct gt_pass_progress again = {0};
	bool has_padding = false;

	for (size_t i = 0; i < GT_MIN(findings->innocent_count, GT_INNOCENT_LIMIT); i++)
		has_padding |= findings->innocent[i].has_padding;
	if (has_padding && findings->has_wide_grid && gt_search_may_fail(plan))
		gt_search_pass(plan, &setup, &again);
	setup.drive = drive;
	setup.context = &again;
	if (findings->reuses_views && again.result.outcome != GT_OUTCOME_FOUND)
		gt_search_pass(plan, &setup, &again);
	if (again.result.outcome == GT_OUTCOME_FOUND && again.result.has_culprit)
		memcpy(progress, &again, sizeof(again));
}

static void run(const struct gt_replay_plan *plan, struct gt_pass_progress *progress)
{
	static const struct gt_inspector patterned = {.after = fill_with_pattern,
						      .state_size = sizeof(struct gt_filling),
						      .in_order = true};
	struct gt_pass_setup setup = {.serialize_from = GT_NEVER, .drive = drive};
	struct gt_replay_result *result = &progress->result;

	do
		gt_search_pass(plan, &setup, progress);
	while (gt_checkpoint_give_up(progress));
	if (result->outcome == GT_OUTCOME_FINISHED) {
		try_further(plan, progress);
		return;
	}
	if (result->outcome != GT_OUTCOME_FAULT && result->outcome != GT_OUTCOME_HANG)
		return;
	bool is_from_pattern = GT_UNWRITTEN_FINDINGS(result)->is_patterned;

	gt_search_narrow(plan, is_from_pattern ? &patterned : NULL, progress);
	if (!is_from_pattern || !result->has_culprit || !result->culprit_is_exact)
		return;
	struct gt_replay_result failure = *result;

	setup.drive = blame_failure;
	setup.earlier = &failure;
	gt_search_pass(plan, &setup, progress);
}

static void warn_of(struct gt_document *document, const struct gt_innocent_readback *readback)
{
	const char *why =
		readback->has_padding
			? " at regular distances, which is taken for the padding of rows or structs"
			: ", but no kernel computed with it";

	gt_document_caution(document, gt_name_printf(document->catalog,
						     "read-back %" PRIu64 ", of %" PRIu64
						     " bytes, holds memory that nothing wrote%s",
						     readback->number, readback->size, why));
}

static void describe(struct gt_document *document, const struct gt_replay_result *result)
{
	const struct gt_unwritten_findings *findings = GT_UNWRITTEN_FINDINGS(result);

	gt_tensor_facts_add(document, "tensor", &findings->tensor);
	if (!gt_search_found_nothing(result))
		return;
	gt_document_line(
		document,
		"no result that the program read back depends on unwritten memory in %" PRIu64
		" allocation%s",
		findings->filled, findings->filled == 1 ? "" : "s and tensors");
	for (size_t i = 0; i < GT_MIN(findings->innocent_count, GT_INNOCENT_LIMIT); i++)
		warn_of(document, &findings->innocent[i]);
	if (findings->unjudged)
		gt_document_caution(
			document,
			gt_name_printf(
				document->catalog,
				"%" PRIu64 " read-back%s not judged: the program's results "
				"vary anyway, and only a steady NaN shows the pattern through that",
				findings->unjudged, findings->unjudged == 1 ? " was" : "s were"));
}

const struct gt_search gt_search_unwritten = {
	.verdict = "unwritten",
	.exit_status = 2,
	.clears = true,
	.run = run,
	.describe = describe,
};
