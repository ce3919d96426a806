/* The peak of each pool of memory, from allocations in any order. */
#ifndef GT_ANALYSIS_SECTIONS_MEMORY_USE_H
#define GT_ANALYSIS_SECTIONS_MEMORY_USE_H

#include "stream/catalog.h"
#include "stream/event.h"

struct gt_pool {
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

/* Zeroed is empty. */
struct gt_memory_use {
	GT_ARRAY(struct gt_pool) pools;
	struct gt_map position_by_key;
};

int gt_memory_use_add(struct gt_memory_use *use, const struct gt_event *allocation,
		      struct gt_error *err);
/* Names the pools, and puts the highest peak first. */
void gt_memory_use_close(struct gt_memory_use *use, struct gt_catalog *catalog);
void gt_memory_use_finish(struct gt_memory_use *use);

#endif
