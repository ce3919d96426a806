#include "replay/searches/nan_account.h"

#include "replay/checkpoint.h"
#include "replay/wording.h"

#include <inttypes.h>
#include <math.h>

#define SHOWN_INPUTS 4

struct flaw_account {
	const struct gt_journal *journal;
	const struct gt_flaw_source *source;
	const struct gt_use *use; /* The flawed one. */
	size_t step;
	char before[8], after[8]; /* Its first flawed element. */
	struct gt_buffer inputs;
	bool has_infinite_input, has_flawed_argument, has_untyped_input;
};

bool gt_is_flawed_constant(const struct gt_argument *argument)
{
	static const uint64_t constants[] = {
		0x7f800000,	    0xff800000,		0x7fc00000,	   0x7fffffff,
		0x7ff0000000000000, 0xfff0000000000000, 0x7ff8000000000000};

	for (size_t i = 0; argument->kind == GT_ARGUMENT_VALUE && i < GT_COUNT_OF(constants); i++)
		if (argument->size == (constants[i] >> 32 ? 8 : 4) &&
		    argument->words[0] == constants[i])
			return true;
	return false;
}

static int read_element(struct gt_pass *pass, const struct gt_region *region, uint64_t element,
			char bytes[8])
{
	size_t width = gt_number_formats[region->type].width;

	return gt_pass_read_range(pass, region->address + element * width, bytes, width);
}

static int add_extremes(struct gt_pass *pass, const struct gt_region *region, struct gt_buffer *out)
{
	struct gt_elements each = {pass, .region = region};
	double least = INFINITY, most = -INFINITY;
	int status;

	while ((status = gt_elements_next(&each)) > 0) {
		least = fmin(least, each.value);
		most = fmax(most, each.value);
	}
	GT_TRY(status);
	if (least == most)
		gt_buffer_printf(out, "%s %g",
				 gt_region_elements(region) == 1 ? "of" : "that are all", least);
	else
		gt_buffer_printf(out, "from %g to %g", least, most);
	return 0;
}

/* A struct of arguments may also hold stale pointers. */
static bool is_given(const struct gt_op *op, const struct gt_region *region)
{
	const struct gt_launch_tensor *inputs;
	size_t count = gt_launch_tensors(op->tail, &inputs);

	for (size_t i = 0; i < count; i++)
		if (inputs[i].address - region->address < region->size)
			return true;
	return !count;
}

static int describe_inputs(struct gt_pass *pass, const struct gt_op *op, struct flaw_account *it)
{
	struct gt_buffer *out = &it->inputs;
	size_t shown = 0, index = 0;

	for (size_t i = 0; i < it->journal->steps.items[it->step].use_count; i++) {
		const struct gt_use *use = gt_step_use(it->journal, it->step, i);
		uint64_t elements = gt_region_elements(&use->region);
		char value[8];

		it->has_untyped_input |= gt_use_may_be_read(use) && !use->region.type &&
					 use->argument >= 0 && !*op->launch.operator_name;
		if (!gt_use_may_be_read(use) || !gt_number_is_float(use->region.type))
			continue;
		it->has_infinite_input |= gt_use_contents(it->journal, use, false)->infinities != 0;
		if (use == it->use || !is_given(op, &use->region) || shown++ >= SHOWN_INPUTS)
			continue;
		gt_buffer_printf(out, "%s%" PRIu64 " %s ",
				 shown == 1 ? "; it was given " : ", and ", elements,
				 gt_number_formats[use->region.type].name);
		if (elements != gt_region_elements(&it->use->region)) {
			GT_TRY(add_extremes(pass, &use->region, out));
			continue;
		}
		GT_TRY(read_element(pass, &use->region, it->source->first_element, value));
		gt_buffer_printf(out, "with %s at that index",
				 gt_number_label(use->region.type, value).text);
	}
	if (shown > SHOWN_INPUTS)
		gt_buffer_printf(out, ", and %zu more", shown - SHOWN_INPUTS);
	for (const struct gt_argument *at = NULL; (at = gt_argument_next(op->tail, at)); index++) {
		/* This NaN is more often the largest integer. */
		if (!gt_is_flawed_constant(at) || at->words[0] == INT32_MAX)
			continue;
		it->has_flawed_argument = true;
		gt_buffer_printf(
			out, "; argument %zu is %s", index,
			gt_number_label(at->size == 4 ? GT_NUMBER_FLOAT32 : GT_NUMBER_FLOAT64,
					at->words)
				.text);
	}
	return 0;
}

static int before(struct gt_pass *pass, const struct gt_op *op)
{
	struct flaw_account *it = pass->inspection;

	if (!gt_op_uses_memory(op) || it->step != it->source->at.step)
		return 0;
	GT_TRY(read_element(pass, &it->use->region, it->source->first_element, it->before));
	return describe_inputs(pass, op, it);
}

static int after(struct gt_pass *pass, const struct gt_op *op)
{
	struct flaw_account *it = pass->inspection;

	if (!gt_op_uses_memory(op) || it->step++ != it->source->at.step)
		return 0;
	pass->ended = true;
	return read_element(pass, &it->use->region, it->source->first_element, it->after);
}

static void word_flaws(struct gt_buffer *out, const struct flaw_account *it, enum gt_flaw_kind flaw,
		       const char *quality)
{
	static const char *const names[][2] = {{"a NaN", "NaNs"}, {"an infinity", "infinities"}};
	uint64_t count = it->source->count;

	if (count > 1)
		gt_buffer_printf(out, "%" PRIu64 " ", count);
	gt_buffer_printf(out, "%s%s, %sat element %" PRIu64 " of the ", names[flaw][count > 1],
			 quality, count > 1 ? "the first " : "", it->source->first_element);
	gt_word_region(out, it->use->region);
}

/* For flaws that were there before the kernel. Returns whether it can be blamed. */
static bool word_arrival(struct gt_pass *pass, struct gt_buffer *out, const struct flaw_account *it,
			 enum gt_flaw_kind flaw)
{
	size_t origin = it->use->is_fresh ? GT_NO_STEP
					  : gt_journal_source(it->journal, it->source->at.step,
							      it->use->region);
	const struct gt_journal_step *writer =
		origin == GT_NO_STEP ? NULL : &it->journal->steps.items[origin];

	if (writer && gt_step_is_snapshot(pass, writer)) {
		gt_buffer_text(out, GT_TOO_LATE);
		word_flaws(out, it, flaw, "");
		return false;
	}
	gt_buffer_text(out, "a kernel was given ");
	word_flaws(out, it, flaw,
		   !writer ? " in memory that nothing had written (see --find-unwritten)"
		   : writer->code == GT_OP_LAUNCH ? " that no kernel is seen to make"
						  : " from the host");
	if (writer)
		gt_journal_mention(pass, it->journal, "that memory was last written by", origin);
	return true;
}

int gt_flaw_blame(struct gt_pass *pass, const struct gt_journal *journal,
		  const struct gt_flaw_source *source, enum gt_flaw_kind flaw)
{
	static const struct gt_inspector inspector = {before, after, .in_order = true};
	struct flaw_account it = {journal, source,
				  .use = gt_step_use(journal, source->at.step, source->at.use)};
	size_t step = source->at.step;
	int status = source->at.after ? gt_checkpoint_round(pass, step, step, &inspector, &it) : 0;
	struct gt_buffer text = {0};
	bool has_culprit = true;

	if (!source->at.after) {
		has_culprit = word_arrival(pass, &text, &it, flaw);
	} else if (it.use->is_fresh && !memcmp(it.before, it.after, sizeof(it.after)) &&
		   gt_use_contents(journal, it.use, true)->nans <
			   gt_use_contents(journal, it.use, false)->nans) {
		gt_buffer_text(&text, "a kernel made or left ");
		word_flaws(&text, &it, flaw, " where the pool had the same (see --find-unwritten)");
	} else {
		gt_buffer_text(&text, "a kernel made ");
		word_flaws(&text, &it, flaw,
			   it.has_flawed_argument || it.has_untyped_input ? ""
			   : !it.has_infinite_input			  ? " from finite inputs"
			   : flaw == GT_FLAW_NAN ? " from inputs without any"
						 : "");
		if (!it.use->is_fresh)
			gt_buffer_printf(&text, ", which was %s",
					 gt_number_label(it.use->region.type, it.before).text);
		gt_buffer_text(&text, gt_buffer_string(&it.inputs));
		if (it.has_untyped_input)
			gt_buffer_text(&text, "; an input of unknown type may have held the same");
	}
	if (status == 0)
		gt_pass_blame_at(
			pass, has_culprit ? &journal->steps.items[source->at.step].position : NULL,
			(struct gt_range){it.use->region.address, it.use->region.size}, "%s",
			gt_buffer_string(&text));
	gt_buffer_finish(&text);
	gt_buffer_finish(&it.inputs);
	return status;
}
