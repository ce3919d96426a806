/* Hardware counters summed over each kernel's launches, and the roofline that they give. */
#ifndef GT_ANALYSIS_SECTIONS_KERNEL_COUNTERS_H
#define GT_ANALYSIS_SECTIONS_KERNEL_COUNTERS_H

#include "stream/catalog.h"
#include "stream/event.h"

struct gt_counter_row {
	gt_name kernel, counter, unit;
	int64_t launches;
	double mean; /* Of a rate or a share: weighted by the launches' durations. */
	double least, most;
	double total; /* NaN for a rate or a share. */

	double weighted_sum, weight;
	int64_t kernel_ns;
	size_t order;
};

/* Figures that the counters do not give are NaN. */
struct gt_roofline_row {
	gt_name kernel;
	gt_name pipe;  /* Where most of its operations ran: "fp32", "fp64" or "tensor". */
	gt_name bound; /* Which roof is the lower at its intensity: "memory" or "compute". */
	int64_t total_ns;
	double intensity; /* Operations a byte. */
	double flops;	  /* A second. */
	double share;	  /* Of that roof. */
	double peak_flops, peak_bandwidth;
};

/* Zeroed is empty. */
struct gt_kernel_counters {
	int64_t launches;
	GT_ARRAY(struct gt_counter_row) rows; /* The longest kernels first, once closed. */
	GT_ARRAY(struct gt_roofline_row) roofline;
	size_t most_per_kernel;

	struct gt_map row_by_key; /* One past the index, by kernel and argument. */
	struct gt_map time_by_kernel;
};

/* `launch` has details, and the category GT_CATEGORY_COUNTERS. */
int gt_kernel_counters_add(struct gt_kernel_counters *counters, struct gt_catalog *catalog,
			   const struct gt_event *launch, struct gt_error *err);
int gt_kernel_counters_close(struct gt_kernel_counters *counters, struct gt_catalog *catalog,
			     struct gt_error *err);
void gt_kernel_counters_finish(struct gt_kernel_counters *counters);

#endif
