/* A kernel is launched by its transfer's call, or by the ncclGroupEnd after it: either way, its
 * communicator is that of its thread's latest transfer. */
#include "analysis/nccl_calls.h"

#include "analysis/amount.h"
#include "analysis/labels.h"
#include "base/order.h"

#include <stdlib.h>

int gt_nccl_calls_add_row(struct gt_nccl_calls *calls, struct gt_nccl_row row, struct gt_error *err)
{
	uint64_t *position = gt_map_put(&calls->position_by_names, row.name, row.communicator);

	if (position && !*position && gt_array_push(&calls->rows))
		*position = calls->rows.count;
	if (!position || !*position)
		return gt_fail_memory(err);
	struct gt_nccl_row *sum = &calls->rows.items[*position - 1];

	sum->name = row.name;
	sum->communicator = row.communicator;
	sum->ranks = GT_MAX(sum->ranks, row.ranks);
	gt_accumulate(&sum->count, row.count);
	gt_accumulate(&sum->bytes, GT_MAX(row.bytes, 0));
	return 0;
}

int gt_nccl_calls_add(struct gt_nccl_calls *calls, struct gt_catalog *catalog,
		      struct gt_work_queue *queue, const struct gt_event *call,
		      struct gt_error *err)
{
	gt_name communicator = 0;

	/* A graph's kernels were captured earlier, from any communicators. */
	if (!(call->flags & GT_EVENT_GRAPH)) {
		if (strcmp(gt_catalog_text(catalog, call->category).bytes, "nccl") != 0)
			return 0;
		struct gt_text name = gt_event_text(call, gt_catalog_name(catalog, "communicator"));

		if (!name.size)
			return 0;
		communicator = gt_names_add(&catalog->names, name.bytes, name.size);
		struct gt_nccl_row row = {
			call->name, communicator,
			gt_event_integer(call, gt_catalog_name(catalog, "ranks"), 0), 1,
			gt_event_integer(call, gt_catalog_name(catalog, "bytes"), 0)};

		if (gt_nccl_calls_add_row(calls, row, err) < 0)
			return -1;
	}
	struct gt_sort_key key = {gt_work_thread(queue, call->process, call->thread), call->start};

	return gt_sort_later(&calls->by_thread, key, &communicator, sizeof(communicator), err);
}

int gt_nccl_calls_order(struct gt_nccl_calls *calls, struct gt_error *err)
{
	struct gt_nccl_change *last = NULL;
	struct gt_sorted record;
	int status = 0;

	while (calls->by_thread && (status = gt_sorter_next(calls->by_thread, &record, err)) > 0) {
		gt_name communicator = *(const gt_name *)record.bytes;

		if (last && last->from.major == record.key.major &&
		    last->communicator == communicator)
			continue;
		if (!(last = gt_array_push(&calls->changes)))
			return gt_fail_memory(err);
		*last = (struct gt_nccl_change){record.key, communicator};
	}
	gt_sorter_destroy(calls->by_thread);
	calls->by_thread = NULL;
	return status;
}

static gt_name communicator_at(const struct gt_nccl_calls *calls, int64_t thread, int64_t time)
{
	const struct gt_nccl_change *changes = calls->changes.items;
	size_t before = 0;

	for (size_t after = calls->changes.count; before < after;) {
		size_t middle = before + (after - before) / 2;
		struct gt_sort_key from = changes[middle].from;

		if (from.major < thread || (from.major == thread && from.minor <= time))
			before = middle + 1;
		else
			after = middle;
	}
	return before && changes[before - 1].from.major == thread ? changes[before - 1].communicator
								  : 0;
}

gt_name gt_nccl_calls_qualify(struct gt_nccl_calls *calls, struct gt_catalog *catalog,
			      const struct gt_work *kernel)
{
	gt_name communicator = kernel->launch_state == GT_LAUNCH_KNOWN
				       ? communicator_at(calls, kernel->thread, kernel->launch)
				       : 0;
	uint64_t *name = communicator
				 ? gt_map_put(&calls->qualified_names, kernel->name, communicator)
				 : NULL;

	if (name && !*name)
		*name = gt_name_printf(catalog, "%.100s: %s",
				       gt_catalog_text(catalog, communicator).bytes,
				       gt_catalog_text(catalog, kernel->name).bytes);
	return name ? (gt_name)*name : kernel->name;
}

static int largest_first(const void *left, const void *right, void *catalog)
{
	const struct gt_nccl_row *a = left, *b = right;
	int order = strcmp(gt_catalog_text(catalog, a->name).bytes,
			   gt_catalog_text(catalog, b->name).bytes);

	if (a->bytes != b->bytes)
		return gt_compare(b->bytes, a->bytes);
	return order ? order
		     : strcmp(gt_catalog_text(catalog, a->communicator).bytes,
			      gt_catalog_text(catalog, b->communicator).bytes);
}

void gt_nccl_calls_close(struct gt_nccl_calls *calls, const struct gt_catalog *catalog)
{
	gt_array_sort_with(&calls->rows, largest_first, (void *)catalog);
}

void gt_nccl_calls_finish(struct gt_nccl_calls *calls)
{
	free(calls->rows.items);
	free(calls->changes.items);
	gt_map_finish(&calls->position_by_names);
	gt_map_finish(&calls->qualified_names);
	gt_sorter_destroy(calls->by_thread);
	*calls = (struct gt_nccl_calls){0};
}
