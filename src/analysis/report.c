#include "analysis/report.h"

#include "analysis/communication.h"
#include "analysis/cut.h"
#include "analysis/labels.h"
#include "base/measurements.h"
#include "base/order.h"
#include "base/progress.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>

static int add_unfinished(struct gt_report *report, const struct gt_event *event,
			  struct gt_error *err)
{
	struct gt_catalog *catalog = report->source->catalog;

	if (++report->unfinished_count > GT_UNFINISHED_LIMIT)
		return 0;
	struct gt_unfinished *row = gt_array_push(&report->unfinished);

	if (!row)
		return gt_fail_memory(err);
	*row = (struct gt_unfinished){
		.name = gt_catalog_demangle(catalog, event->name),
		.kind = gt_catalog_name(catalog, gt_event_kind_name(event->kind)),
		.process = event->process,
		.thread = event->thread,
		.start_ns = event->start,
		.running_ns = event->duration,
	};
	return 0;
}

static int add_left_out(void *context, const struct gt_event *work, struct gt_error *err)
{
	struct gt_report *report = context;

	if (!report->depth || work->flags & GT_EVENT_UNFINISHED)
		return 0;
	return gt_work_add(&report->work, work, true, err);
}

static int note_autograd(struct gt_report *report, const struct gt_event *event,
			 struct gt_error *err)
{
	if (report->depth < GT_REPORT_EXPLAINED ||
	    gt_name_role(&report->work.roles, report->source->catalog, event->name) !=
		    GT_NAME_AUTOGRAD)
		return 0;
	return gt_marker_time_note_autograd(
		&report->marker_time, gt_work_thread(&report->work, event->process, event->thread),
		err);
}

static int order_marker(struct gt_report *report, const struct gt_event *marker,
			const struct gt_total *row, struct gt_error *err)
{
	struct gt_overview_slice slice = {marker->start,   marker->duration, row->name,
					  marker->process, marker->thread,   GT_ACTIVITIES};

	if (report->depth < GT_REPORT_EXPLAINED || marker->flags & GT_EVENT_ON_DEVICE)
		return 0;
	if (report->depth == GT_REPORT_OVERVIEW &&
	    gt_overview_add_slice(&report->overview, slice, err) < 0)
		return -1;
	uint32_t thread = gt_work_thread(&report->work, marker->process, marker->thread);

	if (!thread)
		return gt_fail_memory(err);
	return gt_marker_time_add_marker(&report->marker_time, marker, thread,
					 (size_t)(row - report->totals[GT_EVENT_MARKER].rows.items),
					 err);
}

static bool is_measurement(const struct gt_report *report, const struct gt_event *event,
			   const char *category)
{
	return event->kind == GT_EVENT_OTHER &&
	       strcmp(gt_catalog_text(report->source->catalog, event->category).bytes, category) ==
		       0;
}

static int add_measurement(void *context, const struct gt_event *event, struct gt_error *err)
{
	struct gt_report *report = context;
	struct gt_catalog *catalog = report->source->catalog;

	if (is_measurement(report, event, GT_CATEGORY_COUNTERS))
		return gt_kernel_counters_add(&report->counters, catalog, event, err);
	if (is_measurement(report, event, GT_CATEGORY_SAMPLES))
		return gt_kernel_samples_add(&report->samples, catalog, event, err);
	return 0;
}

/* These need arguments, so they cost a trace that has them a second pass. */
static int read_measurements(struct gt_report *report, struct gt_error *err)
{
	struct gt_query query = {.details = true, .kinds = GT_KIND_BIT(GT_EVENT_OTHER)};

	if (gt_source_read(report->source, &query, add_measurement, report, err) < 0)
		return -1;
	gt_kernel_samples_close(&report->samples, report->source->catalog);
	return gt_kernel_counters_close(&report->counters, report->source->catalog, err);
}

static int add_other(struct gt_report *report, const struct gt_event *event, struct gt_error *err)
{
	report->has_profile |= gt_is_profile_event(report->source->catalog, event);
	report->has_measurements |= is_measurement(report, event, GT_CATEGORY_COUNTERS) ||
				    is_measurement(report, event, GT_CATEGORY_SAMPLES);
	if (event->kind == GT_EVENT_SCHEDULED && report->depth >= GT_REPORT_EXPLAINED)
		return gt_thread_time_add(&report->thread_time, report->source->catalog, event,
					  err);
	if (event->kind == GT_EVENT_ALLOCATION)
		return gt_memory_use_add(&report->memory, event, err);
	if (event->kind != GT_EVENT_CALL_COUNT || !event->count)
		return 0;
	struct gt_total *row =
		gt_totals_row(&report->totals[GT_EVENT_CALL], report->source->catalog, event->name);

	if (!row)
		return gt_fail_memory(err);
	gt_total_add_untimed(row, gt_amount(event->count));
	return 0;
}

static int add_event(void *context, const struct gt_event *event, struct gt_error *err)
{
	struct gt_report *report = context;
	struct gt_process_span *extent = gt_array_reach(&report->extents, event->process);

	if (GT_UNLIKELY(!extent))
		return gt_fail_memory(err);
	if (GT_UNLIKELY(!extent->any))
		*extent = (struct gt_process_span){.any = true,
						   .start = INT64_MAX,
						   .end = INT64_MIN,
						   .work_start = INT64_MAX,
						   .work_end = INT64_MIN};
	report->events++;
	extent->start = GT_MIN(extent->start, event->start);
	extent->end = GT_MAX(extent->end, gt_event_end(event));
	if (GT_UNLIKELY(event->kind > GT_EVENT_FUNCTION))
		return add_other(report, event, err);
	if (GT_UNLIKELY(event->flags & GT_EVENT_UNFINISHED))
		return add_unfinished(report, event, err);
	struct gt_total *row =
		gt_totals_row(&report->totals[event->kind], report->source->catalog, event->name);

	if (GT_UNLIKELY(!row))
		return gt_fail_memory(err);
	if (GT_UNLIKELY(event->flags & GT_EVENT_INSTANT))
		gt_total_add_untimed(row, 1);
	else
		gt_total_add(row, event->duration);
	if (GT_UNLIKELY(event->flags & GT_EVENT_FAILED))
		row->failed++;
	if (gt_event_is_gpu_work(event)) {
		extent->work_start = GT_MIN(extent->work_start, event->start);
		extent->work_end = GT_MAX(extent->work_end, gt_event_end(event));
		gt_accumulate(&row->bytes, gt_amount(event->bytes));
		if (GT_UNLIKELY(event->arg_count) && report->depth >= GT_REPORT_EXPLAINED &&
		    gt_kernel_groups_note_early(&report->collectives.groups,
						report->source->catalog, event, err) < 0)
			return -1;
		return report->depth ? gt_work_add(&report->work, event, false, err) : 0;
	}
	if (event->kind == GT_EVENT_CALL)
		return report->depth ? gt_work_add_call(&report->work, report->source->catalog,
							event, err)
				     : 0;
	extent->has_functions |= event->kind == GT_EVENT_FUNCTION;
	if (note_autograd(report, event, err) < 0)
		return -1;
	if (event->kind == GT_EVENT_MARKER && event->duration)
		return order_marker(report, event, row, err);
	return 0;
}

struct closer_look {
	struct gt_report *report;
	bool at_stacks, at_mpi, at_nccl;
};

static int add_details(void *context, const struct gt_event *event, struct gt_error *err)
{
	const struct closer_look *look = context;
	struct gt_report *report = look->report;
	struct gt_catalog *catalog = report->source->catalog;

	if (look->at_stacks && catalog->processes.items[event->process].has_stacks &&
	    gt_line_time_add(&report->line_time, catalog, event, err) < 0)
		return -1;
	if (event->kind == GT_EVENT_KERNEL &&
	    gt_kernel_groups_wanted(&report->collectives.groups, catalog, event->process) &&
	    gt_kernel_groups_note(&report->collectives.groups, catalog, event, err) < 0)
		return -1;
	if (look->at_nccl && event->kind == GT_EVENT_CALL &&
	    gt_nccl_calls_add(&report->nccl, catalog, &report->work, event, err) < 0)
		return -1;
	return look->at_mpi ? gt_mpi_time_add(&report->mpi, catalog, event, err) : 0;
}

/* Arguments are slow to read, so they get a second pass, and only where they have a use. */
static int look_closer(struct gt_report *report, struct gt_error *err)
{
	struct gt_catalog *catalog = report->source->catalog;
	const struct gt_totals *calls = &report->totals[GT_EVENT_CALL];
	struct closer_look look = {.report = report};

	bool at_kernels = false;

	for (uint32_t i = 0; i < catalog->processes.count; i++) {
		look.at_stacks |= catalog->processes.items[i].has_stacks;
		at_kernels |= look.at_stacks ||
			      gt_kernel_groups_wanted(&report->collectives.groups, catalog, i);
	}
	for (size_t i = 0; i < calls->rows.count; i++) {
		const char *name = gt_catalog_text(catalog, calls->rows.items[i].name).bytes;

		look.at_mpi |= gt_starts_with(name, "MPI_");
		look.at_nccl |= gt_starts_with(name, "nccl");
	}
	struct gt_query query = {.details = true,
				 .kinds = GT_KIND_BIT(GT_EVENT_CALL) |
					  GT_KIND_BIT(GT_EVENT_CALL_COUNT) |
					  (at_kernels ? GT_KIND_BIT(GT_EVENT_KERNEL) : 0)};

	if (!at_kernels && !look.at_mpi && !look.at_nccl)
		return 0;
	if (gt_source_read(report->source, &query, add_details, &look, err) < 0 ||
	    gt_line_time_join(&report->line_time, catalog, err) < 0 ||
	    gt_nccl_calls_order(&report->nccl, err) < 0)
		return -1;
	return gt_mpi_meetings_number(&report->mpi.meetings, err);
}

/* Indexed by name, so that the text is searched once a name and not once a kernel. */
static bool *find_communication(const struct gt_report *report)
{
	const struct gt_totals *kernels = &report->totals[GT_EVENT_KERNEL];
	bool *communicates = calloc(kernels->position_by_name.count + 1, sizeof(*communicates));

	for (gt_name name = 0; communicates && name < kernels->position_by_name.count; name++)
		communicates[name] =
			kernels->position_by_name.items[name] &&
			gt_communication_of(report->source->catalog, name) != GT_COMPUTE;
	return communicates;
}

static int explain_work(struct gt_report *report, struct gt_work *work, enum gt_activity activity,
			struct gt_error *err)
{
	if (activity == GT_ACTIVITY_COMMUNICATION) {
		work->name = gt_catalog_demangle(report->source->catalog, work->name);
		if (gt_collectives_add(&report->collectives, &report->nccl, &report->gpu_time, work,
				       &report->work.lanes.items[work->lane], err) < 0)
			return -1;
	}
	if (report->depth == GT_REPORT_OVERVIEW) {
		struct gt_overview_slice slice = {work->start, work->end - work->start,
						  work->name,  work->process,
						  work->lane,  (uint8_t)activity};

		if (gt_overview_add_slice(&report->overview, slice, err) < 0)
			return -1;
	}
	return gt_marker_time_add_work(&report->marker_time, work, err);
}

static int sweep_work(struct gt_report *report, struct gt_error *err)
{
	bool *communicates = find_communication(report);
	uint32_t process = UINT32_MAX;
	struct gt_work work;
	int status;

	if (!communicates)
		return gt_fail_memory(err);
	while ((status = gt_work_next(&report->work, &work, err)) > 0) {
		enum gt_activity activity = GT_ACTIVITY_COPY;

		if (GT_UNLIKELY(work.process != process))
			gt_gpu_time_end_process(&report->gpu_time, process);
		process = work.process;
		if (work.kind == GT_EVENT_CALL) {
			report->extents.items[process].unrecorded_launches +=
				work.host_call == GT_HOST_LAUNCHES_UNRECORDED;
			gt_gpu_time_add_call(&report->gpu_time, &work);
			continue;
		}
		if (GT_UNLIKELY(work.left_out)) {
			gt_gpu_time_add_left_out(&report->gpu_time, &work);
			continue;
		}
		if (work.kind == GT_EVENT_KERNEL)
			activity = communicates[work.name] ? GT_ACTIVITY_COMMUNICATION
							   : GT_ACTIVITY_COMPUTE;
		gt_gpu_time_add(&report->gpu_time, &work, activity);
		if (report->depth >= GT_REPORT_EXPLAINED &&
		    explain_work(report, &work, activity, err) < 0) {
			status = -1;
			break;
		}
	}
	gt_gpu_time_end_process(&report->gpu_time, process);
	free(communicates);
	return status;
}

static int analyse_in_order(struct gt_report *report, struct gt_error *err)
{
	if (gt_gpu_time_init(&report->gpu_time, report->source, &report->work,
			     (struct gt_time_range){report->start_ns, report->end_ns}, err) < 0)
		return -1;
	if (report->depth == GT_REPORT_OVERVIEW &&
	    gt_overview_listen(&report->overview, &report->gpu_time, report->start_ns,
			       report->end_ns, err) < 0)
		return -1;
	if (report->work.lanes.count && sweep_work(report, err) < 0)
		return -1;
	gt_gpu_time_close(&report->gpu_time);
	if (gt_marker_time_close(&report->marker_time, &report->totals[GT_EVENT_MARKER], err) < 0)
		return -1;
	gt_marker_time_finish(&report->marker_time);
	return gt_thread_time_sweep(&report->thread_time, err);
}

static void measure_span(struct gt_report *report)
{
	const struct gt_process *processes = report->source->catalog->processes.items,
				*first = NULL;
	bool dated = true, one_clock = true;
	__int128 earliest = 0, latest = 0;

	for (size_t i = 0; i < report->extents.count; i++) {
		struct gt_process_span extent = report->extents.items[i];
		__int128 offset = processes[i].clock_offset[GT_CLOCK_REALTIME];

		if (!extent.any)
			continue;
		if (gt_is_cut(report->source))
			gt_cut_narrow(report->source, &extent.start, &extent.end);
		extent.start = GT_MIN(extent.start, extent.work_start);
		extent.end = GT_MAX(extent.end, extent.work_end);
		report->start_ns = first ? GT_MIN(report->start_ns, extent.start) : extent.start;
		report->end_ns = first ? GT_MAX(report->end_ns, extent.end) : extent.end;
		earliest = first ? GT_MIN(earliest, offset + extent.start) : offset + extent.start;
		latest = first ? GT_MAX(latest, offset + extent.end) : offset + extent.end;
		first = first ? first : &processes[i];
		dated &= processes[i].has_clock[GT_CLOCK_REALTIME];
		one_clock &= first->boot_id && first->boot_id == processes[i].boot_id;
	}
	report->span_ns = dated && !one_clock ? (int64_t)GT_MIN(latest - earliest, INT64_MAX)
					      : report->end_ns - report->start_ns;
}

/* A process that kept only a profile has its functions' totals there. */
static int add_profiles(struct gt_report *report, struct gt_error *err)
{
	if (gt_call_tree_make(&report->call_tree, report->source, 0, err) < 0)
		return -1;
	for (size_t i = 0; i < report->call_tree.rows.count; i++) {
		const struct gt_call_node *node = &report->call_tree.rows.items[i];

		if (!node->count || node->process >= report->extents.count ||
		    report->extents.items[node->process].has_functions)
			continue;
		struct gt_total *row = gt_totals_row(&report->totals[GT_EVENT_FUNCTION],
						     report->source->catalog, node->name);

		if (!row)
			return gt_fail_memory(err);
		gt_accumulate(&row->count, node->count);
		gt_accumulate(&row->total_ns, node->own_total_ns);
		row->min_ns = GT_MIN(row->min_ns, node->min_ns);
		row->max_ns = GT_MAX(row->max_ns, node->max_ns);
	}
	return 0;
}

int gt_report_nest_functions(struct gt_report *report, struct gt_error *err)
{
	bool has_functions = false;

	for (size_t i = 0; i < report->extents.count; i++)
		has_functions |= report->extents.items[i].has_functions;
	if (!has_functions)
		return 0;
	gt_call_tree_finish(&report->call_tree);
	int status = gt_call_tree_make(&report->call_tree, report->source,
				       GT_KIND_BIT(GT_EVENT_FUNCTION), err);

	gt_progress_end();
	return status;
}

static int latest_first(const void *left, const void *right)
{
	const struct gt_unfinished *a = left, *b = right;

	return gt_compare(b->start_ns, a->start_ns);
}

int gt_report_gather(struct gt_report *report, struct gt_source *source, enum gt_report_depth depth,
		     struct gt_error *err)
{
	*report = (struct gt_report){.source = source, .depth = depth};
	if ((gt_is_cut(source)
		     ? gt_cut_read(source, &(struct gt_query){0}, add_event, add_left_out, report,
				   err)
		     : gt_source_read(source, &(struct gt_query){0}, add_event, report, err)) < 0)
		return -1;
	measure_span(report);
	if (depth >= GT_REPORT_EXPLAINED && look_closer(report, err) < 0)
		return -1;
	return analyse_in_order(report, err);
}

/* A sample lacks them on purpose, and says so. */
static void count_unrecorded(struct gt_report *report)
{
	struct gt_catalog *catalog = report->source->catalog;

	for (size_t i = 0; i < report->extents.count; i++)
		report->unrecorded_launches += report->extents.items[i].unrecorded_launches;
	if (report->unrecorded_launches && !gt_sampled_percent(catalog))
		gt_catalog_warn(catalog,
				"the trace has no GPU work for %" PRId64
				" of its kernel and graph launches: they are in no GPU total, and "
				"the time in which they may have run is unknown, not idle",
				report->unrecorded_launches);
}

int gt_report_conclude(struct gt_report *report, struct gt_error *err)
{
	struct gt_catalog *catalog = report->source->catalog;

	measure_span(report);
	count_unrecorded(report);
	if (gt_collectives_close(&report->collectives, &report->gpu_time, err) < 0 ||
	    gt_mpi_time_close(&report->mpi, catalog, err) < 0 ||
	    (report->has_measurements && read_measurements(report, err) < 0) ||
	    (report->has_profile && add_profiles(report, err) < 0))
		return -1;
	gt_progress_end();
	for (size_t kind = 0; kind < GT_COUNT_OF(report->totals); kind++)
		gt_totals_close(&report->totals[kind], catalog);
	gt_totals_close(&report->line_time.lines, catalog);
	gt_nccl_calls_close(&report->nccl, catalog);
	gt_thread_time_close(&report->thread_time, catalog);
	gt_memory_use_close(&report->memory, catalog);
	for (size_t i = 0; i < report->unfinished.count; i++)
		report->unfinished.items[i].pid =
			catalog->processes.items[report->unfinished.items[i].process].pid;
	gt_array_sort(&report->unfinished, latest_first);
	return catalog->failed || catalog->names.failed ? gt_fail_memory(err) : 0;
}

int gt_report_make(struct gt_report *report, struct gt_source *source, enum gt_report_depth depth,
		   struct gt_error *err)
{
	return gt_report_gather(report, source, depth, err) < 0 ? -1
								: gt_report_conclude(report, err);
}

void gt_report_finish(struct gt_report *report)
{
	for (size_t kind = 0; kind < GT_COUNT_OF(report->totals); kind++)
		gt_totals_finish(&report->totals[kind]);
	gt_gpu_time_finish(&report->gpu_time);
	gt_collectives_finish(&report->collectives);
	gt_kernel_counters_finish(&report->counters);
	gt_kernel_samples_finish(&report->samples);
	gt_nccl_calls_finish(&report->nccl);
	gt_mpi_time_finish(&report->mpi);
	gt_line_time_finish(&report->line_time);
	gt_thread_time_finish(&report->thread_time);
	gt_memory_use_finish(&report->memory);
	gt_call_tree_finish(&report->call_tree);
	gt_overview_finish(&report->overview);
	gt_work_queue_finish(&report->work);
	gt_marker_time_finish(&report->marker_time);
	free(report->unfinished.items);
	free(report->extents.items);
	*report = (struct gt_report){0};
}
