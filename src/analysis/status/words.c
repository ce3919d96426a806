#include "analysis/status/words.h"

#include "analysis/labels.h"
#include "base/order.h"
#include "base/ranges.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

struct gt_rank_fold *gt_folds_add(struct gt_rank_folds *folds, struct gt_job *job, uint64_t key0,
				  uint64_t key1, uint32_t index, const struct gt_job_rank *rank)
{
	struct gt_rank_fold *fold = gt_map_row(&folds->by_keys, key0, key1, &folds->folds,
					       {key0, key1}, .first = index);
	int64_t *place = fold ? gt_array_push(&fold->ranks) : NULL;

	if (place)
		*place = rank->file->rank;
	job->catalog.failed |= !place;
	return fold;
}

static int by_value(const void *left, const void *right)
{
	return gt_compare(*(const int64_t *)left, *(const int64_t *)right);
}

const char *gt_fold_list(struct gt_job *job, struct gt_rank_fold *fold)
{
	struct gt_buffer text = {0};

	gt_array_sort(&fold->ranks, by_value);
	gt_ranges_word(&text, fold->ranks.items, fold->ranks.count);
	gt_name list = gt_catalog_name(&job->catalog, gt_buffer_string(&text));

	gt_buffer_finish(&text);
	return gt_job_text(job, list);
}

const char *gt_fold_subject(struct gt_job *job, struct gt_rank_fold *fold)
{
	return gt_job_printf(job, "rank%s %s", fold->ranks.count == 1 ? "" : "s",
			     gt_fold_list(job, fold));
}

struct gt_table gt_fold_table(struct gt_document *document, const struct gt_rank_fold *fold)
{
	static const struct gt_column columns[] = {{"", "", GT_CELL_ID, GT_SHOW_ALWAYS, 0}, {0}};
	size_t count = fold ? fold->ranks.count : 0;
	int64_t *rows = count ? gt_document_rows(document, count, sizeof(*rows)) : NULL;

	if (rows)
		memcpy(rows, fold->ranks.items, count * sizeof(*rows));
	return (struct gt_table){.columns = columns,
				 .rows = rows,
				 .row_size = sizeof(*rows),
				 .row_count = rows ? count : 0};
}

void gt_folds_finish(struct gt_rank_folds *folds)
{
	for (size_t i = 0; i < folds->folds.count; i++)
		free(folds->folds.items[i].ranks.items);
	free(folds->folds.items);
	gt_map_finish(&folds->by_keys);
	*folds = (struct gt_rank_folds){0};
}

const char *gt_rank_ending_text(struct gt_job *job, const struct gt_job_rank *rank)
{
	const struct gt_rank_file *file = rank->file;

	if (file->is_alive)
		return "";
	if (file->signal)
		return gt_job_printf(job, "killed by signal %d (%s)", file->signal,
				     strsignal(file->signal));
	if (gt_job_exit_code(rank) >= 0)
		return gt_job_printf(job, "exited with status %d", gt_job_exit_code(rank));
	return rank->flags & GT_RANK_HAS_EXITED ? "exited" : "killed, or its machine was lost";
}

const char *gt_wait_text(struct gt_job *job, const struct gt_job_wait *wait)
{
	const char *call = gt_job_text(job, wait->call);
	const char *way = wait->kind == GT_RANK_SEND ? "to" : "from";
	const char *communicator =
		wait->communicator == GT_JOB_NONE
			? NULL
			: gt_job_text(job, job->communicators.items[wait->communicator].name);

	if (gt_rank_is_collective(wait->kind) && communicator)
		return gt_job_printf(job, "%s (collective %" PRIu64 " of %s)", call, wait->number,
				     communicator);
	if (wait->kind < GT_RANK_SEND || wait->peer < 0)
		return call;
	if (wait->number && communicator)
		return gt_job_printf(job, "%s %s rank %d of %s", call, way, wait->peer,
				     communicator);
	return gt_job_printf(job, "%s %s rank %d", call, way, wait->peer);
}
