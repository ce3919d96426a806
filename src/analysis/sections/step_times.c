/* How long each step took, and what it ran. */
#include "analysis/sections/estimates.h"
#include "analysis/sections/graphs.h"
#include "analysis/step_statistics.h"

#define COLUMN(...) GT_COLUMN(gt_step, __VA_ARGS__)
#define FACT(member, key, type) GT_COLUMN(gt_steps, member, key, "", type, ALWAYS)

static const struct gt_column step_columns[] = {
	COLUMN(process_label, "process", "process", NAME, IF_VARIED),
	COLUMN(index, "index", "step", ID, ALWAYS),
	COLUMN(name, "name", "name", NAME, IF_USED),
	COLUMN(start_ns, "start_ns", "start", TIME, ALWAYS),
	COLUMN(wall_ns, "wall_ns", "wall", TIME, ALWAYS),
	COLUMN(host_ns, "host_ns", "", TIME, NEVER),
	COLUMN(gpu_ns, "gpu_ns", "GPU busy", TIME, ALWAYS),
	COLUMN(kernel_ns, "kernel_ns", "kernel time", TIME, ALWAYS),
	COLUMN(error_ns, "error_ns", "give or take", TIME, IF_USED),
	COLUMN(estimated, "estimated", "", FLAG, NEVER),
	COLUMN(kernels, "kernels", "kernels", COUNT, ALWAYS),
	COLUMN(copies, "copies", "copies", COUNT, IF_USED),
	COLUMN(unrecorded_launches, "unrecorded_launches", "unrecorded", COUNT, IF_USED),
	COLUMN(slow, "slow", "", FLAG, IF_USED),
	COLUMN(unfinished, "unfinished", "", FLAG, IF_USED),
	{0},
};

static const struct gt_column fact_columns[] = {
	FACT(complete, "complete", FLAG),
	FACT(method_name, "by", NAME),
	FACT(marker, "marker", NAME),
	FACT(count, "count", COUNT),
	FACT(slow_count, "slow", COUNT),
	FACT(median_ns, "median_ns", TIME),
	FACT(p99_ns, "p99_ns", TIME),
	FACT(mean_ns, "mean_ns", TIME),
	FACT(min_ns, "min_ns", TIME),
	FACT(max_ns, "max_ns", TIME),
	FACT(estimated, "estimated", FLAG),
	FACT(guessed, "guessed", FLAG),
	{0},
};

/* Follows one process's work in order of start. */
struct gt_step_times {
	uint32_t process;     /* Plus 1. */
	struct gt_step *step; /* The last that began before the latest launch; or NULL. */
	struct gt_step *next;
	int64_t busy_until;
	int64_t missing_until; /* Of work whose launch came before the trace began. */
};

static void count_graph(struct gt_step *step, const struct gt_graph_total *graph, int64_t length)
{
	step->estimated = true;
	step->error += graph->error_share * (double)length;
	gt_accumulate(&step->kernel_ns, graph->is_estimated
						? gt_rounded(graph->kernel_share * (double)length)
						: length);
	gt_accumulate(&step->compute_ns,
		      graph->is_estimated ? gt_rounded(graph->activity_share[GT_ACTIVITY_COMPUTE] *
						       (double)length)
					  : length);
	gt_accumulate(
		&step->communication_ns,
		gt_rounded(graph->activity_share[GT_ACTIVITY_COMMUNICATION] * (double)length));
	if (graph->kernels == GT_UNKNOWN) {
		step->unknown_graph = graph->name;
		return;
	}
	step->kernels += graph->kernels;
	step->copies += graph->copies;
}

static void count_work(const struct gt_report *report, struct gt_step *step,
		       const struct gt_work *work)
{
	if (work->timing == GT_TIMED_WHOLE) {
		count_graph(step, gt_graph_of(report, work), work->end - work->start);
		return;
	}
	if (work->kind == GT_EVENT_KERNEL)
		gt_accumulate(&step->kernel_ns, work->end - work->start);
	if (work->activity == GT_ACTIVITY_COMPUTE)
		gt_accumulate(&step->compute_ns, work->end - work->start);
	if (work->activity == GT_ACTIVITY_COMMUNICATION)
		gt_accumulate(&step->communication_ns, work->end - work->start);
	step->kernels += work->kind == GT_EVENT_KERNEL;
	step->copies += work->kind == GT_EVENT_COPY;
	step->is_sample |= work->timing == GT_TIMED_NODE && report->catalog->has_whole_graphs;
	if (work->timing == GT_TIME_ESTIMATED) {
		step->estimated = true;
		step->error += gt_estimate_error(report, work);
	}
}

static void add_to_step(struct gt_step *step, const struct gt_work *work, int64_t missing_until)
{
	if (step->gpu_start == GT_UNKNOWN) {
		step->gpu_start = step->gpu_end = work->start;
		step->earlier_end = GT_MAX(step->earlier_end, missing_until);
	}
	step->gpu_ns += GT_MAX(work->end - GT_MAX(step->gpu_end, work->start), 0);
	step->gpu_end = GT_MAX(step->gpu_end, work->end);
}

static int add_work(struct gt_report *report, const struct gt_work *work)
{
	struct gt_steps *steps = &report->steps;
	struct gt_step_times *sweep = report->step_times;

	if ((work->kind == GT_EVENT_CALL && work->host_call != GT_HOST_LAUNCHES_UNRECORDED &&
	     work->host_call != GT_HOST_COMMUNICATES) ||
	    work->process >= steps->by_process.count ||
	    !steps->by_process.items[work->process].count)
		return 0;
	struct gt_process_steps *own = &steps->by_process.items[work->process];
	struct gt_step *first = (struct gt_step *)steps->list.items + own->first;

	if (sweep->process != work->process + 1)
		*sweep = (struct gt_step_times){work->process + 1, NULL, first, -GT_TIME_LIMIT,
						GT_UNKNOWN};
	if ((sweep->step && work->launch < sweep->step->from) ||
	    (sweep->next && work->launch >= sweep->next->from)) {
		sweep->step = gt_steps_latest(steps, work->process, work->launch);
		sweep->next = sweep->step ? sweep->step + 1 : first;
		if (sweep->next == first + own->count)
			sweep->next = NULL;
	}
	bool in_step = sweep->step && work->launch < sweep->step->to;

	if (work->kind == GT_EVENT_CALL) {
		if (in_step && work->host_call == GT_HOST_COMMUNICATES)
			gt_accumulate(&sweep->step->communication_ns, work->end - work->start);
		else if (in_step)
			sweep->step->unrecorded_launches++;
		return 0;
	}
	int64_t queued = GT_MAX(work->start - GT_MAX(sweep->busy_until, work->launch), 0);

	sweep->busy_until = GT_MAX(sweep->busy_until, work->end);
	if (work->launch_state == GT_LAUNCH_MISSING) {
		sweep->missing_until = GT_MAX(sweep->missing_until, work->end);
		return 0;
	}
	if (sweep->next)
		sweep->next->earlier_end = GT_MAX(sweep->next->earlier_end, work->end);
	if (in_step) {
		sweep->step->queued_ns += queued;
		count_work(report, sweep->step, work);
		add_to_step(sweep->step, work, sweep->missing_until);
	}
	return 0;
}

/* A host that runs ahead feels a slow kernel only some steps later. So a step begins when the GPU
 * has finished what came before, and ends when it has finished the step's own work. That says
 * nothing where work mostly waited for something else, as on a shared GPU. */
static int64_t marker_wall_time(const struct gt_step *step)
{
	if (step->gpu_start == GT_UNKNOWN || step->unrecorded_launches)
		return step->host_ns;
	if (step->queued_ns > step->gpu_ns)
		return GT_MAX(step->host_ns, step->gpu_ns);
	return GT_MAX(GT_MAX(step->from + step->host_ns, step->gpu_end) -
			      GT_MAX(step->from, step->earlier_end),
		      step->gpu_ns);
}

static int64_t wall_time(const struct gt_steps *steps, const struct gt_step *step,
			 const struct gt_step *next)
{
	if (steps->method == GT_STEPS_BY_MARKERS)
		return marker_wall_time(step);
	if (step->unrecorded_launches)
		return GT_UNKNOWN;
	if (step->gpu_start == GT_UNKNOWN)
		return step->host_ns;
	int64_t span = step->gpu_end - step->gpu_start;

	if (steps->method != GT_STEPS_BY_KERNELS || step->lacks_end)
		return span;
	if (next && next->process == step->process && next->index == step->index + 1 &&
	    next->gpu_start >= step->gpu_start)
		return next->gpu_start - step->gpu_start;
	return GT_MAX(span, step->host_ns);
}

static bool is_last(const struct gt_steps *steps, const struct gt_step *step)
{
	return step->index + 1 == steps->by_process.items[step->process].found;
}

/* PyTorch's profiler ends with a step in which it only stops. */
static bool only_stops(const struct gt_steps *steps, const struct gt_step *step,
		       const struct gt_catalog *catalog)
{
	if (!is_last(steps, step) || step->gpu_start != GT_UNKNOWN || step->unrecorded_launches ||
	    !gt_starts_with(gt_catalog_text(catalog, step->name).bytes, "ProfilerStep#"))
		return false;
	return step[-1].gpu_start != GT_UNKNOWN || step->host_ns < step[-1].host_ns / 10;
}

static void close_steps(struct gt_steps *steps, struct gt_catalog *catalog)
{
	size_t lacking = 0;

	for (size_t i = 0; i < steps->list.count; i++) {
		struct gt_step *step = gt_step_at(steps, i);

		step->host_ns = GT_MAX(GT_MIN(step->to, steps->trace_end) - step->from, 0);
		if (i && step[-1].process == step->process) {
			step->unfinished |= only_stops(steps, step, catalog);
			step->process_label = step[-1].process_label;
			step->earlier_end = GT_MAX(step->earlier_end, step[-1].earlier_end);
		} else {
			step->process_label = gt_process_label(catalog, step->process);
		}
		step->start_ns = step->from - steps->trace_start;
		step->lacks_end = steps->method == GT_STEPS_BY_KERNELS && is_last(steps, step);
		step->wall_ns = wall_time(steps, step, i + 1 < steps->list.count ? step + 1 : NULL);
		step->error_ns = gt_rounded(step->error);
		steps->estimated |= step->estimated;
		if (step->unknown_graph)
			step->kernels = GT_UNKNOWN;
		lacking += step->unrecorded_launches > 0;
		if (step->unrecorded_launches && step->gpu_start == GT_UNKNOWN)
			step->gpu_ns = GT_UNKNOWN;
	}
	if (lacking && !gt_sampled_percent(catalog))
		gt_catalog_warn(catalog,
				"%zu of the steps have launches with no GPU work in the trace, so "
				"their GPU figures are too low or unknown",
				lacking);
	steps->count = (int64_t)steps->list.count;
}

/* With a cut, the driver has chosen the steps already. */
static int add_event(struct gt_report *report, const struct gt_event *event)
{
	return gt_steps_add_event(&report->steps, &report->work, event, report->err);
}

static int begin_work(struct gt_report *report)
{
	if (report->steps.chosen)
		return 0;
	report->steps.trace_start = report->span.from;
	report->steps.trace_end = report->span.to;
	return gt_steps_choose(&report->steps, &report->work, report->err);
}

static gt_name describe_origin(struct gt_catalog *catalog, const struct gt_steps *steps)
{
	return gt_name_printf(catalog, "%s %s%s from %s%s", gt_label_count(steps->count).text,
			      steps->count == 1 ? "step" : "steps",
			      steps->guessed ? ", guessed" : "", gt_steps_origin(steps),
			      gt_catalog_text(catalog, steps->marker).bytes);
}

static const void *row_at(const void *steps, size_t position)
{
	return gt_step_at(steps, position);
}

static int write_tables(struct gt_report *report)
{
	struct gt_document *document = &report->document;
	struct gt_catalog *catalog = report->catalog;
	struct gt_steps *steps = &report->steps;

	close_steps(steps, catalog);
	if (gt_steps_compare(steps, report->err) < 0)
		return -1;
	steps->complete = gt_catalog_complete(catalog);
	if (steps->over_limit)
		gt_catalog_warn(catalog,
				"only the first %s steps are listed; --steps selects others",
				gt_label_count(steps->count).text);
	struct gt_table table = {.key = "steps",
				 .title = steps->guessed ? "Guessed steps" : "Steps",
				 .columns = step_columns,
				 .rows = steps,
				 .row_at = row_at,
				 .row_count = steps->list.count,
				 .whole = true};

	if (steps->median_ns != GT_UNKNOWN && steps->count > 1)
		table.remark = gt_name_printf(catalog, "median %s, p99 %s, from %s to %s; %s slow",
					      gt_label_duration(steps->median_ns).text,
					      gt_label_duration(steps->p99_ns).text,
					      gt_label_duration(steps->min_ns).text,
					      gt_label_duration(steps->max_ns).text,
					      gt_label_count(steps->slow_count).text);
	gt_document_add(document, table);
	if (!(report->purposes & GT_FOR_STEPS))
		return 0;
	document->facts = steps;
	document->fact_columns = fact_columns;
	document->subtitle = steps->count ? describe_origin(catalog, steps)
					  : gt_catalog_name(catalog, "no steps");
	gt_document_caution_about(document, catalog, "The trace");
	return 0;
}

const struct gt_analysis gt_step_times_analysis = {
	.purposes = GT_FOR_STEPS | GT_FOR_PAGE | GT_FOR_DIFF,
	.state_size = sizeof(struct gt_step_times),
	.kinds = GT_KIND_BIT(GT_EVENT_MARKER) | GT_KIND_BIT(GT_EVENT_CALL) |
		 GT_KIND_BIT(GT_EVENT_FUNCTION),
	.unfinished_kinds = GT_KIND_BIT(GT_EVENT_MARKER) | GT_KIND_BIT(GT_EVENT_CALL),
	.work = GT_WORK_ALL | GT_WORK_CALLS,
	.left_out_work = GT_WORK_ALL | GT_WORK_CALLS,
	.spares_brief_calls = true,
	.add_event = add_event,
	.begin_work = begin_work,
	.add_work = add_work,
	.write = write_tables,
};
