/* Chooses the part of a process that is examined: its last steps, after the warm-up. */
#include "analysis/findings/stretch.h"

#define WANTED_KERNELS GT_SIZE_OR_FUZZING(1 << 16, 1 << 6)
#define WANTED_STEPS 4
#define NODE_LIMIT GT_SIZE_OR_FUZZING(1 << 19, 1 << 8)
/* The processes share these, but each gets some. */
#define STEPS_IN_ALL 100000
#define FEWEST_STEPS_EACH 100
/* Guessing steps takes several passes over all the work. */
#define MOST_KERNELS_TO_GUESS (1 << 20)
#define SLOW_FACTOR 1.5
/* Without steps, a run is cut into this many parts, of which the first is the warm-up. */
#define PARTS 10

static int64_t count_kernels(const struct gt_work_queue *queue)
{
	int64_t count = 0;

	for (size_t i = 0; i < queue->lanes.count; i++)
		count += queue->lanes.items[i].kernels;
	return count;
}

int gt_stretch_choose_steps(struct gt_stretch *stretch)
{
	struct gt_report *report = stretch->report;
	struct gt_steps *steps = &stretch->own_steps;

	stretch->steps = report->is_cut && !report->selection->typed.time ? &report->steps : steps;
	if (stretch->steps != steps)
		return 0;
	steps->trace_start = report->span.from;
	steps->most_each =
		GT_MAX(STEPS_IN_ALL / report->catalog->processes.count, FEWEST_STEPS_EACH);
	bool has_few_kernels = count_kernels(&report->work) <= MOST_KERNELS_TO_GUESS;

	return gt_steps_find(steps, has_few_kernels ? &report->work : NULL, report->err);
}

static int by_time(const void *left, const void *right)
{
	return gt_compare(*(const int64_t *)left, *(const int64_t *)right);
}

/* With the pause before it, in which its input may be loaded. */
static int64_t length_of(const struct gt_step *steps, size_t index)
{
	return GT_MIN(steps[index].to, GT_TIME_LIMIT) - (index ? steps[index - 1].to : steps->from);
}

/* Leaves the lengths from `first` until `end` in `edges`, the shortest first. */
static const int64_t *sort_lengths(struct gt_stretch *stretch, const struct gt_step *steps,
				   size_t first, size_t end)
{
	stretch->edges.count = 0;
	for (size_t i = first; i < end; i++)
		gt_stretch_push(stretch, &stretch->edges, length_of(steps, i));
	gt_array_sort(&stretch->edges, by_time);
	return stretch->edges.count == end - first ? stretch->edges.items : NULL;
}

static bool is_slow(int64_t length, int64_t usual)
{
	return (double)length > SLOW_FACTOR * (double)usual;
}

/* The warm-up is the first step, and all up to the last slow one in the first third. PyTorch's
 * profiler has had its own, and a user who selects steps has left it out. */
static size_t count_warm_up(struct gt_stretch *stretch, const struct gt_step *steps, size_t count)
{
	const char *marker = gt_catalog_text(stretch->report->catalog, steps->name).bytes;
	size_t warm_up = count > 1 && !steps->index && !gt_starts_with(marker, "ProfilerStep#");
	const int64_t *lengths = warm_up ? sort_lengths(stretch, steps, 0, count) : NULL;

	for (size_t i = 1; lengths && i < count / 3; i++)
		if (is_slow(length_of(steps, i), lengths[(count - 1) / 2]))
			warm_up = i + 1;
	return warm_up;
}

/* How many steps apart the slowest ones are, if that is always the same; or else 1. */
static size_t find_period(struct gt_stretch *stretch, const struct gt_step *steps, size_t first,
			  size_t end)
{
	size_t count = end - first, period = 0, last = 0;
	const int64_t *lengths = count > 2 ? sort_lengths(stretch, steps, first, end) : NULL;

	if (!lengths || !is_slow(lengths[count - 2], lengths[(count - 1) / 2]))
		return 1;
	for (size_t i = first; i < end; i++) {
		if (length_of(steps, i) <=
		    gt_midpoint(lengths[(count - 1) / 2], lengths[count - 2]))
			continue;
		if (period && i + 1 - last != period)
			return 1;
		period = last ? i + 1 - last : 0;
		last = i + 1;
	}
	return period && 2 * period <= count ? period : 1;
}

/* A checkpoint or an evaluation may come too seldom to be in the steps that are examined. */
static void weigh_others(struct gt_stretch *stretch, const struct gt_step *steps, size_t steady,
			 size_t first, size_t end)
{
	double others = 0, examined = 0;
	size_t slowest = steady;

	for (size_t i = steady; i < end; i++) {
		*(i < first ? &others : &examined) += (double)length_of(steps, i);
		slowest =
			i < first && length_of(steps, i) > length_of(steps, slowest) ? i : slowest;
	}
	/* A few of them say little of the mean. */
	if (first - steady >= end - first && examined > 0)
		stretch->others_longer =
			others / (double)(first - steady) / (examined / (double)(end - first)) - 1;
	stretch->slowest_other = steps[slowest].index;
}

static bool is_whole(const struct gt_report *report, const struct gt_step *step)
{
	return !step->unfinished && step->to < GT_TIME_LIMIT &&
	       (!report->is_cut || !report->selection->typed.time ||
		(step->from >= report->cut.bounds.from && step->to <= report->cut.bounds.to));
}

static void choose_edges(struct gt_stretch *stretch, uint32_t process, int64_t kernels)
{
	const struct gt_steps *all = stretch->steps;

	if (process >= all->by_process.count || !all->by_process.items[process].count)
		return;
	struct gt_process_steps own = all->by_process.items[process];
	const struct gt_step *steps = gt_step_at(all, own.first);
	/* No kernel marks the end of a sequence's last step. */
	size_t end = own.count - (all->method == GT_STEPS_BY_KERNELS && own.count > 1 &&
				  steps[own.count - 1].index + 1 == own.found),
	       begin;

	while (end && !is_whole(stretch->report, &steps[end - 1]))
		end--;
	if (!end)
		return;
	for (begin = end - 1; begin && is_whole(stretch->report, &steps[begin - 1]) &&
			      steps[begin - 1].index + 1 == steps[begin].index;)
		begin--;
	size_t steady = begin + count_warm_up(stretch, steps + begin, end - begin);
	size_t wanted = (size_t)GT_MAX(WANTED_KERNELS / (kernels / own.found + 1), WANTED_STEPS);
	size_t first = end - GT_MIN(end - steady, wanted);

	/* What comes every few steps counts in proportion only over whole periods. */
	if (!stretch->report->is_cut)
		first += (end - first) % find_period(stretch, steps, first, end);
	weigh_others(stretch, steps + begin, steady - begin, first - begin, end - begin);
	stretch->edges.count = 0;
	gt_stretch_push(stretch, &stretch->edges,
			first > begin ? steps[first - 1].to : steps[first].from);
	for (size_t i = first; i < end; i++)
		gt_stretch_push(stretch, &stretch->edges, steps[i].to);
}

int gt_stretch_begin(struct gt_stretch *stretch, uint32_t process)
{
	const struct gt_report *report = stretch->report;
	const struct gt_process_links *links = report->work.processes.items;
	int64_t kernels = process < report->work.processes.count
				  ? links[process].linked_kernels + links[process].unlinked_kernels
				  : 0;

	stretch->process = process + 1;
	stretch->edges.count = stretch->nodes.count = stretch->order.count = 0;
	stretch->samples.count = stretch->copies.count = stretch->next_copy = 0;
	stretch->unrecorded = 0;
	stretch->others_longer = 0;
	stretch->trials = (struct gt_trials){.from = -GT_TIME_LIMIT};
	stretch->knows_launches = stretch->has_operators = stretch->is_sampled = false;
	memset(stretch->recent_lanes, 0, sizeof(stretch->recent_lanes));
	gt_map_finish(&stretch->launchers);
	gt_stretch_push(stretch, &stretch->nodes, (struct gt_path_node){0});
	choose_edges(stretch, process, kernels);
	stretch->has_steps = stretch->edges.count > 1;
	stretch->to_skip = stretch->has_steps || report->is_cut ? 0 : kernels - WANTED_KERNELS;
	stretch->bounds = report->is_cut
				  ? gt_cut_stretch(&report->cut, process, report->cut.bounds.from)
				  : report->span;
	if (stretch->has_steps)
		stretch->bounds = (struct gt_time_range){
			stretch->edges.items[0], stretch->edges.items[stretch->edges.count - 1]};
	if (report->catalog->failed)
		return gt_fail_memory(report->err);
	return stretch->to_skip > 0 ? 0 : gt_notes_take(stretch);
}

struct gt_path_node *gt_stretch_add(struct gt_stretch *stretch, enum gt_node_type type, int64_t at)
{
	if (stretch->nodes.count >= NODE_LIMIT) {
		stretch->bounds.to = GT_MIN(stretch->bounds.to, at);
		return NULL;
	}
	struct gt_path_node *node = gt_array_push(&stretch->nodes);

	stretch->report->catalog->failed |= !node;
	if (node) {
		node->type = (uint8_t)type;
		node->at = node->start = node->end = at;
	}
	return node;
}

static void cut_into_parts(struct gt_stretch *stretch)
{
	stretch->edges.count = 0;
	for (size_t i = 1; i < stretch->nodes.count; i++)
		if (stretch->nodes.items[i].is_kernel)
			gt_stretch_push(stretch, &stretch->edges, stretch->nodes.items[i].at + 1);
	size_t kernels = stretch->edges.count;

	gt_array_sort(&stretch->edges, by_time);
	stretch->edges.count =
		kernels < (stretch->report->is_cut ? 2 * PARTS : GT_FEWEST_WITHOUT_STEPS) ? 0
											  : PARTS;
	for (size_t i = 0; i < stretch->edges.count; i++)
		stretch->edges.items[i] = stretch->edges.items[(i + 1) * kernels / PARTS - 1];
}

bool gt_stretch_close(struct gt_stretch *stretch)
{
	if (!stretch->has_steps)
		cut_into_parts(stretch);
	int64_t last_launch = gt_stretch_lacks_gpu(stretch) ? GT_TIME_LIMIT : -GT_TIME_LIMIT;

	for (size_t i = 1; i < stretch->nodes.count; i++)
		if (stretch->nodes.items[i].type == GT_NODE_IS_WORK)
			last_launch = GT_MAX(last_launch, stretch->nodes.items[i].at);
	/* PyTorch's profiler ends with a step in which it only stops. */
	while (stretch->edges.count > 1 &&
	       (stretch->edges.items[stretch->edges.count - 1] > stretch->bounds.to ||
		stretch->edges.items[stretch->edges.count - 2] > last_launch))
		stretch->edges.count--;
	if (stretch->edges.count < 2 || !stretch->launchers.count)
		return false;
	stretch->bounds = (struct gt_time_range){stretch->edges.items[0],
						 stretch->edges.items[stretch->edges.count - 1]};
	return true;
}

void gt_stretch_destroy(struct gt_stretch *stretch)
{
	if (!stretch)
		return;
	gt_steps_finish(&stretch->own_steps);
	gt_sorter_destroy(stretch->notes);
	gt_map_finish(&stretch->lines.by_stacks);
	gt_map_finish(&stretch->fixes_by_stack);
	gt_map_finish(&stretch->launchers);
	free(stretch->signs.items);
	free(stretch->edges.items);
	free(stretch->nodes.items);
	free(stretch->order.items);
	free(stretch->samples.items);
	free(stretch->copies.items);
	free(stretch->last_on_lane.items);
	free(stretch);
}
