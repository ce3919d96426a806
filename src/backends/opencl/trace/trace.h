/* What the files of the OpenCL tracer share. Each file's hooks are listed in backend.c. */
#ifndef GT_BACKENDS_OPENCL_TRACE_TRACE_H
#define GT_BACKENDS_OPENCL_TRACE_TRACE_H

#include "backends/opencl/callbacks.h"
#include "backends/opencl/devices.h"
#include "runtime/gpu_events.h"

/* queues.c turns profiling on, and hides that. */

/* Fills in the work's device and stream. False when the queue's work cannot be timed. */
bool gt_cl_place_work(cl_command_queue queue, struct gt_gpu_work *work, bool *out_of_order);
gt_hook_fn gt_cl_trace_create_queue, gt_cl_trace_create_queue_with_properties,
	gt_cl_trace_set_queue_property, gt_cl_trace_queue_info, gt_cl_trace_profiling_info;
void gt_cl_queues_forget(void);

/* times.c holds each command's event until it has ended, and writes its times. */

/* Call it when a queue exists, so that the driver has started. */
void gt_cl_times_start(void);
/* Proceeds with an enqueue, and times it if GPU work is being timed. */
bool gt_cl_proceed_timed(struct gt_call *call, struct gt_gpu_work work);
gt_hook_fn *gt_cl_wait_hook(const struct gt_function *function);
/* Releases the events that have ended, which keep their queues and contexts alive. */
void gt_cl_release_ended(void);
gt_hook_fn gt_cl_trace_event_info, gt_cl_trace_context_info, gt_cl_trace_context_destructor,
	gt_cl_trace_release_context;
void gt_cl_times_forget(void);

/* memory.c follows allocations and what is mapped. */

bool gt_cl_is_svm(const void *pointer);
/* The bytes that the unmap of this mapping will write back. `memory` is NULL for SVM. */
void gt_cl_mapping_add(cl_mem memory, const void *pointer, uint64_t bytes);
uint64_t gt_cl_mapping_take(cl_mem memory, const void *pointer);
gt_hook_fn gt_cl_trace_create_memory, gt_cl_trace_retain_memory, gt_cl_trace_release_memory,
	gt_cl_trace_svm_alloc, gt_cl_trace_svm_free, gt_cl_trace_enqueue_svm_free;
void gt_cl_memory_forget(void);

/* work.c says what each enqueue does. */

bool gt_cl_launch_shape(const struct gt_call *call, struct gt_launch_shape *shape);
gt_hook_fn gt_cl_trace_kernel, gt_cl_trace_task, gt_cl_trace_native_kernel, gt_cl_trace_read,
	gt_cl_trace_write, gt_cl_trace_copy, gt_cl_trace_fill, gt_cl_trace_map, gt_cl_trace_svm_map,
	gt_cl_trace_unmap, gt_cl_trace_svm_unmap, gt_cl_trace_svm_copy, gt_cl_trace_migrate;

#endif
