/* Counters and PC sampling in a CUDA program. hooks.c has a session for each context, and calls the
 * counting and sampling functions unobserved, one at a time. */
#ifndef GT_BACKENDS_CUDA_COUNTERS_MEASURING_H
#define GT_BACKENDS_CUDA_COUNTERS_MEASURING_H

#include "backends/cuda/trace/cupti_library.h"
#include "runtime/measure/results.h"

extern const struct gt_hook gt_cuda_measuring_hooks[];

/* Hands CUPTI over to a program that wants it for itself. */
void gt_cuda_measuring_yield(const char *wanted_function);

struct gt_cuda_launch {
	struct gt_call *call;
	struct gt_launch_shape shape;
	struct gt_launch_choice choice;
	CUstream stream;
};

struct gt_cuda_counting;

/* These two return NULL on failure. The context is current. */
struct gt_cuda_counting *gt_cuda_counting_open(CUcontext context, struct gt_error *err);
/* Makes the call whatever else fails, and waits for its kernel. */
int gt_cuda_counting_launch(struct gt_cuda_counting *counting, const struct gt_cuda_launch *launch,
			    struct gt_error *err);
/* Accepts NULL. */
void gt_cuda_counting_close(struct gt_cuda_counting *counting);

struct gt_cuda_sampling;

struct gt_cuda_sampling *gt_cuda_sampling_open(CUcontext context, struct gt_error *err);
/* Waits for the context's work. Sampling begins switched off. */
int gt_cuda_sampling_switch(struct gt_cuda_sampling *sampling, bool on, struct gt_error *err);
/* Takes the samples that CUPTI has ready. */
int gt_cuda_sampling_drain(struct gt_cuda_sampling *sampling, struct gt_error *err);
/* Accepts NULL. */
void gt_cuda_sampling_close(struct gt_cuda_sampling *sampling);

/* Source lines, from copies of the code that has them. `resource` is CUPTI's news of a module. */
void gt_cuda_lines_watch(CUpti_SubscriberHandle subscriber);
void gt_cuda_lines_keep(const CUpti_ResourceData *resource);
gt_locate_fn gt_cuda_lines_locate;

#endif
