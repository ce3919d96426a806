/* Goes back from a read-back that depends on the filling to the launch that brought it in.
 *
 * Two journals are made, one with each filling, by scans that take the pattern for zeros. So memory
 * that is still unwritten, or a mere copy of it, is the same in both, and only what was computed
 * from it differs. The launch that makes such an output from equal inputs has read it. */
#include "base/order.h"
#include "replay/checkpoint.h"
#include "replay/searches/unwritten.h"

#include <inttypes.h>
#include <stdlib.h>

#define ORIGIN_LIMIT 4
#define TRIAL_LIMIT 4
#define CONFIRMATIONS 5
#define COUNT_DISTANCE 8 /* Read-backs. */
#define WIDEST_ENTRY 64

struct unwritten_journals {
	struct gt_journal zeros, pattern;
	uint64_t place; /* Of the read-back. */
	enum gt_dependence dependence;
	const struct gt_contents *got;
	bool is_noise;
	bool by_nans;
	struct gt_data_slice slice;
};

struct journal_filling {
	struct gt_filling filling;
	uint64_t last_index;
	size_t further; /* Read-backs after that one. */
	bool has_passed;
};

/* The part of a region that still holds the pattern. */
struct unwritten_part {
	struct gt_region region;
	uint64_t first, bytes;
	bool is_input; /* Of the operator. */
};

/* A round that ends at one kernel, or one read-back. */
struct unwritten_probe {
	struct gt_filling filling;
	struct gt_position position;
	uint64_t readback; /* Its place, or GT_NEVER. */
	struct gt_region_list regions;
	GT_ARRAY(struct unwritten_part) parts;
	size_t chosen;
	size_t step; /* Of the kernel in a journal with the pattern, or 0 if there is none. */
	bool runs;   /* The kernel, after which `result` is what the output holds. */
	bool scrubs; /* The chosen part gets zeros before that. */
	bool is_frameworks;
	struct gt_region output; /* If it is empty, the parts are listed again instead. */
	struct gt_contents result;
	struct gt_tensor tensor; /* Of the chosen part. */
};

static int end_after_last(struct gt_pass *pass, const struct gt_op *op)
{
	struct journal_filling *it = pass->inspection;

	if (op->code == GT_OP_READBACK) {
		it->has_passed |= gt_pass_place(pass) == it->last_index;
		pass->ended |= it->has_passed && !it->further--;
	}
	return gt_unwritten_fill(pass, op);
}

/* Texts of one tape are equal only if they are the same. */
static uint64_t line_of(struct gt_pass *pass, const struct gt_op *op)
{
	(void)pass;
	return op->code == GT_OP_LAUNCH ? (uint64_t)op->launch.python_stack : 0;
}

int gt_unwritten_journal(struct gt_pass *pass, struct gt_journal *journal, bool is_patterned,
			 uint64_t last_index, enum gt_dependence dependence)
{
	/* A list's length may be read back after it. */
	struct journal_filling filling = {{.is_patterned = is_patterned},
					  last_index,
					  .further = dependence == GT_HOLDS_FILLING ? COUNT_DISTANCE
										    : 0};
	struct gt_journal_hooks hooks = {.after = end_after_last,
					 .context = &filling,
					 .mark = line_of,
					 .hashes_only = dependence != GT_DIFFERS_IN_NANS};

	pass->scans.masked = gt_unwritten_pattern(pass);
	return gt_journal_round(pass, journal, &hooks);
}

static bool differ(bool by_nans, const struct gt_contents *a, const struct gt_contents *b)
{
	return by_nans ? gt_contents_differ_in_nans(a, b) : a->hash != b->hash;
}

/* Makes both, and sees whether the read-back is what it was with each filling. */
static int make_journals(struct gt_pass *pass, struct unwritten_journals *it)
{
	struct gt_journal *journals[] = {&it->zeros, &it->pattern};
	bool by_nans = it->dependence == GT_DIFFERS_IN_NANS;

	for (int i = 0; !it->is_noise && i < 2; i++) {
		GT_TRY(gt_unwritten_journal(pass, journals[i], i, it->place, it->dependence));
		size_t step = gt_journal_readback(journals[i], it->place);
		const struct gt_contents *again =
			step == GT_NO_STEP
				? NULL
				: gt_use_contents(journals[i], gt_step_use(journals[i], step, 0),
						  false);

		it->is_noise = !again || (by_nans && i ? !differ(true, again, &it->got[0])
						       : differ(by_nans, again, &it->got[i]));
	}
	return 0;
}

/* Where no experiment has proven a cause, noise may have followed the filling by chance. */
static int confirm(struct gt_pass *pass, struct unwritten_journals *it)
{
	struct unwritten_journals more = {.place = it->place, it->dependence, it->got};
	int status = 0;

	for (int i = 0; status == 0 && !more.is_noise && i < CONFIRMATIONS; i++)
		status = make_journals(pass, &more);
	it->is_noise = more.is_noise;
	gt_journal_finish(&more.zeros);
	gt_journal_finish(&more.pattern);
	return status;
}

static bool is_bad(const void *context, size_t step, size_t index, bool after)
{
	const struct unwritten_journals *it = context;
	const struct gt_use *use = gt_step_use(&it->pattern, step, index);
	const struct gt_use *twin = gt_journal_twin(&it->pattern, step, index, &it->zeros);

	return twin && differ(it->by_nans, gt_use_contents(&it->pattern, use, after),
			      gt_use_contents(&it->zeros, twin, after));
}

/* The first launch of the same kernel from the same line that did the same, if only in vain. */
static size_t first_alike(const struct unwritten_journals *it, struct gt_slice_step origin)
{
	const struct gt_journal_step *steps = it->pattern.steps.items, *last = &steps[origin.step];

	for (size_t i = 0; i < origin.step; i++) {
		bool is_alike = steps[i].code == GT_OP_LAUNCH && steps[i].kernel == last->kernel &&
				steps[i].marks == last->marks &&
				steps[i].use_count == last->use_count &&
				is_bad(it, i, origin.use, true);

		for (size_t use = 0; is_alike && use < steps[i].use_count; use++)
			is_alike = !is_bad(it, i, use, false);
		if (is_alike)
			return i;
	}
	return origin.step;
}

/* A written number may hold the pattern by chance, but hardly twice in a row. */
static bool is_unwritten(const uint16_t *halves, size_t at, size_t count, size_t width,
			 uint16_t pattern)
{
	return halves[at] == pattern &&
	       (width == 2 || count == 1 || (at && halves[at - 1] == pattern) ||
		(at + 1 < count && halves[at + 1] == pattern));
}

static int measure(struct gt_pass *pass, struct unwritten_part *part, bool scrubs)
{
	const struct gt_region *region = &part->region;
	uint16_t *halves = (uint16_t *)pass->scratch, pattern = gt_unwritten_pattern(pass);

	part->bytes = 0;
	for (uint64_t done = region->address % 2; done + 1 < region->size; done += GT_BLOB_LIMIT) {
		size_t count = GT_MIN(region->size - done, GT_BLOB_LIMIT) / 2;

		GT_TRY(gt_pass_read_range(pass, region->address + done, halves, 2 * count));
		for (size_t at = 0; at < count; at++) {
			if (!is_unwritten(halves, at, count, gt_number_formats[region->type].width,
					  pattern))
				continue;
			part->first = part->bytes ? part->first : done + 2 * at;
			part->bytes += 2;
		}
		if (scrubs) {
			gt_contents_mask(halves, 2 * count, pattern);
			GT_TRY(gt_pass_write_range(pass, region->address + done, halves,
						   2 * count));
		}
	}
	return 0;
}

/* Then those that are partly written, which no new output is, and last the largest. */
static int likeliest_first(const void *left, const void *right)
{
	const struct unwritten_part *a = left, *b = right;

	return gt_compare(b->is_input, a->is_input)
		       ?: gt_compare(a->bytes == a->region.size, b->bytes == b->region.size)
				  ?: gt_compare_unsigned(a->region.size, b->region.size);
}

static int list_parts(struct gt_pass *pass, struct unwritten_probe *probe, const struct gt_op *op)
{
	const struct gt_launch_tensor *inputs = NULL;
	size_t input_count = op->code == GT_OP_LAUNCH ? gt_launch_tensors(op->tail, &inputs) : 0;

	probe->parts.count = 0;
	GT_TRY(gt_regions_follow(pass, &probe->regions));
	for (size_t i = 0; i < probe->regions.count; i++) {
		struct unwritten_part part = {.region = probe->regions.items[i].region};

		GT_TRY(measure(pass, &part, false));
		for (size_t k = 0; k < input_count; k++)
			part.is_input |= inputs[k].address - part.region.address < part.region.size;
		if (!part.bytes)
			continue;
		if (!gt_array_push(&probe->parts))
			return gt_fail_memory(pass->err);
		probe->parts.items[probe->parts.count - 1] = part;
	}
	gt_array_sort(&probe->parts, likeliest_first);
	return 0;
}

static bool is_probed(const struct gt_pass *pass, const struct gt_op *op)
{
	const struct unwritten_probe *probe = pass->inspection;

	if (probe->readback != GT_NEVER)
		return op->code == GT_OP_READBACK && gt_pass_place(pass) == probe->readback;
	return op->code == GT_OP_LAUNCH && pass->walk.launch == probe->position.launch &&
	       pass->node == probe->position.node;
}

static int before_probed(struct gt_pass *pass, const struct gt_op *op)
{
	struct unwritten_probe *probe = pass->inspection;

	GT_TRY(gt_regions_of(pass, op, &probe->regions));
	if (!is_probed(pass, op))
		return 0;
	GT_TRY(list_parts(pass, probe, op));
	probe->is_frameworks =
		op->code == GT_OP_LAUNCH &&
		(gt_starts_with(op->launch.operator_name, "aten::") ||
		 gt_starts_with(gt_walk_kernel(&pass->walk, op)->op.kernel.name, "cupy_"));
	pass->ended = !probe->runs || probe->chosen >= probe->parts.count;
	if (probe->chosen >= probe->parts.count)
		return 0;
	struct unwritten_part part = probe->parts.items[probe->chosen];

	probe->tensor =
		gt_tensor_at(&pass->walk, (struct gt_range){part.region.address, part.region.size});
	return probe->scrubs ? measure(pass, &part, true) : 0;
}

static int after_probed(struct gt_pass *pass, const struct gt_op *op)
{
	struct unwritten_probe *probe = pass->inspection;

	if (!is_probed(pass, op))
		return gt_unwritten_fill(pass, op);
	pass->ended = true;
	if (!probe->output.size)
		return list_parts(pass, probe, op);
	pass->scans.masked = gt_unwritten_pattern(pass);
	return gt_scan_now(pass, &probe->output, 1, &probe->result);
}

static int run_probe(struct gt_pass *pass, struct unwritten_probe *probe)
{
	static const struct gt_inspector inspector = {before_probed, after_probed,
						      .in_order = true};

	probe->filling = (struct gt_filling){.is_patterned = true};
	probe->parts.count = 0;
	return gt_checkpoint_round(pass, probe->step, probe->step, &inspector, probe);
}

static void finish_probe(struct unwritten_probe *probe)
{
	free(probe->regions.items);
	free(probe->parts.items);
}

/* The message is `lead`, and then the memory. */
static void blame(struct gt_pass *pass, const struct unwritten_probe *probe, const char *lead)
{
	const struct unwritten_part *part =
		probe->chosen < probe->parts.count ? &probe->parts.items[probe->chosen] : NULL;
	const struct gt_tensor *tensor = &probe->tensor;
	struct gt_buffer text = {0};

	if (gt_unwritten_fills_views(pass) &&
	    !(part && gt_unwritten_is_like_pool(&probe->filling, part->bytes, tensor->used)))
		return;
	gt_buffer_printf(&text, "%s memory that %s", lead,
			 gt_unwritten_fills_views(pass)
				 ? "only an earlier, released sub-buffer wrote"
				 : "nothing wrote");
	if (part) {
		gt_buffer_printf(&text, ": %" PRIu64 " bytes, from offset %" PRIu64 ", of ",
				 part->bytes, part->region.address + part->first - tensor->address);
		gt_tensor_describe(&text, tensor);
		GT_UNWRITTEN_FINDINGS(&pass->progress->result)->tensor = gt_tensor_facts_of(tensor);
	}
	gt_pass_blame_at(pass, &probe->position,
			 part ? (struct gt_range){tensor->address, tensor->used}
			      : (struct gt_range){0},
			 "%s", gt_buffer_string(&text));
	gt_buffer_finish(&text);
}

/* Chooses the part with which in zeros the kernel gives what it gave in the round of zeros, or,
 * should its results vary anyway, fewer NaNs. Or else it is the likeliest of several. It leaves no
 * part where the only one makes no difference. */
static int choose_part(struct gt_pass *pass, const struct unwritten_journals *it,
		       struct unwritten_probe *probe, const struct gt_contents *sound)
{
	uint64_t nans = 0;

	probe->runs = true;
	if (!it->by_nans && gt_number_is_float(probe->output.type)) {
		GT_TRY(run_probe(pass, probe));
		nans = probe->result.nans;
	}
	probe->scrubs = true;
	for (probe->chosen = 0; probe->chosen < TRIAL_LIMIT; probe->chosen++) {
		GT_TRY(run_probe(pass, probe));
		if (!probe->parts.count || !differ(it->by_nans, &probe->result, sound) ||
		    (nans && !probe->result.nans))
			return 0;
		if (probe->chosen + 1 == probe->parts.count)
			break;
	}
	if (probe->parts.count == 1) {
		probe->parts.count = 0;
		return 0;
	}
	probe->runs = probe->scrubs = false;
	probe->chosen = 0;
	return run_probe(pass, probe);
}

/* Returns whether the kernel's output follows the chosen part once more, in both ways. */
static int repeats(struct gt_pass *pass, struct unwritten_probe *probe,
		   const struct gt_contents *spoiled)
{
	uint64_t sound = probe->result.hash;

	for (int scrubs = 0; scrubs < 2; scrubs++) {
		probe->scrubs = scrubs;
		GT_TRY(run_probe(pass, probe));
		if (probe->result.hash != (scrubs ? sound : spoiled->hash))
			return false;
	}
	return true;
}

static int try_origin(struct gt_pass *pass, struct unwritten_journals *it,
		      struct gt_slice_step origin)
{
	size_t step = first_alike(it, origin);
	const struct gt_use *output = gt_step_use(&it->pattern, step, origin.use);
	const struct gt_use *twin = gt_journal_twin(&it->pattern, step, origin.use, &it->zeros);
	struct unwritten_probe probe = {.position = it->pattern.steps.items[step].position,
					.readback = GT_NEVER,
					.step = step,
					.output = output->region};
	const struct gt_contents *spoiled = gt_use_contents(&it->pattern, output, true);
	int status =
		twin ? choose_part(pass, it, &probe, gt_use_contents(&it->zeros, twin, true)) : 0;

	/* Noise overflows before it makes a NaN. */
	if (status == 0 && probe.parts.count) {
		status = !probe.scrubs ? false
			 : it->by_nans ? spoiled->nans > probe.result.nans
				       : repeats(pass, &probe, spoiled);
		status = status ? GT_MIN(status, 0) : confirm(pass, it);
	}
	if (status == 0 && probe.parts.count && !it->is_noise)
		blame(pass, &probe, "a kernel's result depends on");
	finish_probe(&probe);
	return status;
}

static bool is_found(const struct gt_pass *pass)
{
	return pass->progress->result.outcome == GT_OUTCOME_FOUND;
}

static int try_origins(struct gt_pass *pass, struct unwritten_journals *it, size_t readback)
{
	if (!gt_journal_trace(&it->pattern, readback, is_bad, it, &it->slice))
		return gt_fail_memory(pass->err);
	for (size_t i = 0, tried = 0;
	     !is_found(pass) && !it->is_noise && tried < ORIGIN_LIMIT && i < it->slice.count; i++) {
		struct gt_slice_step member = it->slice.items[i];

		if (!member.is_origin || it->pattern.steps.items[member.step].code != GT_OP_LAUNCH)
			continue;
		tried++;
		GT_TRY(try_origin(pass, it, member));
	}
	return 0;
}

/* From the first step that left a condition's value different. */
static int try_setter(struct gt_pass *pass, struct unwritten_journals *it, size_t condition)
{
	const struct gt_region *value = &gt_step_use(&it->pattern, condition, 0)->region;

	for (size_t step = 0; step < condition; step++) {
		for (size_t use = 0; use < it->pattern.steps.items[step].use_count; use++) {
			if (!gt_regions_overlap(&gt_step_use(&it->pattern, step, use)->region,
						value) ||
			    !is_bad(it, step, use, true))
				continue;
			GT_TRY(try_origins(pass, it, step));
			return is_found(pass) || it->pattern.steps.items[step].code != GT_OP_LAUNCH
				       ? 0
				       : try_origin(pass, it,
						    (struct gt_slice_step){step, use, true});
		}
	}
	return 0;
}

/* The filling may have changed which kernels ran, and none of their inputs. */
static int try_conditions(struct gt_pass *pass, struct unwritten_journals *it, size_t readback)
{
	for (size_t step = 0; step < readback; step++)
		if (it->pattern.steps.items[step].code == GT_OP_CONDITION &&
		    is_bad(it, step, 0, false))
			return try_setter(pass, it, step);
	return 0;
}

/* Libraries take PyTorch's memory as raw bytes, and read back more of it than they use. CuPy's
 * is an array that one of its own functions made, other than those that only make arrays. */
static bool is_workspace(const struct gt_tensor *tensor)
{
	for (const char *at = tensor->stack;
	     tensor->flags & GT_TENSOR_OF_ONE_THREAD && (at = strstr(at, "/cupy")); at++)
		if (gt_starts_with(at, "/cupyx/") ||
		    (gt_starts_with(at, "/cupy/") && !gt_starts_with(at, "/cupy/_creation/")))
			return true;
	return tensor->flags & GT_TENSOR_WHOLE_POOL &&
	       gt_number_formats[gt_number_type_named(tensor->type)].width == 1;
}

/* Whether a step reads back this number alone. */
static bool reads_back(const struct gt_journal *journal, size_t step, uint64_t number)
{
	const struct gt_use *use = gt_step_use(journal, step, 0);
	struct gt_contents wanted = {0};

	if (use->region.size != 4 && use->region.size != 8)
		return false;
	gt_contents_add(&wanted, GT_UNTYPED, (struct gt_range){0}, 0, &number, use->region.size);
	return wanted.hash == gt_use_contents(journal, use, false)->hash;
}

/* A kernel that fills a list, as a filter does, leaves its end unwritten and tells its length. */
static bool is_counted_list(const struct gt_journal *journal, size_t writer,
			    const struct unwritten_probe *probe)
{
	const struct unwritten_part *part = probe->parts.items;

	if (!probe->parts.count || part->first + part->bytes != part->region.size)
		return false;
	uint64_t least = gt_number_formats[part->region.type].width;

	for (size_t step = writer, seen = 0; step < journal->steps.count && seen < COUNT_DISTANCE;
	     step++) {
		if (journal->steps.items[step].code != GT_OP_READBACK)
			continue;
		seen++;
		for (uint64_t width = least; width <= WIDEST_ENTRY; width += least)
			if (part->first % width == 0 &&
			    reads_back(journal, step, part->first / width))
				return true;
	}
	return false;
}

/* Returns whether a kernel left unwritten what it was to write. It may only have made one part of
 * what is read back. A framework's own write all that they are asked to, but pass a gap on. */
static int leaves_gap(struct gt_pass *pass, struct gt_position position)
{
	struct unwritten_probe probe = {.position = position, .readback = GT_NEVER, .runs = true};
	int status = run_probe(pass, &probe);

	finish_probe(&probe);
	return status < 0 ? status : probe.parts.count > probe.is_frameworks;
}

static int blame_last_writer(struct gt_pass *pass, const struct gt_journal *journal,
			     size_t readback)
{
	size_t writer =
		gt_journal_source(journal, readback, gt_step_use(journal, readback, 0)->region);

	if (writer == GT_NO_STEP || journal->steps.items[writer].code != GT_OP_LAUNCH)
		return 0;
	struct unwritten_probe probe = {.position = journal->steps.items[writer].position,
					.readback = journal->steps.items[readback].place};
	int status = run_probe(pass, &probe);

	if (status == 0 && !is_workspace(&probe.tensor) &&
	    !is_counted_list(journal, writer, &probe) &&
	    (!probe.parts.count || (status = leaves_gap(pass, probe.position)) > 0))
		blame(pass, &probe, "the program read back a kernel's result that still holds");
	finish_probe(&probe);
	return GT_MIN(status, 0);
}

static int trace(struct gt_pass *pass, struct unwritten_journals *it)
{
	if (it->dependence == GT_HOLDS_FILLING) {
		GT_TRY(gt_unwritten_journal(pass, &it->zeros, false, it->place, it->dependence));
		return blame_last_writer(pass, &it->zeros,
					 gt_journal_readback(&it->zeros, it->place));
	}
	GT_TRY(make_journals(pass, it));
	if (it->is_noise)
		return 1;
	size_t readback = gt_journal_readback(&it->pattern, it->place);

	GT_TRY(try_origins(pass, it, readback));
	if (it->by_nans && !is_found(pass)) {
		it->by_nans = false;
		GT_TRY(try_origins(pass, it, readback));
	}
	if (!is_found(pass) && !it->is_noise)
		GT_TRY(try_conditions(pass, it, readback));
	if (!is_found(pass) && !it->is_noise)
		GT_TRY(confirm(pass, it));
	if (it->is_noise)
		return 1;
	if (!is_found(pass))
		gt_pass_blame_at(pass, NULL, (struct gt_range){0},
				 "a read-back depends on memory that nothing wrote, but the launch "
				 "that read it could not be told");
	gt_journal_mention(pass, &it->pattern, "the program got it in", readback);
	return 0;
}

int gt_unwritten_trace(struct gt_pass *pass, uint64_t index, enum gt_dependence dependence,
		       const struct gt_contents *got)
{
	struct unwritten_journals it = {
		.place = index, dependence, got, .by_nans = dependence == GT_DIFFERS_IN_NANS};
	struct gt_checkpoint checkpoint = {0};

	/* The filling may decide a condition. */
	pass->checkpoint = pass->plan->needs.has_conditions ? NULL : &checkpoint;
	int status = trace(pass, &it);

	pass->checkpoint = NULL;
	gt_checkpoint_finish(&checkpoint);
	gt_journal_finish(&it.zeros);
	gt_journal_finish(&it.pattern);
	free(it.slice.items);
	return status;
}

int gt_unwritten_blame_failure(struct gt_pass *pass, struct gt_position position)
{
	struct unwritten_probe probe = {.position = position, .readback = GT_NEVER};
	int status = run_probe(pass, &probe);

	if (status == 0)
		blame(pass, &probe, "whether a kernel faults or hangs depends on");
	finish_probe(&probe);
	return status;
}
