/* What the host did: MPI and NCCL calls, the lines that launched kernels, and threads. */
#include "analysis/labels.h"
#include "analysis/view/sections.h"

#define RANK(member, ...) GT_COLUMN(gt_mpi_rank, member, #member, __VA_ARGS__)
#define LINK(member, ...) GT_COLUMN(gt_mpi_link, member, #member, __VA_ARGS__)
#define NCCL(member, ...) GT_COLUMN(gt_nccl_row, member, #member, __VA_ARGS__)
#define LINE(member, ...) GT_COLUMN(gt_total, member, #member, __VA_ARGS__)
#define THREAD(member, ...) GT_COLUMN(gt_thread_row, member, #member, __VA_ARGS__)

static const struct gt_column rank_columns[] = {
	RANK(name, "rank", NAME, ALWAYS),
	RANK(rank, "rank", ID, NEVER),
	RANK(host, "host", NAME, IF_VARIED),
	RANK(calls, "calls", COUNT, ALWAYS),
	RANK(total_ns, "in MPI", TIME, ALWAYS),
	RANK(share, "of the run", SHARE, ALWAYS),
	RANK(wait_ns, "waited", TIME, ALWAYS),
	RANK(receiving_ns, "for messages", TIME, IF_USED),
	RANK(early_ns, "for late ranks", TIME, IF_USED),
	RANK(collective_ns, "in collectives", TIME, NEVER),
	RANK(times_last, "came last", COUNT, IF_USED),
	RANK(others_waited_ns, "others waited", TIME, IF_USED),
	RANK(sent_bytes, "sent", BYTES, NEVER),
	{0},
};

static const struct gt_column meeting_columns[] = {
	GT_COLUMN(gt_mpi_time, matched, "matched", "", COUNT, ALWAYS),
	GT_COLUMN(gt_mpi_time, unmatched, "unmatched", "", COUNT, ALWAYS),
	GT_COLUMN(gt_mpi_time, straggler_rank, "straggler_rank", "", ID, ALWAYS),
	{0},
};

static const struct gt_column link_columns[] = {
	LINK(from, "from rank", ID, ALWAYS),
	LINK(to, "to rank", ID, ALWAYS),
	LINK(messages, "messages", COUNT, ALWAYS),
	LINK(bytes, "bytes", BYTES, ALWAYS),
	{0},
};

static const struct gt_column nccl_columns[] = {
	NCCL(name, "name", NAME, ALWAYS),    NCCL(communicator, "communicator", NAME, ALWAYS),
	NCCL(ranks, "ranks", COUNT, ALWAYS), NCCL(count, "calls", COUNT, ALWAYS),
	NCCL(bytes, "bytes", BYTES, ALWAYS), {0},
};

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

static gt_name describe_meetings(struct gt_catalog *catalog, const struct gt_mpi_time *mpi)
{
	return gt_name_printf(catalog, "%s collectives matched across ranks%s%s%s%s",
			      gt_label_count(mpi->matched).text,
			      mpi->unmatched ? ", and calls left unmatched: " : "",
			      mpi->unmatched ? gt_label_count(mpi->unmatched).text : "",
			      mpi->straggler ? "; the others wait most for " : "",
			      gt_catalog_text(catalog, mpi->straggler).bytes);
}

int gt_section_communication(struct gt_document *document, const struct gt_report *report,
			     struct gt_error *err)
{
	(void)err;
	gt_document_add(document,
			(struct gt_table){.key = "nccl",
					  .title = "NCCL and RCCL",
					  .remark = gt_catalog_name(document->catalog,
								    "the calls of all ranks"),
					  .columns = nccl_columns,
					  GT_ROWS(report->nccl.rows)});
	gt_document_add(document, (struct gt_table){.key = "mpi",
						    .title = "MPI",
						    .remark = describe_meetings(document->catalog,
										&report->mpi),
						    .columns = rank_columns,
						    GT_ROWS(report->mpi.ranks),
						    .total_columns = meeting_columns,
						    .totals = &report->mpi,
						    .rows_key = "by_rank"});
	gt_document_add(document, (struct gt_table){.key = "messages",
						    .title = "MPI messages",
						    .columns = link_columns,
						    GT_ROWS(report->mpi.links)});
	return 0;
}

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
