/* A collective ends on all ranks together, so the rank with the shortest kernel came last, and the
 * others waited for the difference. That needs no common clock; only the matching may.
 *
 * Where the ranks' clocks agree, partners are the kernels of one name that end together. Where that
 * leaves many alone, the nth of a name on one rank goes with the nth on the others, provided that
 * their ends then keep a steady distance: they drift if the traces lost different kernels. */
#include "analysis/collectives.h"

#include <stdlib.h>

#define CONVINCING_SHARE 0.9

struct gpu_state {
	int64_t skew; /* How much later than the first member it ended last time. */
	bool has_skew;
	bool in_group;
};

struct matching {
	struct gt_collectives *result;
	const struct gt_gpu_time *time;
	struct gpu_state *gpus;
	struct gt_collective_member *group;
	size_t size;
	struct gt_sort_key key; /* Of the group's first member. */
	int64_t latest_start;
	int64_t kernels;    /* With a name that several GPUs ran. */
	int64_t convincing; /* Those of them whose match looks right. */
};

bool gt_is_communication(const char *kernel_name)
{
	static const char *const libraries[] = {"nccl", "rccl", "msccl"};
	size_t function_length = strcspn(kernel_name, "<");

	for (size_t i = 0; i < GT_COUNT_OF(libraries); i++) {
		const char *found = strstr(kernel_name, libraries[i]);

		if (found && (size_t)(found - kernel_name) < function_length)
			return true;
	}
	return false;
}

int gt_collectives_add(struct gt_collectives *collectives, const struct gt_work *kernel,
		       uint32_t gpu, struct gt_error *err)
{
	struct gt_rank_waits *rank = gt_array_reach(&collectives->ranks, gpu);
	uint32_t *members = gt_array_reach(&collectives->members_by_name, kernel->name);
	uint64_t *seen = gt_map_put(&collectives->seen_by_gpu_and_name, gpu, kernel->name);
	struct gt_collective_member member = {kernel->start, kernel->end, gpu};

	if (!rank || !members || !seen)
		return gt_fail_memory(err);
	*members += !*seen;
	rank->count++;
	gt_accumulate(&rank->total_ns, kernel->end - kernel->start);
	return gt_sort_later(&collectives->by_order,
			     (struct gt_sort_key){kernel->name, (int64_t)(*seen)++}, &member,
			     sizeof(member), err);
}

static int64_t duration_of(const struct gt_collective_member *member)
{
	return member->end - member->start;
}

static void charge_waits(struct matching *matching)
{
	struct gt_rank_waits *ranks = matching->result->ranks.items;
	const struct gt_collective_member *last = matching->group;

	for (size_t i = 1; i < matching->size; i++)
		if (duration_of(&matching->group[i]) < duration_of(last))
			last = &matching->group[i];
	for (size_t i = 0; i < matching->size; i++) {
		int64_t waited = duration_of(&matching->group[i]) - duration_of(last);

		ranks[matching->group[i].gpu].matched++;
		gt_accumulate(&ranks[matching->group[i].gpu].waited_ns, waited);
		gt_accumulate(&ranks[last->gpu].others_waited_ns, waited);
	}
	ranks[last->gpu].times_last++;
	matching->result->matched++;
}

/* Whether every member ends as far from the first as it did last time, give or take its length. */
static bool is_steady(struct matching *matching)
{
	const struct gt_collective_member *first = matching->group;
	bool steady = true;

	for (size_t i = 1; i < matching->size; i++) {
		const struct gt_collective_member *member = &matching->group[i];
		struct gpu_state *gpu = &matching->gpus[member->gpu];
		int64_t skew = member->end - first->end;
		__int128 drift = (__int128)skew - gpu->skew;

		if (gpu->has_skew)
			steady &= -duration_of(first) <= drift && drift <= duration_of(member);
		gpu->skew = skew;
		gpu->has_skew = true;
	}
	return steady;
}

static void end_group(struct matching *matching, bool by_order)
{
	uint32_t members =
		matching->size ? matching->result->members_by_name.items[matching->key.major] : 0;

	if (members > 1) {
		matching->kernels += (int64_t)matching->size;
		if (by_order ? matching->size == members && is_steady(matching)
			     : matching->size > 1)
			matching->convincing += (int64_t)matching->size;
	}
	if (matching->size > 1)
		charge_waits(matching);
	else
		matching->result->unmatched += (int64_t)matching->size;
	for (; matching->size; matching->size--)
		matching->gpus[matching->group[matching->size - 1].gpu].in_group = false;
}

/* Partners overlap for longer than their ends differ. */
static bool overlaps_group(const struct matching *matching,
			   const struct gt_collective_member *member)
{
	int64_t first_end = matching->group[0].end;

	return member->end - first_end <= first_end - GT_MAX(matching->latest_start, member->start);
}

static void start_over(struct matching *matching, bool by_order)
{
	struct gt_collectives *result = matching->result;

	matching->kernels = matching->convincing = result->matched = result->unmatched = 0;
	result->matched_by =
		gt_catalog_name(matching->time->source->catalog, by_order ? "order" : "time");
	for (size_t i = 0; i < result->ranks.count; i++) {
		struct gt_rank_waits *rank = &result->ranks.items[i];

		*rank = (struct gt_rank_waits){.count = rank->count, .total_ns = rank->total_ns};
	}
}

/* Returns whether the result is convincing, or -1. */
static int match(struct matching *matching, struct gt_sorter *sorter, bool by_order,
		 struct gt_error *err)
{
	struct gt_sorted record;
	int status;

	start_over(matching, by_order);
	gt_sorter_rewind(sorter);
	while ((status = gt_sorter_next(sorter, &record, err)) > 0) {
		const struct gt_collective_member *member = record.bytes;
		bool belongs = matching->size && record.key.major == matching->key.major &&
			       !matching->gpus[member->gpu].in_group &&
			       (by_order ? record.key.minor == matching->key.minor
					 : overlaps_group(matching, member));

		if (!belongs) {
			end_group(matching, by_order);
			matching->key = record.key;
			matching->latest_start = member->start;
		}
		matching->latest_start = GT_MAX(matching->latest_start, member->start);
		matching->gpus[member->gpu].in_group = true;
		matching->group[matching->size++] = *member;
	}
	end_group(matching, by_order);
	return status < 0 ? -1
			  : !matching->kernels || gt_share(matching->convincing,
							   matching->kernels) >= CONVINCING_SHARE;
}

static struct gt_collective_member on_real_time_clock(const struct matching *matching,
						      struct gt_collective_member member)
{
	const struct gt_catalog *catalog = matching->time->source->catalog;
	const struct gt_process *process =
		&catalog->processes.items[matching->time->gpus.items[member.gpu].process];
	int64_t offset = process->clock_offset[GT_CLOCK_REALTIME];

	if (process->has_clock[GT_CLOCK_REALTIME] && offset >= -GT_TIME_LIMIT - member.start &&
	    offset <= GT_TIME_LIMIT - member.end) {
		member.start += offset;
		member.end += offset;
	}
	return member;
}

static int match_best(struct matching *matching, struct gt_error *err)
{
	struct gt_sorter *by_order = matching->result->by_order, *by_end = NULL;
	struct gt_sorted record;
	int status;

	while ((status = gt_sorter_next(by_order, &record, err)) > 0) {
		struct gt_collective_member member = on_real_time_clock(
			matching, *(const struct gt_collective_member *)record.bytes);

		status = gt_sort_later(&by_end, (struct gt_sort_key){record.key.major, member.end},
				       &member, sizeof(member), err);
		if (status < 0)
			break;
	}
	if (!status)
		status = match(matching, by_end, false, err);
	if (!status)
		status = match(matching, by_order, true, err);
	/* Failing both, the few that time can match are at least certain. */
	if (!status)
		status = match(matching, by_end, false, err);
	gt_sorter_destroy(by_end);
	return GT_MIN(status, 0);
}

static int most_waited_for_first(const void *left, const void *right)
{
	const struct gt_rank_waits *a = left, *b = right;

	if (a->others_waited_ns != b->others_waited_ns)
		return gt_compare(b->others_waited_ns, a->others_waited_ns);
	return a->rank != b->rank ? gt_compare(a->rank, b->rank) : gt_compare(a->name, b->name);
}

static void list_ranks(struct gt_collectives *collectives, const struct gt_gpu_time *time)
{
	struct gt_rank_waits *ranks = collectives->ranks.items;
	size_t kept = 0;

	for (size_t i = 0; i < collectives->ranks.count; i++) {
		ranks[i].name = time->gpus.items[i].name;
		ranks[i].rank = time->gpus.items[i].rank;
		if (ranks[i].count)
			ranks[kept++] = ranks[i];
	}
	collectives->ranks.count = kept;
	qsort(ranks, kept, sizeof(*ranks), most_waited_for_first);
	if (ranks[0].others_waited_ns) {
		collectives->straggler = ranks[0].name;
		collectives->straggler_rank = ranks[0].rank;
	}
}

int gt_collectives_close(struct gt_collectives *collectives, const struct gt_gpu_time *time,
			 struct gt_error *err)
{
	collectives->straggler_rank = GT_UNKNOWN;
	if (!collectives->by_order)
		return 0;
	struct matching matching = {
		.result = collectives,
		.time = time,
		.gpus = calloc(collectives->ranks.count, sizeof(*matching.gpus)),
		.group = calloc(collectives->ranks.count, sizeof(*matching.group)),
	};
	int status =
		matching.gpus && matching.group ? match_best(&matching, err) : gt_fail_memory(err);

	if (!collectives->matched)
		collectives->matched_by = 0;
	list_ranks(collectives, time);
	free(matching.gpus);
	free(matching.group);
	return status;
}

void gt_collectives_finish(struct gt_collectives *collectives)
{
	gt_sorter_destroy(collectives->by_order);
	gt_map_finish(&collectives->seen_by_gpu_and_name);
	free(collectives->ranks.items);
	free(collectives->members_by_name.items);
	*collectives = (struct gt_collectives){0};
}
