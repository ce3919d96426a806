/* How ranks communicated: collectives on GPUs, and NCCL and MPI calls. */
#include "analysis/labels.h"
#include "analysis/view/sections.h"

#define GPU(...) GT_COLUMN(gt_rank_waits, __VA_ARGS__)
#define RANK(member, ...) GT_COLUMN(gt_mpi_rank, member, #member, __VA_ARGS__)
#define LINK(member, ...) GT_COLUMN(gt_mpi_link, member, #member, __VA_ARGS__)
#define NCCL(member, ...) GT_COLUMN(gt_nccl_row, member, #member, __VA_ARGS__)
#define STRAGGLER_COLUMNS(row)                                                                     \
	GT_COLUMN(row, straggler.name, "straggler", "", NAME, ALWAYS),                             \
		GT_COLUMN(row, straggler.rank, "straggler_rank", "", ID, ALWAYS),                  \
		GT_COLUMN(row, straggler.reason, "straggler_reason", "", NAME, ALWAYS),            \
		GT_COLUMN(row, straggler.alike, "stragglers_alike", "", COUNT, ALWAYS),            \
		GT_COLUMN(row, straggler.ranks_missing, "ranks_missing", "", COUNT, ALWAYS)

static const struct gt_column gpu_columns[] = {
	GPU(name, "name", "GPU", NAME, ALWAYS),
	GPU(rank, "rank", "rank", ID, NEVER),
	GPU(count, "count", "kernels", COUNT, ALWAYS),
	GPU(total_ns, "total_ns", "total", TIME, ALWAYS),
	GPU(waits.matched, "matched", "matched", COUNT, ALWAYS),
	GPU(waits.waited_ns, "waited_ns", "waited", TIME, ALWAYS),
	GPU(waits.times_last, "times_last", "came last", COUNT, ALWAYS),
	GPU(waits.others_waited_ns, "others_waited_ns", "others waited", TIME, ALWAYS),
	{0},
};

static const struct gt_column collective_columns[] = {
	GT_COLUMN(gt_collectives, matched, "matched", "", COUNT, ALWAYS),
	GT_COLUMN(gt_collectives, unmatched, "unmatched", "", COUNT, ALWAYS),
	GT_COLUMN(gt_collectives, matched_by, "matched_by", "", NAME, ALWAYS),
	GT_COLUMN(gt_collectives, ungrouped, "ungrouped", "", COUNT, ALWAYS),
	GT_COLUMN(gt_collectives, messages, "point_to_point", "", COUNT, ALWAYS),
	STRAGGLER_COLUMNS(gt_collectives),
	{0},
};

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
	STRAGGLER_COLUMNS(gt_mpi_time),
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

static const char *describe_straggler(struct gt_catalog *catalog, const struct gt_straggler *found)
{
	const char *reason = gt_catalog_text(catalog, found->reason).bytes;
	gt_name text =
		found->name ? gt_name_printf(catalog, "the others wait most for %s%s%s%s",
					     gt_catalog_text(catalog, found->name).bytes,
					     found->alike ? ", and nearly as long for " : "",
					     found->alike ? gt_label_count(found->alike).text : "",
					     found->alike ? " more" : "")
			    : gt_name_printf(catalog, "no straggler: %s", reason);

	return gt_catalog_text(catalog, text).bytes;
}

int gt_section_collectives(struct gt_document *document, const struct gt_report *report,
			   struct gt_error *err)
{
	const struct gt_collectives *collectives = &report->collectives;
	struct gt_catalog *catalog = document->catalog;
	struct gt_table table = {
		.key = "collectives",
		.title = "Collectives",
		.remark = gt_catalog_name(catalog, "none could be matched across GPUs"),
		.columns = gpu_columns,
		GT_ROWS(collectives->ranks),
		.total_columns = collective_columns,
		.totals = collectives,
		.rows_key = "by_gpu",
		.quiet = collectives->ranks.count < 2,
	};

	(void)err;
	if (collectives->matched)
		table.remark = gt_name_printf(
			catalog, "%s matched by %s; %s", gt_label_count(collectives->matched).text,
			gt_catalog_text(catalog, collectives->matched_by).bytes,
			describe_straggler(catalog, &collectives->straggler));
	gt_document_add(document, table);
	return 0;
}

static gt_name describe_meetings(struct gt_catalog *catalog, const struct gt_mpi_time *mpi)
{
	return gt_name_printf(catalog, "%s collectives matched across ranks%s%s%s%s",
			      gt_label_count(mpi->matched).text,
			      mpi->unmatched ? ", and calls left unmatched: " : "",
			      mpi->unmatched ? gt_label_count(mpi->unmatched).text : "",
			      mpi->matched ? "; " : "",
			      mpi->matched ? describe_straggler(catalog, &mpi->straggler) : "");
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
