#include "replay/searches/against_run.h"

#include "base/file.h"
#include "base/hash.h"
#include "replay/fill.h"
#include "replay/noise.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#define ROUNDS 2
#define NOISY_ROUNDS 3

static int end_at_failure(struct gt_pass *pass, const struct gt_op *op)
{
	const struct gt_position *failure = pass->inspection;

	pass->ended |= op->code == GT_OP_LAUNCH && pass->walk.launch == failure->launch &&
		       pass->node == failure->node;
	return 0;
}

/* A wider one may be an address, or have padding. */
static uint64_t hash_scalars(struct gt_pass *pass, const struct gt_op *op)
{
	uint64_t state[2] = {0};

	(void)pass;
	for (const struct gt_argument *at = NULL;
	     op->code == GT_OP_LAUNCH && (at = gt_argument_next(op->tail, at));) {
		if (at->kind != GT_ARGUMENT_VALUE || at->size > 4)
			continue;
		memcpy(&state[1], at->words, at->size);
		state[0] = gt_hash(state, sizeof(state));
	}
	return state[0];
}

static void widen(double *spread, const struct gt_use *use, const struct gt_contents *a,
		  const struct gt_contents *b)
{
	if (a->hash != b->hash)
		*spread = fmax(*spread, gt_number_is_float(use->region.type)
						? gt_contents_distance(a, b)
						: INFINITY);
}

static void add_round(struct gt_measured_run *run, const struct gt_journal *later)
{
	const struct gt_journal *first = &run->journal;
	size_t use;
	size_t noisy = gt_journal_first_difference(first, later, &use);

	run->first_noisy = GT_MIN(run->first_noisy, noisy);
	for (size_t step = noisy; step < first->steps.count; step++) {
		for (size_t i = 0; i < first->steps.items[step].use_count; i++) {
			const struct gt_use *own = gt_step_use(first, step, i);
			const struct gt_use *twin = gt_journal_twin(first, step, i, later);

			for (int after = 0; twin && after < 2; after++)
				widen(&run->spreads.items[after ? own->after : own->before], own,
				      gt_use_contents(first, own, after),
				      gt_use_contents(later, twin, after));
		}
	}
}

/* A few rounds may agree by chance, so an output also gets the spread that the same kernel's had
 * last time. */
static int share_spreads(struct gt_pass *pass, struct gt_measured_run *run)
{
	const struct gt_journal *journal = &run->journal;
	struct gt_map latest = {0};
	uint64_t *bits = &(uint64_t){0};

	for (size_t step = run->first_noisy; bits && step < journal->steps.count; step++) {
		for (size_t i = 0; bits && i < journal->steps.items[step].use_count; i++) {
			const struct gt_use *use = gt_step_use(journal, step, i);
			double *spread = &run->spreads.items[use->after], before;

			if (!gt_use_is_written(use) ||
			    journal->steps.items[step].code != GT_OP_LAUNCH ||
			    !(bits = gt_map_put(&latest, journal->steps.items[step].kernel + i,
						use->region.size)))
				continue;
			memcpy(&before, bits, sizeof(before));
			memcpy(bits, spread, sizeof(*bits));
			*spread = fmax(*spread, before);
		}
	}
	gt_map_finish(&latest);
	return bits ? 0 : gt_fail_memory(pass->err);
}

static bool is_noisy(const struct gt_pass *pass, const struct gt_measured_run *run)
{
	return run->first_noisy != GT_NO_STEP || pass->progress->result.totals.different;
}

static struct gt_journal_hooks hooks_for(const struct gt_position *failure)
{
	/* What a pool left in a new tensor depends on its past, which two runs need not share. */
	return (struct gt_journal_hooks){failure ? end_at_failure : NULL, gt_pass_clear_new_tensor,
					 (void *)failure, .mark = hash_scalars};
}

/* Where noise shows only now and then, the recording may be the one run in which it did. */
static int judge_recording(struct gt_pass *pass, const struct gt_measured_run *run,
			   struct gt_noise_study *study)
{
	struct gt_noise *noise = &pass->progress->result.noise;

	study->varies_unseen = run->first_noisy != GT_NO_STEP;
	GT_TRY(gt_noise_settle(pass, study));
	if (noise->varies && noise->is_beyond_by_rounding)
		noise->finding = GT_NOISE_COVERS;
	return 0;
}

static int make_rounds(struct gt_pass *pass, const struct gt_position *failure,
		       struct gt_measured_run *run, struct gt_journal *later,
		       struct gt_noise_study *study)
{
	struct gt_journal_hooks hooks = hooks_for(failure);

	run->first_noisy = GT_NO_STEP;
	GT_TRY(gt_noise_round(pass, study, &run->journal, &hooks));
	while (run->spreads.count < run->journal.contents.count)
		if (!gt_array_push(&run->spreads))
			return gt_fail_memory(pass->err);
	for (int round = 1; round < (is_noisy(pass, run) ? NOISY_ROUNDS : ROUNDS); round++) {
		GT_TRY(gt_noise_round(pass, study, later, &hooks));
		add_round(run, later);
	}
	GT_TRY(share_spreads(pass, run));
	return pass->progress->result.totals.different && !failure
		       ? judge_recording(pass, run, study)
		       : 0;
}

int gt_measured_run_make(struct gt_pass *pass, const struct gt_position *failure,
			 struct gt_measured_run *run)
{
	struct gt_noise_study study = {0};
	struct gt_journal later = {0};
	int status = make_rounds(pass, failure, run, &later, &study);

	gt_noise_study_finish(&study);
	gt_journal_finish(&later);
	return status;
}

int gt_measured_run_extend(struct gt_pass *pass, const struct gt_position *failure,
			   struct gt_measured_run *run)
{
	struct gt_journal_hooks hooks = hooks_for(failure);
	struct gt_journal later = {0};
	int status = gt_journal_round(pass, &later, &hooks);

	if (status == 0)
		add_round(run, &later);
	gt_journal_finish(&later);
	return status;
}

/* In the file the struct comes first, and then its arrays. */
struct run_part {
	void *items_address;
	size_t size;
};

#define PART(array)                                                                                \
	{                                                                                          \
		(void *)&(array).items, (array).count * sizeof(*(array).items)                     \
	}
#define PARTS(run)                                                                                 \
	{                                                                                          \
		PART((run)->journal.steps), PART((run)->journal.uses),                             \
			PART((run)->journal.contents), PART((run)->spreads)                        \
	}

static int fail_file(struct gt_error *err)
{
	return gt_fail(err, "cannot keep a replay's results in %s: %s; set TMPDIR",
		       gt_temp_folder(), strerror(errno));
}

int gt_measured_run_save(const struct gt_measured_run *run, int file, struct gt_error *err)
{
	struct run_part parts[] = PARTS(run);
	uint64_t offset = sizeof(*run);

	if (gt_pwrite_all(file, run, sizeof(*run), 0) < 0)
		return fail_file(err);
	for (size_t i = 0; i < GT_COUNT_OF(parts); offset += parts[i++].size) {
		void *items;

		memcpy(&items, parts[i].items_address, sizeof(items));
		if (gt_pwrite_all(file, items, parts[i].size, offset) < 0)
			return fail_file(err);
	}
	return 0;
}

int gt_measured_run_load(struct gt_measured_run *run, int file, struct gt_error *err)
{
	uint64_t offset = sizeof(*run);
	int status = 0;

	if (gt_pread_all(file, run, sizeof(*run), 0) != sizeof(*run)) {
		*run = (struct gt_measured_run){0};
		return fail_file(err);
	}
	struct run_part parts[] = PARTS(run);

	for (size_t i = 0; i < GT_COUNT_OF(parts); offset += parts[i++].size) {
		void *items = malloc(parts[i].size + 1);

		memcpy(parts[i].items_address, &items, sizeof(items));
		if (!items ||
		    gt_pread_all(file, items, parts[i].size, offset) != (ssize_t)parts[i].size)
			status = fail_file(err);
	}
	return status;
}

void gt_measured_run_finish(struct gt_measured_run *run)
{
	gt_journal_finish(&run->journal);
	free(run->spreads.items);
}
