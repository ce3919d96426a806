/* Every queue gets profiling, and the program is answered as if only those had it that asked. */
#include "backends/opencl/trace/trace.h"

#include "base/map.h"
#include "runtime/process.h"
#include "runtime/timing.h"

#include <pthread.h>
#include <stdlib.h>

#define PROPERTY_LIMIT 33

struct queue {
	int64_t stream;
	int32_t device;
	bool profiled, out_of_order;
	bool hidden;	       /* The program did not ask for profiling. */
	bool has_other_list;   /* The driver was not given `properties`. */
	size_t property_count; /* With the 0 that ends them. */
	cl_queue_properties properties[PROPERTY_LIMIT];
};

/* An entry outlives its queue's release, as events do, until the handle is used again. */
static struct queues {
	pthread_mutex_t lock;
	struct gt_map by_handle;
	int64_t last_stream;
} queues = {.lock = PTHREAD_MUTEX_INITIALIZER};

void gt_cl_queues_forget(void)
{
	queues = (struct queues){.lock = PTHREAD_MUTEX_INITIALIZER};
}

static bool find(cl_command_queue handle, struct queue *queue)
{
	pthread_mutex_lock(&queues.lock);
	const struct queue *kept = (void *)gt_map_get(&queues.by_handle, (uint64_t)handle, 0);

	if (kept)
		*queue = *kept;
	pthread_mutex_unlock(&queues.lock);
	return kept;
}

static void keep(cl_command_queue handle, struct queue *queue)
{
	pthread_mutex_lock(&queues.lock);
	uint64_t *kept = gt_map_put(&queues.by_handle, (uint64_t)handle, 0);

	if (!queue->stream)
		queue->stream = ++queues.last_stream;
	if (kept && !*kept)
		*kept = (uint64_t)malloc(sizeof(*queue));
	if (kept && *kept)
		*(struct queue *)*kept = *queue;
	pthread_mutex_unlock(&queues.lock);
}

static bool add(cl_command_queue handle, struct queue *queue)
{
	cl_command_queue_properties flags;
	cl_device_id device;

	if (!GT_CL_ASK(clGetCommandQueueInfo, handle, CL_QUEUE_DEVICE, &device) ||
	    !GT_CL_ASK(clGetCommandQueueInfo, handle, CL_QUEUE_PROPERTIES, &flags))
		return false;
	queue->device = gt_cl_device_number(device);
	queue->profiled = flags & CL_QUEUE_PROFILING_ENABLE && gt_timing_wanted();
	queue->out_of_order = flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
	keep(handle, queue);
	if (queue->profiled)
		gt_cl_times_start();
	else if (gt_timing_wanted())
		gt_process_note(GT_NOTE_WARNING, "an OpenCL queue could not be given profiling, so "
						 "its kernels and copies are missing");
	return true;
}

bool gt_cl_place_work(cl_command_queue handle, struct gt_gpu_work *work, bool *out_of_order)
{
	struct queue queue = {0};

	/* An extension that is not interposed may have made it. */
	if (!find(handle, &queue) && !add(handle, &queue))
		return false;
	work->device = queue.device;
	work->stream = queue.stream;
	*out_of_order = queue.out_of_order;
	return queue.profiled;
}

void gt_cl_trace_create_queue(struct gt_call *call)
{
	cl_command_queue_properties *flags = &GT_ARGS(clCreateCommandQueue, call)->properties;
	cl_command_queue_properties asked = *flags;

	if (gt_timing_wanted())
		*flags |= CL_QUEUE_PROFILING_ENABLE;
	if (gt_call_proceed(call))
		add((cl_command_queue)call->result, &(struct queue){.hidden = *flags != asked});
	*flags = asked;
}

/* Copies the list to `queue`, and with profiling to `changed`. False when it needs no change. */
static bool add_profiling(const cl_queue_properties *asked, struct queue *queue,
			  cl_queue_properties *changed)
{
	size_t count = 0, flags_at = 0;

	for (; asked && asked[count]; count += 2)
		if (asked[count] == CL_QUEUE_PROPERTIES)
			flags_at = count + 1;
	if (count >= PROPERTY_LIMIT || (flags_at && asked[flags_at] & CL_QUEUE_PROFILING_ENABLE))
		return false;
	queue->property_count = asked ? count + 1 : 0;
	for (size_t i = 0; i < count; i++)
		changed[i] = queue->properties[i] = asked[i];
	if (!flags_at) {
		changed[count] = CL_QUEUE_PROPERTIES;
		flags_at = count + 1;
	}
	changed[flags_at] |= CL_QUEUE_PROFILING_ENABLE;
	return true;
}

void gt_cl_trace_create_queue_with_properties(struct gt_call *call)
{
	const cl_queue_properties **list =
		&GT_ARGS(clCreateCommandQueueWithProperties, call)->properties;
	const cl_queue_properties *asked = *list;
	cl_queue_properties changed[PROPERTY_LIMIT + 2] = {0};
	struct queue queue = {0};

	if (gt_timing_wanted() && add_profiling(asked, &queue, changed)) {
		queue.hidden = queue.has_other_list = true;
		*list = changed;
	}
	if (gt_call_proceed(call))
		add((cl_command_queue)call->result, &queue);
	*list = asked;
}

void gt_cl_trace_set_queue_property(struct gt_call *call)
{
	struct clSetCommandQueueProperty_args *args = GT_ARGS(clSetCommandQueueProperty, call);
	cl_command_queue_properties asked = args->properties;
	struct queue queue;
	bool profiled = find(args->command_queue, &queue) && queue.profiled;

	if (profiled)
		args->properties &= ~(cl_command_queue_properties)CL_QUEUE_PROFILING_ENABLE;
	if (gt_call_proceed(call) && profiled) {
		if (queue.hidden && args->old_properties)
			*args->old_properties &=
				~(cl_command_queue_properties)CL_QUEUE_PROFILING_ENABLE;
		if (asked & CL_QUEUE_PROFILING_ENABLE)
			queue.hidden = !args->enable;
		keep(args->command_queue, &queue);
	}
	args->properties = asked;
}

static void repeat_properties(struct gt_call *call, const struct queue *queue)
{
	struct clGetCommandQueueInfo_args *args = GT_ARGS(clGetCommandQueueInfo, call);
	size_t size = queue->property_count * sizeof(*queue->properties);

	if (args->param_value && args->param_value_size < size) {
		gt_cl_fail(call, CL_INVALID_VALUE);
		return;
	}
	if (args->param_value)
		memcpy(args->param_value, queue->properties, size);
	if (args->param_value_size_ret)
		*args->param_value_size_ret = size;
}

/* Drivers differ in how they repeat a list, so the question goes to a queue made with the
 * program's own. */
static void ask_twin(struct gt_call *call, const struct queue *queue)
{
	cl_command_queue *asked = &GT_ARGS(clGetCommandQueueInfo, call)->command_queue;
	cl_command_queue given = *asked, twin = NULL;
	cl_context context;
	cl_device_id device;

	if (GT_OPENCL(clCreateCommandQueueWithProperties) &&
	    GT_CL_ASK(clGetCommandQueueInfo, given, CL_QUEUE_CONTEXT, &context) &&
	    GT_CL_ASK(clGetCommandQueueInfo, given, CL_QUEUE_DEVICE, &device))
		twin = GT_CL(clCreateCommandQueueWithProperties, context, device,
			     queue->property_count ? queue->properties : NULL, NULL);
	*asked = twin ? twin : given;
	gt_call_proceed(call);
	*asked = given;
	if (twin)
		GT_CL(clReleaseCommandQueue, twin);
}

static void answer_properties(struct gt_call *call, const struct queue *queue)
{
	size_t size;

	/* A platform that does not know the question may lack the call that makes a twin. */
	if (GT_CL(clGetCommandQueueInfo, GT_ARGS(clGetCommandQueueInfo, call)->command_queue,
		  CL_QUEUE_PROPERTIES_ARRAY, 0, NULL, &size))
		gt_call_proceed(call);
	else if (gt_cl_in_callback())
		repeat_properties(call, queue);
	else
		ask_twin(call, queue);
}

void gt_cl_trace_queue_info(struct gt_call *call)
{
	struct clGetCommandQueueInfo_args *args = GT_ARGS(clGetCommandQueueInfo, call);
	cl_command_queue_properties *flags = args->param_value;
	struct queue queue = {0};

	if (args->param_name == CL_QUEUE_REFERENCE_COUNT)
		gt_cl_release_ended();
	if (args->param_name == CL_QUEUE_PROPERTIES ||
	    args->param_name == CL_QUEUE_PROPERTIES_ARRAY)
		find(args->command_queue, &queue);
	if (args->param_name == CL_QUEUE_PROPERTIES_ARRAY && queue.has_other_list)
		answer_properties(call, &queue);
	else if (gt_call_proceed(call) && args->param_name == CL_QUEUE_PROPERTIES && queue.hidden &&
		 flags)
		*flags &= ~(cl_command_queue_properties)CL_QUEUE_PROFILING_ENABLE;
}

void gt_cl_trace_profiling_info(struct gt_call *call)
{
	cl_event event = GT_ARGS(clGetEventProfilingInfo, call)->event;
	cl_command_queue handle;
	struct queue queue;

	if (GT_CL_ASK(clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE, &handle) &&
	    find(handle, &queue) && queue.hidden)
		gt_cl_fail(call, CL_PROFILING_INFO_NOT_AVAILABLE);
	else
		gt_call_proceed(call);
}
