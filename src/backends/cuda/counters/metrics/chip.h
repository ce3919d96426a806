/* The metrics that NVIDIA defines for a chip. None of this needs a GPU. */
#ifndef GT_BACKENDS_CUDA_COUNTERS_METRICS_CHIP_H
#define GT_BACKENDS_CUDA_COUNTERS_METRICS_CHIP_H

#include "backends/cuda/counters/metrics/support.h"
#include "base/measurements.h"

#include <cupti_profiler_host.h>

/* Zeroed is closed. */
struct gt_cuda_chip {
	char name[32];
	CUpti_Profiler_Host_Object *host;
	struct {
		const char **names; /* Without a suffix such as ".sum". */
		size_t count;
	} bases[CUPTI_METRIC_TYPE__COUNT];
};

struct gt_cuda_metric {
	char name[GT_COUNTER_NAME_SIZE]; /* In full, as CUPTI spells it. */
	char unit[64];
	const char *description; /* Until the next metric is looked up. */
};

/* `availability` may be NULL, and then every metric of the chip's kind counts as present. */
int gt_cuda_chip_open(struct gt_cuda_chip *chip, const char *name, const void *availability,
		      struct gt_error *err);
void gt_cuda_chip_close(struct gt_cuda_chip *chip);

/* CUPTI crashes on a name that it does not know, so every name passes through here. The letter case
 * is free, and a name without a suffix gets the usual one. */
bool gt_cuda_chip_find(const struct gt_cuda_chip *chip, const char *name,
		       struct gt_cuda_metric *metric);
/* The metric whose name is most like a wrong one. */
void gt_cuda_chip_nearest(const struct gt_cuda_chip *chip, const char *name,
			  char nearest[GT_COUNTER_NAME_SIZE]);

#endif
