/* What was in progress when the trace ended. It is in no total. */
#include "analysis/report_parts.h"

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

enum {
	TAG_COUNT,
	TAG_ROW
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

static int add_row(struct gt_report *report, struct unfinished_row row)
{
	if (report->unfinished->rows.count == ROW_LIMIT)
		return 0;
	return gt_report_store(report, gt_array_push(&report->unfinished->rows), row);
}

static int add_event(struct gt_report *report, const struct gt_event *event)
{
	struct gt_catalog *catalog = report->catalog;

	report->unfinished->count++;
	return add_row(report,
		       (struct unfinished_row){
			       .name = gt_catalog_demangle(catalog, event->name),
			       .kind = gt_catalog_name(catalog, gt_event_kind_name(event->kind)),
			       .process = event->process,
			       .thread = event->thread,
			       .start_ns = event->start,
			       .running_ns = event->duration,
		       });
}

static void send_rows(struct gt_report *report, struct gt_part_sender *sender)
{
	gt_send_value(sender, TAG_COUNT, report->unfinished->count);
	gt_send_array(sender, TAG_ROW, report->unfinished->rows);
}

static int receive_row(struct gt_report *report, const struct gt_part_row *row)
{
	struct unfinished_row *theirs = row->bytes;

	if (row->tag == TAG_COUNT) {
		report->unfinished->count += *(int64_t *)row->bytes;
		return 0;
	}
	theirs->name = gt_received_name(row, theirs->name);
	theirs->kind = gt_received_name(row, theirs->kind);
	theirs->process = gt_received_process(row, theirs->process);
	return add_row(report, *theirs);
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
	.send = send_rows,
	.receive = receive_row,
	.write = write_tables,
	.finish = finish,
};
