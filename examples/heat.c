/* Heat spreading through a plate, in OpenCL: heat [STEPS]. Only the markers know of gputape. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <gputape/markers.h>
#include <stdio.h>
#include <stdlib.h>

#define SIDE 512
#define SWEEPS_PER_STEP 10

static const char *source =
	"kernel void diffuse(global const float *from, global float *to) {\n"
	"    int x = get_global_id(0), y = get_global_id(1), i = y * SIDE + x;\n"
	"    bool edge = x == 0 || y == 0 || x == SIDE - 1 || y == SIDE - 1;\n"
	"    to[i] = edge ? from[i]\n"
	"                 : (from[i - 1] + from[i + 1] + from[i - SIDE] + from[i + SIDE]) / 4;\n"
	"}\n"
	"kernel void sum_rows(global const float *plate, global float *sums) {\n"
	"    int y = get_global_id(0);\n"
	"    float sum = 0;\n"
	"    for (int x = 0; x < SIDE; x++)\n"
	"        sum += plate[y * SIDE + x];\n"
	"    sums[y] = sum;\n"
	"}\n";

struct plate {
	cl_context context;
	cl_command_queue queue;
	cl_program program;
	cl_kernel diffuse, sum_rows;
	cl_mem now, next, sums;
};

static void check(cl_int status, const char *action)
{
	if (status == CL_SUCCESS)
		return;
	fprintf(stderr, "heat: cannot %s: OpenCL error %d\n", action, status);
	exit(1);
}

static void open_device(struct plate *plate)
{
	cl_platform_id platforms[8];
	cl_device_id device = NULL;
	cl_uint count;
	cl_int status;
	char options[32];

	GPUTAPE_SCOPE("set up");
	check(clGetPlatformIDs(8, platforms, &count), "find a driver, such as pocl-opencl-icd");
	for (cl_uint i = 0; i < count && i < 8 && !device; i++)
		clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL);
	plate->context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
	check(status, "open a device");
	plate->queue = clCreateCommandQueue(plate->context, device, 0, &status);
	check(status, "make a queue");
	plate->program = clCreateProgramWithSource(plate->context, 1, &source, NULL, NULL);
	snprintf(options, sizeof(options), "-DSIDE=%d", SIDE);
	check(clBuildProgram(plate->program, 0, NULL, options, NULL, NULL), "build the kernels");
	plate->diffuse = clCreateKernel(plate->program, "diffuse", NULL);
	plate->sum_rows = clCreateKernel(plate->program, "sum_rows", NULL);
}

static cl_mem new_buffer(const struct plate *plate, size_t count)
{
	cl_int status;
	cl_mem buffer = clCreateBuffer(plate->context, CL_MEM_READ_WRITE, count * sizeof(float),
				       NULL, &status);

	check(status, "allocate");
	return buffer;
}

static void heat_top_edge(struct plate *plate)
{
	float edge[SIDE];

	for (int x = 0; x < SIDE; x++)
		edge[x] = 100;
	plate->now = new_buffer(plate, SIDE * SIDE);
	plate->next = new_buffer(plate, SIDE * SIDE);
	plate->sums = new_buffer(plate, SIDE);
	check(clEnqueueFillBuffer(plate->queue, plate->now, &(float){0}, sizeof(float), 0,
				  SIDE * sizeof(edge), 0, NULL, NULL),
	      "fill");
	check(clEnqueueWriteBuffer(plate->queue, plate->now, CL_TRUE, 0, sizeof(edge), edge, 0,
				   NULL, NULL),
	      "upload");
}

static void launch(const struct plate *plate, cl_kernel kernel, cl_mem to, cl_uint dimensions)
{
	clSetKernelArg(kernel, 0, sizeof(cl_mem), &plate->now);
	clSetKernelArg(kernel, 1, sizeof(cl_mem), &to);
	check(clEnqueueNDRangeKernel(plate->queue, kernel, dimensions, NULL, (size_t[]){SIDE, SIDE},
				     (size_t[]){64, 1}, 0, NULL, NULL),
	      "launch");
}

static void sweep(struct plate *plate)
{
	GPUTAPE_SCOPE("sweep");
	for (int i = 0; i < SWEEPS_PER_STEP; i++) {
		cl_mem written = plate->next;

		launch(plate, plate->diffuse, written, 2);
		plate->next = plate->now;
		plate->now = written;
	}
}

static double mean_temperature(const struct plate *plate)
{
	float sums[SIDE];
	double total = 0;

	GPUTAPE_SCOPE("measure");
	launch(plate, plate->sum_rows, plate->sums, 1);
	check(clEnqueueReadBuffer(plate->queue, plate->sums, CL_TRUE, 0, sizeof(sums), sums, 0,
				  NULL, NULL),
	      "read back");
	for (int y = 0; y < SIDE; y++)
		total += sums[y];
	return total / SIDE / SIDE;
}

static void close_device(const struct plate *plate)
{
	clReleaseMemObject(plate->now);
	clReleaseMemObject(plate->next);
	clReleaseMemObject(plate->sums);
	clReleaseKernel(plate->diffuse);
	clReleaseKernel(plate->sum_rows);
	clReleaseProgram(plate->program);
	clReleaseCommandQueue(plate->queue);
	clReleaseContext(plate->context);
}

int main(int argc, char **argv)
{
	long steps = argc > 1 ? strtol(argv[1], NULL, 10) : 20;
	struct plate plate;
	double mean = 0;

	open_device(&plate);
	heat_top_edge(&plate);
	for (long step = 0; step < steps; step++) {
		GPUTAPE_SCOPE("step");
		sweep(&plate);
		mean = mean_temperature(&plate);
	}
	printf("after %ld steps the plate's mean temperature is %.4f\n", steps, mean);
	close_device(&plate);
	return 0;
}
