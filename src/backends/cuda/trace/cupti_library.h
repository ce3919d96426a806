/* CUPTI is loaded on demand, and only once the driver has started: it crashes without one. */
#ifndef GT_BACKENDS_CUDA_TRACE_CUPTI_LIBRARY_H
#define GT_BACKENDS_CUDA_TRACE_CUPTI_LIBRARY_H

#include "backends/cuda/cupti_search.h"
#include "cuda_api.h"

#include <cupti_activity.h>
#include <cupti_callbacks.h>

/* The handle of the program's own copy if it has one, since two copies cannot share a process.
 * NULL when none is found. */
void *gt_cupti_library(void);

#endif
