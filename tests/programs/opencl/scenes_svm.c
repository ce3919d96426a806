#include "scenes.h"

static cl_uint *new_svm(cl_svm_mem_flags flags)
{
	cl_device_svm_capabilities has = 0;

	clGetDeviceInfo(device, CL_DEVICE_SVM_CAPABILITIES, sizeof(has), &has, NULL);
	if (!(has & (flags ? CL_DEVICE_SVM_FINE_GRAIN_BUFFER : CL_DEVICE_SVM_COARSE_GRAIN_BUFFER)))
		skip("the device lacks this kind of SVM");
	cl_uint *memory = clSVMAlloc(context, CL_MEM_READ_WRITE | flags, BYTES, 0);

	REQUIRE(memory);
	return memory;
}

static void stir_svm(cl_uint *memory, cl_uint salt)
{
	cl_kernel kernel = new_kernel(program, "stir");

	CHECK(clSetKernelArgSVMPointer(kernel, 0, memory));
	CHECK(clSetKernelArg(kernel, 1, sizeof(salt), &salt));
	launch(queue, kernel, NULL, NULL);
	CHECK(clReleaseKernel(kernel));
}

/* The kernel reaches `hidden` only through a pointer that is stored in `table`. */
static void follow(cl_uint *memory, cl_uint *table, cl_uint *hidden)
{
	cl_kernel kernel = new_kernel(program, "follow");

	CHECK(clSetKernelArgSVMPointer(kernel, 0, memory));
	CHECK(clSetKernelArgSVMPointer(kernel, 1, table));
	CHECK(clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof(hidden), &hidden));
	launch(queue, kernel, NULL, NULL);
}

static void copy(void *to, const void *from, size_t size)
{
	CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, to, from, size, 0, NULL, NULL));
}

SCENE(coarse_svm)
{
	cl_uint content[COUNT];

	open_program();
	cl_uint *memory = new_svm(0), *table = new_svm(0), *hidden = new_svm(0);

	CHECK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_WRITE, memory, BYTES, 0, NULL, NULL));
	memcpy(memory, numbers(1), BYTES);
	CHECK(clEnqueueSVMUnmap(queue, memory, 0, NULL, NULL));
	CHECK(clEnqueueSVMMemFill(queue, hidden, "abcd", 4, BYTES, 0, NULL, NULL));
	copy(hidden + 8, memory, 64);
	copy(table, &hidden, sizeof(hidden));
	stir_svm(memory, 1);
	follow(memory, table, hidden);
	copy(content, table, sizeof(hidden));
	copy(content, hidden, BYTES);
	see(content, BYTES);
	CHECK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_READ, memory, BYTES, 0, NULL, NULL));
	see(memory, BYTES);
	CHECK(clEnqueueSVMUnmap(queue, memory, 0, NULL, NULL));
	CHECK(clEnqueueSVMFree(queue, 1, (void *[]){hidden}, NULL, NULL, 0, NULL, NULL));
	CHECK(clFinish(queue));
	clSVMFree(context, memory);
}

SCENE(fine_svm)
{
	open_program();
	cl_uint *memory = new_svm(CL_MEM_SVM_FINE_GRAIN_BUFFER);
	cl_uint *hidden = new_svm(CL_MEM_SVM_FINE_GRAIN_BUFFER);
	cl_uint *table = new_svm(CL_MEM_SVM_FINE_GRAIN_BUFFER);

	memcpy(table, &hidden, sizeof(hidden));
	memcpy(hidden, numbers(1), BYTES);
	CHECK(clEnqueueSVMMemFill(queue, memory, "abcd", 4, BYTES, 0, NULL, NULL));
	for (cl_uint round = 0; round < 3; round++) {
		stir_svm(memory, round);
		follow(memory, table, hidden);
		CHECK(clFinish(queue));
		see(memory, BYTES);
		memory[round] = hidden[round + 1] = round;
	}
	clSVMFree(context, memory);
}

SCENE(system_svm)
{
	open_program();
	CHECK(clSetKernelArgSVMPointer(new_kernel(program, "stir"), 0, numbers(1)));
}

SCENE(buffer_in_svm)
{
	open_program();
	cl_uint *memory = new_svm(0);
	cl_mem buffer = new_buffer(CL_MEM_USE_HOST_PTR, memory);

	copy(memory, numbers(1), BYTES);
	stir(queue, buffer, 1, NULL, NULL);
	stir_svm(memory, 2);
	see_buffer(queue, buffer);
}
