/* Finds the number that makes a kernel fault, and follows it back.
 *
 * The kernel is run with zeros in its tensors of whole numbers. If it then survives, they are put
 * back one by one, each first with only its largest and then only its smallest element, until it
 * faults again. That ends the child, so each trial is written down before it is made. In another
 * child, each round finds what last stored that number, and where that got it. */
#include "base/order.h"
#include "replay/regions.h"
#include "replay/searches/fault.h"

#include <inttypes.h>

#define HOP_LIMIT 4

/* The data of the child that makes trials. */
struct index_trial {
	struct gt_located_number number; /* None: the whole tensor is back. */
	uint64_t element;
	struct gt_range range;
	struct gt_tensor_facts facts;
	char tensor[400]; /* Empty until the kernel has survived. */
};

struct index_trials {
	struct gt_position culprit;
	struct gt_region_list regions;
	struct gt_buffer saved;
};

struct number_source {
	enum gt_op_code code; /* GT_OP_SNAPSHOT when nothing stored it. */
	uint64_t step, index;
	int64_t node;
	struct gt_located_number from;
	uint64_t arrival; /* Not 0: it is this collective. */
};

struct number_tracing {
	struct gt_position culprit;
	struct gt_located_number number;
	uint64_t step, step_limit;
	struct gt_region_list regions;
	bool is_sent, is_fresh, is_reached, was_there;
	struct number_source source;
};

static bool is_at(const struct gt_pass *pass, const struct gt_op *op, struct gt_position position)
{
	return op->code == GT_OP_LAUNCH && pass->walk.launch == position.launch &&
	       pass->node == position.node;
}

static size_t width_of(enum gt_number_type type)
{
	return gt_number_formats[type].width;
}

static bool holds_whole_numbers(const struct gt_region *region)
{
	return region->type > GT_NUMBER_BOOL && !gt_number_is_float(region->type) &&
	       region->size >= width_of(region->type) && region->size <= GT_BLOB_LIMIT;
}

/* Of bytes without a type: nine in ten of an index's halves, or of the indices, are small. */
static enum gt_number_type guess_type(const char *bytes, size_t size)
{
	size_t count = size / 4, small = 0, extensions = 0;

	for (size_t i = 0; i < count; i++) {
		int32_t number;

		memcpy(&number, bytes + 4 * i, 4);
		small += gt_is_small_integer(number);
		extensions += i % 2 && (number == 0 || number == -1);
	}
	if (size % 4 || small < count * 9 / 10)
		return GT_UNTYPED;
	return size % 8 == 0 && count > 2 && extensions + 1 >= count / 2 ? GT_NUMBER_INT64
									 : GT_NUMBER_INT32;
}

static int smallest_first(const void *left, const void *right)
{
	const struct gt_reached *a = left, *b = right;

	return gt_compare_unsigned(a->region.size, b->region.size);
}

/* Keeps the regions that may hold an index, and their bytes one after another. */
static int save_candidates(struct gt_pass *pass, struct index_trials *it)
{
	size_t kept = 0;

	gt_array_sort(&it->regions, smallest_first);
	for (size_t i = 0; i < it->regions.count; i++) {
		struct gt_region region = it->regions.items[i].region;
		struct gt_contents contents;

		if (!region.type && region.size <= GT_BLOB_LIMIT) {
			GT_TRY(gt_pass_read_range(pass, region.address, pass->scratch,
						  region.size));
			region.type = guess_type(pass->scratch, region.size);
		}
		if (!holds_whole_numbers(&region))
			continue;
		GT_TRY(gt_scan_now(pass, &region, 1, &contents));
		if (contents.pointers)
			continue;
		GT_TRY(gt_pass_read_range(pass, region.address, pass->scratch, region.size));
		gt_buffer_append(&it->saved, pass->scratch, region.size);
		it->regions.items[kept++].region = region;
	}
	it->regions.count = kept;
	return it->saved.failed ? gt_fail_memory(pass->err) : 0;
}

static int clear(struct gt_pass *pass, const struct gt_region *region)
{
	memset(pass->scratch, 0, region->size);
	return gt_pass_write_range(pass, region->address, pass->scratch, region->size);
}

static int run_kernel(struct gt_pass *pass, const struct gt_op *op)
{
	GT_TRY(gt_pass_launch(pass, op));
	return gt_pass_synchronize(pass);
}

static uint64_t extreme_of(const struct gt_region *region, const char *bytes, double sign)
{
	size_t width = width_of(region->type);
	uint64_t best = 0;

	for (uint64_t i = 1; i < gt_region_elements(region); i++)
		if (sign * gt_number_value(region->type, bytes + i * width) >
		    sign * gt_number_value(region->type, bytes + best * width))
			best = i;
	return best;
}

static int put_back(struct gt_pass *pass, const struct gt_op *op, const struct gt_region *region,
		    const char *bytes)
{
	struct index_trial *trial = GT_SEARCH_DATA(struct index_trial, &pass->progress->result);
	struct gt_range range = {region->address, region->size};
	struct gt_tensor tensor = gt_tensor_at(&pass->walk, range);
	size_t width = width_of(region->type);
	struct gt_buffer text = {0};

	gt_tensor_describe(&text, &tensor);
	if (gt_type_at(pass, range) != region->type)
		gt_buffer_printf(&text, ", read as %s", gt_number_formats[region->type].name);
	*trial = (struct index_trial){.range = range, .facts = gt_tensor_facts_of(&tensor)};
	snprintf(trial->tensor, sizeof(trial->tensor), "%s", gt_buffer_string(&text));
	gt_buffer_finish(&text);
	for (int sign = 1; sign >= -1; sign -= 2) {
		trial->element = extreme_of(region, bytes, sign);
		trial->number = (struct gt_located_number){region->address + trial->element * width,
							   .type = region->type};
		memcpy(trial->number.bytes, bytes + trial->element * width, width);
		GT_TRY(clear(pass, region));
		GT_TRY(gt_pass_write_range(pass, trial->number.address, trial->number.bytes,
					   width));
		GT_TRY(run_kernel(pass, op));
	}
	trial->number.type = GT_UNTYPED;
	GT_TRY(gt_pass_write_range(pass, region->address, bytes, region->size));
	return run_kernel(pass, op);
}

static int try_numbers(struct gt_pass *pass, const struct gt_op *op)
{
	struct index_trials *it = pass->inspection;

	/* Types are learnt from every use. */
	GT_TRY(gt_regions_of(pass, op, &it->regions));
	if (!is_at(pass, op, it->culprit))
		return 0;
	pass->ended = true;
	GT_TRY(save_candidates(pass, it));
	/* Twice, since a kernel may fault on what it left itself. */
	for (int run = 0; it->regions.count && run < 2; run++) {
		for (size_t i = 0; i < it->regions.count; i++)
			GT_TRY(clear(pass, &it->regions.items[i].region));
		GT_TRY(run_kernel(pass, op));
	}
	for (size_t i = 0, offset = 0; i < it->regions.count; i++) {
		GT_TRY(put_back(pass, op, &it->regions.items[i].region, it->saved.data + offset));
		offset += it->regions.items[i].region.size;
	}
	return 0;
}

static int make_trials(struct gt_pass *pass)
{
	static const struct gt_inspector inspector = {try_numbers, .in_order = true};
	struct index_trials it = {.culprit = *(struct gt_position *)pass->setup->context};
	int status = gt_pass_round(pass, &inspector, &it);

	free(it.regions.items);
	gt_buffer_finish(&it.saved);
	return status;
}

static int holds_number(struct gt_pass *pass, const struct gt_located_number *number, bool *holds)
{
	size_t width = width_of(number->type);
	char bytes[8];

	*holds = gt_memory_covers(&pass->walk.memory, number->address, width);
	if (*holds)
		GT_TRY(gt_pass_read_range(pass, number->address, bytes, width));
	*holds = *holds && !memcmp(bytes, number->bytes, width);
	return 0;
}

static bool covers(const struct gt_region *region, uint64_t address)
{
	return address - region->address < region->size;
}

/* Looks for the same number among a kernel's other tensors. */
static int find_input(struct gt_pass *pass, const struct number_tracing *it,
		      struct gt_located_number *found)
{
	double wanted = gt_number_value(it->number.type, it->number.bytes);

	for (size_t i = 0; i < it->regions.count; i++) {
		const struct gt_region *region = &it->regions.items[i].region;
		size_t width = width_of(region->type);

		if (!holds_whole_numbers(region) || covers(region, it->number.address))
			continue;
		GT_TRY(gt_pass_read_range(pass, region->address, pass->scratch, region->size));
		for (size_t at = 0; at + width <= region->size; at += width) {
			if (gt_number_value(region->type, pass->scratch + at) != wanted)
				continue;
			*found = (struct gt_located_number){region->address + at,
							    .type = region->type};
			memcpy(found->bytes, pass->scratch + at, width);
			return 0;
		}
	}
	return 0;
}

static int before_step(struct gt_pass *pass, const struct gt_op *op)
{
	struct number_tracing *it = pass->inspection;

	it->is_fresh |= op->code == GT_OP_TENSOR &&
			!(op->tensor.flags & (GT_TENSOR_VIEW | GT_TENSOR_RESTORED)) &&
			it->number.address - op->tensor.address < op->tensor.size;
	it->is_reached = false;
	if (!gt_op_uses_memory(op))
		return 0;
	pass->ended = ++it->step == it->step_limit || is_at(pass, op, it->culprit);
	GT_TRY(gt_regions_of(pass, op, &it->regions));
	for (size_t i = op->code == GT_OP_COPY; op->code != GT_OP_READBACK && i < it->regions.count;
	     i++)
		it->is_reached |= covers(&it->regions.items[i].region, it->number.address);
	return it->is_reached ? holds_number(pass, &it->number, &it->was_there) : 0;
}

static int after_step(struct gt_pass *pass, const struct gt_op *op)
{
	struct number_tracing *it = pass->inspection;
	bool only_read = op->code == GT_OP_LAUNCH && it->was_there && !it->is_fresh, is_there;

	if (!it->is_reached)
		return 0;
	it->is_reached = it->is_fresh = false;
	GT_TRY(holds_number(pass, &it->number, &is_there));
	if (!is_there || only_read)
		return 0;
	it->source = (struct number_source){pass->walk.in_snapshot ? GT_OP_SNAPSHOT : op->code,
					    it->step, pass->walk.index, .node = pass->node};
	if (gt_op_is_received(op))
		it->source = (struct number_source){op->code, it->step, pass->walk.index,
						    pass->node, .arrival = pass->collective_count};
	if (op->code == GT_OP_COPY && gt_extent_is_plain(op->copy.extent)) {
		it->source.from = it->number;
		it->source.from.address += op->copy.from.address - op->copy.to.address;
	}
	return op->code == GT_OP_LAUNCH ? find_input(pass, it, &it->source.from) : 0;
}

static int follow_number(struct gt_pass *pass)
{
	static const struct gt_inspector inspector = {before_step, after_step, .in_order = true};
	struct number_tracing *it = pass->setup->context;
	struct gt_label number = gt_number_label(it->number.type, it->number.bytes);
	char role[sizeof(pass->progress->result.mentions->role)];
	struct gt_replay_result *result = &pass->progress->result;
	struct gt_fault_findings *findings = GT_FAULT_FINDINGS(result);
	bool is_there = true;
	int status = 0;

	for (int hop = 0; status == 0 && hop < HOP_LIMIT; hop++) {
		it->source = (struct number_source){.code = GT_OP_SNAPSHOT};
		it->step = 0;
		it->is_fresh = false;
		status = gt_pass_round(pass, &inspector, it);
		if (status == 0 && !hop && it->is_sent)
			status = pass->collective_count == pass->options->part->suspect
					 ? holds_number(pass, &it->number, &is_there)
					 : gt_fail(pass->err,
						   "its replay ends before the collective");
		if (!is_there)
			break;
		findings->is_older =
			status == 0 && it->source.code == GT_OP_SNAPSHOT && it->source.step;
		if (status < 0 || it->source.code == GT_OP_SNAPSHOT)
			break;
		snprintf(role, sizeof(role), "the index %.24s %s", number.text,
			 it->source.from.type ? "passed through"
			 : it->source.arrival ? "came with"
					      : "came from");
		gt_pass_mention(pass, role, it->source.index, it->source.node);
		result->arrival = it->source.arrival;
		findings->index = it->number;
		if (!it->source.from.type)
			break;
		it->number = it->source.from;
		it->step_limit = it->source.step;
	}
	if (status == 0 && it->is_sent && is_there)
		result->outcome = GT_OUTCOME_FOUND;
	free(it->regions.items);
	return status;
}

void gt_fault_trace_sent_index(const struct gt_replay_plan *plan, struct gt_pass_progress *progress)
{
	struct number_tracing it = {
		.culprit.launch = GT_NEVER, .number = plan->options->part->index, .is_sent = true};

	gt_search_drive(plan, follow_number, &it, progress);
}

void gt_fault_trace_index(const struct gt_replay_plan *plan, struct gt_replay_result *result)
{
	struct gt_pass_setup setup = {.serialize_from = GT_NEVER,
				      .earlier = result,
				      .drive = make_trials,
				      .context = &result->culprit};
	struct gt_pass_progress progress;

	gt_search_pass(plan, &setup, &progress);
	struct index_trial trial = *GT_SEARCH_DATA(struct index_trial, &progress.result);
	enum gt_number_type type = trial.number.type;

	if (progress.result.outcome != GT_OUTCOME_FAULT || !*trial.tensor ||
	    type >= GT_NUMBER_TYPES)
		return;
	result->damaged = trial.range;
	GT_FAULT_FINDINGS(result)->spoiled = trial.facts;
	if (!type) {
		gt_error_set(&result->message, "%s. The kernel runs with zeros in %.400s",
			     result->message.message, trial.tensor);
		return;
	}
	gt_error_set(&result->message,
		     "%s. The index %s makes it fault, which is element %" PRIu64 " of %.400s",
		     result->message.message, gt_number_label(type, trial.number.bytes).text,
		     trial.element, trial.tensor);
	setup.drive = follow_number;
	setup.context = &(struct number_tracing){result->culprit, .number = trial.number};
	gt_search_pass(plan, &setup, &progress);
	memcpy(result->mentions, progress.result.mentions, sizeof(result->mentions));
	result->arrival = progress.result.arrival;
	GT_FAULT_FINDINGS(result)->index = GT_FAULT_FINDINGS(&progress.result)->index;
	if (result->arrival && !plan->options->part)
		gt_error_set(&result->message,
			     "%s. A collective brought it; --find-fault on the whole job follows "
			     "it further",
			     result->message.message);
	if (GT_FAULT_FINDINGS(&progress.result)->is_older)
		gt_error_set(&result->message, "%s. That number is older than the recording",
			     result->message.message);
}
