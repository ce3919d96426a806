#include "analysis/labels.h"
#include "analysis/view/sections.h"

struct facts {
	bool complete;
	bool sampled;
	bool selective;
	bool steps_guessed;
	int64_t lost;
	int64_t unrecorded_launches;
	int64_t processes;
	int64_t duty_percent;
	int64_t events;
	int64_t start_ns;
	int64_t span_ns;
};

#define FACT(member, type) GT_COLUMN(facts, member, #member, "", type, ALWAYS)

static const struct gt_column fact_columns[] = {
	FACT(complete, FLAG),	   FACT(lost, COUNT),
	FACT(processes, COUNT),	   FACT(selective, FLAG),
	FACT(sampled, FLAG),	   FACT(duty_percent, COUNT),
	FACT(events, COUNT),	   FACT(start_ns, ID),
	FACT(span_ns, TIME),	   FACT(unrecorded_launches, COUNT),
	FACT(steps_guessed, FLAG), {0},
};

static const struct gt_column unfinished_columns[] = {
	GT_COLUMN(gt_unfinished, name, "name", "name", NAME, ALWAYS),
	GT_COLUMN(gt_unfinished, kind, "kind", "kind", NAME, ALWAYS),
	GT_COLUMN(gt_unfinished, pid, "pid", "pid", ID, ALWAYS),
	GT_COLUMN(gt_unfinished, thread, "thread", "thread", ID, ALWAYS),
	GT_COLUMN(gt_unfinished, start_ns, "start_ns", "", ID, NEVER),
	GT_COLUMN(gt_unfinished, running_ns, "running_ns", "for at least", TIME, ALWAYS),
	{0},
};

static const struct gt_column unfinished_totals[] = {
	GT_COLUMN(gt_report, unfinished_count, "count", "", COUNT, ALWAYS),
	{0},
};

static const struct gt_column pool_columns[] = {
	GT_COLUMN(gt_pool, name, "name", "where", NAME, ALWAYS),
	GT_COLUMN(gt_pool, peak_bytes, "peak_bytes", "peak", BYTES, ALWAYS),
	GT_COLUMN(gt_pool, final_bytes, "final_bytes", "at the end", BYTES, ALWAYS),
	GT_COLUMN(gt_pool, allocations, "allocations", "allocations", COUNT, ALWAYS),
	GT_COLUMN(gt_pool, allocated_bytes, "allocated_bytes", "allocated", BYTES, ALWAYS),
	GT_COLUMN(gt_pool, frees, "frees", "frees", COUNT, ALWAYS),
	{0},
};

int gt_section_unfinished(struct gt_document *document, const struct gt_report *report,
			  struct gt_error *err)
{
	struct gt_table table = {
		.key = "unfinished",
		.title = "Unfinished",
		.remark = gt_name_printf(document->catalog,
					 "%s in progress when the trace ended, and in no total",
					 gt_label_count(report->unfinished_count).text),
		.columns = unfinished_columns,
		GT_ROWS(report->unfinished),
		.total_columns = unfinished_totals,
		.totals = report,
		.rows_key = "events",
	};

	(void)err;
	gt_document_add(document, table);
	return 0;
}

int gt_section_memory(struct gt_document *document, const struct gt_report *report,
		      struct gt_error *err)
{
	(void)err;
	gt_document_add(document, (struct gt_table){.key = "memory",
						    .title = "Memory",
						    .columns = pool_columns,
						    GT_ROWS(report->memory.pools)});
	return 0;
}

int gt_view_report(struct gt_document *document, const struct gt_report *report,
		   struct gt_error *err)
{
	struct gt_catalog *catalog = document->catalog;
	struct facts *facts = gt_arena_alloc(&document->arena, sizeof(*facts));
	uint32_t duty = gt_sampled_percent(catalog);

	if (!facts)
		return gt_fail_memory(err);
	*facts = (struct facts){
		.complete = gt_catalog_complete(catalog),
		.lost = gt_amount(gt_catalog_lost(catalog)),
		.processes = (int64_t)catalog->processes.count,
		.selective = gt_catalog_selective(catalog),
		.sampled = duty,
		.steps_guessed = gt_cut_guessed(report->source),
		.unrecorded_launches = report->unrecorded_launches,
		.duty_percent = duty ? duty : 100,
		.events = report->events,
		.start_ns = report->start_ns,
		.span_ns = report->span_ns,
	};
	document->facts = facts;
	document->fact_columns = fact_columns;
	document->subtitle = gt_name_printf(
		catalog, "%s %s over %s in %s %s%s%s", gt_label_count(facts->events).text,
		facts->events == 1 ? "event" : "events", gt_label_duration(facts->span_ns).text,
		gt_label_count(facts->processes).text,
		facts->processes == 1 ? "process" : "processes",
		report->gpu_time.gpus.count ? "" : "; no GPU work was timed",
		facts->steps_guessed ? "; the steps were guessed" : "");
	gt_document_caution_about(document, catalog, "The trace");
#define GT_SECTION(name)                                                                           \
	if (gt_section_##name(document, report, err) < 0)                                          \
		return -1;
#include "analysis/view/sections.def"
#undef GT_SECTION
	return 0;
}
