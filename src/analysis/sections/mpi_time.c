#include "analysis/sections/mpi_time.h"

#include "analysis/amount.h"
#include "analysis/labels.h"
#include "base/order.h"

#include <fnmatch.h>
#include <stdlib.h>

enum role {
	KNOWN = 1 << 0,
	BOUNDS_THE_RUN = 1 << 1,
	SENDS = 1 << 2,
	RECEIVES = 1 << 3,
	IS_COLLECTIVE = 1 << 4,
};

static uint8_t role_of(const char *name)
{
	static const struct {
		const char *pattern;
		enum role role;
	} roles[] = {
		{"MPI_@(Init|Init_thread|Finalize|Session_init|Session_finalize)", BOUNDS_THE_RUN},
		{"MPI_@(Send|?(I)[BSRbsr]send|Isend|Sendrecv*|Isendrecv*|Start|Startall_send)",
		 SENDS},
		{"MPIX_@(Stream_?(i)send|Send_enqueue|Isend_enqueue)", SENDS},
		{"MPI_@(Recv|Mrecv|Probe|Mprobe|Wait*|Sendrecv*)", RECEIVES},
		{"MPI_@(Barrier|Bcast|All*|Reduce*|Gather*|Scatter*|Scan|Exscan|Neighbor_*)",
		 IS_COLLECTIVE},
	};
	uint8_t role = KNOWN;

	for (size_t i = 0; i < GT_COUNT_OF(roles); i++)
		if (fnmatch(roles[i].pattern, name, FNM_EXTMATCH) == 0)
			role |= roles[i].role;
	/* A persistent collective is only prepared by its _init call. */
	return strstr(name, "_init") ? role & ~IS_COLLECTIVE : role;
}

static int add_message(struct gt_mpi_time *time, struct gt_catalog *catalog,
		       const struct gt_event *call, struct gt_error *err)
{
	int64_t peer = gt_event_integer(call, gt_catalog_name(catalog, "peer"), -1);
	int64_t bytes = GT_MAX(gt_event_integer(call, gt_catalog_name(catalog, "bytes"), 0), 0);

	if (peer < 0 || call->flags & GT_EVENT_FAILED)
		return 0;
	uint64_t *position = gt_map_put(&time->link_by_ends, call->process, (uint64_t)peer);

	if (position && !*position && gt_array_push(&time->links))
		*position = time->links.count;
	if (!position || !*position)
		return gt_fail_memory(err);
	struct gt_mpi_link *link = &time->links.items[*position - 1];

	link->process = call->process;
	link->to = peer;
	link->messages++;
	gt_accumulate(&link->bytes, bytes);
	gt_accumulate(&time->ranks.items[call->process].sent_bytes, bytes);
	return 0;
}

static void add_time(struct gt_mpi_rank *rank, const struct gt_event *call, uint8_t role)
{
	bool is_start_up = role & BOUNDS_THE_RUN;

	gt_accumulate(&rank->total_ns, is_start_up ? 0 : call->duration);
	gt_accumulate(&rank->receiving_ns, role & RECEIVES ? call->duration : 0);
	gt_accumulate(&rank->collective_ns, role & IS_COLLECTIVE ? call->duration : 0);
	if (role & (SENDS | RECEIVES | IS_COLLECTIVE) &&
	    (!rank->has_messages || call->start < rank->first_message)) {
		rank->first_message = call->start;
		rank->has_messages = true;
	}
	/* The run lies between the end of MPI_Init and the start of MPI_Finalize. */
	int64_t first = is_start_up ? gt_event_end(call) : call->start;
	int64_t last = is_start_up ? call->start : gt_event_end(call);

	rank->first = rank->has_span ? GT_MIN(rank->first, first) : first;
	rank->last = rank->has_span ? GT_MAX(rank->last, last) : last;
	rank->has_span = true;
}

int gt_mpi_time_add(struct gt_mpi_time *time, struct gt_catalog *catalog,
		    const struct gt_event *call, struct gt_error *err)
{
	if (!gt_is_mpi_call(catalog, call) || call->flags & GT_EVENT_UNFINISHED)
		return 0;
	struct gt_mpi_rank *rank = gt_array_reach(&time->ranks, call->process);
	uint8_t *role = gt_array_reach(&time->role_by_name, call->name);

	if (!rank || !role)
		return gt_fail_memory(err);
	rank->process = call->process;
	gt_accumulate(&rank->calls, call->kind == GT_EVENT_CALL ? 1 : gt_amount(call->count));
	if (call->kind != GT_EVENT_CALL)
		return 0;
	if (!*role)
		*role = role_of(gt_catalog_text(catalog, call->name).bytes);
	add_time(rank, call, *role);
	if (*role & SENDS)
		return add_message(time, catalog, call, err);
	int is_meeting = *role & IS_COLLECTIVE
				 ? gt_mpi_meetings_add(&time->meetings, catalog, call, err)
				 : 0;

	rank->meetings += is_meeting > 0;
	return GT_MIN(is_meeting, 0);
}

/* `arrivals` has room for every process. */
static void add_meeting(struct gt_mpi_time *time, const struct gt_catalog *catalog,
			struct gt_contender *contenders, struct gt_arrival *arrivals)
{
	const struct gt_attendance *group = time->meetings.group.items;
	size_t count = time->meetings.group.count;
	gt_name boot = catalog->processes.items[group->arrival.who].boot_id;
	int64_t earliest = INT64_MAX, latest = INT64_MIN;

	for (size_t i = 0; i < count; i++) {
		arrivals[i] = group[i].arrival;
		/* Only the ends on one machine can be compared. */
		if (!i || (boot && catalog->processes.items[arrivals[i].who].boot_id == boot)) {
			earliest = GT_MIN(earliest, arrivals[i].end);
			latest = GT_MAX(latest, arrivals[i].end);
		}
	}
	if (gt_mpi_meeting_is_sound(&time->meetings, catalog)) {
		gt_meeting_add(contenders,
			       (struct gt_meeting){arrivals, count, latest - earliest, true});
		time->matched++;
		return;
	}
	for (size_t i = 0; i < count; i++)
		gt_meeting_add(contenders,
			       (struct gt_meeting){.arrivals = &arrivals[i], .count = 1});
	time->unmatched += (int64_t)count;
}

static int compare_ranks(struct gt_mpi_time *time, struct gt_catalog *catalog,
			 struct gt_contender *contenders, struct gt_arrival *arrivals,
			 struct gt_error *err)
{
	struct gt_mpi_rank *ranks = time->ranks.items;
	int status;

	for (uint32_t i = 0; i < time->ranks.count; i++) {
		ranks[i].name = ranks[i].calls ? gt_process_label(catalog, i) : 0;
		contenders[i] = (struct gt_contender){.name = ranks[i].name,
						      .process = i,
						      .arrivals = ranks[i].meetings,
						      .first_message = ranks[i].first_message,
						      .run_end = ranks[i].last};
	}
	while ((status = gt_mpi_meetings_next(&time->meetings, err)) > 0)
		add_meeting(time, catalog, contenders, arrivals);
	for (size_t i = 0; i < time->ranks.count; i++) {
		ranks[i].early_ns = contenders[i].waits.waited_ns;
		ranks[i].times_last = contenders[i].waits.times_last;
		ranks[i].others_waited_ns = contenders[i].waits.others_waited_ns;
	}
	return status < 0 ? -1
			  : gt_straggler_find(&time->straggler, contenders, time->ranks.count, 0,
					      "MPI's collectives", catalog, err);
}

static int by_rank(const void *left, const void *right)
{
	const struct gt_mpi_rank *a = left, *b = right;

	return a->rank != b->rank ? gt_compare(a->rank, b->rank)
				  : gt_compare(a->process, b->process);
}

static int largest_first(const void *left, const void *right)
{
	const struct gt_mpi_link *a = left, *b = right;

	if (a->bytes != b->bytes)
		return gt_compare(b->bytes, a->bytes);
	if (a->from != b->from)
		return gt_compare(a->from, b->from);
	return a->to != b->to ? gt_compare(a->to, b->to) : gt_compare(a->process, b->process);
}

static int64_t rank_of(const struct gt_catalog *catalog, uint32_t process)
{
	int32_t rank = catalog->processes.items[process].rank;

	return rank < 0 ? GT_UNKNOWN : rank;
}

static void list_ranks(struct gt_mpi_time *time, struct gt_catalog *catalog)
{
	size_t kept = 0;

	for (size_t i = 0; i < time->ranks.count; i++) {
		struct gt_mpi_rank rank = time->ranks.items[i];

		if (!rank.calls)
			continue;
		rank.host = catalog->processes.items[rank.process].host;
		rank.rank = rank_of(catalog, rank.process);
		rank.share = gt_share(rank.total_ns, rank.last - rank.first);
		rank.wait_ns = rank.receiving_ns;
		gt_accumulate(&rank.wait_ns, rank.early_ns);
		time->ranks.items[kept++] = rank;
	}
	time->ranks.count = kept;
	if (kept)
		qsort(time->ranks.items, kept, sizeof(*time->ranks.items), by_rank);
}

int gt_mpi_time_close(struct gt_mpi_time *time, struct gt_catalog *catalog, struct gt_error *err)
{
	struct gt_contender *contenders = calloc(time->ranks.count + 1, sizeof(*contenders));
	struct gt_arrival *arrivals = calloc(time->ranks.count + 1, sizeof(*arrivals));
	int status = contenders && arrivals
			     ? compare_ranks(time, catalog, contenders, arrivals, err)
			     : gt_fail_memory(err);

	free(contenders);
	free(arrivals);
	list_ranks(time, catalog);
	for (size_t i = 0; i < time->links.count; i++)
		time->links.items[i].from = rank_of(catalog, time->links.items[i].process);
	gt_array_sort(&time->links, largest_first);
	return status;
}

void gt_mpi_time_finish(struct gt_mpi_time *time)
{
	free(time->ranks.items);
	free(time->links.items);
	free(time->role_by_name.items);
	gt_mpi_meetings_finish(&time->meetings);
	gt_map_finish(&time->link_by_ends);
	*time = (struct gt_mpi_time){0};
}
