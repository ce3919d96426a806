#include "backends/opencl/callbacks.h"

#include <stdlib.h>

struct callback {
	void (*notify)(cl_event event, cl_int status, void *data);
	void *data;
	gt_cl_callback_watcher *watcher;
	void *context;
};

static __thread unsigned depth __attribute__((tls_model("initial-exec")));
static _Atomic size_t due;

static void run_callback(cl_event event, cl_int status, void *data)
{
	struct callback callback = *(struct callback *)data;

	free(data);
	callback.watcher(callback.context, event, status, true);
	callback.notify(event, status, callback.data);
	callback.watcher(callback.context, event, status, false);
}

void gt_cl_watch_event_callback(struct gt_call *call, gt_cl_callback_watcher *watcher,
				void *context)
{
	struct clSetEventCallback_args *args = GT_ARGS(clSetEventCallback, call), given = *args;
	struct callback *callback = args->pfn_notify ? malloc(sizeof(*callback)) : NULL;

	if (callback) {
		*callback = (struct callback){given.pfn_notify, given.user_data, watcher, context};
		args->pfn_notify = run_callback;
		args->user_data = callback;
	}
	if (!gt_call_proceed(call))
		free(callback);
	*args = given;
}

static void count_depth(void *context, cl_event event, cl_int status, bool begins)
{
	(void)context, (void)event, (void)status;
	depth += begins ? 1 : -1;
	due -= !begins;
}

void gt_cl_follow_event_callback(struct gt_call *call)
{
	due++;
	gt_cl_watch_event_callback(call, count_depth, NULL);
	due -= call->status != CL_SUCCESS;
}

bool gt_cl_any_callback_due(void)
{
	return due;
}

bool gt_cl_in_callback(void)
{
	return depth;
}
