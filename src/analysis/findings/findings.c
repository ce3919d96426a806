#include "analysis/findings/stretch.h"
#include "analysis/gpu_peaks.h"
#include "analysis/sections/gpu_state.h"
#include "analysis/sections/gpu_time.h"
#include "analysis/team.h"

/* A shorter call neither allocates nor compiles much. */
#define SHORTEST_CALL_NS (GT_LONG_GAP_NS / 100)
#define USUAL_POWER_LOSS 0.4
/* With more of its launches unrecorded, a GPU that seems idle may not be. */
#define MOST_UNRECORDED_SHARE 0.05

#define COLUMN(...) GT_COLUMN(gt_finding, __VA_ARGS__)
#define BASIS(member, type) GT_COLUMN(gt_findings_basis, member, #member, "", type, NEVER)

static const struct gt_column finding_columns[] = {
	COLUMN(key, "kind", "", NAME, NEVER),
	COLUMN(gain_ns, "gain_ns", "", TIME, NEVER),
	COLUMN(gain_share, "gain_share", "", SHARE, NEVER),
	COLUMN(estimated, "estimated", "", FLAG, NEVER),
	COLUMN(summary, "summary", "", NAME, ALWAYS),
	COLUMN(text, "text", "", NAME, ALWAYS),
	COLUMN(place, "place", "Where", NAME, ALWAYS),
	COLUMN(remedy, "remedy", "Remedy", NAME, ALWAYS),
	COLUMN(process_label, "process", "", NAME, NEVER),
	COLUMN(start_ns, "start_ns", "", TIME, NEVER),
	COLUMN(end_ns, "end_ns", "", TIME, NEVER),
	{0},
};

static const struct gt_column basis_columns[] = {
	BASIS(known, FLAG),	     BASIS(text, NAME),		BASIS(steps, COUNT),
	BASIS(steps_guessed, FLAG),  BASIS(step_ns, TIME),	BASIS(tracer_ns, TIME),
	BASIS(unexplained_ns, TIME), BASIS(slower_step, COUNT), {0},
};

static struct gt_stretch *make_stretch(struct gt_report *report)
{
	static const struct gt_selection everything = {.to = INT64_MAX};
	struct gt_stretch *stretch = report->findings->stretch = calloc(1, sizeof(*stretch));

	if (!stretch)
		return NULL;
	stretch->report = report;
	gt_steps_init(&stretch->own_steps, report->catalog, &everything);
	gt_notes_init(stretch);
	return stretch;
}

static __attribute__((noinline)) int note_event(struct gt_report *report,
						const struct gt_event *event)
{
	struct gt_stretch *stretch = report->findings->stretch;

	if (GT_UNLIKELY(!stretch) && !(stretch = make_stretch(report)))
		return gt_fail_memory(report->err);
	if (gt_steps_add_event(&stretch->own_steps, &report->work, event, report->err) < 0)
		return -1;
	return gt_notes_add(stretch, event);
}

/* This and add_work keep short the path that nearly everything takes. */
static int add_event(struct gt_report *report, const struct gt_event *event)
{
	if (event->kind == GT_EVENT_CALL && event->duration < SHORTEST_CALL_NS &&
	    !(event->flags & GT_EVENT_GRAPH))
		return 0;
	return note_event(report, event);
}

/* With launches and no work, a trace has lost that, or was not to time it. */
static bool runs_on_cpu(const struct gt_report *report)
{
	bool has_launches = report->work.lanes.count;

	for (size_t i = 0; i < report->work.processes.count; i++)
		has_launches |= report->work.processes.items[i].has_launch_calls;
	return !has_launches && report->findings->stretch &&
	       report->findings->stretch->has_framework;
}

static int begin_work(struct gt_report *report)
{
	if (runs_on_cpu(report))
		return gt_stretch_choose_steps(report->findings->stretch) < 0 ? -1 : 1;
	if (!report->work.lanes.count)
		return 1;
	if (!report->findings->stretch && !make_stretch(report))
		return gt_fail_memory(report->err);
	gt_gpu_state_conclude(report);
	return gt_stretch_choose_steps(report->findings->stretch);
}

static void end_process(struct gt_report *report)
{
	struct gt_findings *findings = report->findings;
	struct gt_stretch *stretch = findings->stretch;

	if (!stretch || !stretch->process || !gt_stretch_close(stretch))
		return;
	const struct gt_process *process = &report->catalog->processes.items[stretch->process - 1];
	struct gt_process_flaws flaws = {
		.process = stretch->process - 1,
		.steps = stretch->has_steps ? (int64_t)stretch->edges.count - 1 : 0,
		.steps_guessed = stretch->has_steps && stretch->steps->guessed,
		.knows_launches = stretch->knows_launches,
		.examined = stretch->bounds,
		.others_longer = stretch->others_longer,
		.slowest_other = stretch->slowest_other,
	};

	if (gt_has_timing_gaps(process) ||
	    (double)stretch->unrecorded > MOST_UNRECORDED_SHARE * (double)stretch->nodes.count) {
		findings->with_gaps++;
		return;
	}
	gt_causes_find(stretch, &flaws);
	if (!report->catalog->failed)
		gt_what_if(stretch, &flaws);
	/* Its host code is the work itself. */
	if (gt_stretch_lacks_gpu(stretch))
		flaws.of[GT_FINDING_PYTHON].gain_ns = flaws.unexplained_ns = 0;
	if (flaws.step_ns >= 1)
		gt_stretch_push(stretch, &findings->processes, flaws);
}

static bool is_outside(const struct gt_stretch *stretch, const struct gt_work *work)
{
	return work->end < stretch->bounds.from || work->launch >= stretch->bounds.to;
}

/* A card that works hard lives at its power limit, and that is no flaw. */
static double clock_lost(struct gt_report *report, const struct gt_work *work)
{
	for (size_t i = 0; i < report->gpu_state->gpus.count; i++) {
		const struct gt_state_row *gpu = &report->gpu_state->gpus.items[i];
		const struct gt_series_summary *power = &gpu->series[GT_STATE_LOST_TO_POWER];
		double to_power = power->sum / 100 / (double)GT_MAX(power->count, 1);

		if (gpu->process == work->process && gpu->clock_lost > 0 &&
		    gpu->device == report->work.lanes.items[work->lane].device)
			return GT_MIN(gpu->clock_lost, 1) -
			       (to_power < USUAL_POWER_LOSS ? to_power : 0);
	}
	return 0;
}

static __attribute__((noinline)) int take_work(struct gt_report *report, const struct gt_work *work)
{
	struct gt_stretch *stretch = report->findings->stretch;

	if (GT_UNLIKELY(work->process + 1 != stretch->process)) {
		end_process(report);
		stretch->pinned_rate = 0;
		if (gt_stretch_begin(stretch, work->process) < 0)
			return -1;
	}
	if (stretch->to_skip > 0) {
		if (work->kind != GT_EVENT_KERNEL || --stretch->to_skip)
			return 0;
		stretch->bounds.from = work->launch;
		return gt_notes_take(stretch);
	}
	if (is_outside(stretch, work))
		return 0;
	if (!stretch->pinned_rate && work->kind != GT_EVENT_CALL) {
		stretch->pinned_rate =
			gt_gpu_pinned_rate(report->catalog, &report->work.lanes.items[work->lane]);
		stretch->clock_lost = clock_lost(report, work);
	}
	gt_dependencies_add(stretch, work);
	return 0;
}

static int add_work(struct gt_report *report, const struct gt_work *work)
{
	const struct gt_stretch *stretch = report->findings->stretch;

	return work->process + 1 == stretch->process && is_outside(stretch, work)
		       ? 0
		       : take_work(report, work);
}

/* Asks in the order of time, since each step back costs a pass over the operators. */
static int find_lines(struct gt_report *report, struct gt_process_flaws *own)
{
	/* A launch has had its line, if the trace gives one. */
	for (unsigned asked = GT_FIX(LAUNCHES);;) {
		struct gt_flaw_total *first = NULL;
		uint32_t origin;

		for (struct gt_flaw_total *flaw = own->of; flaw < own->of + GT_FINDING_KINDS;
		     flaw++)
			if (!(asked >> (flaw - own->of) & 1) && !flaw->line && flaw->gain_ns > 0 &&
			    (!first || flaw->longest.from < first->longest.from))
				first = flaw;
		if (!first)
			return 0;
		asked |= 1u << (first - own->of);
		if (gt_origin_at(&report->origins, own->process, first->thread,
				 gt_midpoint(first->longest.from, first->longest.to), &origin,
				 report->err) < 0)
			return -1;
		first->line = gt_origin(&report->origins, origin)->line;
		if (!first->line && first->next_line)
			first->line = gt_name_printf(
				report->catalog, "before %s",
				gt_catalog_text(report->catalog, first->next_line).bytes);
	}
}

/* No work begins these processes, or says which thread counts: that is the main one. */
static int examine_hosts(struct gt_report *report, struct gt_stretch *stretch)
{
	for (uint32_t process = 0; process < stretch->steps->by_process.count; process++) {
		uint32_t thread = gt_work_thread(&report->work, process,
						 report->catalog->processes.items[process].pid);

		end_process(report);
		if (gt_stretch_begin(stretch, process) < 0)
			return -1;
		stretch->knows_launches = true;
		stretch->main_thread = thread;
		report->catalog->failed |= !gt_map_set(&stretch->launchers, thread, 0, 1);
	}
	return 0;
}

static int end_work(struct gt_report *report)
{
	if (runs_on_cpu(report) && examine_hosts(report, report->findings->stretch) < 0)
		return -1;
	end_process(report);
	gt_stretch_destroy(report->findings->stretch);
	report->findings->stretch = NULL;
	for (size_t i = 0; report->origins.has_places && i < report->findings->processes.count; i++)
		if (find_lines(report, &report->findings->processes.items[i]) < 0)
			return -1;
	return 0;
}

static void exchange(struct gt_report *report, struct gt_team_part *part)
{
	struct gt_findings *findings = report->findings;

	gt_part_sum(part, &findings->with_gaps);
	for (struct gt_process_flaws *own; (own = gt_part_array(part, findings->processes));) {
		own->process = gt_part_process(part, own->process);
		for (struct gt_flaw_total *flaw = own->of; flaw < own->of + GT_FINDING_KINDS;
		     flaw++) {
			flaw->line = gt_part_name(part, flaw->line);
			flaw->what = gt_part_name(part, flaw->what);
			flaw->frame = gt_part_name(part, flaw->frame);
		}
		gt_part_store(part, gt_array_push(&findings->processes), *own);
	}
}

static int write_tables(struct gt_report *report)
{
	struct gt_findings *findings = report->findings;
	struct gt_document *document = &report->document;

	if (gt_findings_rank(report) < 0)
		return -1;
	gt_document_add(document, (struct gt_table){.key = "findings_basis",
						    .title = "What the findings rest on",
						    .total_columns = basis_columns,
						    .totals = &findings->basis,
						    .columns = basis_columns});
	/* It is written last, since it uses the others, and shown first. */
	struct gt_table *first = gt_array_insert(&document->tables, 0);

	if (!first)
		return gt_fail_memory(report->err);
	*first =
		(struct gt_table){.key = "findings",
				  .title = "Findings",
				  .remark = findings->basis.text,
				  .columns = finding_columns,
				  GT_ROWS(findings->list),
				  .is_prose = true,
				  .quiet = !report->gpu_time->gpus.count && !findings->basis.known};
	return 0;
}

static void finish(struct gt_report *report)
{
	gt_stretch_destroy(report->findings->stretch);
	free(report->findings->list.items);
	free(report->findings->processes.items);
}

const struct gt_analysis gt_findings_analysis = {
	.purposes = GT_FOR_REPORT | GT_FOR_DIFF,
	.state_size = sizeof(struct gt_findings),
	.kinds = GT_KIND_BIT(GT_EVENT_CALL) | GT_KIND_BIT(GT_EVENT_COPY) |
		 GT_KIND_BIT(GT_EVENT_MARKER) | GT_KIND_BIT(GT_EVENT_FUNCTION) |
		 GT_KIND_BIT(GT_EVENT_OTHER),
	.work = GT_WORK_ALL | GT_WORK_CALLS,
	.left_out_work = GT_WORK_ALL,
	.spares_brief_calls = true,
	.add_event = add_event,
	.begin_work = begin_work,
	.add_work = add_work,
	.end_work = end_work,
	.exchange = exchange,
	.write = write_tables,
	.finish = finish,
};
