/* The MPI library that the program loaded. Handles pass through as words and are never read. */
#ifndef GT_HOST_MPI_LIBRARY_H
#define GT_HOST_MPI_LIBRARY_H

#include "base/mpi_abi.h"

#include <stdbool.h>
#include <stdint.h>

/* The queries that describe a call. They go to the PMPI_ names, which no other tool counts. */
#define GT_MPI_QUERIES(X)                                                                          \
	X(Initialized, int *)                                                                      \
	X(Finalized, int *)                                                                        \
	X(Topo_test, uint64_t, int *)                                                              \
	X(Cartdim_get, uint64_t, int *)                                                            \
	X(Graph_neighbors_count, uint64_t, int, int *)                                             \
	X(Dist_graph_neighbors_count, uint64_t, int *, int *, int *)                               \
	X(Group_rank, uint64_t, int *)                                                             \
	X(Comm_rank, uint64_t, int *)                                                              \
	X(Comm_test_inter, uint64_t, int *)                                                        \
	X(Comm_group, uint64_t, uint64_t *)                                                        \
	X(Comm_remote_group, uint64_t, uint64_t *)                                                 \
	X(Group_size, uint64_t, int *)                                                             \
	X(Group_translate_ranks, uint64_t, int, const int *, uint64_t, int *)                      \
	X(Group_free, uint64_t *)                                                                  \
	X(Type_size_x, uint64_t, int64_t *)                                                        \
	X(Get_elements_x, const int *, uint64_t, int64_t *)

struct gt_mpi_library {
	uint8_t handle_size; /* 0 when the library is of no known family. */
	uint64_t world, null_communicator, byte_type;
	uint64_t in_place, ignored_status;
	int any_source, no_process;
	int cartesian, graph; /* Kinds of topology. */
	bool is_standard;  /* It has MPI 5's binary interface, which any library may implement. */
	int status_source; /* An index into a status's ints; the tag comes next. */
#define GT_MPI_QUERY(name, ...) int (*name)(__VA_ARGS__); /* NOLINT(bugprone-macro-parentheses) */
	GT_MPI_QUERIES(GT_MPI_QUERY)
#undef GT_MPI_QUERY
	int (*Group_from_session_pset)(uint64_t, const char *, uint64_t *); /* NULL before MPI 4. */
};

extern struct gt_mpi_library gt_mpi;

/* Fills gt_mpi, or notes in the tape why not. It may come before MPI_Init. */
void gt_mpi_recognise(void);

/* A handle that is an int leaves the upper half of its register undefined. */
static inline uint64_t gt_mpi_handle(uint64_t word)
{
	return gt_mpi.handle_size == sizeof(int) ? (uint32_t)word : word;
}

static inline uint64_t gt_mpi_handle_at(uint64_t address)
{
	return gt_mpi.handle_size == sizeof(int) ? *(const uint32_t *)address
						 : *(const uint64_t *)address;
}

/* In bytes. MPICH keeps "cancelled" in the lowest bit of the upper half. */
static inline int64_t gt_mpi_status_length(const int *status)
{
	const uint32_t *word = (const uint32_t *)status;

	if (gt_mpi.handle_size == sizeof(int))
		return (int64_t)(word[0] | (uint64_t)(word[1] >> 1) << 32);
	return (int64_t)(word[4] | (uint64_t)word[5] << 32);
}

#endif
