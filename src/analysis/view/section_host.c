/* What the host did: the lines that launched kernels, and threads. */
#include "analysis/view/sections.h"

#define LINE(member, ...) GT_COLUMN(gt_total, member, #member, __VA_ARGS__)
#define THREAD(member, ...) GT_COLUMN(gt_thread_row, member, #member, __VA_ARGS__)

static const struct gt_column line_columns[] = {
	LINE(name, "launched from", NAME, ALWAYS), LINE(count, "kernels", COUNT, ALWAYS),
	LINE(total_ns, "total", TIME, ALWAYS),	   LINE(mean_ns, "mean", TIME, ALWAYS),
	LINE(share, "share", SHARE, ALWAYS),	   {0},
};

static const struct gt_column thread_columns[] = {
	THREAD(name, "name", NAME, ALWAYS),
	GT_COLUMN(gt_thread_row, owner, "process", "process", NAME, IF_VARIED),
	THREAD(pid, "pid", ID, NEVER),
	THREAD(thread, "thread", ID, ALWAYS),
	THREAD(running_ns, "running", TIME, ALWAYS),
	THREAD(preempted_ns, "preempted", TIME, ALWAYS),
	THREAD(sleeping_ns, "asleep", TIME, ALWAYS),
	THREAD(preemptions, "preemptions", COUNT, ALWAYS),
	THREAD(sleeps, "sleeps", COUNT, ALWAYS),
	THREAD(migrations, "migrations", COUNT, IF_USED),
	{0},
};

int gt_section_lines(struct gt_document *document, const struct gt_report *report,
		     struct gt_error *err)
{
	(void)err;
	gt_document_add(document, (struct gt_table){.key = "lines",
						    .title = "Kernel time by line",
						    .columns = line_columns,
						    GT_ROWS(report->line_time.lines.rows)});
	return 0;
}

int gt_section_threads(struct gt_document *document, const struct gt_report *report,
		       struct gt_error *err)
{
	(void)err;
	gt_document_add(document, (struct gt_table){.key = "threads",
						    .title = "Threads",
						    .remark = gt_catalog_name(
							    document->catalog,
							    "on and off the CPUs, from each "
							    "one's first run to its last"),
						    .columns = thread_columns,
						    GT_ROWS(report->thread_time.rows)});
	return 0;
}
