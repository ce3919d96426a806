#include "replay/searches/nan_sentinel.h"

#include "base/hash.h"
#include "replay/checkpoint.h"
#include "replay/searches/nan_account.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define FOLLOWED_ELEMENTS 4
#define BISECTIONS 48
/* The root of what overflows in float32, with a margin. */
#define HUGE_NUMBER 1e15

/* The signs of the ordinary numbers, in one experiment each. */
enum {
	POSITIVE,
	NEGATIVE,
	ZERO,
	TARGETS
};

/* Counts are raised by 1, 2, 4 and 8. */
#define RAISES 4
#define LISTS (-1) /* In place of an index in `at`. */

struct infinite_element {
	uint64_t index;
	double as_recorded, at[TARGETS + RAISES];
	bool is_pole; /* So far. */
};

/* Whole numbers in memory, or a scalar. */
struct raised_count {
	const struct gt_region *region;
	const struct gt_argument *argument;
	enum gt_number_type type;
	unsigned amount;
};

struct experimenting {
	const struct gt_journal *journal;
	struct gt_flaw_source *source;
	struct gt_sentinel_trial *trial;
	const struct gt_region *output;
	size_t step;
	const struct gt_op *op;
	char *saved; /* The step's regions before it, one after another. */
	GT_ARRAY(struct infinite_element) elements;
	struct raised_count raised; /* Zeroed for none. */
	struct gt_buffer tail;
	int cause;
};

/* Source that spells no infinity, and includes none, cannot store one. */
static int code_may_store(struct gt_pass *pass, const struct gt_op *kernel)
{
	static const char *const spellings[] = {"inf",	"huge_val", "7f8",	  "ff8",
						"7ff0", "fff0",	    "7c00",	  "fc00",
						"/0.",	"/ 0.",	    "2139095040", "include"};
	const struct gt_op *code =
		&gt_walk_object(&pass->walk, GT_OBJECT_CODE, kernel->kernel.code)->op;
	uint64_t size = code->code_image.size;

	if (strcmp(code->code_image.format, "source") != 0 || !size || size >= GT_BLOB_LIMIT ||
	    gt_plan_replacement(pass->plan, kernel->kernel.name))
		return true;
	if (gt_payload_read(pass->plan->process, code->tail, size, 0, pass->scratch, pass->err) < 0)
		return -1;
	pass->scratch[size] = '\0';
	for (size_t i = 0; i < GT_COUNT_OF(spellings); i++)
		if (strcasestr(pass->scratch, spellings[i]) ||
		    strcasestr(code->code_image.options, spellings[i]))
			return true;
	return false;
}

static bool is_given_infinity(const struct gt_op *op)
{
	for (const struct gt_argument *at = NULL; (at = gt_argument_next(op->tail, at));)
		if (gt_is_flawed_constant(at))
			return true;
	return false;
}

static int save(struct gt_pass *pass, struct experimenting *it)
{
	size_t count = it->journal->steps.items[it->step].use_count, total = 0;

	for (size_t i = 0; i < count; i++)
		total += gt_step_use(it->journal, it->step, i)->region.size;
	char *to = it->saved = malloc(total + 1);

	if (!to)
		return gt_fail_memory(pass->err);
	for (size_t i = 0; i < count; i++) {
		const struct gt_region *region = &gt_step_use(it->journal, it->step, i)->region;

		GT_TRY(gt_pass_read_range(pass, region->address, to, region->size));
		to += region->size;
	}
	return 0;
}

/* Moves floats a share of the way to numbers of size 0.5 to 1, which differ so that no difference
 * of two is zero. What is not finite starts from 1, as in nan_repair.h. */
static void blend(char *bytes, struct gt_region piece, int target, double share)
{
	size_t width = gt_number_formats[piece.type].width;
	double sign = target == POSITIVE ? 1 : target == NEGATIVE ? -1 : 0;

	for (size_t at = 0; at + width <= piece.size; at += width) {
		uint64_t place = piece.address + at;
		double value = gt_number_value(piece.type, bytes + at);
		double ordinary = sign * (0.5 + (double)(gt_hash(&place, 8) >> 40) * 0x1p-25);

		if (share || !isfinite(value))
			gt_number_store(piece.type, bytes + at,
					(isfinite(value) ? value : 1) * (1 - share) +
						ordinary * share);
	}
}

/* Those that are 0 or 1, for n - 1 is a divisor too, and those that end an empty row of offsets. */
static void raise_counts(char *bytes, size_t size, struct raised_count raised)
{
	size_t width = gt_number_formats[raised.type].width;
	uint64_t previous = 0;

	for (size_t at = 0; at + width <= size; at += width) {
		uint64_t value = 0;

		memcpy(&value, bytes + at, width);
		if (gt_number_is_float(raised.type))
			gt_number_store(raised.type, bytes + at, raised.amount);
		else if (value <= 1 || value == previous)
			memcpy(bytes + at, &(uint64_t){value + raised.amount}, width);
		previous = value;
	}
}

static int launch_with(struct gt_pass *pass, struct experimenting *it, int target, double share)
{
	const char *from = it->saved;
	struct gt_op op = *it->op;

	for (size_t i = 0; i < it->journal->steps.items[it->step].use_count; i++) {
		const struct gt_region *region = &gt_step_use(it->journal, it->step, i)->region;

		for (size_t k = 0; k < gt_payload_pieces(region->size); k++) {
			struct gt_region piece = {region->address + k * GT_BLOB_LIMIT,
						  gt_piece_size(region->size, k), region->type};

			memcpy(pass->scratch, from, piece.size);
			from += piece.size;
			if (gt_number_is_float(piece.type))
				blend(pass->scratch, piece, target, share);
			else if (region == it->raised.region)
				raise_counts(pass->scratch, piece.size, it->raised);
			GT_TRY(gt_pass_write_range(pass, piece.address, pass->scratch, piece.size));
		}
	}
	if (it->raised.argument) {
		it->tail.size = 0;
		gt_buffer_append(&it->tail, op.tail.bytes, op.tail.size);
		if (it->tail.failed)
			return gt_fail_memory(pass->err);
		raise_counts(it->tail.data +
				     ((const char *)it->raised.argument->words - op.tail.bytes),
			     it->raised.argument->size, it->raised);
		op.tail.bytes = it->tail.data;
	}
	return gt_pass_launch(pass, &op);
}

/* Lists the infinite elements, or notes what they now hold. */
static int read_output(struct gt_pass *pass, struct experimenting *it, int slot)
{
	struct gt_elements each = {pass, .region = it->output};
	size_t next = 0;
	int status;

	while ((status = gt_elements_next(&each)) > 0) {
		if (slot == LISTS && isinf(each.value) &&
		    (each.value > 0 || !it->source->is_meant)) {
			if (!gt_array_push(&it->elements))
				return gt_fail_memory(pass->err);
			it->elements.items[next++] =
				(struct infinite_element){each.index, .as_recorded = each.value};
		} else if (next < it->elements.count &&
			   it->elements.items[next].index == each.index) {
			it->elements.items[next++].at[slot] = each.value;
		}
	}
	return status;
}

static int value_with(struct gt_pass *pass, struct experimenting *it, uint64_t index, int target,
		      double share, double *value)
{
	size_t width = gt_number_formats[it->output->type].width;
	char bytes[8];

	GT_TRY(launch_with(pass, it, target, share));
	GT_TRY(gt_pass_read_range(pass, it->output->address + index * width, bytes, width));
	*value = gt_number_value(it->output->type, bytes);
	return 0;
}

/* Returns whether an element grows without bound on the way from a target to the real inputs. */
static int diverges(struct gt_pass *pass, struct experimenting *it, uint64_t index, int target)
{
	enum gt_number_type type = it->output->type;
	double huge =
		fmin(HUGE_NUMBER, gt_number_value(type, &gt_number_formats[type].largest) / 16);
	double infinite = 0, finite = 1, value, near[3];

	for (int i = 0; i < BISECTIONS; i++) {
		double middle = (infinite + finite) / 2;

		GT_TRY(value_with(pass, it, index, target, middle, &value));
		if (isfinite(value) && fabs(value) > huge)
			return true;
		*(isfinite(value) ? &finite : &infinite) = middle;
	}
	/* Each is 32 times as near. A logarithm's steps stay equal, and a smooth function's shrink.
	 */
	for (int i = 0; i < 3; i++)
		GT_TRY(value_with(pass, it, index, target, finite + ldexp(1 - finite, -6 - 5 * i),
				  &near[i]));
	double first = near[1] - near[0], second = near[2] - near[1];

	return first != 0 && second / first > 0.5 && fabs(second) > 1e-3 * fabs(near[2]);
}

/* Without a further launch. */
static enum gt_infinity_cause first_look(const struct infinite_element *element)
{
	const double *at = element->at;

	if (isfinite(at[POSITIVE]) || isfinite(at[NEGATIVE]) || isfinite(at[ZERO]))
		return GT_INFINITY_UNDECIDED;
	/* Divided by a zero that is no float in memory. */
	if (isinf(at[POSITIVE]) && isinf(at[NEGATIVE]) &&
	    (at[POSITIVE] != at[NEGATIVE] || isnan(at[ZERO])))
		return GT_INFINITY_COMPUTED;
	return at[POSITIVE] == element->as_recorded ? GT_INFINITY_STORED : GT_INFINITY_UNDECIDED;
}

/* Whether, as the count goes down, each step towards the infinity is the same multiple of the one
 * before, and no smaller. */
static bool follows_power(const struct infinite_element *element, int target)
{
	const double *at = element->at + TARGETS;
	double far = at[2] - at[3], middle = at[1] - at[2], near = at[0] - at[1];

	return !isinf(element->at[target]) ||
	       (far * element->at[target] > 0 && middle / far > 0.9 &&
		fabs(near / middle / (middle / far) - 1) < 0.25);
}

/* Returns how many elements are poles of this count, whatever the floats are. */
static int64_t count_poles(struct gt_pass *pass, struct experimenting *it,
			   struct raised_count raised)
{
	int64_t poles = 1;

	it->trial->used = GT_CHANGES_COUNTS;
	it->raised = raised;
	for (int target = 0; poles && target < TARGETS; target++) {
		for (int i = 0; i < RAISES; i++) {
			it->raised.amount = 1 << i;
			GT_TRY(launch_with(pass, it, target, 1));
			GT_TRY(read_output(pass, it, TARGETS + i));
		}
		poles = 0;
		for (size_t i = 0; i < it->elements.count; i++) {
			struct infinite_element *element = &it->elements.items[i];

			element->is_pole = (target ? element->is_pole : isinf(element->at[0])) &&
					   follows_power(element, target);
			poles += element->is_pole;
		}
	}
	it->raised = (struct raised_count){0};
	return poles;
}

/* Returns the same for the first count that has any. Where the API does not tell pointers apart,
 * eight bytes of zeros may be one. */
static int64_t find_poles(struct gt_pass *pass, struct experimenting *it)
{
	int64_t poles = 0;

	for (size_t i = 0; !poles && i < it->journal->steps.items[it->step].use_count; i++) {
		const struct gt_region *region = &gt_step_use(it->journal, it->step, i)->region;

		if (region->type > GT_NUMBER_BOOL && !gt_number_is_float(region->type))
			poles = count_poles(pass, it,
					    (struct raised_count){region, .type = region->type});
	}
	for (const struct gt_argument *at = NULL;
	     !poles && (at = gt_argument_next(it->op->tail, at));) {
		bool is_long = at->size == 8 && it->op->launch.dimensions;
		struct raised_count raised = {.argument = at,
					      is_long ? GT_NUMBER_INT64 : GT_NUMBER_INT32};

		if (at->kind != GT_ARGUMENT_VALUE || (at->size != 4 && !is_long) ||
		    at->words[0] > 1)
			continue;
		poles = count_poles(pass, it, raised);
		raised.type = is_long ? GT_NUMBER_FLOAT64 : GT_NUMBER_FLOAT32;
		if (!poles && !at->words[0])
			poles = count_poles(pass, it, raised);
	}
	return poles;
}

/* Of those that did not stay, a few that lie far apart are followed. */
static int judge(struct gt_pass *pass, struct experimenting *it)
{
	struct infinite_element *all = it->elements.items;
	size_t left = 0;
	bool is_computed = !it->elements.count && !it->source->is_meant, any_stays = false;

	for (size_t i = 0; i < it->elements.count; i++) {
		is_computed |= first_look(&all[i]) == GT_INFINITY_COMPUTED;
		any_stays |= first_look(&all[i]) == GT_INFINITY_STORED;
	}
	int64_t poles = !is_computed && any_stays && it->trial->allowed == GT_CHANGES_COUNTS
				? find_poles(pass, it)
				: 0;

	GT_TRY(GT_MIN(poles, 0));
	is_computed |= poles > 0;
	for (size_t i = 0; i < it->elements.count; i++) {
		if (poles ? all[i].is_pole : first_look(&all[i]) != GT_INFINITY_STORED)
			all[left++] = all[i];
	}
	size_t followed = GT_MIN(left, FOLLOWED_ELEMENTS);

	for (size_t i = 0; !is_computed && i < followed; i++) {
		const struct infinite_element *element =
			&all[i * (left - 1) / GT_MAX(followed - 1, 1)];
		int target = 0, status = 0;

		while (target < TARGETS && !isfinite(element->at[target]))
			target++;
		if (target < TARGETS)
			GT_TRY(status = diverges(pass, it, element->index, target));
		is_computed = status;
	}
	if (is_computed && left && left < it->elements.count) {
		it->source->count = left;
		it->source->first_element = all[0].index;
	}
	return is_computed ? GT_INFINITY_COMPUTED
	       : left	   ? GT_INFINITY_UNDECIDED
			   : GT_INFINITY_STORED;
}

static int experiment(struct gt_pass *pass, struct experimenting *it)
{
	GT_TRY(save(pass, it));
	GT_TRY(launch_with(pass, it, POSITIVE, 0));
	GT_TRY(read_output(pass, it, LISTS));
	for (int target = 0; target < TARGETS; target++) {
		GT_TRY(launch_with(pass, it, target, 1));
		GT_TRY(read_output(pass, it, target));
	}
	return judge(pass, it);
}

static int before(struct gt_pass *pass, const struct gt_op *op)
{
	struct experimenting *it = pass->inspection;
	int may_store;

	if (!gt_op_uses_memory(op))
		return 0;
	if (it->step != it->source->at.step) {
		it->step++;
		return 0;
	}
	const struct gt_op *kernel = &gt_walk_kernel(&pass->walk, op)->op;

	pass->ended = true;
	snprintf(it->trial->kernel, sizeof(it->trial->kernel), "%s", kernel->kernel.name);
	GT_TRY(may_store = code_may_store(pass, kernel));
	if (!may_store && !is_given_infinity(op) && !it->source->is_meant)
		return 0;
	it->cause = GT_INFINITY_UNDECIDED;
	if (it->trial->allowed == GT_CHANGES_NOTHING)
		return 0;
	it->op = op;
	it->trial->used = GT_MAX(it->trial->used, GT_CHANGES_FLOATS);
	GT_TRY(it->cause = experiment(pass, it));
	return 0;
}

int gt_infinity_cause_of(struct gt_pass *pass, const struct gt_journal *journal,
			 struct gt_flaw_source *source, struct gt_sentinel_trial *trial)
{
	static const struct gt_inspector inspector = {before, .in_order = true};
	struct experimenting it = {journal, source, trial,
				   &gt_step_use(journal, source->at.step, source->at.use)->region,
				   .cause = GT_INFINITY_COMPUTED};
	int status = gt_checkpoint_round(pass, source->at.step, source->at.step, &inspector, &it);

	free(it.saved);
	gt_buffer_finish(&it.tail);
	free(it.elements.items);
	return status < 0 ? status : it.cause;
}
