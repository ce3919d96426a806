#include "backends/opencl/record/hooks.h"
#include "backends/opencl/trace/trace.h"
#include "runtime/settings.h"

/* The name is the last argument of both lookups. */
static void interpose_extension(struct gt_call *call)
{
	const char *name = (const char *)call->args[call->function->param_count - 1];

	gt_call_proceed(call);
	if (call->result && name)
		call->result =
			(uint64_t)gt_function_interpose(&gt_opencl_api, name, (void *)call->result);
}

static const struct gt_hook trace_hooks[] = {
	{"clGetExtensionFunctionAddress", interpose_extension},
	{"clGetExtensionFunctionAddressForPlatform", interpose_extension},

	{"clCreateCommandQueue", gt_cl_trace_create_queue},
	{"clCreateCommandQueueWithProperties", gt_cl_trace_create_queue_with_properties},
	{"clCreateCommandQueueWithPropertiesKHR", gt_cl_trace_create_queue_with_properties},
	{"clSetCommandQueueProperty", gt_cl_trace_set_queue_property},
	{"clGetCommandQueueInfo", gt_cl_trace_queue_info},
	{"clGetEventProfilingInfo", gt_cl_trace_profiling_info},
	{"clGetEventInfo", gt_cl_trace_event_info},
	{"clSetEventCallback", gt_cl_follow_event_callback},
	{"clGetContextInfo", gt_cl_trace_context_info},
	{"clSetContextDestructorCallback", gt_cl_trace_context_destructor},
	{"clReleaseContext", gt_cl_trace_release_context},

	{"clCreateBuffer", gt_cl_trace_create_memory},
	{"clCreateBufferWithProperties", gt_cl_trace_create_memory},
	{"clCreateSubBuffer", gt_cl_trace_create_memory},
	{"clCreateImage", gt_cl_trace_create_memory},
	{"clCreateImage2D", gt_cl_trace_create_memory},
	{"clCreateImage3D", gt_cl_trace_create_memory},
	{"clCreateImageWithProperties", gt_cl_trace_create_memory},
	{"clCreatePipe", gt_cl_trace_create_memory},
	{"clRetainMemObject", gt_cl_trace_retain_memory},
	{"clReleaseMemObject", gt_cl_trace_release_memory},
	{"clSVMAlloc", gt_cl_trace_svm_alloc},
	{"clSVMFree", gt_cl_trace_svm_free},
	{"clEnqueueSVMFree", gt_cl_trace_enqueue_svm_free},

	{"clEnqueueNDRangeKernel", gt_cl_trace_kernel},
	{"clEnqueueTask", gt_cl_trace_task},
	{"clEnqueueNativeKernel", gt_cl_trace_native_kernel},
	{"clEnqueueReadBuffer", gt_cl_trace_read},
	{"clEnqueueReadBufferRect", gt_cl_trace_read},
	{"clEnqueueReadImage", gt_cl_trace_read},
	{"clEnqueueWriteBuffer", gt_cl_trace_write},
	{"clEnqueueWriteBufferRect", gt_cl_trace_write},
	{"clEnqueueWriteImage", gt_cl_trace_write},
	{"clEnqueueCopyBuffer", gt_cl_trace_copy},
	{"clEnqueueCopyBufferRect", gt_cl_trace_copy},
	{"clEnqueueCopyImage", gt_cl_trace_copy},
	{"clEnqueueCopyBufferToImage", gt_cl_trace_copy},
	{"clEnqueueCopyImageToBuffer", gt_cl_trace_copy},
	{"clEnqueueSVMMemcpy", gt_cl_trace_svm_copy},
	{"clEnqueueFillBuffer", gt_cl_trace_fill},
	{"clEnqueueFillImage", gt_cl_trace_fill},
	{"clEnqueueSVMMemFill", gt_cl_trace_fill},
	{"clEnqueueMapBuffer", gt_cl_trace_map},
	{"clEnqueueMapImage", gt_cl_trace_map},
	{"clEnqueueSVMMap", gt_cl_trace_svm_map},
	{"clEnqueueUnmapMemObject", gt_cl_trace_unmap},
	{"clEnqueueSVMUnmap", gt_cl_trace_svm_unmap},
	{"clEnqueueMigrateMemObjects", gt_cl_trace_migrate},
	{0},
};

static void start(void)
{
	if (gt_settings()->record)
		gt_cl_record_start();
}

static void reset_in_child(void)
{
	gt_cl_devices_forget();
	gt_cl_queues_forget();
	gt_cl_times_forget();
	gt_cl_memory_forget();
	gt_cl_record_forget();
}

const struct gt_backend gt_opencl_backend = {.trace_hooks = trace_hooks,
					     .record_hooks = gt_cl_record_hooks,
					     .wait_hook = gt_cl_wait_hook,
					     .start = start,
					     .reset_in_child = reset_in_child,
					     .launch_shape = gt_cl_launch_shape};
