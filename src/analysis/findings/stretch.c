/* Chooses the part of a process that is examined: its last steps, after the warm-up. */
#include "analysis/findings/stretch.h"

#include "analysis/step_statistics.h"

#define WANTED_KERNELS GT_SIZE_OR_FUZZING(1 << 16, 1 << 6)
#define WANTED_STEPS 4
#define NODE_LIMIT GT_SIZE_OR_FUZZING(1 << 19, 1 << 8)
/* The processes share these, but each gets some. */
#define STEPS_IN_ALL 100000
#define FEWEST_STEPS_EACH 100
/* Guessing steps takes several passes over all the work. */
#define MOST_KERNELS_TO_GUESS (1 << 20)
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

/* The warm-up is the first step, and all up to the last slow one in the first third. PyTorch's
 * profiler has had its own, and a user who selects steps has left it out. */
static size_t count_warm_up(const struct gt_stretch *stretch, const struct gt_step *first,
			    double *lengths, size_t count)
{
	const char *marker = gt_catalog_text(stretch->report->catalog, first->name).bytes;
	size_t warm_up = 1;

	if (count < 2 || first->index || gt_starts_with(marker, "ProfilerStep#"))
		return 0;
	double usual =
		gt_low_median(memcpy(lengths + count, lengths, count * sizeof(*lengths)), count);

	for (size_t i = 1; i < count / 3; i++)
		if (lengths[i] > GT_UNUSUAL_STEP * usual)
			warm_up = i + 1;
	return warm_up;
}

/* A checkpoint or an evaluation may come too seldom to be in the steps that are examined. */
static void weigh_others(struct gt_stretch *stretch, const struct gt_step *steps,
			 const double *lengths, size_t others, size_t count)
{
	double sums[2] = {0};
	size_t slowest = 0;

	for (size_t i = 0; i < count; i++) {
		sums[i >= others] += lengths[i];
		slowest = i < others && lengths[i] > lengths[slowest] ? i : slowest;
	}
	/* A few of them say little of the mean. */
	if (2 * others >= count && sums[1] > 0)
		stretch->others_longer =
			sums[0] / (double)others / (sums[1] / (double)(count - others)) - 1;
	stretch->slowest_other = steps[slowest].index;
}

/* How many of these steps come before those that are examined. */
static size_t count_left_out(struct gt_stretch *stretch, const struct gt_step *steps, size_t count,
			     size_t wanted)
{
	double *lengths = calloc(2 * count, sizeof(*lengths));

	stretch->report->catalog->failed |= !lengths;
	if (!lengths)
		return 0;
	/* Each with the pause before it, in which its input may be loaded. */
	for (size_t i = 0; i < count; i++)
		lengths[i] = (double)(steps[i].to - (i ? steps[i - 1].to : steps->from));
	size_t steady = count_warm_up(stretch, steps, lengths, count);
	size_t first = count - GT_MIN(count - steady, wanted);

	/* What comes every few steps counts in proportion only over whole periods. */
	if (!stretch->report->is_cut)
		first += (count - first) % gt_period_of_slow_steps(lengths + first, count - first,
								   2, lengths + count);
	weigh_others(stretch, steps + steady, lengths + steady, first - steady, count - steady);
	free(lengths);
	return first;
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
	size_t wanted = (size_t)GT_MAX(WANTED_KERNELS / (kernels / own.found + 1), WANTED_STEPS);
	size_t first = begin + count_left_out(stretch, steps + begin, end - begin, wanted);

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
	stretch->frames.count = 0;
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
	gt_map_finish(&stretch->fixes_by_frame);
	gt_map_finish(&stretch->launchers);
	free(stretch->signs.items);
	free(stretch->edges.items);
	free(stretch->nodes.items);
	free(stretch->order.items);
	free(stretch->samples.items);
	free(stretch->frames.items);
	free(stretch->copies.items);
	free(stretch->last_on_lane.items);
	free(stretch);
}
