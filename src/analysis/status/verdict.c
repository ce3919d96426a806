/* Follows every wait that has lasted past the threshold to the ranks that wait for nobody. Each
 * rank and each member of a communicator is visited once. What the search ends at is the verdict:
 * ranks, a communicator at which all have arrived, or else a cycle. */
#include "analysis/status/job.h"

#include "base/clock.h"
#include "base/order.h"

#include <signal.h>
#include <stdlib.h>

/* Ranks that a launcher kills together were last seen within this of each other. */
#define TOGETHER_NS (600 * GT_NS_PER_MS)

struct wait_search {
	struct gt_job *job;
	uint32_t *pending;
	size_t count;
	int64_t last_seen, first_blocked; /* Of any rank. */
	bool has_opaque_wait;
};

static int by_rank(const void *key, const void *item)
{
	return gt_compare(*(const int32_t *)key, ((const struct gt_job_rank *)item)->file->rank);
}

static uint32_t peer_of(const struct gt_job *job, const struct gt_job_wait *wait)
{
	if (wait->number)
		return (uint32_t)gt_map_get(&job->member_by_place, wait->communicator,
					    (uint64_t)wait->peer) -
		       1;
	const struct gt_job_rank *found =
		bsearch(&wait->peer, job->ranks.items, job->ranks.count, sizeof(*found), by_rank);

	return found ? (uint32_t)(found - job->ranks.items) : GT_JOB_NONE;
}

/* Whether the peer has made the call that matches a GPU's message. */
static bool is_answered(const struct gt_job *job, const struct gt_job_wait *wait, uint32_t peer)
{
	const struct gt_job_rank *rank = &job->ranks.items[peer];

	for (size_t i = 0; wait->number && i < rank->link_count; i++) {
		const struct gt_rank_link *link = &job->links.items[rank->first_link + i];

		if (link->communicator == wait->communicator && link->peer == wait->own)
			return (wait->kind == GT_RANK_SEND ? link->received : link->sent) >=
			       wait->number;
	}
	return false;
}

static bool lacks_someone(const struct gt_job *job, const struct gt_job_wait *wait)
{
	if (wait->communicator == GT_JOB_NONE)
		return false;
	const struct gt_job_communicator *communicator =
		&job->communicators.items[wait->communicator];

	if (gt_rank_is_collective(wait->kind))
		return communicator->members.items->entered < wait->number ||
		       (communicator->members.count < (size_t)communicator->size &&
			job->ranks.count >= (size_t)job->files.job_size);
	uint32_t peer = peer_of(job, wait);

	return peer != GT_JOB_NONE && !is_answered(job, wait, peer);
}

static bool is_gpu_stuck(const struct gt_job_rank *rank)
{
	return rank->gpu == GT_RANK_GPU_COMPUTES || rank->gpu == GT_RANK_GPU_BEFORE;
}

/* Drops the waits that may be over, unless somebody has yet to come. */
static void settle_waits(struct gt_job *job, struct gt_job_rank *rank)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < rank->wait_count; i++) {
		struct gt_job_wait *waits = &job->waits.items[rank->first_wait];

		if (waits[i].is_certain || lacks_someone(job, &waits[i]))
			waits[kept++] = waits[i];
	}
	rank->wait_count = kept;
	rank->is_blocked = !is_gpu_stuck(rank) && !rank->error &&
			   (kept || rank->gpu == GT_RANK_GPU_COMMUNICATES ||
			    rank->gpu == GT_RANK_GPU_IN_GRAPH);
	rank->awaits = rank->blamed_by = GT_JOB_NONE;
}

static bool was_asked_to_end(const struct gt_job_rank *rank)
{
	int signal = rank->file->signal;

	return signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
}

/* It ended before the job was torn down, and not because it or its owner gave up on a stall. */
static bool has_died(const struct wait_search *search, const struct gt_job_rank *rank)
{
	const struct gt_rank_file *file = rank->file;
	bool gave_up = rank->quiet_ns >= search->job->threshold &&
		       (rank->is_blocked ||
			(was_asked_to_end(rank) &&
			 file->seen_at - search->job->threshold >= search->first_blocked));

	if (file->is_alive || (!search->job->is_running && gave_up))
		return false;
	if (rank->is_unreadable)
		return search->job->is_running;
	if (!file->path)
		return file->left == 1 || search->job->is_running;
	return search->job->is_running || file->seen_at < search->last_seen - TOGETHER_NS;
}

/* What its other threads do is no excuse for one that is known to wait for ranks. */
static bool is_working(const struct gt_job *job, const struct gt_job_rank *rank)
{
	const struct gt_job_wait *wait = gt_job_first_wait(job, rank);

	if (wait && wait->kind && wait->is_certain)
		return false;
	return rank->activity && rank->inactive_ns < job->threshold &&
	       rank->inactive_ns < rank->quiet_ns - TOGETHER_NS / 4;
}

/* None for one that passes the wait on. */
static enum gt_job_fault fault_of(const struct wait_search *search, const struct gt_job_rank *rank)
{
	const struct gt_job *job = search->job;

	if (rank->error)
		return GT_FAULT_GPU_ERROR;
	if (has_died(search, rank))
		return GT_FAULT_DIED;
	if (rank->is_frozen)
		return GT_FAULT_FROZEN;
	if (rank->is_unreadable)
		return GT_FAULT_NONE;
	if (!rank->file->path)
		return GT_FAULT_ABSENT;
	if (rank->quiet_ns < job->threshold || is_working(job, rank))
		return GT_FAULT_BUSY;
	if (is_gpu_stuck(rank))
		return GT_FAULT_GPU_STUCK;
	return rank->is_blocked ? GT_FAULT_NONE : GT_FAULT_ABSENT;
}

/* `wait` is an index, or GT_JOB_NONE. */
static void reach(struct wait_search *search, uint32_t index, uint32_t wait)
{
	struct gt_job_rank *rank = &search->job->ranks.items[index];

	if (wait != GT_JOB_NONE && rank->blamed_by == GT_JOB_NONE) {
		rank->blamed_by = wait;
		rank->fault = fault_of(search, rank);
	}
	if (!rank->is_reached && !rank->fault)
		search->pending[search->count++] = index;
	rank->is_reached = true;
	search->job->blames_unseen |= rank->is_unreadable;
}

static bool waits_on(const struct gt_job *job, const struct gt_job_rank *rank,
		     uint32_t communicator)
{
	for (size_t i = 0; rank->is_blocked && i < rank->wait_count; i++)
		if (job->waits.items[rank->first_wait + i].communicator == communicator)
			return true;
	return false;
}

/* One that has made the call, but may not be taking part. */
static bool holds_up(const struct wait_search *search, uint32_t index, uint32_t communicator)
{
	const struct gt_job_rank *rank = &search->job->ranks.items[index];

	return !waits_on(search->job, rank, communicator) || fault_of(search, rank);
}

/* Those that have not joined it yet are not among its members. */
static void follow_unjoined(struct wait_search *search, struct gt_job_communicator *communicator,
			    uint32_t wait)
{
	struct gt_job *job = search->job;
	bool *is_member = calloc(job->ranks.count, sizeof(*is_member));
	bool is_of_all = communicator->size == job->files.job_size;

	for (size_t i = 0; is_member && i < communicator->members.count; i++)
		is_member[communicator->members.items[i].rank] = true;
	for (uint32_t i = 0; is_member && is_of_all && i < job->ranks.count; i++)
		if (!is_member[i])
			reach(search, i, wait);
	job->catalog.failed |= !is_member;
	search->has_opaque_wait |= !is_of_all;
	job->blames_unseen |= job->ranks.count < (size_t)job->files.job_size;
	free(is_member);
}

static void follow_collective(struct wait_search *search, struct gt_job_rank *rank, uint32_t index)
{
	const struct gt_job_wait *wait = &search->job->waits.items[index];
	struct gt_job_communicator *communicator =
		&search->job->communicators.items[wait->communicator];
	const struct gt_job_member *members = communicator->members.items;
	size_t count = communicator->members.count, *visited = &communicator->absent_visited;

	for (; *visited < count && members[*visited].entered < wait->number; ++*visited)
		reach(search, members[*visited].rank, index);
	if (members->entered < wait->number) {
		rank->awaits = members->rank;
		return;
	}
	if (communicator->inspected >= wait->number)
		return;
	communicator->inspected = wait->number;
	if (count < (size_t)communicator->size) {
		follow_unjoined(search, communicator, index);
		return;
	}
	communicator->is_suspect = true;
	for (size_t i = 0; i < count; i++) {
		if (members[i].finished >= wait->number ||
		    !holds_up(search, members[i].rank, wait->communicator))
			continue;
		communicator->is_suspect = false;
		rank->awaits = members[i].rank;
		reach(search, members[i].rank, index);
	}
}

static void follow_message(struct wait_search *search, struct gt_job_rank *rank, uint32_t index)
{
	struct gt_job *job = search->job;
	const struct gt_job_wait *wait = &job->waits.items[index];
	uint32_t peer = peer_of(job, wait);

	if (peer == GT_JOB_NONE) {
		job->blames_unseen |= wait->peer >= 0 && !wait->number;
		search->has_opaque_wait = true;
		return;
	}
	if (is_answered(job, wait, peer)) {
		const struct gt_job_rank *other = &job->ranks.items[peer];
		enum gt_job_fault fault = fault_of(search, other);

		/* It may have finished its side, and gone on. */
		if (!fault || fault == GT_FAULT_ABSENT || fault == GT_FAULT_BUSY) {
			job->communicators.items[wait->communicator].is_suspect |=
				waits_on(job, other, wait->communicator);
			return;
		}
	}
	rank->awaits = peer;
	reach(search, peer, index);
}

static void follow_all(struct wait_search *search)
{
	while (search->count) {
		struct gt_job_rank *rank =
			&search->job->ranks.items[search->pending[--search->count]];

		search->has_opaque_wait |= !rank->wait_count;
		for (uint32_t i = rank->first_wait; i < rank->first_wait + rank->wait_count; i++) {
			const struct gt_job_wait *wait = &search->job->waits.items[i];

			if (gt_rank_is_collective(wait->kind) && wait->communicator != GT_JOB_NONE)
				follow_collective(search, rank, i);
			else if (wait->kind >= GT_RANK_SEND && wait->peer >= 0 &&
				 (!wait->number || wait->communicator != GT_JOB_NONE))
				follow_message(search, rank, i);
			else
				search->has_opaque_wait = true;
		}
	}
}

static size_t count_faults(const struct gt_job *job, enum gt_job_fault from, enum gt_job_fault to)
{
	size_t count = 0;

	for (size_t i = 0; i < job->ranks.count; i++)
		count += job->ranks.items[i].fault >= from && job->ranks.items[i].fault <= to;
	return count;
}

static bool is_finalizing(const struct gt_job *job, const struct gt_job_rank *rank)
{
	const struct gt_job_wait *wait = gt_job_first_wait(job, rank);

	return wait &&
	       strcmp(gt_catalog_text(&job->catalog, wait->call).bytes, "MPI_Finalize") == 0;
}

static bool has_waited_long(const struct gt_job *job, const struct gt_job_rank *rank)
{
	return rank->is_blocked && rank->quiet_ns >= job->threshold && !is_working(job, rank) &&
	       rank->file->is_alive == job->is_running && rank->file->exit_code != 0;
}

/* A rank that has done its share may wait in MPI_Finalize for as long as it likes. */
static void follow_long_waits(struct wait_search *search)
{
	struct gt_job *job = search->job;

	for (uint32_t i = 0; i < job->ranks.count; i++) {
		struct gt_job_rank *rank = &job->ranks.items[i];

		/* Its peers may be stuck alike, and so not be waiting. */
		if (rank->wait_count && fault_of(search, rank) == GT_FAULT_GPU_STUCK)
			rank->fault = GT_FAULT_GPU_STUCK;
		if (!has_waited_long(job, rank) || is_finalizing(job, rank))
			continue;
		if (job->longest_wait == GT_JOB_NONE ||
		    rank->quiet_ns > job->ranks.items[job->longest_wait].quiet_ns + TOGETHER_NS)
			job->longest_wait = i;
		reach(search, i, GT_JOB_NONE);
	}
	follow_all(search);
}

static bool agree(const struct gt_job_member *a, const struct gt_job_member *b)
{
	return a->disputed_call == b->disputed_call &&
	       (a->disputed_bytes == b->disputed_bytes || a->disputed_bytes < 0 ||
		b->disputed_bytes < 0);
}

/* Those who differ from the majority are blamed, and without one, those who differ from the lowest
 * rank. One that finalizes while others go on has skipped something, however many do. */
static void blame_minority(struct gt_job *job, const struct gt_job_communicator *communicator)
{
	const struct gt_job_member *first = communicator->members.items, *leader = NULL,
				   *lowest = NULL, *end = first + communicator->members.count;
	gt_name finalize = gt_catalog_name(&job->catalog, "MPI_Finalize");
	size_t lead = 0, voters = 0, votes = 0;

	for (const struct gt_job_member *one = first; one < end; one++) {
		if (!one->disputed_call || one->disputed_call == finalize)
			continue;
		voters++;
		lowest = !lowest || one->rank < lowest->rank ? one : lowest;
		leader = lead ? leader : one;
		lead += agree(one, leader) ? 1 : -1;
	}
	for (const struct gt_job_member *one = first; leader && one < end; one++)
		votes += agree(one, leader);
	leader = 2 * votes > voters ? leader : lowest;
	for (const struct gt_job_member *one = first; leader && one < end; one++)
		if (one->disputed_call && !agree(one, leader))
			job->ranks.items[one->rank].fault = GT_FAULT_MISMATCH;
}

/* What else went wrong follows from it. */
static bool find_mismatches(struct gt_job *job, bool has_failed)
{
	bool found = false;

	for (size_t i = 0; i < job->communicators.count; i++) {
		struct gt_job_communicator *communicator = &job->communicators.items[i];
		bool matters = has_failed || job->longest_wait != GT_JOB_NONE;

		for (size_t k = 0; communicator->conflict && k < communicator->members.count; k++) {
			const struct gt_job_member *member = &communicator->members.items[k];

			matters |= member->is_unobserved &&
				   job->ranks.items[member->rank].quiet_ns >= job->threshold &&
				   job->ranks.items[member->rank].file->exit_code != 0;
		}
		communicator->conflict = matters ? communicator->conflict : 0;
		for (size_t k = 0; communicator->conflict && !found && k < job->ranks.count; k++)
			job->ranks.items[k].fault = GT_FAULT_NONE;
		found |= communicator->conflict != 0;
		if (communicator->conflict)
			blame_minority(job, communicator);
	}
	return found;
}

static bool has_crashed(const struct gt_job_rank *rank)
{
	int signal = rank->file->signal;

	return !(rank->flags & GT_RANK_HAS_FINALIZED) &&
	       (rank->file->exit_code > 0 ||
		(signal && signal != SIGKILL && !was_asked_to_end(rank)));
}

static bool was_killed(const struct gt_job_rank *rank)
{
	const struct gt_rank_file *file = rank->file;

	return !file->is_alive && !(rank->flags & GT_RANK_HAS_FINALIZED) &&
	       (file->signal || (file->path && !(rank->flags & GT_RANK_HAS_EXITED)));
}

/* The rank whose end brought down the rest, or NULL. A launcher ends those with one signal, and
 * they may fail first on finding their peer gone. The ranks of a cancelled job end at any distance
 * from each other, so one that was asked to end is blamed only by a wait. */
static struct gt_job_rank *first_failure(const struct wait_search *search)
{
	const struct gt_job *job = search->job;
	struct gt_job_rank *first = NULL, *crashed = NULL;
	size_t alike = 0;

	for (struct gt_job_rank *rank = job->ranks.items;
	     rank < job->ranks.items + job->ranks.count; rank++) {
		if (has_crashed(rank) && (!crashed || rank->file->left < crashed->file->left))
			crashed = rank;
		if (!has_crashed(rank) && !was_killed(rank))
			continue;
		if (!first || (rank->file->left && first->file->left
				       ? rank->file->left < first->file->left
				       : rank->file->seen_at < first->file->seen_at))
			first = rank;
	}
	for (size_t i = 0; first && i < job->ranks.count; i++)
		alike += job->ranks.items[i].file->signal == first->file->signal;
	if (first && first->file->signal == SIGKILL && alike == 1)
		return first;
	if (crashed)
		return crashed;
	return first && !was_asked_to_end(first) && has_died(search, first) ? first : NULL;
}

/* All were killed within moments. One that left first while all others waited for it is the cause.
 */
static void blame_first_to_leave(struct gt_job *job)
{
	struct gt_job_rank *absent = NULL;
	size_t running = 0;

	for (size_t i = 0; i < job->ranks.count; i++)
		if (!job->ranks.items[i].is_blocked) {
			absent = &job->ranks.items[i];
			running++;
		}
	if (running == 1 && job->ranks.count > 1 && !absent->is_unreadable &&
	    absent->file->left == 1 && absent->file->signal == SIGKILL)
		absent->fault = GT_FAULT_DIED;
}

static void blame_idle_ranks(struct wait_search *search)
{
	struct gt_job *job = search->job;

	for (size_t i = 0; i < job->ranks.count; i++) {
		struct gt_job_rank *rank = &job->ranks.items[i];

		rank->fault = fault_of(search, rank);
		job->is_inferred |= rank->fault != GT_FAULT_NONE;
	}
}

/* After as many steps as there are ranks, a walk that has not ended is on a cycle. */
static bool blame_cycle(struct gt_job *job)
{
	struct gt_job_rank *ranks = job->ranks.items;
	uint32_t at = job->longest_wait;

	for (size_t i = 0; i < job->ranks.count && at != GT_JOB_NONE; i++)
		at = ranks[at].awaits;
	for (; at != GT_JOB_NONE && !ranks[at].fault; at = ranks[at].awaits)
		ranks[at].fault = GT_FAULT_DEADLOCK;
	return at != GT_JOB_NONE;
}

/* No wait has led to a rank. */
static void explain_otherwise(struct wait_search *search)
{
	struct gt_job *job = search->job;

	if (blame_cycle(job) || job->blames_unseen)
		return;
	for (size_t i = 0; i < job->communicators.count; i++)
		job->blames_network |= job->communicators.items[i].is_suspect;
	/* An idle rank is blamed only for want of another, and one that is not seen may be that. */
	if (!job->blames_network && search->has_opaque_wait && !job->files.unreadable)
		blame_idle_ranks(search);
}

static void conclude(struct wait_search *search)
{
	struct gt_job *job = search->job;
	struct gt_job_rank *failed = first_failure(search);

	follow_long_waits(search);
	for (size_t i = 0; i < job->ranks.count; i++)
		if (job->ranks.items[i].error)
			job->ranks.items[i].fault = GT_FAULT_GPU_ERROR;
	if (count_faults(job, GT_FAULT_GPU_ERROR, GT_FAULT_GPU_ERROR)) {
		for (size_t i = 0; i < job->ranks.count; i++)
			if (!job->ranks.items[i].error)
				job->ranks.items[i].fault = GT_FAULT_NONE;
	} else if (find_mismatches(job, failed) ||
		   count_faults(job, GT_FAULT_DIED, GT_FAULT_ABSENT)) {
		return;
	} else if (failed && (job->longest_wait == GT_JOB_NONE || has_died(search, failed))) {
		failed->fault = GT_FAULT_DIED;
	} else if (job->longest_wait == GT_JOB_NONE) {
		blame_first_to_leave(job);
	} else if (!count_faults(job, GT_FAULT_BUSY, GT_FAULT_BUSY)) {
		explain_otherwise(search);
	}
}

int gt_job_judge(struct gt_job *job, struct gt_error *err)
{
	struct wait_search search = {job, .first_blocked = INT64_MAX,
				     .pending =
					     calloc(job->ranks.count + 1, sizeof(*search.pending))};

	if (!search.pending)
		return gt_fail_memory(err);
	job->longest_wait = GT_JOB_NONE;
	for (size_t i = 0; i < job->ranks.count; i++) {
		struct gt_job_rank *rank = &job->ranks.items[i];

		settle_waits(job, rank);
		search.last_seen = GT_MAX(search.last_seen, rank->file->seen_at);
		if (rank->is_blocked)
			search.first_blocked =
				GT_MIN(search.first_blocked, rank->file->seen_at - rank->quiet_ns);
	}
	conclude(&search);
	job->is_stalled = count_faults(job, GT_FAULT_GPU_ERROR, GT_FAULT_DEADLOCK) ||
			  (job->longest_wait != GT_JOB_NONE &&
			   !count_faults(job, GT_FAULT_BUSY, GT_FAULT_BUSY));
	free(search.pending);
	return job->catalog.failed ? gt_fail_memory(err) : 0;
}
