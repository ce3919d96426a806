/* A replay cannot run the program's host functions. It repeats what they did to GPU work instead:
 * what they wrote to host memory, and that the host then knew the stream's earlier work to be done.
 */
#include "backends/cuda/record/record.h"

#include <stdlib.h>

struct gt_cuda_callback {
	CUhostFn function;
	CUstreamCallback with_status;
	void *data;
	uint64_t event;		      /* In a stream. */
	_Atomic uint64_t graph, node; /* In a graph. */
};

static void begin(const struct gt_cuda_callback *callback)
{
	gt_record(&(struct gt_op){GT_OP_SYNC, .sync = {GT_OBJECT_EVENT, callback->event}});
	gt_record(&(struct gt_op){GT_OP_DESTROY, .destroy = {GT_OBJECT_EVENT, callback->event}});
}

static void end(struct gt_cuda_callback *callback)
{
	gt_record_host_writer_end(0, 0);
	free(callback);
}

static void run_function(void *context)
{
	struct gt_cuda_callback *callback = context;

	begin(callback);
	callback->function(callback->data);
	end(callback);
}

static void run_with_status(CUstream stream, CUresult status, void *context)
{
	struct gt_cuda_callback *callback = context;

	begin(callback);
	callback->with_status(stream, status, callback->data);
	end(callback);
}

static void run_node(void *context)
{
	struct gt_cuda_callback *callback = context;

	gt_record_host_node(callback->graph, callback->node, false);
	callback->function(callback->data);
	gt_record_host_node(callback->graph, callback->node, true);
}

struct gt_cuda_callback *gt_cuda_callback_of(const CUDA_HOST_NODE_PARAMS *params)
{
	return params->fn == run_node ? params->userData : NULL;
}

/* The wrapper is never freed: clones and executable graphs copy its address. */
void gt_cuda_callback_wrap(CUhostFn *function, void **data)
{
	struct gt_cuda_callback *callback = *function ? calloc(1, sizeof(*callback)) : NULL;

	if (!callback)
		return;
	callback->function = *function;
	callback->data = *data;
	*function = run_node;
	*data = callback;
}

void gt_cuda_callback_place(struct gt_cuda_callback *callback, uint64_t graph, uint64_t node)
{
	callback->graph = graph;
	callback->node = node;
}

/* Both calls take the stream, the function and its data. */
static void queue_function(struct gt_call *call)
{
	struct cuLaunchHostFunc_args *args = GT_ARGS(cuLaunchHostFunc, call), given = *args;
	uint64_t stream = gt_cuda_stream(call, args->hStream).id;
	bool with_status = strstr(call->function->name, "Callback");
	struct gt_cuda_callback *callback =
		stream && args->fn ? calloc(1, sizeof(*callback)) : NULL;

	if (callback) {
		*callback = (struct gt_cuda_callback){given.fn,
						      (CUstreamCallback)call->args[1],
						      given.userData,
						      (uint64_t)callback,
						      0,
						      0};
		call->args[1] = with_status ? (uint64_t)run_with_status : (uint64_t)run_function;
		args->userData = callback;
		gt_record_host_writer_begin(0, 0);
		if (!gt_record_work(call,
				    &(struct gt_op){GT_OP_RECORD_EVENT,
						    .record_event = {stream, callback->event}}))
			end(callback);
	} else {
		if (!with_status)
			gt_cuda_callback_wrap(&args->fn, &args->userData);
		gt_call_proceed(call);
	}
	*args = given;
}

/* The parameters come last in each of these calls. */
static void set_host_node(struct gt_call *call)
{
	uint64_t *word = &call->args[call->function->param_count - 1], given = *word;
	CUDA_HOST_NODE_PARAMS params;

	if (given) {
		params = *(const CUDA_HOST_NODE_PARAMS *)given;
		gt_cuda_callback_wrap(&params.fn, &params.userData);
		*word = (uint64_t)&params;
	}
	gt_call_proceed(call);
	*word = given;
}

static void set_any_node(struct gt_call *call)
{
	CUgraphNodeParams *params = (void *)call->args[call->function->param_count - 1];

	if (!params || params->type != CU_GRAPH_NODE_TYPE_HOST) {
		gt_call_proceed(call);
		return;
	}
	CUDA_HOST_NODE_PARAMS_v2 given = params->host;

	gt_cuda_callback_wrap(&params->host.fn, &params->host.userData);
	gt_call_proceed(call);
	params->host = given;
}

static void get_host_node(struct gt_call *call)
{
	CUDA_HOST_NODE_PARAMS *params = GT_ARGS(cuGraphHostNodeGetParams, call)->nodeParams;
	struct gt_cuda_callback *callback =
		gt_call_proceed(call) ? gt_cuda_callback_of(params) : NULL;

	if (callback)
		*params = (CUDA_HOST_NODE_PARAMS){callback->function, callback->data};
}

const struct gt_hook gt_cuda_callback_hooks[] = {
	{"cuLaunchHostFunc", queue_function},
	{"cuStreamAddCallback", queue_function},
	{"cuGraphAddHostNode", set_host_node},
	{"cuGraphHostNodeSetParams", set_host_node},
	{"cuGraphHostNodeGetParams", get_host_node},
	{"cuGraphAddNode", set_any_node},
	{"cuGraphAddNode_v2", set_any_node},
	{"cuGraphNodeSetParams", set_any_node},
	{NULL, NULL},
};
