/* Whether a thread is inside one of the program's event callbacks. There OpenCL leaves it undefined
 * what happens when a queue is made or a call blocks. */
#ifndef GT_BACKENDS_OPENCL_CALLBACKS_H
#define GT_BACKENDS_OPENCL_CALLBACKS_H

#include "backends/opencl/calls.h"

typedef void gt_cl_callback_watcher(void *context, cl_event event, cl_int status, bool begins);

/* Makes a clSetEventCallback call, so that `watcher` runs before and after the callback. */
void gt_cl_watch_event_callback(struct gt_call *call, gt_cl_callback_watcher *watcher,
				void *context);

gt_hook_fn gt_cl_follow_event_callback;
bool gt_cl_in_callback(void);
/* Whether any has been set and has not returned. */
bool gt_cl_any_callback_due(void);

#endif
