#include "host/mpi/facts.h"

#include "host/mpi/communicators.h"
#include "host/mpi/library.h"
#include "runtime/process.h"

#define ARGUMENT(call, place) ((call)->words[(call)->description->places.place])

/* A handler that makes the real call, and notes its facts if it succeeds. */
#define ON_SUCCESS(kind, note)                                                                     \
	int gt_mpi_on_##kind(struct gt_mpi_call *call)                                             \
	{                                                                                          \
		int status = gt_mpi_proceed(call);                                                 \
		if (!status) {                                                                     \
			note;                                                                      \
		}                                                                                  \
		return status;                                                                     \
	}

static const struct gt_mpi_communicator *note_communicator(struct gt_mpi_call *call)
{
	const struct gt_mpi_communicator *communicator =
		gt_mpi_communicator(gt_mpi_handle(ARGUMENT(call, comm)));

	if (communicator)
		call->facts[GT_MPI_COMMUNICATOR] = communicator->number;
	return communicator;
}

/* With no items, the type need not be valid. */
static inline __attribute__((always_inline)) int64_t bytes_of(int64_t items, uint64_t type)
{
	int64_t each = 0, bytes;

	if (items > 0)
		gt_mpi.Type_size_x(type, &each);
	return each < 0 || __builtin_mul_overflow(items, each, &bytes) ? GT_MPI_UNKNOWN : bytes;
}

static int64_t count_of(const struct gt_mpi_call *call, uint64_t word)
{
	return call->is_large ? (int64_t)word : (int)word;
}

static int64_t count_in(const struct gt_mpi_call *call, uint64_t array, int index)
{
	return call->is_large ? ((const int64_t *)array)[index] : ((const int *)array)[index];
}

static int64_t plain_bytes(const struct gt_mpi_call *call)
{
	return bytes_of(count_of(call, ARGUMENT(call, size.count)), ARGUMENT(call, size.type));
}

static int64_t bytes_by_rank(const struct gt_mpi_call *call, struct gt_mpi_size size, int rank,
			     int peers)
{
	uint64_t counts = call->words[size.count], type = call->words[size.type];
	int64_t sum = 0;

	if (size.counting == GT_MPI_COUNT_OWN)
		return bytes_of(count_in(call, counts, rank), type);
	if (size.counting == GT_MPI_COUNT_SUM) {
		for (int i = 0; i < peers; i++)
			sum += count_in(call, counts, i);
		return bytes_of(sum, type);
	}
	for (int i = 0; i < peers; i++) {
		int64_t bytes = bytes_of(count_in(call, counts, i),
					 gt_mpi_handle_at(type + (size_t)i * gt_mpi.handle_size));

		if (bytes < 0 || __builtin_add_overflow(sum, bytes, &sum))
			return GT_MPI_UNKNOWN;
	}
	return sum;
}

static inline int64_t collective_bytes(const struct gt_mpi_call *call,
				       const struct gt_mpi_size *size, int rank, int peers)
{
	if (size->counting > GT_MPI_COUNT_EACH)
		return bytes_by_rank(call, *size, rank, peers);
	return bytes_of(count_of(call, call->words[size->count]) *
				(size->counting == GT_MPI_COUNT_EACH ? peers : 1),
			call->words[size->type]);
}

static inline __attribute__((always_inline)) int64_t
world_rank(const struct gt_mpi_communicator *communicator, int rank)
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

int gt_mpi_on_plain(struct gt_mpi_call *call)
{
	return gt_mpi_proceed(call);
}

/* The library knows the rank even where the environment lacks it. */
static void note_rank(void)
{
	int rank, ranks;

	if (gt_mpi_world_place(&rank, &ranks) && ranks > 1 && gt_process_tape()) {
		gt_tape_writer_property(gt_process_tape(), "rank", "%d", rank);
		gt_tape_writer_property(gt_process_tape(), "ranks", "%d", ranks);
	}
}

ON_SUCCESS(init, note_rank())
ON_SUCCESS(session_init, gt_mpi_session_add(gt_mpi_handle_at(call->words[3])); note_rank())

int gt_mpi_on_session_finalize(struct gt_mpi_call *call)
{
	if (call->words[1])
		gt_mpi_session_drop(gt_mpi_handle_at(call->words[1]));
	return gt_mpi_proceed(call);
}

ON_SUCCESS(comm_use, note_communicator(call))

static void note_made(struct gt_mpi_call *call, bool is_copy)
{
	uint64_t handle = gt_mpi_handle_at(ARGUMENT(call, comm));
	const struct gt_mpi_communicator *made =
		gt_mpi_communicator_made(handle, is_copy ? gt_mpi_handle(call->words[1]) : handle);

	call->facts[GT_MPI_COMMUNICATOR] = made ? made->number : GT_MPI_NONE;
}

ON_SUCCESS(comm_create, note_made(call, false))

/* The duplicate may not be queried until its request completes. */
ON_SUCCESS(comm_dup, note_made(call, true))

int gt_mpi_on_comm_free(struct gt_mpi_call *call)
{
	uint64_t place = ARGUMENT(call, comm);
	int64_t number = place ? gt_mpi_communicator_drop(gt_mpi_handle_at(place)) : 0;

	call->facts[GT_MPI_COMMUNICATOR] = number ? number : GT_MPI_UNKNOWN;
	return gt_mpi_proceed(call);
}

ON_SUCCESS(file_io, call->facts[0] = plain_bytes(call))

int gt_mpi_on_one_sided(struct gt_mpi_call *call)
{
	int target = (int)ARGUMENT(call, peer);

	call->facts[1] = target < 0 ? GT_MPI_NONE : target;
	return gt_mpi_on_file_io(call);
}

/* On an intercommunicator, which arguments are significant depends on the caller's side. */
static inline __attribute__((always_inline)) const struct gt_mpi_communicator *
note_collective(struct gt_mpi_call *call)
{
	const struct gt_mpi_places *places = &call->description->places;
	const struct gt_mpi_communicator *communicator = note_communicator(call);
	bool is_in_place = places->buffer && call->words[places->buffer] == gt_mpi.in_place;
	const struct gt_mpi_size *size = is_in_place ? &places->in_place : &places->size;

	if (communicator && communicator->peer_count && !communicator->is_inter)
		call->facts[GT_MPI_BYTES] =
			collective_bytes(call, size, communicator->rank, communicator->peer_count);
	return communicator;
}

ON_SUCCESS(collective, note_collective(call))

int gt_mpi_on_neighbours(struct gt_mpi_call *call)
{
	int status = gt_mpi_proceed(call);
	const struct gt_mpi_communicator *communicator = status ? NULL : note_communicator(call);

	if (communicator)
		call->facts[GT_MPI_BYTES] =
			collective_bytes(call, &call->description->places.size, communicator->rank,
					 communicator->neighbour_count);
	return status;
}

ON_SUCCESS(rooted,
	   call->facts[GT_MPI_PEER] = world_rank(note_collective(call), (int)ARGUMENT(call, peer)))

static inline __attribute__((always_inline)) const struct gt_mpi_communicator *
note_message(struct gt_mpi_call *call)
{
	const struct gt_mpi_communicator *communicator = note_communicator(call);
	const uint64_t *peer = &ARGUMENT(call, peer), *count = &ARGUMENT(call, size.count);
	int64_t items = call->description->places.size.counting == GT_MPI_COUNT_PARTS
				? (int)count[-1] * (int64_t)*count
				: count_of(call, *count);

	call->facts[GT_MPI_PEER] = world_rank(communicator, (int)*peer);
	call->facts[GT_MPI_TAG] = GT_MAX((int)peer[1], GT_MPI_ANY);
	call->facts[GT_MPI_BYTES] = call->facts[GT_MPI_PEER] == GT_MPI_NONE
					    ? 0
					    : bytes_of(items, ARGUMENT(call, size.type));
	return communicator;
}

ON_SUCCESS(send, note_message(call))

/* What arrived is known only from a status, which the program need not have asked for. */
static const int *ask_for_status(struct gt_mpi_call *call, int *own)
{
	uint64_t *word = &ARGUMENT(call, status);

	if (*word == gt_mpi.ignored_status)
		*word = (uint64_t)own;
	return (const int *)*word;
}

/* Querying the library adds latency to each receive. The place of the length in a status is private
 * to the library, so it is trusted only once it has given the same answer. */
static int64_t bytes_arrived(const int *arrival)
{
	static atomic_bool is_place_known;
	int64_t read = gt_mpi_status_length(arrival), bytes = GT_MPI_UNKNOWN;

	if (GT_LIKELY(is_place_known))
		return read;
	gt_mpi.Get_elements_x(arrival, gt_mpi.byte_type, &bytes);
	if (bytes > 0 && bytes == read && !gt_mpi.is_standard)
		is_place_known = true;
	return bytes < 0 ? GT_MPI_UNKNOWN : bytes;
}

int gt_mpi_on_receive(struct gt_mpi_call *call)
{
	_Alignas(8) int own[GT_MPI_STATUS_INTS];
	const int *arrival = ask_for_status(call, own);
	int status = gt_mpi_proceed(call);

	if (status)
		return status;
	call->facts[GT_MPI_PEER] =
		world_rank(note_communicator(call), arrival[gt_mpi.status_source]);
	call->facts[GT_MPI_TAG] = GT_MAX(arrival[gt_mpi.status_source + 1], GT_MPI_ANY);
	call->facts[GT_MPI_BYTES] = bytes_arrived(arrival);
	return 0;
}

int gt_mpi_on_exchange(struct gt_mpi_call *call)
{
	_Alignas(8) int own[GT_MPI_STATUS_INTS];
	const int *arrival = ask_for_status(call, own);
	int status = gt_mpi_proceed(call);

	if (status)
		return status;
	call->facts[GT_MPI_SOURCE] = world_rank(note_message(call), arrival[gt_mpi.status_source]);
	call->facts[GT_MPI_RECEIVED_BYTES] = bytes_arrived(arrival);
	return 0;
}
