#include "replay/searches/nan_hidden.h"

#include "replay/checkpoint.h"

#include <math.h>
#include <stdlib.h>

#define TRIAL_LIMIT 4

struct replacing {
	const struct gt_journal *journal;
	struct gt_moment input;
	size_t step, readback;
	bool replaces;
	struct gt_contents got;
};

/* The numbers differ, since the largest of equal ones is the first, as it is of NaNs. */
static int replace_nans(struct gt_pass *pass, const struct gt_region *region)
{
	struct gt_elements each = {pass, region, .writes = true};
	int status;

	while ((status = gt_elements_next(&each)) > 0)
		if (isnan(each.value))
			gt_number_store(region->type, each.bytes, each.index % 7);
	return status;
}

static int before(struct gt_pass *pass, const struct gt_op *op)
{
	struct replacing *it = pass->inspection;

	if (!gt_op_uses_memory(op))
		return 0;
	size_t step = it->step++;

	if (step == it->input.step && it->replaces)
		return replace_nans(pass, &gt_step_use(it->journal, step, it->input.use)->region);
	pass->ended = step == it->readback;
	return pass->ended
		       ? gt_scan_now(pass, &gt_step_use(it->journal, step, 0)->region, 1, &it->got)
		       : 0;
}

/* Returns whether the read-back is as it was with the NaNs, and another without. */
static int decides(struct gt_pass *pass, const struct gt_journal *journal, size_t readback,
		   struct gt_moment input)
{
	static const struct gt_inspector inspector = {before, .in_order = true};
	uint64_t hash = gt_use_contents(journal, gt_step_use(journal, readback, 0), false)->hash;

	for (int replaces = 1; replaces >= 0; replaces--) {
		struct replacing it = {journal, input, .readback = readback, replaces};

		GT_TRY(gt_checkpoint_round(pass, input.step, readback, &inspector, &it));
		if ((it.got.hash == hash) == replaces)
			return false;
	}
	return true;
}

static bool is_whole(const void *journal, size_t step, size_t use, bool after)
{
	(void)after;
	return !gt_number_is_float(gt_step_use(journal, step, use)->region.type);
}

int gt_nan_find_hidden(struct gt_pass *pass, const struct gt_journal *journal, size_t readback,
		       struct gt_moment *input)
{
	struct gt_data_slice slice = {0};
	int status = gt_journal_trace(journal, readback, is_whole, journal, &slice)
			     ? 0
			     : gt_fail_memory(pass->err);

	for (size_t i = slice.count, tried = 0; !status && i--;) {
		size_t step = slice.items[i].step;

		for (size_t k = 0; !status && k < journal->steps.items[step].use_count; k++) {
			const struct gt_use *use = gt_step_use(journal, step, k);

			*input = (struct gt_moment){step, k, false};
			if (gt_use_may_be_read(use) && gt_use_contents(journal, use, false)->nans &&
			    tried++ < TRIAL_LIMIT)
				status = decides(pass, journal, readback, *input);
		}
	}
	free(slice.items);
	return status;
}
