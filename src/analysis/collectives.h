/* Matches communication kernels across ranks, and finds who waits for whom. */
#ifndef GT_ANALYSIS_COLLECTIVES_H
#define GT_ANALYSIS_COLLECTIVES_H

#include "analysis/gpu_time.h"

struct gt_rank_waits {
	gt_name name;
	int64_t rank;
	int64_t count; /* Its communication kernels. */
	int64_t total_ns;
	int64_t matched;
	int64_t waited_ns;
	int64_t times_last;
	int64_t others_waited_ns; /* In the collectives where it came last. */
};

/* A kernel in `by_order`, under its name and its number among its GPU's of that name. */
struct gt_collective_member {
	int64_t start;
	int64_t end;
	uint64_t gpu;
};

/* Zeroed is empty. */
struct gt_collectives {
	/* One for each GPU that communicated, the most waited for first. */
	GT_ARRAY(struct gt_rank_waits) ranks;
	int64_t matched;   /* Collectives. */
	int64_t unmatched; /* Kernels with no counterpart. */
	gt_name matched_by;
	gt_name straggler;
	int64_t straggler_rank;

	struct gt_sorter *by_order;
	struct gt_map seen_by_gpu_and_name;
	GT_ARRAY(uint32_t) members_by_name;
};

/* Whether a kernel of this name is NCCL's or RCCL's. */
bool gt_is_communication(const char *kernel_name);

/* Takes each GPU's communication kernels in order of start, with their names demangled. */
int gt_collectives_add(struct gt_collectives *collectives, const struct gt_work *kernel,
		       uint32_t gpu, struct gt_error *err);
int gt_collectives_close(struct gt_collectives *collectives, const struct gt_gpu_time *time,
			 struct gt_error *err);
void gt_collectives_finish(struct gt_collectives *collectives);

#endif
