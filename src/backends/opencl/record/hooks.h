/* The record hooks, by file. hooks.c says which functions they stand in for. */
#ifndef GT_BACKENDS_OPENCL_RECORD_HOOKS_H
#define GT_BACKENDS_OPENCL_RECORD_HOOKS_H

#include "runtime/api.h"

extern const struct gt_hook gt_cl_record_hooks[];

void gt_cl_record_start(void);
void gt_cl_record_forget(void);

/* objects.c */
gt_hook_fn gt_cl_record_retain, gt_cl_record_release, gt_cl_record_create_sampler;

/* queues.c */
gt_hook_fn gt_cl_record_create_queue, gt_cl_record_release_queue, gt_cl_record_finish,
	gt_cl_record_wait, gt_cl_record_event_info, gt_cl_record_profiling_info,
	gt_cl_record_event_callback;

/* allocations.c */
gt_hook_fn gt_cl_record_create_buffer, gt_cl_record_create_sub_buffer, gt_cl_record_create_image,
	gt_cl_record_create_image_2d, gt_cl_record_create_image_3d, gt_cl_record_memory_info,
	gt_cl_record_svm_alloc, gt_cl_record_svm_free;

/* programs.c */
gt_hook_fn gt_cl_record_source, gt_cl_record_binary, gt_cl_record_il, gt_cl_record_built_in,
	gt_cl_record_specialize, gt_cl_record_build, gt_cl_record_compile, gt_cl_record_link;

/* kernels.c */
gt_hook_fn gt_cl_record_create_kernel, gt_cl_record_create_kernels, gt_cl_record_clone_kernel,
	gt_cl_record_set_argument, gt_cl_record_set_svm_argument, gt_cl_record_exec_info,
	gt_cl_record_kernel, gt_cl_record_task;

/* transfers.c */
gt_hook_fn gt_cl_record_read_or_write, gt_cl_record_read_or_write_rect,
	gt_cl_record_read_or_write_image, gt_cl_record_copy, gt_cl_record_copy_rect,
	gt_cl_record_copy_image, gt_cl_record_copy_to_image, gt_cl_record_copy_from_image,
	gt_cl_record_svm_copy, gt_cl_record_fill, gt_cl_record_fill_image, gt_cl_record_svm_fill;

/* maps.c */
gt_hook_fn gt_cl_record_map, gt_cl_record_map_image, gt_cl_record_svm_map, gt_cl_record_unmap,
	gt_cl_record_svm_unmap;

/* command.c */
gt_hook_fn gt_cl_record_marker, gt_cl_record_migrate, gt_cl_record_enqueue_svm_free;

/* held.c */
gt_hook_fn gt_cl_record_user_event, gt_cl_record_set_user_event;

#endif
