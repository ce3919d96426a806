/* What the tape says about an MPI call. It is worked out after the call has succeeded: asking about
 * a bad handle would raise an error that the program never caused. */
#ifndef GT_HOST_MPI_STUDY_H
#define GT_HOST_MPI_STUDY_H

#include <stdint.h>

#define GT_MPI_FEW_PARAMETERS 7
#define GT_MPI_PARAMETER_LIMIT 12
#define GT_MPI_FACT_LIMIT 6

/* Values of a peer, a tag or a size that are no such thing. */
enum {
	GT_MPI_ANY = -1,
	GT_MPI_NONE = -2,
	GT_MPI_UNKNOWN = -3
};

/* Where a call's parameters are, from 1; 0 for one that it lacks. */
struct gt_mpi_places {
	struct gt_mpi_size {
		uint8_t count;
		uint8_t type;
		enum __attribute__((packed)) {
			GT_MPI_COUNT_ONE,
			GT_MPI_COUNT_EACH, /* The count is for each rank. */
			GT_MPI_COUNT_OWN,  /* An array by rank, of which the caller's counts. */
			GT_MPI_COUNT_SUM,  /* An array by rank, of which all count. */
		} counting;
	} size, in_place; /* The second applies when `buffer` is MPI_IN_PLACE. */
	uint8_t buffer;
	uint8_t peer; /* Or the root. A tag comes just after it. */
	uint8_t comm;
	uint8_t status;
};

struct gt_mpi_call {
	int64_t facts[GT_MPI_FACT_LIMIT]; /* gt_call's arguments, which it writes after the call. */
	const struct gt_mpi_places *places;
	uint64_t *words; /* The program's arguments, from 1. */
	int parameter_count;
	void *target;
};

/* Runs the library's function, and returns its status. */
int gt_mpi_proceed(const struct gt_mpi_call *call);

/* Each proceeds, and fills the facts of its kind, which calls.c lists. */
typedef int gt_mpi_study_fn(struct gt_mpi_call *call);
gt_mpi_study_fn gt_mpi_study_plain, gt_mpi_study_joining, gt_mpi_study_among, gt_mpi_study_creating,
	gt_mpi_study_freeing, gt_mpi_study_sized, gt_mpi_study_remote, gt_mpi_study_collective,
	gt_mpi_study_rooted, gt_mpi_study_send, gt_mpi_study_receive, gt_mpi_study_exchange;

#endif
