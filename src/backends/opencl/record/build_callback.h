/* The callback of a compile or a link may use the result before the call has returned. */
#ifndef GT_BACKENDS_OPENCL_RECORD_BUILD_CALLBACK_H
#define GT_BACKENDS_OPENCL_RECORD_BUILD_CALLBACK_H

#include "backends/opencl/calls.h"

typedef void gt_cl_notify_fn(cl_program program, void *data);
/* Runs with the lock. From a callback, the driver may have refused the call's arguments. */
typedef void gt_cl_note_fn(const struct gt_call *call, cl_program program);

/* Proceeds, and runs `note` once: ahead of the callback or after a success, whichever comes first.
 * `notify` and `data` are the call's arguments, and `program` is read after the call. */
void gt_cl_proceed_noting(struct gt_call *call, gt_cl_notify_fn **notify, void **data,
			  const uint64_t *program, gt_cl_note_fn *note);

#endif
