/* A layer for the ICD loader: a test double for drivers that forgive less than PoCL. It ends the
 * process where the specification leaves the behaviour undefined. With $STRICT_LAYER_1_2 it is an
 * OpenCL 1.2 platform, whose intermediate language is source text. */
#include "backends/opencl/headers.h"

#include <CL/cl_layer.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static cl_icd_dispatch own, next;
static __thread int callback_depth;

static void forbid(bool happens, const char *what)
{
	if (!happens)
		return;
	fprintf(stderr, "strict layer: %s\n", what);
	_exit(71);
}

struct callback {
	void (*notify)(cl_event, cl_int, void *);
	void *data;
};

static void run_callback(cl_event event, cl_int status, void *data)
{
	struct callback *callback = data;

	callback_depth++;
	callback->notify(event, status, callback->data);
	callback_depth--;
	free(callback);
}

static cl_int set_callback(cl_event event, cl_int when, void (*notify)(cl_event, cl_int, void *),
			   void *data)
{
	struct callback *callback = malloc(sizeof(*callback));

	*callback = (struct callback){notify, data};
	return next.clSetEventCallback(event, when, run_callback, callback);
}

static cl_command_queue create_queue(cl_context context, cl_device_id device,
				     cl_command_queue_properties flags, cl_int *status)
{
	forbid(callback_depth, "a callback makes a queue");
	return next.clCreateCommandQueue(context, device, flags, status);
}

static cl_command_queue create_listed_queue(cl_context context, cl_device_id device,
					    const cl_queue_properties *list, cl_int *status)
{
	forbid(callback_depth, "a callback makes a queue");
	return next.clCreateCommandQueueWithProperties(context, device, list, status);
}

/* Any property stands for an external handle. */
static cl_mem import_buffer(cl_context context, const cl_mem_properties *list, cl_mem_flags flags,
			    size_t size, void *content, cl_int *status)
{
	forbid(list && *list && content, "imported memory is given content");
	return next.clCreateBuffer(context, flags, size, content, status);
}

/* PoCL 3.1 crashes on an image that was made from a buffer. */
static cl_int fill_image(cl_command_queue queue, cl_mem image, const void *colour,
			 const size_t *origin, const size_t *region, cl_uint count,
			 const cl_event *after, cl_event *event)
{
	cl_mem buffer = NULL;

	next.clGetImageInfo(image, CL_IMAGE_BUFFER, sizeof(buffer), &buffer, NULL);
	return buffer ? next.clEnqueueMarkerWithWaitList(queue, count, after, event)
		      : next.clEnqueueFillImage(queue, image, colour, origin, region, count, after,
						event);
}

static void absent(void)
{
	forbid(true, "OpenCL 1.2 has no such function");
}

static cl_int old_device_info(cl_device_id device, cl_device_info name, size_t room, void *value,
			      size_t *size)
{
	static const char version[] = "OpenCL 1.2 strict";

	if (name == CL_DEVICE_SVM_CAPABILITIES)
		return CL_INVALID_VALUE;
	if (name != CL_DEVICE_VERSION)
		return next.clGetDeviceInfo(device, name, room, value, size);
	if (value)
		snprintf(value, room, "%s", version);
	if (size)
		*size = sizeof(version);
	return CL_SUCCESS;
}

static cl_int old_queue_info(cl_command_queue queue, cl_command_queue_info name, size_t room,
			     void *value, size_t *size)
{
	return name == CL_QUEUE_PROPERTIES_ARRAY
		       ? CL_INVALID_VALUE
		       : next.clGetCommandQueueInfo(queue, name, room, value, size);
}

static cl_program from_il(cl_context context, const void *il, size_t size, cl_int *status)
{
	return next.clCreateProgramWithSource(context, 1, (const char **)&il, &size, status);
}

static void *old_extension(cl_platform_id platform, const char *name)
{
	(void)platform;
	if (strcmp(name, "clCreateProgramWithILKHR") == 0)
		return from_il;
	return strcmp(name, "clCreateCommandQueueWithPropertiesKHR") ? NULL : create_listed_queue;
}

cl_int clGetLayerInfo(cl_layer_info name, size_t room, void *value, size_t *size)
{
	if (name != CL_LAYER_API_VERSION || (value && room < sizeof(cl_layer_api_version)))
		return CL_INVALID_VALUE;
	if (value)
		*(cl_layer_api_version *)value = CL_LAYER_API_VERSION_100;
	if (size)
		*size = sizeof(cl_layer_api_version);
	return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint count, const cl_icd_dispatch *target, cl_uint *own_count,
		   const cl_icd_dispatch **table)
{
	if (count < sizeof(own) / sizeof(void *))
		return CL_INVALID_VALUE;
	own = next = *target;
	own.clSetEventCallback = set_callback;
	own.clCreateCommandQueue = create_queue;
	own.clCreateCommandQueueWithProperties = create_listed_queue;
	own.clCreateBufferWithProperties = import_buffer;
	own.clEnqueueFillImage = fill_image;
	if (getenv("STRICT_LAYER_1_2")) {
		own.clGetDeviceInfo = old_device_info;
		own.clGetCommandQueueInfo = old_queue_info;
		own.clGetExtensionFunctionAddressForPlatform = old_extension;
		own.clCreateCommandQueueWithProperties = (void *)absent;
		own.clCreateProgramWithIL = (void *)absent;
		own.clSVMAlloc = (void *)absent;
		own.clSetKernelArgSVMPointer = (void *)absent;
	}
	*own_count = sizeof(own) / sizeof(void *);
	*table = &own;
	return CL_SUCCESS;
}
