/* The peak of each pool of memory, from allocations in any order. */
#ifndef GT_ANALYSIS_SECTIONS_MEMORY_USE_H
#define GT_ANALYSIS_SECTIONS_MEMORY_USE_H

#include "stream/catalog.h"

struct gt_memory_pool {
	gt_name name;
	int64_t peak_bytes;
	int64_t final_bytes;
	int64_t allocations;
	int64_t allocated_bytes;
	int64_t frees;

	uint32_t process;
	int32_t device;
	bool on_device;
	gt_name category;
	int64_t final_time;
};

struct gt_memory_use {
	GT_ARRAY(struct gt_memory_pool) pools; /* Once written, the highest peak first. */
	struct gt_map position_by_key;
};

#endif
