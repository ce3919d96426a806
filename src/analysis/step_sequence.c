/* Real steps differ a little (warm-up, tuning, logging), so this looks for no exact period. It
 * looks for an anchor: a kernel that comes once a step. Its occurrences cut the sequence into
 * segments that are mostly the same as the one before, and nearly always as long. A kernel of a
 * repeated layer fails the second test once a step. Where no single kernel will do, a run of
 * several is tried. Where the inputs' shapes vary, libraries choose other kernels in each step, and
 * then it is enough that long segments keep their length. Each try is one pass, in memory that does
 * not grow with the trace. */
#include "analysis/step_sequence.h"

#include "analysis/communication.h"
#include "base/fuzzing.h"

#include <stdlib.h>

#define CANDIDATE_LIMIT (1 << 17)
#define HISTORY GT_SIZE_OR_FUZZING(1 << 19, 1 << 8)
/* Where only a sample of the steps is wanted. More than this are mostly a kernel or two each. */
#define MOST_SAMPLED_STEPS 8192
#define LEAST_REPEATED_SHARE 0.4
/* For an anchor whose segments only keep their length. */
#define FEWEST_SEGMENTS 8
#define SHORTEST_SEGMENT 16

struct anchor_candidate {
	uint64_t token;
	int64_t last;
	int64_t segments;
	int64_t uneven;	  /* Segments of another length than the one before. */
	int64_t repeated; /* Kernels in segments that equal a neighbour. */
	int64_t as_long;  /* Kernels in long segments that are about as long as the one before. */
	int64_t period;
	bool is_loose;	/* Too few of its segments repeat. */
	int64_t length; /* This and the rest are of the latest segment. */
	uint64_t content;
	uint64_t sum_at_last;
	bool was_repeat;
};

struct sequence_plan {
	uint32_t lane;
	int64_t lane_kernels;
	bool lane_computes;
	unsigned context;		/* How many kernels make the anchor's token. */
	struct anchor_candidate anchor; /* Its period is 0 when there is none. */
};

/* A walk along each process's sequence in turn. */
struct sequence_walk {
	struct gt_work_queue *queue;
	struct sequence_plan *plans;
	struct gt_work kernel;
	int status;
	uint32_t process;
	int64_t position;
	uint64_t token;
	uint64_t sum; /* Of the hashes so far: a difference of two is a segment's content. */
};

struct past_kernel {
	int64_t launch;
	gt_name name;
};

struct sequence_cutter {
	struct gt_steps *steps;
	struct past_kernel *history; /* A ring, indexed by position. */
	struct gt_step step;
	int64_t anchors;
	int64_t lead;
	int64_t begins; /* The position of the step's first kernel. */
	int64_t pause;	/* From the last launch of one step to the first of the next. */
};

static void fetch_kernel(struct sequence_walk *walk, struct gt_error *err)
{
	const struct gt_work *kernel = &walk->kernel;

	do
		walk->status = gt_work_next(walk->queue, &walk->kernel, err);
	while (walk->status > 0 &&
	       (kernel->kind != GT_EVENT_KERNEL || kernel->launch_state == GT_LAUNCH_MISSING ||
		kernel->lane != walk->plans[kernel->process].lane));
}

static void start_walk(struct sequence_walk *walk, struct gt_error *err)
{
	gt_work_rewind(walk->queue);
	fetch_kernel(walk, err);
}

static bool next_process(struct sequence_walk *walk)
{
	walk->process = walk->kernel.process;
	walk->position = -1;
	walk->token = walk->sum = 0;
	return walk->status > 0;
}

static bool next_kernel(struct sequence_walk *walk, unsigned context, struct gt_error *err)
{
	if (walk->position >= 0)
		fetch_kernel(walk, err);
	if (walk->status <= 0 || walk->kernel.process != walk->process)
		return false;
	uint64_t hash = (walk->kernel.name + UINT64_C(1)) * 0x9e3779b97f4a7c15u;

	hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93u;
	hash ^= hash >> 32;
	walk->position++;
	walk->sum += hash;
	walk->token = context == 1 ? hash : walk->token << 64 / context ^ hash;
	return true;
}

static void add_segment(struct anchor_candidate *candidate, const struct sequence_walk *walk)
{
	int64_t length = walk->position - candidate->last;
	uint64_t content = walk->sum - candidate->sum_at_last;
	/* Parts of a step are seldom exactly as long as each other. */
	bool keeps_length = length >= SHORTEST_SEGMENT && length == candidate->length &&
			    candidate->segments >= FEWEST_SEGMENTS / 2;
	bool repeats = keeps_length || (candidate->segments && content == candidate->content);

	if (candidate->segments++ && llabs(length - candidate->length) * 8 > candidate->length)
		candidate->uneven++;
	else if (candidate->segments > 1 && length >= SHORTEST_SEGMENT)
		candidate->as_long += length;
	if (repeats) {
		candidate->repeated += candidate->was_repeat ? length : 2 * length;
		candidate->period = length;
	}
	candidate->was_repeat = repeats;
	candidate->length = length;
	candidate->content = content;
}

static bool is_even(const struct anchor_candidate *candidate)
{
	return candidate->period && candidate->uneven <= 2 + candidate->segments / 200;
}

static bool qualifies(struct anchor_candidate *candidate, int64_t kernels)
{
	if (gt_share(candidate->repeated, kernels) >= LEAST_REPEATED_SHARE)
		return true;
	candidate->is_loose = true;
	candidate->period = candidate->length;
	return is_even(candidate) && candidate->segments >= FEWEST_SEGMENTS &&
	       gt_share(candidate->as_long, kernels) >= LEAST_REPEATED_SHARE;
}

static bool is_better(const struct anchor_candidate *a, const struct anchor_candidate *b)
{
	if (!b->period || is_even(a) != is_even(b))
		return !b->period || is_even(a);
	if (a->is_loose != b->is_loose)
		return b->is_loose;
	/* What comes every tenth step is as even as the step. */
	if (is_even(a) && llabs(a->period - b->period) * 8 > b->period)
		return a->period < b->period;
	if (is_even(a) && a->uneven != b->uneven)
		return a->uneven < b->uneven;
	return a->segments != b->segments && is_even(a) ? a->segments > b->segments
							: a->repeated > b->repeated;
}

static int find_anchor(struct sequence_walk *walk, unsigned context, struct gt_error *err)
{
	GT_ARRAY(struct anchor_candidate) candidates = {0};
	struct gt_map position_by_token = {0};
	struct sequence_plan *plan = &walk->plans[walk->process];
	bool settled = is_even(&plan->anchor), failed = false;
	uint64_t position = 0;

	while (!failed && next_kernel(walk, context, err)) {
		/* Tokens mostly come in the order in which they first came. */
		position = position < candidates.count ? position + 1 : 1;
		if (position > candidates.count ||
		    candidates.items[position - 1].token != walk->token)
			position = gt_map_get(&position_by_token, walk->token, 0);
		struct anchor_candidate *candidate =
			position ? &candidates.items[position - 1] : NULL;

		if (candidate) {
			add_segment(candidate, walk);
		} else if (!settled && candidates.count < CANDIDATE_LIMIT) {
			candidate = gt_array_push(&candidates);
			failed = !candidate ||
				 !gt_map_set(&position_by_token, walk->token, 0, candidates.count);
		}
		if (candidate) {
			candidate->token = walk->token;
			candidate->last = walk->position;
			candidate->sum_at_last = walk->sum;
		}
	}
	for (size_t i = 0; i < candidates.count; i++) {
		struct anchor_candidate *candidate = &candidates.items[i];

		if (qualifies(candidate, walk->position + 1) &&
		    is_better(candidate, &plan->anchor)) {
			plan->anchor = *candidate;
			plan->context = context;
		}
	}
	free(candidates.items);
	gt_map_finish(&position_by_token);
	return failed ? gt_fail_memory(err) : 0;
}

static int find_anchors(struct sequence_walk *walk, struct gt_error *err)
{
	static const unsigned contexts[] = {1, 4, 16};
	bool settled = false;

	for (size_t i = 0; i < GT_COUNT_OF(contexts) && !settled; i++) {
		settled = true;
		for (start_walk(walk, err); next_process(walk);) {
			if (find_anchor(walk, contexts[i], err) < 0)
				return -1;
			settled &= is_even(&walk->plans[walk->process].anchor);
		}
		if (walk->status < 0)
			return -1;
	}
	return 0;
}

/* How far before its anchor a step begins: as far as the first two steps agree. */
static int64_t find_lead(const struct past_kernel *history, int64_t first, int64_t second,
			 int64_t period)
{
	int64_t limit = GT_MIN(GT_MIN(first, HISTORY - 1 - (second - first)),
			       GT_MIN(second - first, period) - 1);
	int64_t lead = 0;

	while (lead < limit && history[(first - lead - 1) % HISTORY].name ==
				       history[(second - lead - 1) % HISTORY].name)
		lead++;
	return lead;
}

/* Ends the step in progress at this occurrence of the anchor, and begins the next. */
static int cut_at_anchor(struct sequence_cutter *cutter, int64_t at, int64_t period,
			 struct gt_error *err)
{
	const struct past_kernel *history = cutter->history;
	struct gt_step *step = &cutter->step;

	if (++cutter->anchors == 1) {
		cutter->begins = at;
		step->from = history[at % HISTORY].launch;
		return 0;
	}
	if (cutter->anchors == 2) {
		cutter->lead = find_lead(history, cutter->begins, at, period);
		if (cutter->lead)
			step->from = history[(cutter->begins - cutter->lead) % HISTORY].launch;
	}
	int64_t begins = at - cutter->lead;

	step->to = history[begins % HISTORY].launch;
	if (step->to <= step->from)
		return 0;
	if (gt_steps_add(cutter->steps, step, err) < 0)
		return -1;
	cutter->begins = begins;
	cutter->pause = GT_MAX(step->to - history[(begins - 1) % HISTORY].launch, 0);
	step->from = step->to;
	return 0;
}

/* Where no more steps are kept, the anchors have counted them already. */
static bool ends_early(struct sequence_walk *walk, struct gt_steps *steps)
{
	if (!steps->most_each || walk->process + 1 < walk->queue->processes.count ||
	    walk->process >= steps->by_process.count)
		return false;
	struct gt_process_steps *own = &steps->by_process.items[walk->process];

	if (own->count < steps->most_each)
		return false;
	own->found = walk->plans[walk->process].anchor.segments + 1;
	steps->most_found = GT_MAX(steps->most_found, own->found);
	walk->status = 0;
	return true;
}

static int cut_process(struct sequence_walk *walk, struct sequence_cutter cutter,
		       struct gt_error *err)
{
	const struct sequence_plan *plan = &walk->plans[walk->process];
	int64_t period = plan->anchor.period, end = 0;

	cutter.step.process = walk->process;
	cutter.steps->period = GT_MAX(cutter.steps->period, period);
	while (next_kernel(walk, GT_MAX(plan->context, 1), err)) {
		int64_t at = walk->position, launch = walk->kernel.launch;

		cutter.history[at % HISTORY] = (struct past_kernel){launch, walk->kernel.name};
		if (period && walk->token == plan->anchor.token &&
		    cut_at_anchor(&cutter, at, period, err) < 0)
			return -1;
		if (GT_UNLIKELY(cutter.steps->over_limit) && ends_early(walk, cutter.steps))
			return 0;
		/* No anchor ends the last step: it gets one period, and the usual pause after it.
		 */
		if (at < cutter.begins + period) {
			end = launch;
			gt_accumulate(&end, cutter.pause);
		} else if (at == cutter.begins + period) {
			end = GT_MIN(end, launch);
		}
	}
	cutter.step.to = GT_MAX(GT_MIN(end, GT_TIME_LIMIT), cutter.step.from + 1);
	return cutter.anchors > 1 ? gt_steps_add(cutter.steps, &cutter.step, err) : 0;
}

static int cut_processes(struct sequence_walk *walk, struct gt_steps *steps, struct gt_error *err)
{
	struct past_kernel *history = calloc(HISTORY, sizeof(*history));
	int status = 0;

	if (!history)
		return gt_fail_memory(err);
	for (start_walk(walk, err); !status && next_process(walk);)
		status = cut_process(
			walk, (struct sequence_cutter){.steps = steps, .history = history}, err);
	free(history);
	return status < 0 || walk->status < 0 ? -1 : 0;
}

/* The busiest, but one that computes comes first: a step's collectives may all have one name. */
static void choose_lanes(struct sequence_plan *plans, const struct gt_work_queue *queue,
			 struct gt_catalog *catalog)
{
	struct gt_map known = {0};

	for (size_t i = 0; i < catalog->processes.count; i++)
		plans[i].lane = UINT32_MAX;
	for (uint32_t i = 0; i < queue->lanes.count; i++) {
		const struct gt_gpu_stream *lane = &queue->lanes.items[i];
		struct sequence_plan *plan = &plans[lane->process];
		bool computes = lane->kernels &&
				!(gt_communication_cached(&known, catalog, lane->first_kernel) &&
				  gt_communication_cached(&known, catalog, lane->last_kernel));

		if (computes == plan->lane_computes ? lane->kernels > plan->lane_kernels : computes)
			*plan = (struct sequence_plan){.lane = i,
						       .lane_kernels = lane->kernels,
						       .lane_computes = computes};
	}
	gt_map_finish(&known);
}

int gt_steps_from_sequence(struct gt_steps *steps, struct gt_work_queue *queue,
			   struct gt_catalog *catalog, struct gt_error *err)
{
	struct sequence_walk walk = {
		.queue = queue,
		.plans = calloc(catalog->processes.count + 1, sizeof(struct sequence_plan))};

	if (!walk.plans)
		return gt_fail_memory(err);
	steps->most_each = GT_MIN(steps->most_each, MOST_SAMPLED_STEPS);
	choose_lanes(walk.plans, queue, catalog);
	int status = find_anchors(&walk, err) < 0 ? -1 : cut_processes(&walk, steps, err);

	free(walk.plans);
	return status;
}
