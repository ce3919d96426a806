/* A replay cannot run the program's host functions. It repeats what they did to GPU work instead:
 * what they wrote to host memory, and that the host then knew the stream's earlier work to be done.
 */
#include "runtime/record/streams/streams.h"

#include <stdlib.h>

struct gt_callback {
	void (*function)(void *data);
	void (*with_status)(void *stream, int status, void *data);
	void *data;
	uint64_t event;		      /* In a stream. */
	_Atomic uint64_t graph, node; /* In a graph. */
	const struct gt_record_driver *driver;
};

static void begin(const struct gt_callback *callback)
{
	const struct gt_record_driver *outer = gt_record_switch(callback->driver);

	gt_record(&(struct gt_op){GT_OP_SYNC, .sync = {GT_OBJECT_EVENT, callback->event}});
	gt_record(&(struct gt_op){GT_OP_DESTROY, .destroy = {GT_OBJECT_EVENT, callback->event}});
	gt_record_switch(outer);
}

static void end(struct gt_callback *callback)
{
	gt_record_host_writer_end(0, 0);
	free(callback);
}

static void run_function(void *context)
{
	struct gt_callback *callback = context;

	begin(callback);
	callback->function(callback->data);
	end(callback);
}

static void run_with_status(void *stream, int status, void *context)
{
	struct gt_callback *callback = context;

	begin(callback);
	callback->with_status(stream, status, callback->data);
	end(callback);
}

static void run_node(void *context)
{
	struct gt_callback *callback = context;

	gt_record_host_node(callback->graph, callback->node, false);
	callback->function(callback->data);
	gt_record_host_node(callback->graph, callback->node, true);
}

struct gt_callback *gt_callback_of(struct gt_host_function host)
{
	return host.function == run_node ? host.data : NULL;
}

/* The wrapper is never freed: clones and executable graphs copy its address. */
void gt_callback_wrap(void (**function)(void *), void **data)
{
	struct gt_callback *callback = *function ? calloc(1, sizeof(*callback)) : NULL;

	if (!callback)
		return;
	callback->function = *function;
	callback->data = *data;
	*function = run_node;
	*data = callback;
}

void gt_callback_place(struct gt_callback *callback, uint64_t graph, uint64_t node)
{
	callback->graph = graph;
	callback->node = node;
}

void gt_hook_queue_callback(struct gt_call *call)
{
	uint64_t stream = gt_streams()->stream(call, (void *)call->args[0]).id;
	uint64_t function = call->args[1], data = call->args[2];
	bool with_status = strstr(call->function->name, "Callback");
	struct gt_callback *callback = stream && function ? calloc(1, sizeof(*callback)) : NULL;

	if (callback) {
		*callback = (struct gt_callback){
			(void *)function,  (void *)function, (void *)data, (uint64_t)callback, 0, 0,
			gt_record_driver()};
		call->args[1] = with_status ? (uint64_t)run_with_status : (uint64_t)run_function;
		call->args[2] = (uint64_t)callback;
		gt_record_host_writer_begin(0, 0);
		if (!gt_record_work(call,
				    &(struct gt_op){GT_OP_RECORD_EVENT,
						    .record_event = {stream, callback->event}}))
			end(callback);
	} else {
		struct gt_host_function host = {(void *)function, (void *)data};

		if (!with_status)
			gt_callback_wrap(&host.function, &host.data);
		call->args[1] = (uint64_t)host.function;
		call->args[2] = (uint64_t)host.data;
		gt_call_proceed(call);
	}
	call->args[1] = function;
	call->args[2] = data;
}

void gt_hook_set_host_node(struct gt_call *call)
{
	uint64_t *word = &call->args[call->function->param_count - 1], given = *word;
	struct gt_host_function host;

	if (given) {
		memcpy(&host, (const void *)given, sizeof(host));
		gt_callback_wrap(&host.function, &host.data);
		*word = (uint64_t)&host;
	}
	gt_call_proceed(call);
	*word = given;
}

void gt_callback_unwrap(void (**function)(void *), void **data)
{
	struct gt_callback *callback = gt_callback_of((struct gt_host_function){*function, *data});

	if (callback) {
		*function = callback->function;
		*data = callback->data;
	}
}

void gt_hook_get_host_node(struct gt_call *call)
{
	struct gt_host_function *host = (void *)call->args[1];

	if (gt_call_proceed(call))
		gt_callback_unwrap(&host->function, &host->data);
}
