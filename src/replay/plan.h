/* What one reading of the whole recording tells before any of it runs. */
#ifndef GT_REPLAY_PLAN_H
#define GT_REPLAY_PLAN_H

#include "replay/received.h"
#include "replay/replay.h"
#include "replay/walk.h"

struct gt_replay_plan {
	struct gt_tape_process *process;
	const struct gt_replay_options *options;
	const struct gt_moves *moves; /* Or NULL. */
	const struct gt_replay_backend *backend;
	struct gt_replay_needs needs;

	uint64_t operation_count, first_launch, launch_count;
	size_t thread_count;
	bool has_kernels;  /* A graph may have none. */
	bool is_extracted; /* One launch after a snapshot, and nothing is freed or destroyed. */
	const struct gt_replacement *sole_replacement; /* NULL unless it is for the only kernel. */
	uint64_t large_pieces; /* Of uploads: those that are worth reading ahead. */
	uint64_t guarded, crowded;
	bool has_tensors, has_views, has_collectives;
	bool has_cached_code;	  /* PyOpenCL loaded a binary in place of the source. */
	bool has_several_streams; /* With work. */
	uint64_t watchdog_ms;	  /* 0 for none. */
	/* The last operation, and since when the program may have been waiting in it. */
	struct gt_op last_operation;
	int64_t last_wait_began;

	struct gt_received received;
	GT_ARRAY(struct gt_op) devices;
	GT_ARRAY(struct gt_range) ranges;
	/* By ordinal: the addresses after an allocation that stay free for as long as it lives. */
	GT_ARRAY(uint64_t) rooms;
};

/* Bytes that a replay adds after an allocation: first the padding, then the guard. */
struct gt_margin {
	uint64_t padding, guard;
};

/* Finish the plan even when this fails. */
int gt_plan_make(struct gt_replay_plan *plan, struct gt_tape_process *process,
		 const struct gt_replay_options *options, const struct gt_moves *moves,
		 struct gt_error *err);
void gt_plan_finish(struct gt_replay_plan *plan);

/* Whether it is the kind of memory that gets a margin, where there is room. */
bool gt_plan_may_extend(const struct gt_allocation *allocation);
struct gt_margin gt_plan_margin(const struct gt_replay_plan *plan,
				const struct gt_allocation *allocation);

/* Whether its one pass runs beside those of the job's other ranks. */
bool gt_plan_is_together(const struct gt_replay_plan *plan);

/* The watchdog's limit for a program that once waited so long for its GPU. */
uint64_t gt_watchdog_scale(int64_t waited_ns);

/* NULL when the kernel keeps its recorded code. */
const struct gt_replacement *gt_plan_replacement(const struct gt_replay_plan *plan,
						 const char *name);

#endif
