/* Each rank's time in MPI, how much of it was waiting, and who sent what to whom. */
#ifndef GT_ANALYSIS_SECTIONS_MPI_TIME_H
#define GT_ANALYSIS_SECTIONS_MPI_TIME_H

#include "analysis/mpi_meetings.h"

/* Its times leave out MPI_Init and MPI_Finalize. */
struct gt_mpi_rank {
	gt_name name;
	gt_name host;
	uint32_t process;
	int64_t rank;
	int64_t calls;
	int64_t total_ns;
	double share; /* Of the time from its first call to its last. */
	int64_t receiving_ns;
	int64_t collective_ns;
	int64_t early_ns; /* In meetings, before the last rank came. */
	int64_t wait_ns;  /* Receiving, and early. */
	int64_t times_last;
	int64_t others_waited_ns;
	int64_t sent_bytes;

	int64_t meetings;
	bool has_messages;
	int64_t first_message;
	bool has_span;
	int64_t first;
	int64_t last;
};

struct gt_mpi_link {
	uint32_t process;
	int64_t from;
	int64_t to;
	int64_t messages;
	int64_t bytes;
};

/* Zeroed is empty. */
struct gt_mpi_time {
	GT_ARRAY(struct gt_mpi_rank) ranks; /* By process until it is closed, and then by rank. */
	GT_ARRAY(struct gt_mpi_link) links;
	int64_t matched;   /* Meetings. */
	int64_t unmatched; /* Calls that could not be placed in one. */
	struct gt_straggler straggler;

	struct gt_mpi_meetings meetings;
	struct gt_map link_by_ends;
	GT_ARRAY(uint8_t) role_by_name;
};

/* Takes events with their details, and passes over all but MPI's. */
int gt_mpi_time_add(struct gt_mpi_time *time, struct gt_catalog *catalog,
		    const struct gt_event *call, struct gt_error *err);
/* After gt_mpi_meetings_number. */
int gt_mpi_time_close(struct gt_mpi_time *time, struct gt_catalog *catalog, struct gt_error *err);
void gt_mpi_time_finish(struct gt_mpi_time *time);

#endif
