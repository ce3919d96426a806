#include "analysis/sections/kernel_groups.h"

#include "analysis/communication.h"
#include "analysis/labels.h"
#include "analysis/sections/collective_sizes.h"
#include "base/hash.h"
#include "stream/group.h"

#include <inttypes.h>
#include <stdlib.h>

/* A name that stands for both and for `number`, however long they are. */
static gt_name join(struct gt_kernel_groups *groups, struct gt_catalog *catalog, gt_name first,
		    gt_name second, unsigned number)
{
	uint64_t *joined =
		gt_map_put(&groups->joined_names, (uint64_t)first << 32 | second, number);

	catalog->failed |= !joined;
	if (joined && !*joined) {
		struct gt_text a = gt_catalog_text(catalog, first),
			       b = gt_catalog_text(catalog, second);

		*joined =
			gt_name_printf(catalog, "%" PRIx64 " %" PRIx64 " %u",
				       gt_hash(a.bytes, a.size), gt_hash(b.bytes, b.size), number);
	}
	return joined ? (gt_name)*joined : 0;
}

static gt_name text_argument(struct gt_catalog *catalog, const struct gt_event *kernel,
			     struct gt_group_argument *argument, const char *key)
{
	argument->key = argument->key ? argument->key : gt_catalog_name(catalog, key);
	struct gt_text text = gt_event_text(kernel, argument->key);
	struct gt_text last = gt_catalog_text(catalog, argument->last);

	if (text.size != last.size || memcmp(text.bytes, last.bytes, text.size) != 0)
		argument->last = gt_names_add(&catalog->names, text.bytes, text.size);
	return argument->last;
}

static int64_t bytes_of(struct gt_kernel_groups *groups, struct gt_catalog *catalog,
			const struct gt_event *kernel)
{
	gt_name type = text_argument(catalog, kernel, &groups->type, GT_GROUP_TYPE);

	return gt_group_bytes(gt_catalog_text(catalog, type),
			      gt_event_integer(kernel, groups->inputs_key, 0),
			      gt_event_integer(kernel, groups->outputs_key, 0));
}

int gt_kernel_groups_note(struct gt_kernel_groups *groups, struct gt_report *report,
			  const struct gt_event *kernel)
{
	struct gt_catalog *catalog = report->catalog;
	gt_name name = text_argument(catalog, kernel, &groups->name, GT_GROUP_NAME);
	gt_name ranks = text_argument(catalog, kernel, &groups->ranks, GT_GROUP_RANKS);
	gt_name operation = text_argument(catalog, kernel, &groups->operation, GT_GROUP_OPERATION);

	if (!groups->size_key) {
		groups->size_key = gt_catalog_name(catalog, GT_GROUP_SIZE);
		groups->inputs_key = gt_catalog_name(catalog, GT_GROUP_INPUTS);
		groups->outputs_key = gt_catalog_name(catalog, GT_GROUP_OUTPUTS);
	}
	int64_t size = gt_event_integer(kernel, groups->size_key, 0);
	const char *verb = gt_catalog_text(catalog, operation).bytes;
	struct gt_noted_group noted = {.device = kernel->device, .stream = kernel->stream};

	if (!name && !ranks && !operation)
		return 0;
	if (strcmp(verb, "send") == 0 || strcmp(verb, "recv") == 0)
		noted.group.pattern = GT_MESSAGE;
	else
		noted.group.pattern =
			(uint8_t)(gt_communication_cached(&groups->patterns, catalog, operation) &
				  ~GT_NCCL);
	noted.group.name = name || ranks ? join(groups, catalog, name, ranks, 0) : 0;
	noted.group.size = size > 0 && size <= INT32_MAX ? (uint32_t)size : 0;
	noted.group.kind = gt_collective_kind_of(report, operation);
	noted.group.bytes = bytes_of(groups, catalog, kernel);
	return gt_sort_later(&groups->by_start,
			     (struct gt_sort_key){kernel->process, kernel->start}, GT_RECORD(noted),
			     report->err);
}

static int advance_to(struct gt_kernel_groups *groups, struct gt_sort_key key, struct gt_error *err)
{
	const struct gt_sort_key *ahead = &groups->ahead.key;

	if (key.major != groups->current_key.major || key.minor != groups->current_key.minor)
		groups->current.count = 0;
	groups->current_key = key;
	while (groups->by_start && (!groups->reading || ahead->major < key.major ||
				    (ahead->major == key.major && ahead->minor <= key.minor))) {
		if (groups->reading && ahead->major == key.major && ahead->minor == key.minor) {
			struct gt_noted_group *noted = gt_array_push(&groups->current);

			if (!noted)
				return gt_fail_memory(err);
			*noted = *(const struct gt_noted_group *)groups->ahead.bytes;
		}
		int status = gt_sorter_next(groups->by_start, &groups->ahead, err);

		groups->reading = true;
		if (status <= 0) {
			groups->ahead.key.major = INT64_MAX;
			return status;
		}
	}
	return 0;
}

int gt_kernel_groups_find(struct gt_kernel_groups *groups, struct gt_report *report,
			  const struct gt_work *kernel, struct gt_kernel_group *group,
			  gt_name *series)
{
	const struct gt_gpu_stream *lane = &report->work.lanes.items[kernel->lane];
	struct gt_catalog *catalog = report->catalog;
	gt_name name = gt_catalog_demangle(catalog, kernel->name);
	unsigned by_name = gt_communication_cached(&groups->patterns, catalog, name);

	*group = (struct gt_kernel_group){0};
	if (advance_to(groups, (struct gt_sort_key){kernel->process, kernel->start}, report->err) <
		    0 ||
	    (by_name & GT_NCCL && gt_nccl_calls_group(report, kernel, group) < 0))
		return -1;
	for (size_t i = 0; i < groups->current.count; i++) {
		const struct gt_noted_group *noted = &groups->current.items[i];

		if (noted->device == lane->device && noted->stream == lane->stream) {
			*group = noted->group;
			break;
		}
	}
	if (!group->pattern)
		group->pattern = (uint8_t)(by_name & ~GT_NCCL);
	if (!group->kind && !group->name && gt_collective_kind_of(report, name) < GT_REDUCE)
		group->kind = gt_collective_kind_of(report, name);
	*series = join(groups, catalog, name, group->name, group->pattern);
	return 0;
}

void gt_kernel_groups_finish(struct gt_kernel_groups *groups)
{
	gt_sorter_destroy(groups->by_start);
	free(groups->current.items);
	gt_map_finish(&groups->patterns);
	gt_map_finish(&groups->joined_names);
	*groups = (struct gt_kernel_groups){0};
}
