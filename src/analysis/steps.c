#include "analysis/steps.h"

#include "analysis/labels.h"
#include "analysis/step_markers.h"
#include "analysis/step_sequence.h"
#include "base/progress.h"

#include <inttypes.h>
#include <stdlib.h>

struct search {
	struct gt_steps *steps;
	struct gt_source *source;

	bool wants_work;
	struct gt_step_markers markers;
	struct gt_work_queue work;
};

/* Steps are compared with those of the same sort: a process's, or one graph's launches. */
struct comparison {
	uint32_t position;
	uint32_t process;
	int64_t sort;
	int64_t wall_ns;
};

static bool in_selected_time(const struct gt_steps *steps, const struct gt_step *step)
{
	if (!steps->selection->typed.time)
		return true;
	return step->to - steps->trace_start > steps->selection->from &&
	       step->from - steps->trace_start < steps->selection->to;
}

int gt_steps_add(struct gt_steps *steps, struct gt_step step, struct gt_error *err)
{
	struct gt_process_steps *own = gt_array_reach(&steps->by_process, step.process);

	if (!own)
		return gt_fail_memory(err);
	step.index = own->found++;
	step.gpu_start = step.earlier_end = GT_UNKNOWN;
	steps->most_found = GT_MAX(steps->most_found, own->found);
	if (!gt_selection_has_step(steps->selection, step.index) || !in_selected_time(steps, &step))
		return 0;
	if (steps->list.count == GT_STEP_LIMIT) {
		steps->over_limit = true;
		return 0;
	}
	if (!own->count++)
		own->first = steps->list.count;
	if (!gt_array_push(&steps->list))
		return gt_fail_memory(err);
	steps->list.items[steps->list.count - 1] = step;
	return 0;
}

struct gt_step *gt_steps_latest(const struct gt_steps *steps, uint32_t process, int64_t time)
{
	if (process >= steps->by_process.count || !steps->by_process.items[process].count)
		return NULL;
	struct gt_step *own = steps->list.items + steps->by_process.items[process].first;
	size_t low = 0, high = steps->by_process.items[process].count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (own[middle].from <= time)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? &own[low - 1] : NULL;
}

static int collect(void *context, const struct gt_event *event, struct gt_error *err)
{
	struct search *search = context;

	if (gt_step_markers_want(&search->markers, event) &&
	    gt_step_markers_add(&search->markers, event, err) < 0)
		return -1;
	if (!search->wants_work)
		return 0;
	search->steps->trace_start = GT_MIN(search->steps->trace_start, event->start);
	search->steps->trace_end = GT_MAX(search->steps->trace_end, gt_event_end(event));
	if (gt_event_is_gpu_work(event) && !(event->flags & GT_EVENT_UNFINISHED))
		return gt_work_add(&search->work, event, false, err);
	if (event->kind == GT_EVENT_CALL && !(event->flags & GT_EVENT_UNFINISHED))
		return gt_work_add_call(&search->work, search->source->catalog, event, err);
	return 0;
}

static int try_landmarks(struct search *search, const struct gt_query *query, struct gt_error *err)
{
	search->markers.catalog = search->source->catalog;
	search->markers.selection = search->steps->selection;
	bool failed = gt_source_read(search->source, query, collect, search, err) < 0 ||
		      gt_step_markers_choose(&search->markers, search->steps, err) < 0;

	gt_step_markers_finish(&search->markers);
	return failed ? -1 : 0;
}

static bool should_try(const struct gt_steps *steps, enum gt_step_method method)
{
	return !steps->most_found &&
	       (!steps->selection->method || steps->selection->method == method);
}

/* To measure, one read of everything serves every method. Otherwise each reads only what it needs,
 * and markers are the cheapest to find in a tape. */
static int find(struct search *search, struct gt_error *err)
{
	struct gt_steps *steps = search->steps;
	struct gt_step_markers *markers = &search->markers;
	struct gt_query query = {.kinds = search->wants_work ? 0 : GT_KIND_BIT(GT_EVENT_MARKER)};

	markers->takes_markers = should_try(steps, GT_STEPS_BY_MARKERS);
	markers->takes_graphs = search->wants_work && should_try(steps, GT_STEPS_BY_GRAPHS);
	if ((search->wants_work || markers->takes_markers) &&
	    try_landmarks(search, &query, err) < 0)
		return -1;
	if (!search->wants_work && should_try(steps, GT_STEPS_BY_GRAPHS)) {
		markers->takes_graphs = query.graph_launches = true;
		if (try_landmarks(search, &query, err) < 0)
			return -1;
	}
	if (!should_try(steps, GT_STEPS_BY_KERNELS))
		return 0;
	if (!search->wants_work) {
		search->wants_work = true;
		if (gt_source_read(search->source, &(struct gt_query){0}, collect, search, err) < 0)
			return -1;
	}
	steps->method = GT_STEPS_BY_KERNELS;
	steps->guessed = true;
	return gt_steps_from_sequence(steps, &search->work, search->source->catalog, err);
}

/* Follows one process's work in order of start. */
struct work_sweep {
	uint32_t process;
	struct gt_step *step; /* The last that began before the latest launch; or NULL. */
	struct gt_step *next;
	int64_t busy_until;
	int64_t missing_until; /* Of work whose launch came before the trace began. */
};

static void add_to_step(struct gt_step *step, const struct gt_work *work, int64_t missing_until)
{
	if (work->kind == GT_EVENT_KERNEL)
		gt_accumulate(&step->kernel_ns, work->end - work->start);
	step->kernels += work->kind == GT_EVENT_KERNEL;
	step->copies += work->kind == GT_EVENT_COPY;
	if (step->gpu_start == GT_UNKNOWN) {
		step->gpu_start = step->gpu_end = work->start;
		step->earlier_end = GT_MAX(step->earlier_end, missing_until);
	}
	step->gpu_ns += GT_MAX(work->end - GT_MAX(step->gpu_end, work->start), 0);
	step->gpu_end = GT_MAX(step->gpu_end, work->end);
}

static void add_work(struct gt_steps *steps, struct work_sweep *sweep, const struct gt_work *work)
{
	struct gt_process_steps *own = &steps->by_process.items[work->process];
	struct gt_step *first = &steps->list.items[own->first];

	if (sweep->process != work->process)
		*sweep = (struct work_sweep){work->process, NULL, first, work->start, GT_UNKNOWN};
	if ((sweep->step && work->launch < sweep->step->from) ||
	    (sweep->next && work->launch >= sweep->next->from)) {
		sweep->step = gt_steps_latest(steps, work->process, work->launch);
		sweep->next = sweep->step ? sweep->step + 1 : first;
		if (sweep->next == first + own->count)
			sweep->next = NULL;
	}
	bool in_step = sweep->step && work->launch < sweep->step->to;

	if (work->kind == GT_EVENT_CALL) {
		if (in_step)
			sweep->step->unrecorded_launches++;
		return;
	}
	own->queued_ns += GT_MAX(work->start - GT_MAX(sweep->busy_until, work->launch), 0);
	own->busy_ns += GT_MAX(work->end - GT_MAX(sweep->busy_until, work->start), 0);
	sweep->busy_until = GT_MAX(sweep->busy_until, work->end);
	if (work->launch_state == GT_LAUNCH_MISSING) {
		sweep->missing_until = GT_MAX(sweep->missing_until, work->end);
		return;
	}
	if (sweep->next)
		sweep->next->earlier_end = GT_MAX(sweep->next->earlier_end, work->end);
	if (in_step)
		add_to_step(sweep->step, work, sweep->missing_until);
}

static int add_up_work(struct gt_steps *steps, struct gt_work_queue *queue, struct gt_error *err)
{
	struct work_sweep sweep = {.process = UINT32_MAX};
	struct gt_work work;
	int status;

	gt_work_rewind(queue);
	while ((status = gt_work_next(queue, &work, err)) > 0)
		if ((work.kind != GT_EVENT_CALL || work.host_call == GT_HOST_LAUNCHES_UNRECORDED) &&
		    work.process < steps->by_process.count &&
		    steps->by_process.items[work.process].count)
			add_work(steps, &sweep, &work);
	return status;
}

/* A host that runs ahead feels a slow kernel only some steps later. So a step begins when the GPU
 * has finished what came before, and ends when it has finished the step's own work. That says
 * nothing where work mostly waited for something else, as on a shared GPU. */
static int64_t marker_wall_time(const struct gt_steps *steps, const struct gt_step *step)
{
	const struct gt_process_steps *own = &steps->by_process.items[step->process];

	if (step->gpu_start == GT_UNKNOWN || step->unrecorded_launches ||
	    own->queued_ns > own->busy_ns)
		return step->host_ns;
	return GT_MAX(GT_MAX(step->from + step->host_ns, step->gpu_end) -
			      GT_MAX(step->from, step->earlier_end),
		      step->gpu_ns);
}

static int64_t wall_time(const struct gt_steps *steps, const struct gt_step *step)
{
	const struct gt_step *next = step + 1;

	if (steps->method == GT_STEPS_BY_MARKERS)
		return marker_wall_time(steps, step);
	if (step->unrecorded_launches)
		return GT_UNKNOWN;
	if (step->gpu_start == GT_UNKNOWN)
		return step->host_ns;
	if (steps->method == GT_STEPS_BY_KERNELS && next < steps->list.items + steps->list.count &&
	    next->process == step->process && next->index == step->index + 1 &&
	    next->gpu_start >= step->gpu_start)
		return next->gpu_start - step->gpu_start;
	return step->gpu_end - step->gpu_start;
}

static int64_t median_wall(const struct comparison *sorted, size_t count)
{
	return gt_midpoint(sorted[(count - 1) / 2].wall_ns, sorted[count / 2].wall_ns);
}

static int by_sort_and_time(const void *left, const void *right)
{
	const struct comparison *a = left, *b = right;

	if (a->process != b->process)
		return gt_compare(a->process, b->process);
	return a->sort != b->sort ? gt_compare(a->sort, b->sort)
				  : gt_compare(a->wall_ns, b->wall_ns);
}

static void mark_slow(struct gt_steps *steps, struct comparison *order, size_t count)
{
	qsort(order, count, sizeof(*order), by_sort_and_time);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && order[end].process == order[first].process &&
		       order[end].sort == order[first].sort)
			end++;
		int64_t median = median_wall(order + first, end - first);

		for (size_t i = first; i < end; i++) {
			bool slow = (double)order[i].wall_ns > GT_SLOW_STEP * (double)median;

			steps->list.items[order[i].position].slow = slow;
			steps->slow_count += slow;
		}
	}
}

static int summarise(struct gt_steps *steps, struct gt_catalog *catalog, struct gt_error *err)
{
	struct comparison *order = calloc(steps->list.count + 1, sizeof(*order));
	int64_t total = 0;
	size_t count = 0, lacking = 0;

	if (!order)
		return gt_fail_memory(err);
	for (size_t i = 0; i < steps->list.count; i++) {
		struct gt_step *step = &steps->list.items[i];

		if (i && step[-1].process == step->process) {
			step->process_label = step[-1].process_label;
			step->earlier_end = GT_MAX(step->earlier_end, step[-1].earlier_end);
		} else {
			step->process_label = gt_process_label(catalog, step->process);
		}
		step->start_ns = step->from - steps->trace_start;
		step->host_ns = GT_MAX(GT_MIN(step->to, steps->trace_end) - step->from, 0);
		step->wall_ns = wall_time(steps, step);
		lacking += step->unrecorded_launches > 0;
		if (step->unrecorded_launches && step->gpu_start == GT_UNKNOWN)
			step->gpu_ns = GT_UNKNOWN;
		if (step->unfinished || step->wall_ns == GT_UNKNOWN)
			continue;
		gt_accumulate(&total, step->wall_ns);
		order[count++] = (struct comparison){
			(uint32_t)i, step->process,
			steps->method == GT_STEPS_BY_GRAPHS ? step->kernels : 0, step->wall_ns};
	}
	if (lacking && !gt_sampled_percent(catalog))
		gt_catalog_warn(catalog,
				"%zu of the steps have launches with no GPU work in the trace, so "
				"their GPU figures are too low or unknown",
				lacking);
	mark_slow(steps, order, count);
	for (size_t i = 0; i < count; i++)
		order[i].sort = order[i].process = 0;
	qsort(order, count, sizeof(*order), by_sort_and_time);
	steps->count = (int64_t)steps->list.count;
	steps->mean_ns = gt_mean(total, (int64_t)count);
	steps->min_ns = count ? order[0].wall_ns : GT_UNKNOWN;
	steps->median_ns = count ? median_wall(order, count) : GT_UNKNOWN;
	steps->max_ns = count ? order[count - 1].wall_ns : GT_UNKNOWN;
	free(order);
	return 0;
}

const char *gt_steps_origin(const struct gt_steps *steps)
{
	static const char *const origins[GT_STEP_METHODS] = {
		"nothing", "the markers ", "graph launches",
		"the sequence of kernels that repeats"};

	return origins[steps->method];
}

static void warn_if_guessed(const struct gt_steps *steps, struct gt_catalog *catalog)
{
	if (steps->guessed)
		gt_catalog_warn(
			catalog,
			"the steps are guessed from %s%.200s, and may be layers or other "
			"parts of a step; mark each step, and name the marker with --marker",
			gt_steps_origin(steps), gt_catalog_text(catalog, steps->marker).bytes);
}

static int run_search(struct gt_steps *steps, struct gt_source *source,
		      const struct gt_selection *selection, bool measure, struct gt_error *err)
{
	struct search search = {.steps = steps, .source = source, .wants_work = measure};

	*steps = (struct gt_steps){
		.selection = selection, .trace_start = INT64_MAX, .trace_end = INT64_MIN};
	int status = find(&search, err);

	if (!steps->most_found)
		steps->method = GT_STEPS_BY_ANY;
	steps->guessed &= steps->most_found > 0;
	steps->method_name = gt_catalog_name(source->catalog, gt_step_method_name(steps->method));
	if (!status && steps->most_found)
		warn_if_guessed(steps, source->catalog);
	if (!status && measure && steps->list.count)
		status = add_up_work(steps, &search.work, err);

	gt_work_queue_finish(&search.work);
	gt_progress_end();
	return !status && measure ? summarise(steps, source->catalog, err) : status;
}

int gt_steps_locate(struct gt_steps *steps, struct gt_source *source,
		    const struct gt_selection *selection, struct gt_error *err)
{
	if (run_search(steps, source, selection, false, err) < 0)
		return -1;
	if (steps->over_limit)
		return gt_fail(err, "a cut takes at most %d steps; select fewer, or use --time",
			       GT_STEP_LIMIT);
	return 0;
}

int gt_steps_measure(struct gt_steps *steps, struct gt_source *source,
		     const struct gt_selection *selection, struct gt_error *err)
{
	if (run_search(steps, source, selection, true, err) < 0)
		return -1;
	steps->complete = gt_catalog_complete(source->catalog);
	if (steps->over_limit)
		gt_catalog_warn(source->catalog,
				"only the first %d steps are listed; --steps selects others",
				GT_STEP_LIMIT);
	return 0;
}

static int fail_none_found(const struct gt_selection *selection, struct gt_error *err)
{
	static const char *const missing[GT_STEP_METHODS] = {
		"repeated marker, graph launch or repeating sequence of kernels",
		"repeated marker",
		"graph launch",
		"repeating sequence of kernels",
	};

	if (selection->pattern.is_given)
		return gt_fail(err, "no marker matches '%s'; 'gputape report' lists the markers",
			       selection->typed.marker);
	return gt_fail(err,
		       "found no steps: the trace has no %s; name a marker with --marker, or cut "
		       "by --time",
		       missing[selection->method]);
}

int gt_steps_require(const struct gt_steps *steps, struct gt_catalog *catalog, struct gt_error *err)
{
	const struct gt_selection *selection = steps->selection;

	if (!steps->most_found)
		return fail_none_found(selection, err);
	if (!steps->list.count && selection->typed.time)
		return gt_fail(err, "no step lies within --time %s; 'gputape steps' lists them",
			       selection->typed.time);
	if (!steps->list.count)
		return gt_fail(err,
			       "there is no step %s: the trace has steps 0-%" PRId64
			       ", whatever their names say; 'gputape steps' lists them",
			       selection->typed.steps, steps->most_found - 1);
	for (size_t i = 0; i < selection->ranges.count; i++) {
		struct gt_number_range range = selection->ranges.items[i];

		if ((range.last == INT64_MAX ? range.first : range.last) >= steps->most_found)
			gt_catalog_warn(catalog, "--steps %s: the last step is %" PRId64,
					selection->typed.steps, steps->most_found - 1);
	}
	return 0;
}

void gt_steps_finish(struct gt_steps *steps)
{
	free(steps->list.items);
	free(steps->by_process.items);
	*steps = (struct gt_steps){0};
}
