/* Kernel time by the line of the user's own code that launched it. */
#include "analysis/sections/totals.h"
#include "analysis/team.h"

struct gt_line_time {
	struct gt_totals lines;
};

#define LINE(member, ...) GT_COLUMN(gt_total, member, #member, __VA_ARGS__)

static const struct gt_column line_columns[] = {
	LINE(name, "launched from", NAME, ALWAYS), LINE(count, "kernels", COUNT, ALWAYS),
	LINE(total_ns, "total", TIME, ALWAYS),	   LINE(mean_ns, "mean", TIME, ALWAYS),
	LINE(share, "share", SHARE, ALWAYS),	   {0},
};

static int begin_work(struct gt_report *report)
{
	for (size_t i = 0; i < report->catalog->processes.count; i++)
		if (report->catalog->processes.items[i].has_stacks)
			return 0;
	return 1;
}

static int add_work(struct gt_report *report, const struct gt_work *kernel)
{
	if (!report->catalog->processes.items[kernel->process].has_stacks)
		return 0;
	gt_name line = kernel->line
			       ? kernel->line
			       : gt_catalog_name(report->catalog, "(the trace lacks the stack)");
	struct gt_total *row = gt_totals_row(&report->line_time->lines, report->catalog, line);

	if (!row)
		return gt_fail_memory(report->err);
	gt_total_add(row, kernel->end - kernel->start);
	return 0;
}

static void exchange(struct gt_report *report, struct gt_team_part *part)
{
	gt_totals_exchange(&report->line_time->lines, part);
}

static int write_tables(struct gt_report *report)
{
	gt_totals_close(&report->line_time->lines, report->catalog);
	gt_document_add(&report->document,
			(struct gt_table){.key = "lines",
					  .title = "Kernel time by line",
					  .columns = line_columns,
					  GT_ROWS(report->line_time->lines.rows)});
	return 0;
}

static void finish(struct gt_report *report)
{
	gt_totals_finish(&report->line_time->lines);
}

const struct gt_analysis gt_line_time_analysis = {
	.purposes = GT_FOR_REPORT,
	.state_size = sizeof(struct gt_line_time),
	.work = GT_WORK_COMPUTE | GT_WORK_COMMUNICATION,
	.begin_work = begin_work,
	.add_work = add_work,
	.exchange = exchange,
	.write = write_tables,
	.finish = finish,
};
