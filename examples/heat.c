/* Heat spreading through a plate, in OpenCL: heat [STEPS]. Only the markers know of gputape. */
#include "opencl_device.h"

#include <gputape/markers.h>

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
	struct device device;
	cl_kernel diffuse, sum_rows;
	cl_mem now, next, sums;
};

static void build_kernels(struct plate *plate)
{
	char options[32];

	GPUTAPE_SCOPE("set up");
	snprintf(options, sizeof(options), "-DSIDE=%d", SIDE);
	plate->device = open_device(source, options);
	plate->diffuse = clCreateKernel(plate->device.program, "diffuse", NULL);
	plate->sum_rows = clCreateKernel(plate->device.program, "sum_rows", NULL);
}

static void heat_top_edge(struct plate *plate)
{
	float edge[SIDE];

	for (int x = 0; x < SIDE; x++)
		edge[x] = 100;
	plate->now = new_buffer(&plate->device, sizeof(float) * SIDE * SIDE);
	plate->next = new_buffer(&plate->device, sizeof(float) * SIDE * SIDE);
	plate->sums = new_buffer(&plate->device, sizeof(float) * SIDE);
	check(clEnqueueFillBuffer(plate->device.queue, plate->now, &(float){0}, sizeof(float), 0,
				  SIDE * sizeof(edge), 0, NULL, NULL),
	      "fill");
	check(clEnqueueWriteBuffer(plate->device.queue, plate->now, CL_TRUE, 0, sizeof(edge), edge,
				   0, NULL, NULL),
	      "upload");
}

static void launch(const struct plate *plate, cl_kernel kernel, cl_mem to, cl_uint dimensions)
{
	clSetKernelArg(kernel, 0, sizeof(cl_mem), &plate->now);
	clSetKernelArg(kernel, 1, sizeof(cl_mem), &to);
	check(clEnqueueNDRangeKernel(plate->device.queue, kernel, dimensions, NULL,
				     (size_t[]){SIDE, SIDE}, (size_t[]){64, 1}, 0, NULL, NULL),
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
	check(clEnqueueReadBuffer(plate->device.queue, plate->sums, CL_TRUE, 0, sizeof(sums), sums,
				  0, NULL, NULL),
	      "read back");
	for (int y = 0; y < SIDE; y++)
		total += sums[y];
	return total / SIDE / SIDE;
}

static void release(const struct plate *plate)
{
	clReleaseMemObject(plate->now);
	clReleaseMemObject(plate->next);
	clReleaseMemObject(plate->sums);
	clReleaseKernel(plate->diffuse);
	clReleaseKernel(plate->sum_rows);
	close_device(&plate->device);
}

int main(int argc, char **argv)
{
	long steps = argc > 1 ? strtol(argv[1], NULL, 10) : 20;
	struct plate plate;
	double mean = 0;

	build_kernels(&plate);
	heat_top_edge(&plate);
	for (long step = 0; step < steps; step++) {
		GPUTAPE_SCOPE("step");
		sweep(&plate);
		mean = mean_temperature(&plate);
	}
	printf("after %ld steps the plate's mean temperature is %.4f\n", steps, mean);
	release(&plate);
	return 0;
}
