#include "backends/opencl/callbacks.h"

#include <stdlib.h>

struct callback {
	void (*notify)(cl_event event, cl_int status, void *data);
	void *data;
};

static __thread unsigned depth __attribute__((tls_model("initial-exec")));

static void run_callback(cl_event event, cl_int status, void *data)
{
	struct callback callback = *(struct callback *)data;

	free(data);
	depth++;
	callback.notify(event, status, callback.data);
	depth--;
}

void gt_cl_follow_event_callback(struct gt_call *call)
{
	struct clSetEventCallback_args *args = GT_ARGS(clSetEventCallback, call), given = *args;
	struct callback *callback = args->pfn_notify ? malloc(sizeof(*callback)) : NULL;

	if (callback) {
		*callback = (struct callback){given.pfn_notify, given.user_data};
		args->pfn_notify = run_callback;
		args->user_data = callback;
	}
	if (!gt_call_proceed(call))
		free(callback);
	*args = given;
}

bool gt_cl_in_callback(void)
{
	return depth;
}
