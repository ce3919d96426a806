#include "scenes.h"

#include <errno.h>
#include <time.h>
#include <unistd.h>

static void see_answer(cl_int status, const void *value, size_t size)
{
	printf("%d %zu\n", status, status ? 0 : size);
	see(value, status ? 0 : size);
}

static cl_uint references_of(cl_event event)
{
	cl_uint count;

	CHECK(clGetEventInfo(event, CL_EVENT_REFERENCE_COUNT, sizeof(count), &count, NULL));
	return count;
}

static void question(cl_command_queue asked, cl_mem buffer)
{
	cl_event start = clCreateUserEvent(context, NULL), event;
	cl_uint content[COUNT];
	cl_ulong answer[8];
	size_t size = 0;
	cl_int status;

	for (size_t room = 8; room <= sizeof(answer); room *= 8) {
		status = clGetCommandQueueInfo(asked, CL_QUEUE_PROPERTIES_ARRAY, room, answer,
					       &size);
		see_answer(status, answer, size);
	}
	status = clGetCommandQueueInfo(asked, CL_QUEUE_PROPERTIES, 8, answer, &size);
	see_answer(status, answer, size);
	CHECK(clEnqueueReadBuffer(asked, buffer, CL_FALSE, 0, BYTES, content, 1, &start, &event));
	printf("waiting with %u references\n", references_of(event));
	CHECK(clSetUserEventStatus(start, CL_COMPLETE));
	CHECK(clFinish(asked));
	/* The driver's own thread lets go a moment later, and the queue may keep one. */
	for (int tries = 0; tries < 10000 && references_of(event) > 2; tries++)
		usleep(1000);
	printf("ended with %u references\n", references_of(event));
	printf("times: %d\n",
	       clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, 8, answer, NULL));
	CHECK(clReleaseEvent(event));
}

/* Prints every answer that profiling or a held event could change. */
SCENE(questions)
{
	const cl_queue_properties lists[][3] = {
		{0},
		{CL_QUEUE_PROPERTIES, 0, 0},
		{CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0},
	};

	open_device();
	cl_mem buffer = buffer_of(1);

	question(queue, buffer);
	question(new_queue(device, CL_QUEUE_PROFILING_ENABLE), buffer);
	question(clCreateCommandQueueWithProperties(context, device, NULL, NULL), buffer);
	for (size_t i = 0; i < 3; i++)
		question(clCreateCommandQueueWithProperties(context, device, lists[i], NULL),
			 buffer);
}

/* Prints how long the driver says that each kernel took. */
SCENE(own_profile)
{
	open_program();
	cl_command_queue profiled = new_queue(device, CL_QUEUE_PROFILING_ENABLE);
	cl_mem buffer = buffer_of(1);

	for (cl_uint round = 0; round < 20; round++) {
		cl_ulong start, end;
		cl_event event;

		stir(profiled, buffer, round, NULL, &event);
		CHECK(clFinish(profiled));
		CHECK(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, 8, &start, NULL));
		CHECK(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, 8, &end, NULL));
		printf("%lu\n", end - start);
		CHECK(clReleaseEvent(event));
	}
}

/* ARGUMENT launches, and no release of anything. */
SCENE(launches)
{
	open_program();
	cl_mem buffer = buffer_of(1);

	for (cl_uint round = 0; round < strtoul(argument, NULL, 10); round++) {
		stir(queue, buffer, round, NULL, NULL);
		/* PoCL slows down with the square of a queue's length. */
		if (round % 100 == 99)
			CHECK(clFinish(queue));
	}
	see_buffer(queue, buffer);
}

/* A launch and a read every 10 ms, ARGUMENT times. */
SCENE(slow_steps)
{
	open_program();
	cl_mem buffer = buffer_of(1);

	for (cl_uint round = 0; round < strtoul(argument, NULL, 10); round++) {
		stir(queue, buffer, round, NULL, NULL);
		see_buffer(queue, buffer);
		usleep(10000);
	}
}

SCENE(never_runs)
{
	open_program();
	stir(queue, buffer_of(1), 1, clCreateUserEvent(context, NULL), NULL);
}

SCENE(extensions)
{
	find_devices();
	REQUIRE(!clGetExtensionFunctionAddressForPlatform(platform, "clNoSuchFunctionKHR"));
	cl_int (*enqueue)(cl_uint, void *, void *, cl_uint, void *, void *) =
		clGetExtensionFunctionAddressForPlatform(platform, "clEnqueueCommandBufferKHR");

	if (!enqueue)
		skip("the platform lacks command buffers");
	REQUIRE(enqueue(0, NULL, NULL, 0, NULL, NULL) != CL_SUCCESS);
}

SCENE(keeps_errno)
{
	cl_uint count;

	open_device();
	cl_mem buffer = buffer_of(1);

	/* Enough to fill many chunks. */
	for (int round = 0; round < 50000; round++) {
		errno = EDOM;
		CHECK(clRetainMemObject(buffer));
		CHECK(clGetMemObjectInfo(buffer, CL_MEM_MAP_COUNT, sizeof(count), &count, NULL));
		REQUIRE(errno == EDOM);
	}
}
