/* The edges of what the specification allows, and what it has a driver refuse. */
#include "scenes.h"

/* Since OpenCL 2.1 these succeed, and do nothing. */
SCENE(empty_launches)
{
	open_program();
	cl_kernel kernel = new_kernel(program, "stir");
	cl_mem buffer = buffer_of(1);

	CHECK(clSetKernelArg(kernel, 0, sizeof(buffer), &buffer));
	CHECK(clSetKernelArg(kernel, 1, sizeof(cl_uint), &(cl_uint){5}));
	CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){0}, NULL, 0, NULL, NULL));
	CHECK(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, (size_t[]){COUNT, 0},
				     (size_t[]){GROUP, 1}, 0, NULL, NULL));
	launch(queue, kernel, NULL, NULL);
	see_buffer(queue, buffer);
}

/* Within one buffer the pitches would have to be the same. PoCL 3.1 crashes on sub-buffers here, so
 * these are two parts of one SVM allocation. */
SCENE(copy_between_parts)
{
	const size_t origin[3] = {4, 1, 0};

	open_device();
	char *whole = clSVMAlloc(context, CL_MEM_READ_WRITE, 2 * BYTES, 0);
	cl_mem first = new_buffer(CL_MEM_USE_HOST_PTR, whole);
	cl_mem second = new_buffer(CL_MEM_USE_HOST_PTR, whole + BYTES);

	CHECK(clEnqueueWriteBuffer(queue, first, CL_TRUE, 0, BYTES, numbers(1), 0, NULL, NULL));
	CHECK(clEnqueueWriteBuffer(queue, second, CL_TRUE, 0, BYTES, numbers(2), 0, NULL, NULL));
	CHECK(clEnqueueCopyBufferRect(queue, first, second, origin, origin, (size_t[]){24, 3, 2},
				      32, 256, 64, 512, 0, NULL, NULL));
	see_buffer(queue, second);
}

SCENE(refused_svm_free)
{
	cl_uint content[COUNT];

	open_device();
	void *memory = clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0);

	CHECK(clEnqueueSVMMemFill(queue, memory, "abcd", 4, BYTES, 0, NULL, NULL));
	REQUIRE(clEnqueueSVMFree(queue, 1, &memory, NULL, NULL, 1, NULL, NULL));
	CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, content, memory, BYTES, 0, NULL, NULL));
	see(content, BYTES);
	clSVMFree(context, memory);
}

/* The memory may be gone before the read's callback comes. */
SCENE(read_into_freed_svm)
{
	open_device();
	void *memory =
		clSVMAlloc(context, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER, BYTES, 0);
	cl_event start = clCreateUserEvent(context, NULL);
	cl_mem buffer = buffer_of(1);

	CHECK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, 64, (char *)memory + 64, 1, &start,
				  NULL));
	CHECK(clEnqueueSVMFree(queue, 1, &memory, NULL, NULL, 0, NULL, NULL));
	CHECK(clSetUserEventStatus(start, CL_COMPLETE));
	see_buffer(queue, buffer);
}

/* The rest need strict_layer.c. */

SCENE(imported_memory)
{
	const cl_mem_properties file_descriptor = 0x2060;

	open_device();
	REQUIRE(clCreateBufferWithProperties(context, (cl_mem_properties[]){file_descriptor, 9, 0},
					     CL_MEM_READ_WRITE, BYTES, NULL, NULL));
}

#define EXTENSION(name)                                                                            \
	((__typeof__(name) *)clGetExtensionFunctionAddressForPlatform(platform, #name))

SCENE(extensions_of_1_2)
{
	cl_queue_properties list[8];

	open_device();
	queue = EXTENSION(clCreateCommandQueueWithPropertiesKHR)(context, device, NULL, NULL);
	printf("%d\n",
	       clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, sizeof(list), list, NULL));
	program = EXTENSION(clCreateProgramWithILKHR)(context, source, strlen(source), NULL);
	CHECK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
	cl_mem buffer = buffer_of(1);

	stir(queue, buffer, 1, NULL, NULL);
	see_buffer(queue, buffer);
}
