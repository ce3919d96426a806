/* Scenes for what a tape keeps, when the process dies or also uses another API. */
#include "scenes.h"

#include <dlfcn.h>
#include <signal.h>
#include <unistd.h>

static bool is(const char *word)
{
	return strcmp(argument, word) == 0;
}

static void ignore(cl_event event, cl_int status, void *data)
{
	(void)event, (void)status, (void)data;
}

static void wait_as_told(cl_command_queue on, cl_mem buffer, cl_event last)
{
	cl_int status = CL_QUEUED;

	if (is("finish") || is("callback_due") || is("_exit"))
		CHECK(clFinish(on));
	if (is("event") || is("out_of_order"))
		CHECK(clWaitForEvents(1, &last));
	if (is("read"))
		see_buffer(on, buffer);
	if (is("map"))
		REQUIRE(clEnqueueMapBuffer(on, buffer, CL_TRUE, CL_MAP_READ, 0, BYTES, 0, NULL,
					   NULL, NULL));
	CHECK(clFlush(on));
	while (is("query") && status != CL_COMPLETE)
		CHECK(clGetEventInfo(last, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(status),
				     &status, NULL));
}

/* 9 launches never run, 100 are waited for as ARGUMENT says, and the process dies. */
SCENE(dies_after_wait)
{
	open_program();
	cl_command_queue_properties order =
		is("out_of_order") ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : 0;
	cl_command_queue other = new_queue(device, order);
	cl_mem stuck = buffer_of(1), buffer = buffer_of(2);
	cl_event never = clCreateUserEvent(context, NULL), last = NULL;

	if (is("callback_due"))
		CHECK(clSetEventCallback(never, CL_COMPLETE, ignore, NULL));
	for (cl_uint round = 0; round < 9; round++)
		stir(order ? other : queue, stuck, round, never, NULL);
	for (cl_uint round = 0; round < 100; round++)
		stir(other, buffer, round, last, &last);
	wait_as_told(other, buffer, last);
	if (is("_exit"))
		_exit(0);
	raise(SIGKILL);
}

#define HIP(name, ...) ((int (*)(__VA_ARGS__))dlsym(hip, #name))

/* Tries HIP's memory, as a program does that chooses among APIs. */
static void probe_hip(void)
{
	void *hip = dlopen(argument, RTLD_NOW), *on_device, *on_host;

	REQUIRE(hip);
	if (HIP(hipInit, unsigned)(0)) {
		puts("no HIP");
		return;
	}
	REQUIRE(!HIP(hipMalloc, void **, size_t)(&on_device, BYTES));
	REQUIRE(!HIP(hipHostMalloc, void **, size_t, unsigned)(&on_host, BYTES, 0));
	REQUIRE(!HIP(hipMemset, void *, int, size_t)(on_device, 1, BYTES));
	REQUIRE(!HIP(hipMemcpyDtoH, void *, void *, size_t)(on_host, on_device, BYTES));
	puts("HIP works");
}

/* ARGUMENT is HIP's library. */
SCENE(among_probes)
{
	probe_hip();
	open_program();
	cl_mem buffer = buffer_of(1);

	for (cl_uint round = 0; round < 2; round++) {
		probe_hip();
		stir(queue, buffer, round, NULL, NULL);
		see_buffer(queue, buffer);
	}
}

/* OpenCL is the probe, and HIP launches a kernel of $MODULE first. */
SCENE(after_hip)
{
	void *hip = dlopen(argument, RTLD_NOW), *module, *function, *values;
	int count = GROUP;
	float result[GROUP];

	open_program();
	cl_mem buffer = buffer_of(1);

	see_buffer(queue, buffer);
	REQUIRE(hip && !HIP(hipMalloc, void **, size_t)(&values, sizeof(result)));
	REQUIRE(!HIP(hipMemset, void *, int, size_t)(values, 0, sizeof(result)));
	REQUIRE(!HIP(hipModuleLoad, void **, const char *)(&module, getenv("MODULE")));
	REQUIRE(!HIP(hipModuleGetFunction, void **, void *, const char *)(&function, module,
									  "advance"));
	REQUIRE(!HIP(hipModuleLaunchKernel, void *, int, int, int, int, int, int, int, void *,
		     void **, void **)(function, 1, 1, 1, GROUP, 1, 1, 0, NULL,
				       (void *[]){&values, &count}, NULL));
	REQUIRE(!HIP(hipMemcpyDtoH, void *, void *, size_t)(result, values, sizeof(result)));
	stir(queue, buffer, 1, NULL, NULL);
	see_buffer(queue, buffer);
}
