#ifndef GT_BACKENDS_CUDA_TRACE_TRACE_H
#define GT_BACKENDS_CUDA_TRACE_TRACE_H

#include "cuda_api.h"

extern const struct gt_hook gt_cuda_trace_hooks[];

bool gt_cuda_launch_shape(const struct gt_call *call, struct gt_launch_shape *shape);

/* The device of the thread's context, or 0. */
int32_t gt_cuda_current_device(void);

/* Starts timing GPU work through CUPTI, or notes why it cannot. Call it once, after cuInit. */
void gt_cuda_timing_start(void);
gt_hook_fn *gt_cuda_wait_hook(const struct gt_function *function);
/* Hands CUPTI over to a program that wants it for itself. */
void gt_cuda_timing_yield(const char *wanted_function);

#endif
