/* patient AILMENT LAUNCHES [AT [MEGABYTES]]: an OpenCL program of which launch AT goes wrong.
 *
 * Launches come in steps of 100, each in a marker and with a read-back at its end. All run the same
 * kernel, so that only a search can tell which is ill. MEGABYTES more are uploaded before them, 64
 * at a time into one buffer. It prints how long the uploads and steps took, in nanoseconds. */
#include "backends/opencl/headers.h"
#include "base/clock.h"

#include <gputape/markers.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT 1000
#define STEP 100
#define BULK (64u << 20)

static const char *const ailments[] = {"none", "wild", "overrun", "hang", "race", "kill"};

enum ailment {
	NONE,
	WILD,
	OVERRUN,
	HANG,
	RACE,
	KILL,
};

static const char *source =
	"kernel void advance(global uint *data, global const uint *salt, int ailment)\n"
	"{\n"
	"	size_t i = get_global_id(0);\n"
	"	volatile global uint *first = data;\n"
	"	uint ticket = 0;\n"
	"	for (int turn = 0; ailment == 4 && turn < 2000; turn++)\n"
	"		ticket = ticket * 31 + atomic_inc(first);\n"
	"	while (ailment == 3 && *first != *first + 1) {}\n"
	"	if (i == 0 && ailment == 1) data[1 << 30] = 1;\n"
	"	if (i == 0 && ailment == 2) data[get_global_size(0)] = 1;\n"
	"	data[i] = data[i] * 3 + salt[i] + ticket;\n"
	"}\n";

static cl_context context;
static cl_command_queue queue;

static void check(cl_int status)
{
	if (status != CL_SUCCESS) {
		fprintf(stderr, "patient: OpenCL status %d\n", status);
		exit(1);
	}
}

static cl_kernel start(void)
{
	cl_platform_id platform;
	cl_device_id device;
	cl_int status;

	check(clGetPlatformIDs(1, &platform, NULL));
	check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
	context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
	check(status);
	queue = clCreateCommandQueue(context, device, 0, &status);
	check(status);
	cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);

	check(clBuildProgram(program, 1, &device, "", NULL, NULL));
	cl_kernel kernel = clCreateKernel(program, "advance", &status);

	check(status);
	return kernel;
}

static cl_mem new_buffer(size_t size, void *content)
{
	cl_int status;
	cl_mem buffer =
		clCreateBuffer(context, content ? CL_MEM_COPY_HOST_PTR : 0, size, content, &status);

	check(status);
	return buffer;
}

/* Numbers that differ in each round and do not compress. */
static void upload_bulk(long megabytes)
{
	uint64_t *words = malloc(BULK), state = 1;
	cl_mem buffer = new_buffer(BULK, NULL);

	for (long left = megabytes; words && left > 0; left -= BULK >> 20) {
		for (size_t i = 0; i < BULK / sizeof(*words); i++) {
			state = state * 6364136223846793005u + 1442695040888963407u;
			words[i] = state ^ state >> 32;
		}
		check(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, BULK, words, 0, NULL, NULL));
		check(clEnqueueReadBuffer(queue, buffer, CL_TRUE, BULK - 8, 8, words, 0, NULL,
					  NULL));
	}
	free(words);
}

static void launch(cl_kernel kernel, cl_int ailment)
{
	check(clSetKernelArg(kernel, 2, sizeof(ailment), &ailment));
	check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){COUNT}, &(size_t){50}, 0,
				     NULL, NULL));
	/* As a user would, who tires of waiting. */
	if (ailment == HANG || ailment == KILL)
		raise(SIGKILL);
}

int main(int argc, char **argv)
{
	long launches = argc > 2 ? atol(argv[2]) : 0, at = argc > 3 ? atol(argv[3]) : 0;
	cl_int ailment = KILL;
	cl_uint numbers[COUNT];

	while (argc > 2 && ailment >= 0 && strcmp(argv[1], ailments[ailment]) != 0)
		ailment--;
	if (argc < 3 || ailment < 0)
		return 2;
	for (cl_uint i = 0; i < COUNT; i++)
		numbers[i] = i * 2654435761u;
	cl_kernel kernel = start();
	cl_mem data = new_buffer(sizeof(numbers), numbers),
	       salt = new_buffer(sizeof(numbers), numbers);
	int64_t began = gt_clock_monotonic();

	new_buffer(sizeof(numbers), numbers); /* No kernel reaches it. */
	if (argc > 4)
		upload_bulk(atol(argv[4]));
	check(clSetKernelArg(kernel, 0, sizeof(data), &data));
	check(clSetKernelArg(kernel, 1, sizeof(salt), &salt));
	gputape_push("training");
	for (long first = 0; first < launches; first += STEP) {
		char name[32];

		snprintf(name, sizeof(name), "step %ld", first / STEP);
		gputape_push(name);
		for (long i = first; i < first + STEP && i < launches; i++)
			launch(kernel, i == at ? ailment : NONE);
		check(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, sizeof(numbers), numbers, 0,
					  NULL, NULL));
		gputape_pop();
	}
	gputape_pop();
	printf("%lld\n", (long long)(gt_clock_monotonic() - began));
	return 0;
}
