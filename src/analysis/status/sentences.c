/* The verdict in words: one sentence for the ranks that are at fault alike, then where they are. */
#include "analysis/labels.h"
#include "analysis/status/words.h"

#include <inttypes.h>
#include <stdlib.h>

/* Of sentences that are shown, and of the frames of each language in a stack. */
#define SHOWN_VERDICTS 5
#define SHOWN_FRAMES 8

struct verdict_row {
	gt_name kind, text;
	struct gt_table ranks;
	bool is_inferred;
};

static const struct gt_column verdict_columns[] = {
	GT_COLUMN(verdict_row, kind, "kind", "", NAME, ALWAYS),
	GT_COLUMN(verdict_row, ranks, "ranks", "", TABLE, ALWAYS),
	GT_COLUMN(verdict_row, is_inferred, "inferred", "", FLAG, ALWAYS),
	GT_COLUMN(verdict_row, text, "text", "", NAME, ALWAYS),
	{0},
};

static const char *const kinds[GT_FAULTS] = {
	[GT_FAULT_GPU_ERROR] = "gpu_error", [GT_FAULT_DIED] = "died",
	[GT_FAULT_FROZEN] = "frozen",	    [GT_FAULT_MISMATCH] = "mismatch",
	[GT_FAULT_GPU_STUCK] = "gpu_stuck", [GT_FAULT_ABSENT] = "never_arrived",
	[GT_FAULT_DEADLOCK] = "deadlock",   [GT_FAULT_BUSY] = "busy",
};

struct verdict_writer {
	struct gt_job *job;
	struct gt_document *document;
	GT_ARRAY(struct verdict_row) rows;
};

static void show_stack(struct verdict_writer *writer, const struct gt_job_rank *rank)
{
	const char *line = gt_job_text(writer->job, rank->stack);
	size_t shown = 0;
	bool was_native = false;

	if (rank->host)
		gt_document_line(writer->document, "  rank %d is process %" PRId64 " on %s%s",
				 rank->file->rank, rank->pid, gt_job_text(writer->job, rank->host),
				 *line ? ", at" : "");
	for (size_t size; (size = strcspn(line, "\n")); line += size + (line[size] != '\0')) {
		bool is_native = line[size - 1] == ')', is_heading = line[size - 1] == ':';

		shown = is_native == was_native && !is_heading ? shown + 1 : 1;
		was_native = is_native;
		if (shown <= SHOWN_FRAMES + 1)
			gt_document_line(writer->document, "%s%.*s", is_heading ? "  " : "    ",
					 shown <= SHOWN_FRAMES ? (int)size : 3,
					 shown <= SHOWN_FRAMES ? line : "...");
	}
}

/* Both `fold` and `example` may be NULL. */
static void add_verdict(struct verdict_writer *writer, const char *kind, struct gt_rank_fold *fold,
			const struct gt_job_rank *example, const char *text)
{
	struct gt_job *job = writer->job;
	struct verdict_row *row = gt_array_push(&writer->rows);

	job->catalog.failed |= !row;
	if (!row)
		return;
	*row = (struct verdict_row){gt_catalog_name(&job->catalog, kind),
				    gt_catalog_name(&job->catalog, text),
				    gt_fold_table(writer->document, fold), job->is_inferred};
	if (writer->rows.count > SHOWN_VERDICTS)
		return;
	gt_document_line(writer->document, "%s", text);
	if (example)
		show_stack(writer, example);
}

static const char *predicate_of(struct gt_job *job, const struct gt_job_rank *rank)
{
	static const char *const activities[] = {"communicating", "writing files", "reading files",
						 "running GPU work"};
	const char *ending = gt_rank_ending_text(job, rank);
	const char *kernel = rank->kernel ? gt_job_text(job, rank->kernel) : "a copy or a memset";

	switch (rank->fault) {
	case GT_FAULT_GPU_ERROR:
		return gt_job_printf(job, "had a GPU error, %s%s%s", gt_job_text(job, rank->error),
				     *ending ? ", and then " : "", ending);
	case GT_FAULT_DIED:
		return gt_job_printf(job, "%s: %s", gt_job_exit_code(rank) ? "died" : "left early",
				     ending);
	case GT_FAULT_FROZEN:
		return "stopped running: the process is suspended, or its machine does not answer";
	case GT_FAULT_GPU_STUCK:
		if (rank->gpu == GT_RANK_GPU_BEFORE)
			return gt_job_printf(
				job, "never finished GPU work that --light did not time%s%s",
				rank->kernel ? ", ahead of " : "", gt_job_text(job, rank->kernel));
		return gt_job_printf(job, "never finished %s on the GPU", kernel);
	case GT_FAULT_BUSY:
		return gt_job_printf(
			job, "kept the others waiting, but went on %s",
			activities[rank->quiet_ns < job->threshold ? 0 : rank->activity % 4]);
	default:
		if (rank->blamed_by == GT_JOB_NONE)
			return "stayed outside any communication, while all others waited in it";
		const struct gt_job_wait *wait = &job->waits.items[rank->blamed_by];

		return gt_job_printf(job, "%s %s%s",
				     gt_rank_is_collective(wait->kind) ? "never arrived at"
								       : "never answered",
				     gt_wait_text(job, wait),
				     rank->file->path ? "" : ", and made no call of MPI or NCCL");
	}
}

static void add_faults(struct verdict_writer *writer, enum gt_job_fault fault)
{
	struct gt_job *job = writer->job;
	struct gt_rank_folds folds = {0};

	for (uint32_t i = 0; i < job->ranks.count; i++) {
		const struct gt_job_rank *rank = &job->ranks.items[i];

		if (rank->fault == fault)
			gt_folds_add(&folds, job, (uintptr_t)predicate_of(job, rank), rank->stack,
				     i, rank);
	}
	for (struct gt_rank_fold *fold = folds.folds.items;
	     fold && fold < folds.folds.items + folds.folds.count; fold++)
		add_verdict(writer, kinds[fault], fold, &job->ranks.items[fold->first],
			    gt_job_printf(job, "%s %s", gt_fold_subject(job, fold),
					  (const char *)fold->keys[0]));
	gt_folds_finish(&folds);
}

static void describe_side(struct gt_job *job, struct gt_buffer *text, struct gt_rank_fold *side)
{
	gt_buffer_printf(text, "%s%s called %s", text->size ? ", " : "", gt_fold_subject(job, side),
			 gt_job_text(job, (gt_name)side->keys[0]));
	if ((int64_t)side->keys[1] >= 0)
		gt_buffer_printf(text, " with %" PRIu64 " bytes", side->keys[1]);
}

static void add_mismatch(struct verdict_writer *writer, const struct gt_job_communicator *disputed)
{
	struct gt_job *job = writer->job;
	struct gt_rank_folds sides[2] = {0}, blamed = {0};
	struct gt_buffer text = {0};

	for (size_t i = 0; i < disputed->members.count; i++) {
		const struct gt_job_member *member = &disputed->members.items[i];
		const struct gt_job_rank *rank = &job->ranks.items[member->rank];

		if (member->disputed_call)
			gt_folds_add(&sides[rank->fault != GT_FAULT_MISMATCH], job,
				     member->disputed_call, (uint64_t)member->disputed_bytes, 0,
				     rank);
		if (member->disputed_call && rank->fault == GT_FAULT_MISMATCH)
			gt_folds_add(&blamed, job, 0, 0, member->rank, rank);
	}
	for (size_t side = 0; side < 2; side++) {
		for (size_t i = 0; i < GT_MIN(sides[side].folds.count, SHOWN_VERDICTS); i++)
			describe_side(job, &text, &sides[side].folds.items[i]);
		gt_folds_finish(&sides[side]);
	}
	if (blamed.folds.count) {
		gt_fold_list(job, blamed.folds.items);
		add_verdict(writer, kinds[GT_FAULT_MISMATCH], blamed.folds.items,
			    &job->ranks.items[blamed.folds.items->first],
			    gt_job_printf(job,
					  "the ranks disagree on collective %" PRIu64 " of %s: %s",
					  disputed->conflict, gt_job_text(job, disputed->name),
					  gt_buffer_string(&text)));
	}
	gt_buffer_finish(&text);
	gt_folds_finish(&blamed);
}

static const char *place_of(struct gt_job *job, const struct gt_job_rank *rank)
{
	const struct gt_job_wait *wait = gt_job_first_wait(job, rank);

	return wait				   ? gt_wait_text(job, wait)
	       : rank->gpu == GT_RANK_GPU_IN_GRAPH ? "a graph on the GPU"
						   : gt_job_text(job, rank->kernel);
}

static void add_deadlock(struct verdict_writer *writer)
{
	struct gt_job *job = writer->job;
	struct gt_rank_folds cycle = {0};
	struct gt_buffer text = {0};

	for (uint32_t i = 0; i < job->ranks.count; i++) {
		const struct gt_job_rank *rank = &job->ranks.items[i];

		if (rank->fault != GT_FAULT_DEADLOCK)
			continue;
		gt_folds_add(&cycle, job, 0, 0, i, rank);
		if (!job->catalog.failed && cycle.folds.items->ranks.count <= SHOWN_VERDICTS)
			gt_buffer_printf(
				&text, "; rank %d waits for rank %d in %s", rank->file->rank,
				job->ranks.items[rank->awaits].file->rank, place_of(job, rank));
	}
	if (cycle.folds.count)
		add_verdict(writer, kinds[GT_FAULT_DEADLOCK], cycle.folds.items,
			    &job->ranks.items[cycle.folds.items->first],
			    gt_job_printf(job, "deadlock among %s%s",
					  gt_fold_subject(job, cycle.folds.items),
					  gt_buffer_string(&text)));
	gt_buffer_finish(&text);
	gt_folds_finish(&cycle);
}

static void add_blameless(struct verdict_writer *writer)
{
	struct gt_job *job = writer->job;
	const struct gt_job_rank *waiter = &job->ranks.items[job->longest_wait];

	for (size_t i = 0; job->blames_network && i < job->communicators.count; i++)
		if (job->communicators.items[i].is_suspect)
			add_verdict(
				writer, "network", NULL, writer->rows.count ? NULL : waiter,
				gt_job_printf(job,
					      "all the ranks of %s have arrived, and it does not "
					      "end: suspect the network",
					      gt_job_text(job, job->communicators.items[i].name)));
	if (!job->blames_network)
		add_verdict(
			writer, "unknown", NULL, waiter,
			job->files.unreadable
				? "they may wait for a rank whose state cannot be read"
			: job->blames_unseen
				? "they may wait for ranks that the tape lacks; trace all of them"
				: "every rank waits, in calls that do not say for whom");
}

static void say_who_waits(struct verdict_writer *writer)
{
	struct gt_job *job = writer->job;
	struct gt_rank_folds folds = {0};

	for (uint32_t i = 0; i < job->ranks.count; i++) {
		const struct gt_job_rank *rank = &job->ranks.items[i];
		const struct gt_job_wait *wait = gt_job_first_wait(job, rank);
		struct gt_rank_fold *fold =
			job->longest_wait != GT_JOB_NONE && rank->is_blocked &&
					!gt_job_is_at_fault(rank)
				? gt_folds_add(&folds, job, wait ? wait->call : 0, 0, i, rank)
				: NULL;

		if (fold && rank->quiet_ns > job->ranks.items[fold->first].quiet_ns)
			fold->first = i;
	}
	for (size_t i = 0; i < GT_MIN(folds.folds.count, SHOWN_VERDICTS); i++) {
		struct gt_rank_fold *fold = &folds.folds.items[i];
		const struct gt_job_rank *first = &job->ranks.items[fold->first];

		gt_document_line(writer->document, "%s waited %s in %s", gt_fold_subject(job, fold),
				 gt_label_duration(first->quiet_ns).text,
				 fold->keys[0] ? gt_job_text(job, (gt_name)fold->keys[0])
					       : place_of(job, first));
	}
	gt_folds_finish(&folds);
}

void gt_job_add_verdicts(struct gt_job *job, struct gt_document *document)
{
	struct verdict_writer writer = {job, .document = document};

	say_who_waits(&writer);
	for (enum gt_job_fault fault = GT_FAULT_GPU_ERROR; fault <= GT_FAULT_ABSENT; fault++)
		if (fault != GT_FAULT_MISMATCH)
			add_faults(&writer, fault);
	for (size_t i = 0; i < job->communicators.count; i++)
		if (job->communicators.items[i].conflict)
			add_mismatch(&writer, &job->communicators.items[i]);
	add_deadlock(&writer);
	if (!job->is_stalled)
		add_faults(&writer, GT_FAULT_BUSY);
	else if (!writer.rows.count && job->longest_wait != GT_JOB_NONE)
		add_blameless(&writer);
	if (writer.rows.count > SHOWN_VERDICTS)
		gt_document_line(document, "and %zu more, which --json lists",
				 writer.rows.count - SHOWN_VERDICTS);
	struct verdict_row *rows = gt_document_rows(document, writer.rows.count + 1, sizeof(*rows));

	if (rows && writer.rows.count)
		memcpy(rows, writer.rows.items, writer.rows.count * sizeof(*rows));
	gt_document_add(document, (struct gt_table){.key = "verdicts",
						    .columns = verdict_columns,
						    .rows = rows,
						    .row_size = sizeof(*rows),
						    .row_count = rows ? writer.rows.count : 0,
						    .quiet = true});
	free(writer.rows.items);
}
