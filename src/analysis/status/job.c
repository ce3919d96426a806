/* Reads one rank's state at a time and keeps a summary, so memory grows only with the ranks and
 * their communicators. To find ranks that disagree, each communicator remembers what was first seen
 * under each recent number; the members of one with a conflict are then read again. */
#include "analysis/status/job.h"

#include "analysis/amount.h"
#include "base/clock.h"
#include "base/order.h"

#include <math.h>
#include <stdlib.h>

#define WAITS_OF_A_RANK 32
#define FEWEST_REPEATS 3
/* A wait that was cut short cannot be given more time. */
#define USUAL_STALL_IF_ENDED_NS GT_NS_PER_S
#define FROZEN_WITHIN_NS(threshold)                                                                \
	GT_MAX(GT_MIN((threshold) / 2, 5 * GT_NS_PER_S), GT_NS_PER_S / 2)
#define STACKS_LIMIT_NS (5 * GT_NS_PER_S)

struct seen_collective {
	uint32_t number;
	uint16_t call, size; /* Hashes; 0 when unknown. */
};

struct state_reader {
	struct gt_job *job;
	struct gt_rank_state state;
	uint32_t communicators[GT_RANK_COMMUNICATORS]; /* The job's, by the rank's numbers. */
	gt_name calls[GT_RANK_CALL_NAMES];
	GT_ARRAY(struct recent_collectives { struct seen_collective of[GT_RANK_OPERATIONS]; })
	recent;
	const struct gt_rank_operation *operations[GT_RANK_OPERATIONS]; /* Oldest first. */
	size_t count;
};

static gt_name call_of(struct state_reader *reader, uint8_t number)
{
	const char *name = reader->state.names[number];

	/* Ranks may choose either. */
	if (!reader->calls[number])
		reader->calls[number] =
			gt_catalog_name(&reader->job->catalog,
					strcmp(name, "MPI_Init_thread") == 0 ? "MPI_Init" : name);
	return reader->calls[number];
}

static bool load(struct state_reader *reader, const struct gt_rank_file *file)
{
	const struct gt_rank_state *state = &reader->state;

	if (!file->path || !gt_rank_state_read(file->path, &reader->state))
		return false;
	memset(reader->calls, 0, sizeof(reader->calls));
	reader->count = 0;
	for (uint64_t age = GT_RANK_OPERATIONS; age--;) {
		uint64_t serial = state->header.serial - age;

		if (serial && state->operations[serial % GT_RANK_OPERATIONS].serial == serial)
			reader->operations[reader->count++] =
				&state->operations[serial % GT_RANK_OPERATIONS];
	}
	return true;
}

static bool add_member(struct state_reader *reader, uint32_t rank, size_t number)
{
	struct gt_job *job = reader->job;
	const struct gt_rank_communicator *own = &reader->state.communicators[number];
	struct gt_job_communicator *communicator =
		gt_map_row(&job->communicator_by_identity, own->identity, 0, &job->communicators,
			   own->identity, .name = gt_catalog_name(&job->catalog, own->name));
	struct gt_job_member *member = communicator ? gt_array_push(&communicator->members) : NULL;

	if (!member)
		return false;
	uint32_t index = reader->communicators[number] =
		(uint32_t)(communicator - job->communicators.items);

	communicator->size = GT_MAX(communicator->size, own->size);
	*member = (struct gt_job_member){rank,
					 own->rank,
					 own->entered,
					 own->finished,
					 call_of(reader, own->last_call),
					 .is_unobserved = own->is_unobserved};
	return gt_array_reach(&reader->recent, index) &&
	       (!own->is_on_gpu ||
		gt_map_set(&job->member_by_place, index, (uint64_t)own->rank, rank + 1));
}

static void compare_collective(struct state_reader *reader,
			       const struct gt_rank_operation *operation)
{
	uint32_t index = reader->communicators[operation->communicator];
	struct seen_collective *seen =
		&reader->recent.items[index].of[operation->number % GT_RANK_OPERATIONS];
	uint64_t *conflict = &reader->job->communicators.items[index].conflict;
	bool has_size = operation->kind == GT_RANK_EVEN_COLLECTIVE && operation->bytes >= 0;
	struct seen_collective own = {
		(uint32_t)operation->number, (uint16_t)call_of(reader, operation->name),
		has_size ? (uint16_t)(1 + (uint64_t)operation->bytes % UINT16_MAX) : 0};

	if (!seen->number)
		*seen = own;
	if (seen->number != own.number)
		return;
	if (seen->call != own.call || (seen->size && own.size && seen->size != own.size))
		*conflict = *conflict ? GT_MIN(*conflict, operation->number) : operation->number;
	seen->size = seen->size ? seen->size : own.size;
}

static bool add_wait(struct state_reader *reader, struct gt_job_rank *rank,
		     const struct gt_rank_operation *operation)
{
	struct gt_job *job = reader->job;
	struct gt_job_wait wait = {reader->communicators[operation->communicator],
				   call_of(reader, operation->name),
				   operation->number,
				   operation->bytes,
				   operation->peer,
				   reader->state.communicators[operation->communicator].rank,
				   operation->kind,
				   operation->stage != GT_RANK_UNOBSERVED};

	if (rank->wait_count == WAITS_OF_A_RANK)
		return true;
	if (!gt_array_push(&job->waits))
		return false;
	job->waits.items[job->waits.count - 1] = wait;
	rank->wait_count++;
	return true;
}

/* What is queued behind the GPU's oldest operation is no wait yet, unless it is of the same batch
 * of messages. Where the GPU is not observed, the latest of each communicator says most. */
static bool add_waits(struct state_reader *reader, struct gt_job_rank *rank)
{
	const struct gt_rank_operation *queued = NULL;
	bool is_batch_open = true, has_awaited = false, ok = true;
	bool is_taken[GT_RANK_COMMUNICATORS] = {true};

	for (size_t i = 0; i < reader->count; i++)
		has_awaited |= reader->operations[i]->stage == GT_RANK_AWAITED;
	for (size_t i = 0; i < reader->count; i++) {
		const struct gt_rank_operation *operation = reader->operations[i];
		bool is_message = operation->kind >= GT_RANK_SEND;

		if (operation->stage == GT_RANK_QUEUED) {
			is_batch_open &=
				!queued || (is_message && queued->kind >= GT_RANK_SEND &&
					    operation->communicator == queued->communicator);
			queued = queued ? queued : operation;
			ok &= !is_batch_open || add_wait(reader, rank, operation);
		} else if (operation->stage == GT_RANK_AWAITED ||
			   (operation->stage == GT_RANK_CALLING &&
			    (operation->kind || !has_awaited))) {
			ok &= add_wait(reader, rank, operation);
		}
	}
	for (size_t i = reader->count; i--;) {
		const struct gt_rank_operation *operation = reader->operations[i];

		if (operation->stage != GT_RANK_UNOBSERVED || is_taken[operation->communicator] ||
		    reader->state.communicators[operation->communicator].is_closed)
			continue;
		is_taken[operation->communicator] = gt_rank_is_collective(operation->kind);
		ok &= add_wait(reader, rank, operation);
	}
	return ok;
}

static bool add_links(struct state_reader *reader, struct gt_job_rank *rank)
{
	const struct gt_rank_link *link = reader->state.links, *end = link + GT_RANK_LINKS;

	for (; link < end && link->communicator &&
	       link->communicator < reader->state.header.communicators;
	     link++, rank->link_count++) {
		struct gt_rank_link *copy = gt_array_push(&reader->job->links);

		if (!copy)
			return false;
		*copy = *link;
		copy->communicator = reader->communicators[link->communicator];
	}
	return true;
}

static bool are_alike(const struct gt_rank_operation *a, const struct gt_rank_operation *b)
{
	return a->name == b->name && a->communicator == b->communicator && a->bytes == b->bytes;
}

/* The shortest period with which all the remembered operations repeat, leaving out a start-up. */
static int64_t estimate_step(const struct state_reader *reader)
{
	const struct gt_rank_operation *const *last = reader->operations + reader->count - 1;
	size_t span = reader->count == GT_RANK_OPERATIONS ? reader->count : reader->count * 3 / 4;

	for (size_t period = 1; period * FEWEST_REPEATS <= span; period++) {
		size_t same = 0, whole = (span - 1) / period;

		while (same + period < span && are_alike(*(last - same), *(last - same - period)))
			same++;
		int64_t first = (*(last - whole * period))->start;

		if (same + period == span && first && (*last)->start > first)
			return ((*last)->start - first) / (int64_t)whole;
	}
	return GT_UNKNOWN;
}

static void copy_header(struct state_reader *reader, struct gt_job_rank *rank)
{
	const struct gt_rank_header *header = &reader->state.header;
	struct gt_catalog *catalog = &reader->job->catalog;

	rank->pid = header->pid;
	rank->host = gt_catalog_name(catalog, header->host);
	rank->stack = gt_names_add(&catalog->names, reader->state.stack, header->stack_size);
	rank->error = gt_catalog_name(catalog, header->error);
	rank->kernel = gt_catalog_demangle(catalog, gt_catalog_name(catalog, header->kernel));
	rank->host_call = header->quiet_ns ? gt_catalog_name(catalog, header->host_call) : 0;
	rank->last_call =
		reader->count ? call_of(reader, reader->operations[reader->count - 1]->name) : 0;
	rank->flags = header->flags;
	rank->gpu = header->gpu;
	rank->activity = header->activity;
	rank->is_frozen = rank->file->is_alive &&
			  gt_rank_state_is_stale(header, FROZEN_WITHIN_NS(reader->job->threshold));
	rank->quiet_ns = header->quiet_ns;
	rank->inactive_ns = header->inactive_ns;
	rank->waiting_ns = GT_MAX(header->waiting_ns, 0);
	rank->step_is_estimated = header->step_ns <= 0;
	rank->step_ns = rank->step_is_estimated ? estimate_step(reader) : header->step_ns;
	rank->gpu_busy_share = header->gpu_busy_ppm < 0 ? NAN : (double)header->gpu_busy_ppm / 1e6;
	rank->lost = gt_amount(header->lost);
	rank->stalls = gt_amount(header->stalls);
}

static bool add_rank(struct state_reader *reader, const struct gt_rank_file *file)
{
	struct gt_job *job = reader->job;
	struct gt_job_rank *rank = gt_array_push(&job->ranks);

	if (!rank)
		return false;
	*rank = (struct gt_job_rank){file,
				     .pid = GT_UNKNOWN,
				     .waiting_ns = GT_UNKNOWN,
				     .step_ns = GT_UNKNOWN,
				     .gpu_busy_share = NAN,
				     .first_wait = (uint32_t)job->waits.count,
				     .first_link = (uint32_t)job->links.count};
	if (!load(reader, file)) {
		rank->is_unreadable = file->path || file->is_lost || job->files.has_nameless;
		if (file->path)
			gt_rank_files_add_unreadable(&job->files, file->path);
		return true;
	}
	copy_header(reader, rank);
	reader->communicators[0] = GT_JOB_NONE;
	for (size_t i = 1; i < reader->state.header.communicators; i++)
		if (!add_member(reader, (uint32_t)job->ranks.count - 1, i))
			return false;
	for (size_t i = 0; i < reader->count; i++)
		if (gt_rank_is_collective(reader->operations[i]->kind) &&
		    reader->operations[i]->communicator)
			compare_collective(reader, reader->operations[i]);
	return add_waits(reader, rank) && add_links(reader, rank);
}

static void read_disputed(struct state_reader *reader,
			  const struct gt_job_communicator *communicator,
			  struct gt_job_member *member)
{
	if (!load(reader, reader->job->ranks.items[member->rank].file))
		return;
	for (size_t i = 0; i < reader->count; i++) {
		const struct gt_rank_operation *operation = reader->operations[i];
		const struct gt_rank_communicator *own =
			&reader->state.communicators[operation->communicator];

		if (gt_rank_is_collective(operation->kind) &&
		    operation->number == communicator->conflict &&
		    own->identity == communicator->identity && own->rank == member->own) {
			member->disputed_call = call_of(reader, operation->name);
			member->disputed_bytes = operation->bytes;
		}
	}
}

static int least_entered_first(const void *left, const void *right)
{
	const struct gt_job_member *a = left, *b = right;

	if (a->entered != b->entered)
		return gt_compare_unsigned(a->entered, b->entered);
	return a->finished != b->finished ? gt_compare_unsigned(a->finished, b->finished)
					  : gt_compare(a->rank, b->rank);
}

static int gather(struct gt_job *job, struct gt_error *err)
{
	struct state_reader *reader = calloc(1, sizeof(*reader));
	bool ok = reader;

	if (reader)
		reader->job = job;
	for (size_t i = 0; ok && i < job->files.ranks.count; i++)
		ok = add_rank(reader, &job->files.ranks.items[i]);
	for (size_t i = 0; ok && i < job->communicators.count; i++) {
		struct gt_job_communicator *communicator = &job->communicators.items[i];

		gt_array_sort(&communicator->members, least_entered_first);
		for (size_t k = 0; communicator->conflict && k < communicator->members.count; k++)
			read_disputed(reader, communicator, &communicator->members.items[k]);
	}
	if (reader)
		free(reader->recent.items);
	free(reader);
	return ok ? 0 : gt_fail_memory(err);
}

static int look(struct gt_job *job, const char *folder, int64_t threshold, struct gt_error *err)
{
	bool any_state = false, any_alive = false;

	*job = (struct gt_job){0};
	if (gt_rank_files_list(folder, &job->files, err) < 0)
		return -1;
	for (size_t i = 0; i < job->files.ranks.count; i++) {
		const struct gt_rank_file *file = &job->files.ranks.items[i];

		any_state |= file->path != NULL;
		any_alive |= file->is_alive;
		job->is_running |= file->path && file->is_alive;
	}
	/* Without a state, only a launcher that may be gone itself would say that a rank has ended.
	 */
	job->is_running |= !any_state && any_alive;
	job->threshold = threshold	   ? threshold
			 : job->is_running ? GT_USUAL_STALL_NS
					   : USUAL_STALL_IF_ENDED_NS;
	if (gather(job, err) < 0)
		return -1;
	if (job->files.unreadable)
		gt_catalog_warn(&job->catalog,
				"%s: %s, so its rank's state is unknown (%zu such file%s)",
				job->files.first_unreadable, job->files.cause,
				job->files.unreadable, job->files.unreadable == 1 ? "" : "s");
	if (job->files.lacks_run && job->ranks.count)
		gt_catalog_warn(&job->catalog,
				"%s: its file 'run' is missing or empty, so it is unknown which "
				"signals ended ranks, and which rank left first",
				folder);
	return gt_job_judge(job, err);
}

int gt_job_examine(struct gt_job *job, const char *folder, int64_t threshold, bool wants_stacks,
		   struct gt_error *err)
{
	if (look(job, folder, threshold, err) < 0)
		return -1;
	int64_t number =
		wants_stacks && job->is_stalled && job->is_running ? gt_rank_stacks_ask(folder) : 0;
	int64_t deadline = gt_clock_monotonic() + STACKS_LIMIT_NS;

	if (!number)
		return 0;
	for (size_t i = 0; i < job->ranks.count; i++) {
		const struct gt_job_rank *rank = &job->ranks.items[i];

		if (!rank->is_frozen && (gt_job_is_at_fault(rank) || i == job->longest_wait))
			gt_rank_stacks_await(rank->file, number, deadline);
	}
	gt_job_finish(job);
	return look(job, folder, threshold, err);
}

void gt_job_finish(struct gt_job *job)
{
	for (size_t i = 0; i < job->communicators.count; i++)
		free(job->communicators.items[i].members.items);
	free(job->ranks.items);
	free(job->waits.items);
	free(job->links.items);
	free(job->communicators.items);
	gt_map_finish(&job->communicator_by_identity);
	gt_map_finish(&job->member_by_place);
	gt_rank_files_finish(&job->files);
	gt_catalog_finish(&job->catalog);
}
