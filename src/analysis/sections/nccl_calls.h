/* What the NCCL and RCCL calls moved, and which communicator each of their kernels belongs to. */
#ifndef GT_ANALYSIS_SECTIONS_NCCL_CALLS_H
#define GT_ANALYSIS_SECTIONS_NCCL_CALLS_H

#include "analysis/work.h"
#include "stream/catalog.h"

struct gt_nccl_row {
	gt_name name;
	gt_name communicator;
	int64_t ranks;
	int64_t count;
	int64_t bytes;
};

/* Zeroed is unknown. */
struct gt_kernel_group {
	gt_name name;
	uint32_t size;
	uint8_t pattern; /* A gt_communication, where the operation says more than the kernel's
			    name. */
};

struct gt_nccl_calls {
	GT_ARRAY(struct gt_nccl_row) rows;

	struct gt_map position_by_names;
	struct gt_sorter *by_thread;
	/* From when on each thread's launches are of which communicator. */
	GT_ARRAY(struct gt_nccl_change {
		struct gt_sort_key from;
		struct gt_kernel_group group;
	})
	changes;
	struct gt_map pattern_by_name;
};

/* Of a kernel that NCCL launched. */
struct gt_kernel_group gt_nccl_calls_group(const struct gt_nccl_calls *calls,
					   const struct gt_work *kernel);

#endif
