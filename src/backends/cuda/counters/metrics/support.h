/* Calling CUPTI's profiling functions, and saying why they refuse. */
#ifndef GT_BACKENDS_CUDA_COUNTERS_METRICS_SUPPORT_H
#define GT_BACKENDS_CUDA_COUNTERS_METRICS_SUPPORT_H

#include "backends/cuda/cupti_search.h"
#include "base/buffer.h"

#include <cupti_profiler_target.h>

/* The one argument of such a function, which begins with its size. */
#define GT_PARAMS(type, ...)                                                                       \
	(type)                                                                                     \
	{                                                                                          \
		.structSize = type##_STRUCT_SIZE, __VA_ARGS__                                      \
	}

/* Returns 0, or -1 with the cause and the remedy in `err`, which must be in scope. */
#define GT_PROFILE(function, params)                                                               \
	gt_cupti_check(GT_CUPTI(function) ? GT_CUPTI(function)(params)                             \
					  : CUPTI_ERROR_API_NOT_IMPLEMENTED,                       \
		       #function, err)

int gt_cupti_check(CUptiResult result, const char *function, struct gt_error *err);

/* Starts CUPTI's profiler, after cuInit, and gives the device's chip if `api` works on it. */
int gt_cupti_check_device(CUdevice device, CUpti_Profiler_API api, const char **chip,
			  struct gt_error *err);

/* Which counters this GPU has. CUPTI checks the user's rights here. */
CUptiResult gt_cupti_availability(CUcontext context, struct gt_buffer *image);

#endif
