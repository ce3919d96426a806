/* Puts a finding, and what the findings rest on, into words. */
#include "analysis/findings/findings.h"
#include "analysis/sections/gpu_state.h"
#include "analysis/sections/straggler_causes.h"
#include "analysis/sections/totals.h"

#include <inttypes.h>

#define NOTABLE_TRACER_SHARE 0.02
#define NOTABLE_IDLE_SHARE 0.25
#define NOTABLE_OTHERS_SHARE 0.1
#define NAME_SIZE 80
/* No one instance of these says anything. */
#define WITHOUT_INSTANCE                                                                           \
	(GT_FIX(LAUNCHES) | GT_FIX(STRAGGLER) | GT_FIX(IMBALANCE) | GT_FIX(GARBAGE))

static const struct {
	const char *key, *title, *evidence, *counted, *remedy;
} kinds[] = {
#define GT_FINDING(name, ...) {__VA_ARGS__},
#include "analysis/findings/kinds.def"
#undef GT_FINDING
};

static int64_t whole_ns(double time)
{
	return (int64_t)GT_MIN(time, 0x1p62);
}

/* It uses up the text. */
static gt_name keep_text(struct gt_catalog *catalog, struct gt_buffer *text)
{
	gt_name name = gt_names_add(&catalog->names, text->data, text->size);

	catalog->failed |= text->failed;
	gt_buffer_finish(text);
	return name;
}

static void end_with_name(struct gt_buffer *text, struct gt_text name)
{
	gt_buffer_printf(text, "%.*s%s", NAME_SIZE, name.bytes,
			 name.size > NAME_SIZE ? "..." : ".");
}

static bool is_own_tape(const struct gt_report *report, const struct gt_process_flaws *own)
{
	return report->catalog->processes.items[own->process].boot_id;
}

static void describe_throttling(const struct gt_report *report, uint32_t process,
				struct gt_buffer *text)
{
	const struct gt_state_row *gpus = report->gpu_state->gpus.items, *worst = NULL;

	for (size_t i = 0; i < report->gpu_state->gpus.count; i++)
		if (gpus[i].process == process &&
		    gpus[i].clock_lost > (worst ? worst->clock_lost : 0))
			worst = &gpus[i];
	if (worst)
		gt_buffer_printf(text, " The GPU lost %.0f%% of its clock, most to %s.",
				 100 * worst->clock_lost,
				 gt_catalog_text(report->catalog, worst->reason).bytes);
}

static void describe_lateness(const struct gt_report *report, uint32_t process,
			      struct gt_buffer *text)
{
	const char *kind;
	gt_name cause = gt_straggler_first_cause(report, process, &kind);

	if (!cause)
		return;
	gt_buffer_printf(text, " What takes it longer (%s): ", kind);
	end_with_name(text, gt_catalog_text(report->catalog, cause));
}

static void describe_exposer(const struct gt_report *report, struct gt_best_gain best,
			     struct gt_buffer *text)
{
	gt_name line = best.own->of[best.exposer].line;

	gt_buffer_printf(text, " Or let the GPU work meanwhile: about %s would be hidden ",
			 gt_label_duration(whole_ns(best.exposed_share * best.own->step_ns)).text);
	if (best.exposer == GT_FINDING_SYNC)
		gt_buffer_printf(text, "without the sync%s%s.", line ? " at " : "",
				 gt_catalog_text(report->catalog, line).bytes);
	else
		gt_buffer_text(text, "if a graph launched the kernels.");
}

static void qualify_gain(const struct gt_report *report, enum gt_finding_kind kind,
			 struct gt_best_gain best, struct gt_buffer *text)
{
	const struct gt_flaw_total *flaw = &best.own->of[kind];

	if (flaw->line && flaw->place_share > 0 && flaw->place_share < 0.5)
		gt_buffer_printf(text,
				 " It is spread over several lines: the one below has %.0f%%.",
				 100 * flaw->place_share);
	if (best.exposed_share > 0)
		describe_exposer(report, best, text);
	if (best.follows_pauses)
		gt_buffer_text(
			text,
			" The gain is what it would still save once the host's pauses are fixed.");
	if (best.needs_less_data)
		gt_buffer_text(text, " The rest of the step is too short to hide it, so the gain "
				     "also needs up to half of it to go.");
	if (kind == GT_FINDING_LAUNCHES && !is_own_tape(report, best.own))
		gt_buffer_text(text, " The profiler slows every launch, so the true gain is less.");
}

static gt_name describe_evidence(struct gt_report *report, enum gt_finding_kind kind,
				 struct gt_best_gain best, gt_name process_label)
{
	struct gt_catalog *catalog = report->catalog;
	const struct gt_process_flaws *own = best.own;
	const struct gt_flaw_total *flaw = &own->of[kind];
	int64_t steps = GT_MAX(own->steps, 1);
	struct gt_buffer text = {0};

	gt_buffer_printf(&text, "%s %s%s", kinds[kind].evidence,
			 gt_label_duration(whole_ns(flaw->total_ns / (double)steps)).text,
			 own->steps ? " a step" : "");
	if (*kinds[kind].counted) {
		gt_buffer_printf(&text, " (%s: %s", kinds[kind].counted,
				 gt_label_count(flaw->count).text);
		if (steps > 1)
			gt_buffer_printf(&text, " in %s steps", gt_label_count(steps).text);
		gt_buffer_byte(&text, ')');
	}
	if (report->findings->processes.count > 1)
		gt_buffer_printf(
			&text,
			kind == GT_FINDING_STRAGGLER ? " for %.80s"
			: kind == GT_FINDING_IMBALANCE
				? ". No one rank is clearly to blame, but %.80s waits least"
				: " in %.80s",
			gt_catalog_text(catalog, process_label).bytes);
	gt_buffer_byte(&text, '.');
	struct gt_text what = gt_catalog_text(catalog, gt_catalog_demangle(catalog, flaw->what));

	if (kind == GT_FINDING_THROTTLING) {
		describe_throttling(report, own->process, &text);
	} else if (kind == GT_FINDING_STRAGGLER) {
		describe_lateness(report, own->process, &text);
	} else if (what.size && !(1u << kind & WITHOUT_INSTANCE)) {
		gt_buffer_printf(&text, " The longest, %s, is in ",
				 gt_label_duration(flaw->longest.to - flaw->longest.from).text);
		end_with_name(&text, what);
		if (flaw->frame) {
			gt_buffer_text(&text, " It was called at ");
			end_with_name(&text, gt_catalog_text(catalog, flaw->frame));
		}
	}
	qualify_gain(report, kind, best, &text);
	return keep_text(catalog, &text);
}

struct gt_finding gt_finding_describe(struct gt_report *report, enum gt_finding_kind kind,
				      struct gt_best_gain best)
{
	struct gt_catalog *catalog = report->catalog;
	const struct gt_flaw_total *flaw = &best.own->of[kind];
	struct gt_finding finding = {
		.kind = kind,
		.key = gt_catalog_name(catalog, kinds[kind].key),
		.title = gt_catalog_name(catalog, kinds[kind].title),
		.place = flaw->line,
		.remedy = gt_catalog_name(catalog, kinds[kind].remedy),
		.gain_ns = whole_ns(best.share * best.own->step_ns + 0.5),
		.gain_share = best.share,
		.estimated = true,
		.process = best.own->process,
		.process_label = gt_process_label(catalog, best.own->process),
		.start_ns = flaw->longest.from - report->span.from,
		.end_ns = flaw->longest.to - report->span.from,
	};

	finding.text = describe_evidence(report, kind, best, finding.process_label);
	finding.summary = gt_name_printf(catalog, "%s: fixing it would save about %s%s (%.0f%%)",
					 kinds[kind].title, gt_label_duration(finding.gain_ns).text,
					 best.own->steps ? " a step" : "", 100 * best.share);
	return finding;
}

static const char *why_unknown(const struct gt_report *report)
{
	if (!report->work.lanes.count)
		return "the trace has no GPU work";
	if (report->findings->with_gaps)
		return "only some of the GPU work was timed; trace a few steps whole";
	if (report->kind_totals->of[GT_EVENT_KERNEL].all.count < GT_FEWEST_WITHOUT_STEPS)
		return "the trace has too few kernels to tell the warm-up from the rest; mark each "
		       "step, or choose a part with --time";
	return "no whole step with kernels could be examined; mark each step, or choose a part "
	       "with --time";
}

static void describe_part(const struct gt_report *report, const struct gt_process_flaws *own,
			  struct gt_buffer *text)
{
	if (own->steps)
		gt_buffer_printf(text, "%s %sstep%s of ", gt_label_count(own->steps).text,
				 own->steps_guessed ? "guessed " : "", own->steps > 1 ? "s" : "");
	gt_buffer_text(text, gt_label_duration(whole_ns(own->step_ns)).text);
	if (!own->steps)
		gt_buffer_printf(text, " of a run of %s, which has no steps",
				 gt_label_duration(report->span.to - report->span.from).text);
	if (own->tracer_ns > NOTABLE_TRACER_SHARE * own->step_ns)
		gt_buffer_text(text, ", without the tracer's usual cost");
}

void gt_findings_describe_basis(struct gt_report *report, const struct gt_process_flaws *own)
{
	struct gt_findings *findings = report->findings;
	struct gt_findings_basis *basis = &findings->basis;
	struct gt_buffer text = {0};
	bool lacks_place = false;

	*basis = (struct gt_findings_basis){.steps = own && own->steps ? own->steps : GT_UNKNOWN,
					    .slower_step = GT_UNKNOWN};
	if (!own) {
		basis->step_ns = basis->tracer_ns = basis->unexplained_ns = GT_UNKNOWN;
		basis->text =
			gt_name_printf(report->catalog, "unknown, since %s", why_unknown(report));
		return;
	}
	double idle = own->unexplained_ns / own->step_ns;

	basis->known = findings->list.count || idle < NOTABLE_IDLE_SHARE || own->knows_launches;
	basis->steps_guessed = own->steps_guessed;
	basis->step_ns = own->steps ? whole_ns(own->step_ns) : GT_UNKNOWN;
	basis->tracer_ns = whole_ns(own->tracer_ns);
	basis->unexplained_ns = whole_ns(own->unexplained_ns);
	gt_buffer_text(&text, findings->list.count ? "estimated from "
			      : basis->known	   ? "nothing stands out in "
						   : "unknown in ");
	describe_part(report, own, &text);
	if (idle >= NOTABLE_IDLE_SHARE)
		gt_buffer_printf(&text, "%s the GPU waits for %.0f%% of that",
				 basis->known ? ", but no finding explains why" : ":", 100 * idle);
	if (own->others_longer >= NOTABLE_OTHERS_SHARE) {
		basis->slower_step = own->slowest_other;
		gt_buffer_printf(
			&text,
			"; the steps before those took %.0f%% longer on average, so examine "
			"the slowest with --steps %" PRId64,
			100 * own->others_longer, own->slowest_other);
	}
	for (size_t i = 0; i < findings->list.count; i++)
		lacks_place |= !findings->list.items[i].place;
	if (!report->work.lanes.count)
		gt_buffer_text(&text,
			       "; with no GPU work, only pauses of known kinds were looked for");
	else if (!own->knows_launches)
		gt_buffer_text(&text, "; the trace lacks the host's calls");
	else if (lacks_place)
		gt_buffer_text(&text,
			       is_own_tape(report, own)
				       ? "; for lines of code, trace with --operators or --stacks"
				       : "; for lines of code, use 'trace --operators' or the "
					 "profiler's with_stack");
	basis->text = keep_text(report->catalog, &text);
}
