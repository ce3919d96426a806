/* What the OpenCL examples share: the first device, with one queue and one program. */
#ifndef EXAMPLES_OPENCL_DEVICE_H
#define EXAMPLES_OPENCL_DEVICE_H

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

struct device {
	cl_context context;
	cl_command_queue queue;
	cl_program program;
};

static inline void check(cl_int status, const char *action)
{
	if (status == CL_SUCCESS)
		return;
	fprintf(stderr, "cannot %s: OpenCL error %d\n", action, status);
	exit(1);
}

static inline struct device open_device(const char *source, const char *options)
{
	cl_platform_id platforms[8];
	cl_device_id id = NULL;
	struct device device;
	cl_uint count;
	cl_int status;

	check(clGetPlatformIDs(8, platforms, &count), "find a driver, such as pocl-opencl-icd");
	for (cl_uint i = 0; i < count && i < 8 && !id; i++)
		clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &id, NULL);
	device.context = clCreateContext(NULL, 1, &id, NULL, NULL, &status);
	check(status, "open a device");
	device.queue = clCreateCommandQueue(device.context, id, 0, &status);
	check(status, "make a queue");
	device.program = clCreateProgramWithSource(device.context, 1, &source, NULL, NULL);
	check(clBuildProgram(device.program, 0, NULL, options, NULL, NULL), "build the kernels");
	return device;
}

static inline cl_mem new_buffer(const struct device *device, size_t size)
{
	cl_int status;
	cl_mem buffer = clCreateBuffer(device->context, CL_MEM_READ_WRITE, size, NULL, &status);

	check(status, "allocate");
	return buffer;
}

static inline void close_device(const struct device *device)
{
	clReleaseProgram(device->program);
	clReleaseCommandQueue(device->queue);
	clReleaseContext(device->context);
}

#endif
