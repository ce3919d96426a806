#include "analysis/steps.h"

#include "analysis/step_sequence.h"

#include <inttypes.h>
#include <stdlib.h>

struct step_search {
	struct gt_steps *steps;
	struct gt_work_queue *queue; /* NULL to leave it alone. */
};

static bool in_selected_time(const struct gt_steps *steps, const struct gt_step *step)
{
	if (!steps->selection->typed.time)
		return true;
	return step->to - steps->trace_start > steps->selection->from &&
	       step->from - steps->trace_start < steps->selection->to;
}

int gt_steps_add(struct gt_steps *steps, const struct gt_step *step, struct gt_error *err)
{
	struct gt_process_steps *own = gt_array_reach(&steps->by_process, step->process);

	if (!own)
		return gt_fail_memory(err);
	int64_t index = own->found++;

	steps->most_found = GT_MAX(steps->most_found, own->found);
	if (!gt_selection_has_step(steps->selection, index) || !in_selected_time(steps, step))
		return 0;
	if (steps->list.count == steps->most || (own->count && own->count == steps->most_each)) {
		steps->over_limit = true;
		return 0;
	}
	if (!own->count++)
		own->first = steps->list.count;
	struct gt_step *kept = gt_spilled_rows_push(&steps->list, sizeof(*kept), err);

	if (!kept)
		return -1;
	*kept = *step;
	kept->index = index;
	kept->gpu_start = kept->earlier_end = GT_UNKNOWN;
	return 0;
}

struct gt_step *gt_steps_latest(const struct gt_steps *steps, uint32_t process, int64_t time)
{
	if (process >= steps->by_process.count || !steps->by_process.items[process].count)
		return NULL;
	size_t first = steps->by_process.items[process].first;
	const struct gt_step *own = (const struct gt_step *)steps->list.items + first;
	size_t low = 0, high = steps->by_process.items[process].count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (own[middle].from <= time)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? gt_step_at(steps, first + low - 1) : NULL;
}

const char *gt_steps_origin(const struct gt_steps *steps)
{
	static const char *const origins[GT_STEP_METHODS] = {
		"nothing", "the markers ", "graph launches",
		"the sequence of kernels that repeats"};

	return steps->of_operators ? "the sequence of operators that repeats"
				   : origins[steps->method];
}

static bool should_try(const struct gt_steps *steps, enum gt_step_method method)
{
	return !steps->most_found &&
	       (!steps->selection->method || steps->selection->method == method);
}

void gt_steps_init(struct gt_steps *steps, struct gt_catalog *catalog,
		   const struct gt_selection *selection)
{
	*steps = (struct gt_steps){.selection = selection,
				   .most = GT_STEP_LIMIT,
				   .trace_start = INT64_MAX,
				   .trace_end = INT64_MIN,
				   .markers = {.catalog = catalog, .selection = selection}};
	if (!selection->method)
		gt_step_operators_init(&steps->operators, catalog);
	steps->markers.takes_markers = should_try(steps, GT_STEPS_BY_MARKERS);
	steps->markers.takes_graphs = should_try(steps, GT_STEPS_BY_GRAPHS);
}

static int find_sequence(struct gt_steps *steps, struct gt_work_queue *queue, struct gt_error *err)
{
	steps->method = GT_STEPS_BY_KERNELS;
	steps->guessed = true;
	if (!queue->lanes.count && steps->operators.queue.lanes.count &&
	    !steps->markers.optimizers.repeats)
		return gt_steps_from_operators(steps, err);
	return gt_steps_from_sequence(steps, queue, queue->catalog, err);
}

/* A step may launch several graphs, and repeat its kernels for each part of its batch. So where
 * the optimiser says when it ends, that comes before those. */
int gt_steps_find(struct gt_steps *steps, struct gt_work_queue *queue, struct gt_error *err)
{
	struct gt_step_markers *markers = &steps->markers;
	int status = gt_step_markers_choose(markers, steps, err);

	if (!status && !steps->doubts_optimizer && should_try(steps, GT_STEPS_BY_MARKERS) &&
	    (status = gt_step_markers_train(markers, err)) > 0)
		status = gt_steps_from_optimizers(steps, err);
	if (!status && should_try(steps, GT_STEPS_BY_GRAPHS))
		status = gt_step_markers_by_graphs(markers, steps, err);
	if (!status && queue && should_try(steps, GT_STEPS_BY_KERNELS))
		status = find_sequence(steps, queue, err);
	if (!status && should_try(steps, GT_STEPS_BY_MARKERS))
		status = gt_steps_from_optimizers(steps, err);
	gt_step_markers_finish(markers);
	gt_step_operators_finish(&steps->operators);
	return status;
}

int gt_steps_choose(struct gt_steps *steps, struct gt_work_queue *queue, struct gt_error *err)
{
	struct gt_catalog *catalog = queue->catalog;

	steps->chosen = true;
	if (gt_steps_find(steps, queue, err) < 0)
		return -1;
	if (!steps->most_found) {
		steps->method = GT_STEPS_BY_ANY;
		steps->guessed = steps->of_operators = false;
	}
	steps->method_name = gt_catalog_name(
		catalog, steps->of_operators ? "operators" : gt_step_method_name(steps->method));
	if (!steps->guessed || steps->hides_guess)
		return 0;
	if (steps->of_optimizers)
		gt_catalog_warn(catalog, "the steps are guessed to end when the optimiser has "
					 "stepped; for others, name a marker with --marker");
	else
		gt_catalog_warn(
			catalog,
			"the steps are guessed from %s%.200s, and may be layers or other "
			"parts of a step; mark each step, and name the marker with --marker",
			gt_steps_origin(steps), gt_catalog_text(catalog, steps->marker).bytes);
	return 0;
}

static int collect(void *context, const struct gt_event *event, struct gt_error *err)
{
	const struct step_search *search = context;
	struct gt_steps *steps = search->steps;

	steps->trace_start = GT_MIN(steps->trace_start, event->start);
	steps->trace_end = GT_MAX(steps->trace_end, gt_event_end(event));
	if (gt_steps_add_event(steps, search->queue, event, err) < 0)
		return -1;
	return search->queue ? gt_work_add(search->queue, event, err) : 0;
}

/* In a tape, markers are the cheapest to find, and then graph launches. An optimiser's first step
 * begins with the trace, so that takes a whole read. */
int gt_steps_locate(struct gt_steps *steps, struct gt_source *source, struct gt_work_queue *queue,
		    bool reads_all, struct gt_error *err)
{
	struct step_search search = {steps, NULL};
	struct gt_step_markers *markers = &steps->markers;

	for (int method = GT_STEPS_BY_MARKERS; !reads_all && method < GT_STEPS_BY_KERNELS;
	     method++) {
		struct gt_query query = {.kinds = GT_KIND_BIT(GT_EVENT_MARKER),
					 .graph_launches = method == GT_STEPS_BY_GRAPHS};

		markers->takes_graphs = query.graph_launches;
		markers->takes_markers = !query.graph_launches;
		if (should_try(steps, method) &&
		    (gt_source_read(source, &query, collect, &search, err) < 0 ||
		     (query.graph_launches ? gt_step_markers_by_graphs
					   : gt_step_markers_choose)(markers, steps, err) < 0))
			return -1;
		reads_all = !steps->most_found && markers->optimizers.repeats;
		gt_step_markers_finish(markers);
	}
	if (reads_all || should_try(steps, GT_STEPS_BY_KERNELS)) {
		markers->takes_markers = should_try(steps, GT_STEPS_BY_MARKERS);
		markers->takes_graphs = reads_all && should_try(steps, GT_STEPS_BY_GRAPHS);
		search.queue = queue;
		queue->only_unlinked = false;
		queue->filled = true;
		if (gt_source_read(source, &(struct gt_query){.key_details = queue->origins},
				   collect, &search, err) < 0)
			return -1;
	}
	return gt_steps_choose(steps, queue, err);
}

static int fail_none_found(const struct gt_selection *selection, struct gt_error *err)
{
	static const char *const missing[GT_STEP_METHODS] = {
		"marker that looks like a step, graph launch or repeating sequence of kernels",
		"marker that looks like a step",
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
	gt_step_markers_finish(&steps->markers);
	gt_step_operators_finish(&steps->operators);
	gt_spilled_rows_finish(&steps->list);
	free(steps->by_process.items);
	*steps = (struct gt_steps){0};
}
