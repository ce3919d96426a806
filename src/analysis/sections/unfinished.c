/* What was in progress when the trace ended. It is in no total. */
#include "analysis/team.h"

#include <stdlib.h>

#define ROW_LIMIT 1000

struct unfinished_row {
	gt_name name;
	gt_name kind;
	int64_t pid;
	int64_t thread;
	int64_t start_ns;
	int64_t running_ns;
	uint32_t process;
};

struct gt_unfinished {
	int64_t count;
	GT_ARRAY(struct unfinished_row) rows;
};

static const struct gt_column unfinished_columns[] = {
	GT_COLUMN(unfinished_row, name, "name", "name", NAME, ALWAYS),
	GT_COLUMN(unfinished_row, kind, "kind", "kind", NAME, ALWAYS),
	GT_COLUMN(unfinished_row, pid, "pid", "pid", ID, ALWAYS),
	GT_COLUMN(unfinished_row, thread, "thread", "thread", ID, ALWAYS),
	GT_COLUMN(unfinished_row, start_ns, "start_ns", "", ID, NEVER),
	GT_COLUMN(unfinished_row, running_ns, "running_ns", "for at least", TIME, ALWAYS),
	{0},
};

static const struct gt_column unfinished_totals[] = {
	GT_COLUMN(gt_unfinished, count, "count", "", COUNT, ALWAYS),
	{0},
};

static int add_event(struct gt_report *report, const struct gt_event *event)
{
	struct gt_catalog *catalog = report->catalog;

	if (++report->unfinished->count > ROW_LIMIT)
		return 0;
	struct unfinished_row *row = gt_array_push(&report->unfinished->rows);

	if (!row)
		return gt_fail_memory(report->err);
	*row = (struct unfinished_row){
		.name = gt_catalog_demangle(catalog, event->name),
		.kind = gt_catalog_name(catalog, gt_event_kind_name(event->kind)),
		.process = event->process,
		.thread = event->thread,
		.start_ns = event->start,
		.running_ns = event->duration,
	};
	return 0;
}

static void exchange(struct gt_report *report, struct gt_team_part *part)
{
	struct gt_unfinished *unfinished = report->unfinished;

	gt_part_sum(part, &unfinished->count);
	for (struct unfinished_row *row; (row = gt_part_array(part, unfinished->rows));) {
		row->name = gt_part_name(part, row->name);
		row->kind = gt_part_name(part, row->kind);
		row->process = gt_part_process(part, row->process);
		if (unfinished->rows.count < ROW_LIMIT)
			gt_part_store(part, gt_array_push(&unfinished->rows), *row);
	}
}

static int latest_first(const void *left, const void *right)
{
	const struct unfinished_row *a = left, *b = right;

	return gt_compare(b->start_ns, a->start_ns);
}

static int write_tables(struct gt_report *report)
{
	struct gt_unfinished *unfinished = report->unfinished;

	for (size_t i = 0; i < unfinished->rows.count; i++)
		unfinished->rows.items[i].pid =
			report->catalog->processes.items[unfinished->rows.items[i].process].pid;
	gt_array_sort(&unfinished->rows, latest_first);
	struct gt_table table = {
		.key = "unfinished",
		.title = "Unfinished",
		.remark = gt_name_printf(report->catalog,
					 "%s in progress when the trace ended, and in no total",
					 gt_label_count(unfinished->count).text),
		.columns = unfinished_columns,
		GT_ROWS(unfinished->rows),
		.total_columns = unfinished_totals,
		.totals = unfinished,
		.rows_key = "events",
	};

	gt_document_add(&report->document, table);
	return 0;
}

static void finish(struct gt_report *report)
{
	free(report->unfinished->rows.items);
}

const struct gt_analysis gt_unfinished_analysis = {
	.purposes = GT_FOR_REPORT | GT_FOR_SUMMARY,
	.state_size = sizeof(struct gt_unfinished),
	.unfinished_kinds = UINT32_MAX,
	.add_event = add_event,
	.exchange = exchange,
	.write = write_tables,
	.finish = finish,
};
