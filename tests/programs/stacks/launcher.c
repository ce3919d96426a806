/* Launches for any Python to make through ctypes, which releases the GIL as PyTorch does. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <pthread.h>

static cl_command_queue queue;
static cl_kernel kernel;

/* Each returns 0 when all went well. */
int prepare(void)
{
	const char *source = "kernel void mark(global int *data) { data[get_global_id(0)] = 1; }";
	cl_platform_id platform;
	cl_device_id device;

	if (clGetPlatformIDs(1, &platform, NULL) ||
	    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
		return 1;
	cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
	cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
	cl_mem data = clCreateBuffer(context, CL_MEM_READ_WRITE, 4 * sizeof(int), NULL, NULL);

	clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
	queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
	kernel = clCreateKernel(program, "mark", NULL);
	return clSetKernelArg(kernel, 0, sizeof(cl_mem), &data);
}

__attribute__((noinline)) int launch_once(int items)
{
	size_t size = (size_t)items, group = 1;

	return clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, &group, 0, NULL, NULL) ||
	       clFinish(queue);
}

static void *launch_in_thread(void *status)
{
	*(int *)status = launch_once(1);
	return NULL;
}

int launch_without_python(void)
{
	pthread_t thread;
	int status = 1;

	return pthread_create(&thread, NULL, launch_in_thread, &status) ||
	       pthread_join(thread, NULL) || status;
}

__attribute__((noinline)) static int go_left(void)
{
	return launch_once(1) * 2;
}

__attribute__((noinline)) static int go_right(void)
{
	return launch_once(1) * 3;
}

/* Two stacks of the same depth, in turn, that differ in one frame. */
int launch_in_turn(int count)
{
	int status = 0;

	for (int i = 0; i < count; i++)
		status |= i % 3 ? go_right() : go_left();
	return status;
}
