/* A timeline of bounded size: how busy each GPU was in equal slots, and the longest slices. */
#ifndef GT_ANALYSIS_SECTIONS_OVERVIEW_H
#define GT_ANALYSIS_SECTIONS_OVERVIEW_H

#include "analysis/sections/gpu_time.h"

#define GT_OVERVIEW_SLICES 40000
#define GT_OVERVIEW_GPUS 64

struct gt_overview_slice {
	int64_t start;
	int64_t duration;
	gt_name name;
	uint32_t process;
	int64_t track;	  /* A marker's thread, or the work's lane. */
	uint8_t activity; /* GT_ACTIVITIES for a marker. */
};

struct gt_overview {
	GT_ARRAY(struct gt_overview_slice) slices; /* In no order. */
	uint64_t slices_seen;
	int64_t start;
	int64_t slot_ns;
	size_t slot_count;
	size_t gpu_count;
	int64_t (*slots)[GT_ACTIVITIES]; /* One GPU's after another's. */
};

#endif
