/* Runs the graph again with a fix, in the host's order. A node's lead is how much earlier it then
 * ends than it did: the least, over what it depends on, of that one's lead and its slack. So time
 * that was hidden gains nothing, and a gain stops where another path becomes the critical one. */
#include "analysis/findings/stretch.h"

/* A kind that takes less of the time than this is not tried. */
#define LEAST_SHARE 0.01
/* Of the host's time between launches on CUDA, what CUPTI adds, and operators to that. */
#define CUPTI_SHARE 0.15
#define OPERATORS_SHARE 0.13
/* Up to this much of the time from a launch to its work is the call, which is slowed too. */
#define LAUNCH_CALL_NS 12000
#define NODE_GAP_NS 150

struct rerun {
	const struct gt_stretch *stretch;
	unsigned fixes;
	double tracer; /* The share of the host's time that goes with the tracer. */
	double *leads; /* By node. */
	double host;   /* The host's lead at the cursor. */
	int64_t cursor;
	int64_t removed_until;
	double gpu_done; /* After the stretch's start, as are the edges' new times. */
};

static double removed_before(const struct rerun *run, int64_t time)
{
	int64_t until = GT_MIN(time, run->removed_until);

	return until > run->cursor ? (double)(until - run->cursor) : 0;
}

static double lead_through(const struct rerun *run, struct gt_dependency dependency)
{
	return run->leads[dependency.node] + dependency.slack;
}

/* The nodes of a graph follow each other more closely than launches on a stream do. */
static double gap_saved(const struct gt_path_node *before, const struct gt_path_node *work)
{
	return GT_MAX(
		GT_MIN((double)work->start - (double)before->end, GT_WORK_GAP_NS) - NODE_GAP_NS, 0);
}

static void run_work(struct rerun *run, uint32_t index)
{
	const struct gt_stretch *stretch = run->stretch;
	const struct gt_path_node *work = &stretch->nodes.items[index];
	double length = (double)(work->end - work->start);
	double stream = lead_through(run, work->before), other = lead_through(run, work->other);

	if (work->gap_fixes & run->fixes && work->before.node)
		stream += gap_saved(&stretch->nodes.items[work->before.node], work);
	if (work->held_by)
		run->host = GT_MAX(run->host, run->leads[work->held_by]);
	double call = GT_MIN(GT_MAX((double)work->start - (double)work->at, 0), LAUNCH_CALL_NS);
	double lead =
		GT_MIN(run->host + work->host_slack + run->tracer * call, GT_MIN(stream, other));

	if (isinf(lead))
		lead = 0;
	if (work->fixes & run->fixes)
		lead += length;
	else if (work->speeds & run->fixes)
		lead += work->saved;
	else if (run->fixes == GT_FIX(THROTTLING) && work->is_kernel && !work->fixes)
		lead += length * stretch->clock_lost;
	run->leads[index] = lead;
	run->gpu_done = GT_MAX(run->gpu_done, (double)(work->end - stretch->bounds.from) - lead);
}

static void run_node(struct rerun *run, uint32_t index)
{
	const struct gt_path_node *node = &run->stretch->nodes.items[index];

	if (node->type == GT_NODE_IS_WORK) {
		run_work(run, index);
	} else if (node->fixes & run->fixes) {
		run->removed_until = GT_MAX(run->removed_until, node->end);
	} else if (node->type == GT_NODE_IS_WAIT) {
		run->host = GT_MIN(run->host + node->host_slack, lead_through(run, node->before));
		run->cursor = GT_MAX(run->cursor, node->end);
	}
}

/* Fills `times` with when the host and the GPU would both have finished each step. */
static void rerun(const struct gt_stretch *stretch, unsigned fixes, double tracer, double *leads,
		  double *times)
{
	struct rerun run = {stretch,
			    fixes,
			    tracer,
			    leads,
			    .cursor = -GT_TIME_LIMIT,
			    .removed_until = -GT_TIME_LIMIT,
			    .gpu_done = -INFINITY};
	const int64_t *edges = stretch->edges.items;
	size_t edge = 0;

	leads[0] = INFINITY;
	for (size_t i = 0; i < stretch->order.count; i++) {
		const struct gt_path_node *node = &stretch->nodes.items[stretch->order.items[i]];
		double gap = node->gap_fixes & fixes ? node->gap
			     : node->has_launch	     ? tracer * node->gap
						     : 0;

		for (; edge < stretch->edges.count && edges[edge] <= node->at; edge++) {
			double host = (double)(edges[edge] - edges[0]) - run.host -
				      removed_before(&run, edges[edge]) -
				      GT_MAX(gap - (double)(node->at - edges[edge]), 0);

			/* Without its calls, the host is taken to keep up. */
			times[edge] = stretch->knows_launches || isinf(run.gpu_done)
					      ? GT_MAX(host, run.gpu_done)
					      : run.gpu_done;
		}
		run.host += removed_before(&run, node->at) + gap;
		run.cursor = GT_MAX(run.cursor, node->at);
		run_node(&run, stretch->order.items[i]);
	}
}

/* The mean of the steps' differences, with the largest cut down to the next: what happened in only
 * one step says nothing of the others. Without steps it is their sum. */
static double per_step(const struct gt_stretch *stretch, const double *times, const double *less)
{
	size_t steps = stretch->edges.count - 1;
	double sum = 0, largest = -INFINITY, second = -INFINITY;

	for (size_t i = 0; i < steps; i++) {
		double one = times[i + 1] - times[i] - (less ? less[i + 1] - less[i] : 0);

		sum += one;
		second = GT_MAX(second, GT_MIN(largest, one));
		largest = GT_MAX(largest, one);
	}
	return (steps > (less ? 1 : 2) ? sum - largest + second : sum) /
	       (stretch->has_steps ? (double)steps : 1);
}

/* Only our own tracer, which alone records a boot id, has a known cost. */
static double tracer_share(const struct gt_stretch *stretch)
{
	if (!stretch->report->catalog->processes.items[stretch->process - 1].boot_id ||
	    !stretch->has_cuda)
		return 0;
	return 1 - (stretch->is_sampled ? 1 : 1 - CUPTI_SHARE) *
			   (stretch->has_operators ? 1 - OPERATORS_SHARE : 1);
}

/* It uses up `less`. */
static double median_gain(const struct gt_stretch *stretch, const double *times, double *less)
{
	size_t steps = stretch->edges.count - 1;

	for (size_t i = 0; i < steps; i++)
		less[i] = times[i + 1] - times[i] - (less[i + 1] - less[i]);
	return gt_low_median(less, steps) * (stretch->has_steps ? 1 : (double)steps);
}

/* For how long in a step work ran that is not communication. The nodes have it in order of start.
 */
static double busy_time(const struct gt_stretch *stretch)
{
	int64_t until = INT64_MIN;
	double busy = 0;

	for (size_t i = 1; i < stretch->nodes.count; i++) {
		const struct gt_path_node *work = &stretch->nodes.items[i];

		if (work->type != GT_NODE_IS_WORK || work->fixes & GT_FIX(COMMUNICATION) ||
		    work->at < stretch->bounds.from || work->at >= stretch->bounds.to ||
		    work->end <= until)
			continue;
		busy += (double)(work->end - GT_MAX(until, work->start));
		until = work->end;
	}
	return busy / (stretch->has_steps ? (double)(stretch->edges.count - 1) : 1);
}

void gt_what_if(struct gt_stretch *stretch, struct gt_process_flaws *flaws)
{
	const unsigned exposers = GT_FIX(SYNC) | GT_FIX(LAUNCHES);
	size_t edges = stretch->edges.count;
	double *leads = calloc(stretch->nodes.count + 3 * edges, sizeof(*leads));

	if (!leads) {
		stretch->report->catalog->failed = true;
		return;
	}
	double tracer = tracer_share(stretch);
	double *untraced = leads + stretch->nodes.count, *fixed = untraced + edges;
	double *unpaused = fixed + edges;

	rerun(stretch, 0, tracer, leads, untraced);
	rerun(stretch, GT_PAUSES, tracer, leads, unpaused);
	flaws->step_ns = per_step(stretch, untraced, NULL);
	for (unsigned kind = 0; kind < GT_FINDING_KINDS; kind++) {
		struct gt_flaw_total *flaw = &flaws->of[kind];

		if (!flaw->count ||
		    (flaw->total_ns < LEAST_SHARE * (untraced[edges - 1] - untraced[0]) &&
		     kind != GT_FINDING_COPY))
			continue;
		rerun(stretch, 1u << kind, tracer, leads, fixed);
		flaw->gain_ns =
			GT_MIN(GT_MAX(per_step(stretch, untraced, fixed), 0), flaws->step_ns);
		flaw->median_gain_ns = median_gain(stretch, untraced, fixed);
		if (!(1u << kind & exposers))
			continue;
		rerun(stretch, GT_PAUSES | 1u << kind, tracer, leads, fixed);
		flaw->own_gain_ns = GT_MAX(per_step(stretch, unpaused, fixed), 0);
		flaw->only_exposes = flaw->own_gain_ns < flaw->gain_ns / 2;
	}
	rerun(stretch, GT_PAUSES | exposers | GT_FIX(COMMUNICATION), tracer, leads, fixed);
	flaws->unexplained_ns = GT_MIN(
		GT_MAX(per_step(stretch, fixed, NULL) - busy_time(stretch), 0), flaws->step_ns);
	flaws->of[GT_FINDING_LAUNCHES].total_ns *= 1 - tracer;
	if (tracer > 0) {
		rerun(stretch, 0, 0, leads, fixed);
		flaws->tracer_ns = GT_MAX(per_step(stretch, fixed, untraced), 0);
	}
	free(leads);
}
