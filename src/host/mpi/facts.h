/* What the tape says about an MPI call. It is worked out after the call has succeeded: asking about
 * a bad handle would raise an error that the program never caused. */
#ifndef GT_HOST_MPI_FACTS_H
#define GT_HOST_MPI_FACTS_H

#include <stdbool.h>
#include <stdint.h>

#define GT_MPI_FEW_PARAMETERS 7
#define GT_MPI_PARAMETER_LIMIT 13
#define GT_MPI_FACT_LIMIT 6

/* Values of a peer, a tag or a size that are special, and their enumeration in the tape. */
#define GT_MPI_NUMBERS "MPI_number"
enum {
	GT_MPI_ANY = -1,
	GT_MPI_NONE = -2,
	GT_MPI_UNKNOWN = -3
};

/* The order of the facts of every kind that has a communicator. */
enum gt_mpi_fact {
	GT_MPI_COMMUNICATOR,
	GT_MPI_BYTES,
	GT_MPI_PEER,
	GT_MPI_TAG,
	GT_MPI_SOURCE,
	GT_MPI_RECEIVED_BYTES
};

/* Where a call's parameters are, from 1; 0 for one that it lacks. */
struct gt_mpi_places {
	struct gt_mpi_size {
		uint8_t count;
		uint8_t type;
		enum __attribute__((packed)) {
			GT_MPI_COUNT_ONE,
			GT_MPI_COUNT_EACH,  /* The count is for each rank. */
			GT_MPI_COUNT_OWN,   /* An array by rank, of which the caller's counts. */
			GT_MPI_COUNT_SUM,   /* An array by rank, of which all count. */
			GT_MPI_COUNT_TYPED, /* The same, with an array of types. */
			GT_MPI_COUNT_PARTS, /* For each partition, whose number comes just before.
					     */
		} counting;
	} size, in_place; /* The second applies when `buffer` is MPI_IN_PLACE. */
	uint8_t buffer;
	uint8_t peer; /* Or the root. A tag comes just after it. */
	uint8_t comm;
	uint8_t status;
};

struct gt_mpi_call;

/* Each makes the real call, and fills the facts of its kind, which calls.c lists. */
typedef int gt_mpi_handler_fn(struct gt_mpi_call *call);

struct gt_mpi_description {
	gt_mpi_handler_fn *handler;
	uint8_t parameter_count;
	struct gt_mpi_places places;
};

struct gt_mpi_call {
	int64_t facts[GT_MPI_FACT_LIMIT]; /* gt_call's arguments, which it writes after the call. */
	const struct gt_mpi_description *description;
	uint64_t *words; /* The program's arguments, from 1. Word 0 is 1: the count where none is
			    given. */
	void *target;
	bool is_large; /* Its counts have 64 bits. */
};

/* Runs the library's function, and returns its status. Every parameter is an integer or a pointer,
 * and a function ignores arguments beyond its own. */
static inline __attribute__((always_inline)) int gt_mpi_proceed(const struct gt_mpi_call *call)
{
	typedef uint64_t word;
	const word *a = call->words;

	if (call->description->parameter_count <= GT_MPI_FEW_PARAMETERS)
		return ((int (*)(word, word, word, word, word, word, word))call->target)(
			a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
	return ((int (*)(word, word, word, word, word, word, word, word, word, word, word, word,
			 word))call->target)(a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9],
					     a[10], a[11], a[12], a[13]);
}

gt_mpi_handler_fn gt_mpi_on_plain, gt_mpi_on_init, gt_mpi_on_session_init,
	gt_mpi_on_session_finalize, gt_mpi_on_comm_use, gt_mpi_on_comm_create, gt_mpi_on_comm_dup,
	gt_mpi_on_comm_free, gt_mpi_on_collective, gt_mpi_on_neighbours, gt_mpi_on_rooted,
	gt_mpi_on_send, gt_mpi_on_receive, gt_mpi_on_exchange, gt_mpi_on_file_io,
	gt_mpi_on_one_sided;

#endif
