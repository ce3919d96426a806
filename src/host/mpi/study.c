#include "host/mpi/study.h"

#include "host/mpi/communicators.h"
#include "host/mpi/library.h"
#include "runtime/process.h"

/* The order of the facts of every kind that has a communicator. */
enum fact {
	COMMUNICATOR,
	BYTES,
	PEER,
	TAG,
	SOURCE,
	RECEIVED_BYTES
};

/* Every parameter is an integer or a pointer, and a function ignores arguments beyond its own. */
int gt_mpi_proceed(const struct gt_mpi_call *call)
{
	typedef uint64_t word;
	const word *a = call->words;

	if (call->parameter_count <= GT_MPI_FEW_PARAMETERS)
		return ((int (*)(word, word, word, word, word, word, word))call->target)(
			a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
	return ((int (*)(word, word, word, word, word, word, word, word, word, word, word,
			 word))call->target)(a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9],
					     a[10], a[11], a[12]);
}

static const struct gt_mpi_communicator *note_communicator(struct gt_mpi_call *call)
{
	const struct gt_mpi_communicator *communicator =
		gt_mpi_communicator(gt_mpi_handle(call->words[call->places->comm]));

	if (communicator)
		call->facts[COMMUNICATOR] = communicator->number;
	return communicator;
}

static int64_t count_items(uint64_t word, struct gt_mpi_size size,
			   const struct gt_mpi_communicator *communicator)
{
	const int *counts = (const int *)word;
	int64_t sum = 0;

	if (size.counting == GT_MPI_COUNT_ONE)
		return (int)word;
	if (size.counting == GT_MPI_COUNT_EACH)
		return (int64_t)(int)word * communicator->peer_count;
	if (size.counting == GT_MPI_COUNT_OWN)
		return counts[communicator->rank];
	for (int i = 0; i < communicator->peer_count; i++)
		sum += counts[i];
	return sum;
}

/* With no items, the type need not be valid. */
static int64_t bytes_of(int64_t items, uint64_t type)
{
	int64_t each = 0, bytes;

	if (items > 0)
		gt_mpi.Type_size_x(type, &each);
	return each < 0 || __builtin_mul_overflow(items, each, &bytes) ? GT_MPI_UNKNOWN : bytes;
}

static int64_t plain_bytes(const struct gt_mpi_call *call)
{
	return bytes_of((int)call->words[call->places->size.count],
			call->words[call->places->size.type]);
}

static int64_t world_rank(const struct gt_mpi_communicator *communicator, int rank)
{
	if (rank == gt_mpi.any_source)
		return GT_MPI_ANY;
	if (rank == gt_mpi.no_process)
		return GT_MPI_NONE;
	if (!communicator || rank < 0 || rank >= communicator->peer_count ||
	    communicator->peers[rank] < 0)
		return GT_MPI_UNKNOWN;
	return communicator->peers[rank];
}

int gt_mpi_study_plain(struct gt_mpi_call *call)
{
	return gt_mpi_proceed(call);
}

/* The library knows the rank even where no variable tells it. */
int gt_mpi_study_joining(struct gt_mpi_call *call)
{
	int status = gt_mpi_proceed(call);
	const struct gt_mpi_communicator *world = status ? NULL : gt_mpi_communicator(gt_mpi.world);

	if (world && world->peer_count > 1) {
		gt_tape_writer_property(gt_process_tape(), "rank", "%d", world->rank);
		gt_tape_writer_property(gt_process_tape(), "ranks", "%d", world->peer_count);
	}
	return status;
}

int gt_mpi_study_among(struct gt_mpi_call *call)
{
	int status = gt_mpi_proceed(call);

	if (!status)
		note_communicator(call);
	return status;
}

int gt_mpi_study_creating(struct gt_mpi_call *call)
{
	int status = gt_mpi_proceed(call);

	if (status)
		return status;
	const struct gt_mpi_communicator *made =
		gt_mpi_communicator_made(gt_mpi_handle_at(call->words[call->places->comm]));

	call->facts[COMMUNICATOR] = made ? made->number : GT_MPI_NONE;
	return 0;
}

int gt_mpi_study_freeing(struct gt_mpi_call *call)
{
	uint64_t place = call->words[call->places->comm];
	int64_t number = place ? gt_mpi_communicator_drop(gt_mpi_handle_at(place)) : 0;

	call->facts[COMMUNICATOR] = number ? number : GT_MPI_UNKNOWN;
	return gt_mpi_proceed(call);
}

int gt_mpi_study_sized(struct gt_mpi_call *call)
{
	int status = gt_mpi_proceed(call);

	if (!status)
		call->facts[0] = plain_bytes(call);
	return status;
}

int gt_mpi_study_remote(struct gt_mpi_call *call)
{
	int target = (int)call->words[call->places->peer];

	call->facts[1] = target < 0 ? GT_MPI_NONE : target;
	return gt_mpi_study_sized(call);
}

/* Between two groups, which arguments mean anything depends on the caller's side. */
static const struct gt_mpi_communicator *note_collective(struct gt_mpi_call *call)
{
	const struct gt_mpi_places *places = call->places;
	const struct gt_mpi_communicator *communicator = note_communicator(call);
	bool is_in_place = places->buffer && call->words[places->buffer] == gt_mpi.in_place;
	struct gt_mpi_size size = is_in_place ? places->in_place : places->size;

	if (communicator && communicator->peer_count && !communicator->is_inter)
		call->facts[BYTES] =
			bytes_of(count_items(call->words[size.count], size, communicator),
				 call->words[size.type]);
	return communicator;
}

int gt_mpi_study_collective(struct gt_mpi_call *call)
{
	int status = gt_mpi_proceed(call);

	if (!status)
		note_collective(call);
	return status;
}

int gt_mpi_study_rooted(struct gt_mpi_call *call)
{
	int status = gt_mpi_proceed(call);

	if (!status)
		call->facts[PEER] =
			world_rank(note_collective(call), (int)call->words[call->places->peer]);
	return status;
}

static const struct gt_mpi_communicator *note_message(struct gt_mpi_call *call)
{
	const struct gt_mpi_communicator *communicator = note_communicator(call);

	call->facts[PEER] = world_rank(communicator, (int)call->words[call->places->peer]);
	call->facts[TAG] = (int)call->words[call->places->peer + 1];
	call->facts[BYTES] = call->facts[PEER] == GT_MPI_NONE ? 0 : plain_bytes(call);
	return communicator;
}

int gt_mpi_study_send(struct gt_mpi_call *call)
{
	int status = gt_mpi_proceed(call);

	if (!status)
		note_message(call);
	return status;
}

/* What arrived is known only from a status, which the program need not have asked for. */
static const int *ask_for_status(struct gt_mpi_call *call, int *own)
{
	uint64_t *word = &call->words[call->places->status];

	if (*word == gt_mpi.ignored_status)
		*word = (uint64_t)own;
	return (const int *)*word;
}

/* Asking the library delays the program's answer to the message. The place of the length in a
 * status is the library's own affair, so it is trusted only once it has given the same answer. */
static int64_t bytes_arrived(const int *arrival)
{
	static atomic_bool is_place_known;
	int64_t read = gt_mpi_status_length(arrival), bytes = GT_MPI_UNKNOWN;

	if (GT_LIKELY(is_place_known))
		return read;
	gt_mpi.Get_elements_x(arrival, gt_mpi.byte_type, &bytes);
	if (bytes > 0 && bytes == read)
		is_place_known = true;
	return bytes < 0 ? GT_MPI_UNKNOWN : bytes;
}

int gt_mpi_study_receive(struct gt_mpi_call *call)
{
	_Alignas(8) int own[GT_MPI_STATUS_INTS];
	const int *arrival = ask_for_status(call, own);
	int status = gt_mpi_proceed(call);

	if (status)
		return status;
	call->facts[PEER] = world_rank(note_communicator(call), arrival[gt_mpi.status_source]);
	call->facts[TAG] = arrival[gt_mpi.status_source + 1];
	call->facts[BYTES] = bytes_arrived(arrival);
	return 0;
}

int gt_mpi_study_exchange(struct gt_mpi_call *call)
{
	_Alignas(8) int own[GT_MPI_STATUS_INTS];
	const int *arrival = ask_for_status(call, own);
	int status = gt_mpi_proceed(call);

	if (status)
		return status;
	call->facts[SOURCE] = world_rank(note_message(call), arrival[gt_mpi.status_source]);
	call->facts[RECEIVED_BYTES] = bytes_arrived(arrival);
	return 0;
}
