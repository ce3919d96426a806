/* Gathers the kernels that communicate, for collective_matching.c. */
#include "analysis/sections/collectives.h"

#include "analysis/communication.h"
#include "analysis/team.h"

#include <stdlib.h>

#define GPU(...) GT_COLUMN(gt_rank_waits, __VA_ARGS__)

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
	GT_STRAGGLER_COLUMNS(gt_collectives),
	{0},
};

static int add_member(struct gt_collectives *collectives, struct gt_sort_key key,
		      struct gt_collective_member *member, struct gt_error *err)
{
	struct gt_rank_waits *rank = gt_array_reach(&collectives->ranks, member->arrival.who);
	struct gt_series *series = gt_array_reach(&collectives->series, (size_t)key.major);
	uint64_t *seen =
		gt_map_put(&collectives->gpus_of_series, (uint64_t)key.major, member->arrival.who);

	if (!rank || !series || !seen)
		return gt_fail_memory(err);
	series->gpus += !(*seen)++;
	rank->first_start = rank->count++ ? GT_MIN(rank->first_start, member->arrival.start)
					  : member->arrival.start;
	gt_accumulate(&rank->total_ns, member->arrival.end - member->arrival.start);
	collectives->largest_group = GT_MAX(collectives->largest_group, member->group_size);
	if (member->pattern == GT_MESSAGE) {
		collectives->messages++;
	} else {
		rank->last_end = rank->arrivals++ ? GT_MAX(rank->last_end, member->arrival.end)
						  : member->arrival.end;
	}
	return gt_sort_later(&collectives->by_end, key, GT_RECORD(*member), err);
}

static int add_event(struct gt_report *report, const struct gt_event *kernel)
{
	if (GT_LIKELY(!kernel->arg_count))
		return 0;
	return gt_kernel_groups_note(&report->collectives->groups, report, kernel);
}

static int add_work(struct gt_report *report, const struct gt_work *kernel)
{
	struct gt_collectives *collectives = report->collectives;
	struct gt_catalog *catalog = report->catalog;
	struct gt_error *err = report->err;
	uint32_t gpu = report->gpu_time->lanes[kernel->lane].gpu;
	const struct gt_rank_waits *rank = gt_array_reach(&collectives->ranks, gpu);
	struct gt_kernel_group group;
	gt_name series;

	/* The partners of a sample were mostly not timed, and timing it makes its rank late. */
	if (kernel->timing == GT_TIME_ESTIMATED ||
	    (kernel->timing == GT_TIMED_NODE && catalog->has_whole_graphs))
		return 0;
	if (!rank)
		return gt_fail_memory(err);
	if (gt_kernel_groups_find(&collectives->groups, report, kernel, &group, &series) < 0)
		return -1;
	struct gt_collective_member member = {
		{kernel->start, kernel->end,
		 rank->arrivals ? GT_MAX(kernel->start - rank->last_end, 0) : 0, gpu,
		 (uint32_t)rank->arrivals},
		group.size,
		group.pattern,
		group.name,
		group.kind,
		gt_catalog_demangle(catalog, kernel->name),
		group.bytes,
	};
	int64_t shift = gt_real_time_shift(&catalog->processes.items[kernel->process],
					   kernel->start, kernel->end);

	return add_member(collectives, (struct gt_sort_key){series, kernel->end + shift}, &member,
			  err);
}

static void exchange(struct gt_report *report, struct gt_team_part *part)
{
	for (struct gt_collective_member *member;
	     (member = gt_part_sorted(part, report->collectives->by_end));) {
		part->key.major = gt_part_name(part, part->key.major);
		member->kernel = gt_part_name(part, member->kernel);
		member->arrival.who += (uint32_t)report->gpu_time->first_received;
		part->status |= add_member(report->collectives, part->key, member, report->err);
	}
}

static int write_tables(struct gt_report *report)
{
	if (gt_collectives_match(report) < 0)
		return -1;
	const struct gt_collectives *collectives = report->collectives;
	struct gt_catalog *catalog = report->catalog;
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

	if (collectives->matched)
		table.remark = gt_name_printf(
			catalog, "%s matched by %s; %s", gt_label_count(collectives->matched).text,
			gt_catalog_text(catalog, collectives->matched_by).bytes,
			gt_straggler_text(catalog, &collectives->straggler));
	gt_document_add(&report->document, table);
	return 0;
}

static void finish(struct gt_report *report)
{
	struct gt_collectives *collectives = report->collectives;

	gt_kernel_groups_finish(&collectives->groups);
	gt_sorter_destroy(collectives->by_end);
	gt_map_finish(&collectives->gpus_of_series);
	free(collectives->ranks.items);
	free(collectives->series.items);
}

const struct gt_analysis gt_collectives_analysis = {
	.purposes = GT_FOR_REPORT,
	.state_size = sizeof(struct gt_collectives),
	.kinds = GT_KIND_BIT(GT_EVENT_KERNEL),
	.work = GT_WORK_COMMUNICATION,
	.add_event = add_event,
	.add_work = add_work,
	.exchange = exchange,
	.write = write_tables,
	.finish = finish,
};
