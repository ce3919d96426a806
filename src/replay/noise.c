/* Rounds at full speed show how much each read-back varies, and whether the recording lies within
 * that.
 *
 * A few rounds give a rough idea of the spread, and results are rounded, so that several may agree
 * by chance. So a read-back is allowed a multiple of its spread, or of that of its neighbours from
 * the same place in the program, and more rounds are made before one is called beyond it. */
#include "replay/noise.h"

#include "replay/job/part.h"
#include "replay/search.h"

#include <math.h>
#include <stdlib.h>

#define SPREADS_ALLOWED 8
#define LAST_DIGITS 4 /* In a type's epsilon. */
/* Sums in another order differ by about the root of their length in epsilons, and TF32 or a narrow
 * accumulator by more. */
#define ROUNDING_LEAST 1e-3
#define ROUNDING_EPSILONS 16

const struct gt_observation *gt_noise_seen(const struct gt_noise_study *study, size_t round,
					   size_t number)
{
	const struct gt_observations *all = &study->rounds[round];

	return number < all->count && all->items[number].was_compared ? &all->items[number] : NULL;
}

int gt_noise_round(struct gt_pass *pass, struct gt_noise_study *study, struct gt_journal *journal,
		   const struct gt_journal_hooks *hooks)
{
	size_t latest = study->round_count++;

	pass->observations = &study->rounds[latest];
	int status =
		journal ? gt_journal_round(pass, journal, hooks) : gt_pass_round(pass, NULL, NULL);

	pass->observations = NULL;
	GT_TRY(status);
	for (size_t number = 0; number < study->rounds[0].count; number++) {
		struct gt_readback_noise *noise = gt_array_reach(&study->readbacks, number);
		const struct gt_observation *now = gt_noise_seen(study, latest, number);

		if (!noise)
			return gt_fail_memory(pass->err);
		for (size_t round = 0; now && round < latest; round++) {
			const struct gt_observation *then = gt_noise_seen(study, round, number);

			if (!then || then->got.hash == now->got.hash)
				continue;
			noise->varies = true;
			noise->spread =
				fmax(noise->spread, gt_contents_distance(&then->got, &now->got));
		}
	}
	return 0;
}

static void share(struct gt_readback_noise *to, const struct gt_readback_noise *from)
{
	to->near_spread = fmax(to->near_spread, from->spread);
	to->near_varies |= from->varies;
}

static int share_with_neighbours(struct gt_pass *pass, struct gt_noise_study *study)
{
	struct gt_readback_noise *all = study->readbacks.items;
	struct gt_map latest = {0}; /* By site: a number, plus 1. */
	uint64_t *before = &(uint64_t){0};

	for (size_t number = 0; before && number < study->readbacks.count; number++) {
		share(&all[number], &all[number]);
		if (!(before = gt_map_put(&latest, study->rounds[0].items[number].site, 0)))
			break;
		if (*before) {
			share(&all[number], &all[*before - 1]);
			share(&all[*before - 1], &all[number]);
		}
		*before = number + 1;
	}
	gt_map_finish(&latest);
	return before ? 0 : gt_fail_memory(pass->err);
}

/* The round that came nearest to the recording, or NULL if one gave the same. */
static const struct gt_observation *nearest(const struct gt_noise_study *study, size_t number,
					    double *distance)
{
	const struct gt_observation *best = NULL;

	for (size_t round = 0; round < study->round_count; round++) {
		const struct gt_observation *seen = gt_noise_seen(study, round, number);

		if (!seen || !seen->differs)
			return NULL;
		double own = seen->has_recorded && gt_number_is_float(seen->place.type)
				     ? gt_contents_distance(&seen->got, &seen->recorded)
				     : NAN;

		if (!best || own < *distance) {
			best = seen;
			*distance = own;
		}
	}
	return best;
}

size_t gt_noise_first_varying(const struct gt_noise_study *study)
{
	size_t number = 0;

	while (number < study->readbacks.count && !study->readbacks.items[number].varies)
		number++;
	return number;
}

bool gt_noise_is_rounding(enum gt_number_type type, const struct gt_contents *contents,
			  double distance)
{
	return gt_number_is_float(type) &&
	       distance <= fmax(ROUNDING_LEAST, ROUNDING_EPSILONS * gt_number_epsilon(type)) *
				   sqrt(contents->squares);
}

/* Small integers read as float32 below 1e-36, and a scan's own sums vary in their last digits. */
bool gt_noise_is_of_floats(const struct gt_contents *contents, double distance)
{
	return isfinite(distance) && distance > fmax(1e-30, 1e-12 * sqrt(contents->squares));
}

bool gt_noise_only_rounds(const struct gt_observation *seen, double distance)
{
	return (seen->place.type || gt_noise_is_of_floats(&seen->got, distance)) &&
	       gt_noise_is_rounding(seen->place.type ?: GT_NUMBER_FLOAT32, &seen->got, distance);
}

static void judge(const struct gt_noise_study *study, struct gt_noise *noise)
{
	bool any_varies =
		study->varies_unseen || gt_noise_first_varying(study) < study->readbacks.count;

	*noise = (struct gt_noise){GT_NOISE_COVERS, .replays = study->round_count,
				   .varies = any_varies};
	for (size_t number = 0; number < study->readbacks.count; number++) {
		const struct gt_readback_noise *own = &study->readbacks.items[number];
		double distance = NAN;
		const struct gt_observation *seen = nearest(study, number, &distance);

		if (!seen)
			continue;
		double digits =
			LAST_DIGITS * gt_number_epsilon(seen->place.type) * sqrt(seen->got.squares);

		noise->unmeasured += isnan(distance) && own->near_varies;
		if (isnan(distance)
			    ? own->near_varies
			    : any_varies &&
				      distance <= fmax(SPREADS_ALLOWED * own->near_spread, digits))
			continue;
		noise->finding = any_varies ? GT_NOISE_EXCEEDED : GT_NOISE_NONE;
		noise->beyond = seen->place;
		noise->distance = distance;
		noise->is_beyond_by_rounding =
			seen->has_recorded &&
			gt_noise_only_rounds(seen,
					     gt_contents_distance(&seen->got, &seen->recorded));
		noise->spread = own->varies && isnan(distance) ? NAN : own->spread;
		return;
	}
}

/* The first pass knew no types. */
static void refine_difference(const struct gt_noise_study *study, struct gt_difference *difference)
{
	for (size_t round = study->round_count; round--;) {
		const struct gt_observation *seen = gt_noise_seen(study, round, difference->number);

		if (seen && seen->differs)
			*difference = seen->place;
	}
}

static bool is_settled(const struct gt_noise_study *study, const struct gt_noise *noise)
{
	return study->round_count == GT_NOISE_ROUND_LIMIT ||
	       (study->round_count >= GT_NOISE_FEW_ROUNDS &&
		(noise->finding == GT_NOISE_NONE ||
		 (noise->finding == GT_NOISE_COVERS && noise->varies)));
}

int gt_noise_settle(struct gt_pass *pass, struct gt_noise_study *study)
{
	struct gt_noise *noise = &pass->progress->result.noise;

	for (;;) {
		GT_TRY(share_with_neighbours(pass, study));
		judge(study, noise);
		if (is_settled(study, noise))
			return 0;
		GT_TRY(gt_noise_round(pass, study, NULL, NULL));
	}
}

void gt_noise_study_finish(struct gt_noise_study *study)
{
	for (size_t round = 0; round < study->round_count; round++)
		free(study->rounds[round].items);
	free(study->readbacks.items);
}

static int drive(struct gt_pass *pass)
{
	struct gt_replay_result *result = &pass->progress->result;
	struct gt_noise_study study = {0};
	int status = gt_noise_settle(pass, &study);

	result->difference = pass->setup->earlier->difference;
	refine_difference(&study, &result->difference);
	if (status == 0)
		status = gt_noise_find_origin(pass, &study);
	gt_noise_study_finish(&study);
	return status;
}

void gt_noise_explain(const struct gt_replay_plan *plan, struct gt_replay_result *result)
{
	struct gt_pass_setup setup = {
		.serialize_from = GT_NEVER, .earlier = result, .drive = drive};
	struct gt_pass_progress again;

	if (plan->options->listener.searching)
		plan->options->listener.searching(
			"read-backs differ; replaying again to learn why");
	gt_search_pass(plan, &setup, &again);
	if (again.result.outcome != GT_OUTCOME_FINISHED) {
		plan->options->listener.warn("the cause of the difference is unknown, because a "
					     "later replay failed: %s",
					     again.result.message.message);
		return;
	}
	result->difference = again.result.difference;
	result->noise = again.result.noise;
	result->has_culprit = again.result.has_culprit;
	result->culprit_is_exact = again.result.culprit_is_exact;
	result->culprit = again.result.culprit;
	memcpy(result->mentions, again.result.mentions, sizeof(result->mentions));
}

static int make_agreed_rounds(struct gt_pass *pass)
{
	struct gt_noise_study study = {0};
	int status = 0;

	while (status == 0 &&
	       study.round_count < GT_MIN(pass->options->part->noise_rounds, GT_NOISE_ROUND_LIMIT))
		status = gt_noise_round(pass, &study, NULL, NULL);
	if (status == 0 && (status = share_with_neighbours(pass, &study)) == 0)
		judge(&study, &pass->progress->result.noise);
	gt_noise_study_finish(&study);
	return status;
}

void gt_noise_measure(const struct gt_replay_plan *plan, struct gt_pass_progress *progress)
{
	gt_search_pass(
		plan,
		&(struct gt_pass_setup){.serialize_from = GT_NEVER, .drive = make_agreed_rounds},
		progress);
}
