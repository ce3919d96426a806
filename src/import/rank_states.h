/* Reads the states of a job's ranks (stream/rank_state.h) from its tape's folder. */
#ifndef GT_IMPORT_RANK_STATES_H
#define GT_IMPORT_RANK_STATES_H

#include "base/arena.h"
#include "base/buffer.h"
#include "stream/rank_state.h"

/* A rank that the tape knows of. Of several processes, it is the one that was seen last. */
struct gt_rank_file {
	int32_t rank;
	const char *path; /* NULL for one that has never communicated. */
	int64_t seen_at;
	bool is_alive;
	bool is_lost; /* It has communicated, but has no `path`, since its state is gone. */
	/* As its launcher saw it end. */
	uint32_t left;	       /* 1 for the first to leave, and 0 when that is not known. */
	int signal, exit_code; /* 0 and -1 when it is not so, or not known. */
};

struct gt_rank_files {
	GT_ARRAY(struct gt_rank_file) ranks; /* In order. */
	int32_t job_size;		     /* 0 when unknown. */
	size_t unreadable;
	const char *first_unreadable, *cause;
	bool has_nameless; /* One does not even give its rank, so it may be any that has no path. */
	bool lacks_run;
	struct gt_arena arena;
};

/* Finish them even when this fails. */
int gt_rank_files_list(const char *folder, struct gt_rank_files *files, struct gt_error *err);
void gt_rank_files_finish(struct gt_rank_files *files);
/* Counts it, and finds the cause if it is the first. */
void gt_rank_files_add_unreadable(struct gt_rank_files *files, const char *path);

/* False when it is damaged. Its texts are then terminated and its indices in range, and the stack
 * is there only if it is current. */
bool gt_rank_state_read(const char *path, struct gt_rank_state *state);
/* Whether its process has stopped renewing it, allowing for `patience`. */
bool gt_rank_state_is_stale(const struct gt_rank_header *header, int64_t patience);

/* Has quiet ranks take their stacks anew. Returns the number for the next, or 0 if it cannot. */
int64_t gt_rank_stacks_ask(const char *folder);
/* Waits until that rank has, or has gone on; or until the deadline, on the monotonic clock. */
void gt_rank_stacks_await(const struct gt_rank_file *rank, int64_t number, int64_t deadline);

#endif
