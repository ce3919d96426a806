/* What the specification lets a program do inside its callbacks. */
#include "scenes.h"

#include <semaphore.h>

static sem_t called;
static cl_mem subject;

/* Has the driver call the function once a command of this queue has ended. */
static void after_a_fill(cl_command_queue on, void (*notify)(cl_event, cl_int, void *))
{
	cl_event start = clCreateUserEvent(context, NULL), event;

	sem_init(&called, 0, 0);
	CHECK(clEnqueueFillBuffer(on, buffer_of(1), "x", 1, 0, BYTES, 1, &start, &event));
	CHECK(clSetEventCallback(event, CL_COMPLETE, notify, on));
	CHECK(clFlush(on));
	CHECK(clSetUserEventStatus(start, CL_COMPLETE));
	sem_wait(&called);
	CHECK(clFinish(on));
}

static void ask_for_time(cl_event event, cl_int status, void *on)
{
	cl_ulong end;

	(void)on;
	CHECK(status);
	printf("times: %d\n",
	       clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof(end), &end, NULL));
	sem_post(&called);
}

SCENE(profile_in_callback)
{
	open_device();
	after_a_fill(new_queue(device, CL_QUEUE_PROFILING_ENABLE), ask_for_time);
	after_a_fill(queue, ask_for_time);
}

static void ask_for_properties(cl_event event, cl_int status, void *on)
{
	cl_queue_properties list[8];
	size_t size;

	(void)event;
	CHECK(status);
	CHECK(clGetCommandQueueInfo(on, CL_QUEUE_PROPERTIES_ARRAY, sizeof(list), list, &size));
	see(list, size);
	printf("%zu bytes\n", size);
	sem_post(&called);
}

SCENE(properties_in_callback)
{
	const cl_queue_properties list[] = {CL_QUEUE_PROPERTIES,
					    CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 0};

	open_device();
	after_a_fill(clCreateCommandQueueWithProperties(context, device, list, NULL),
		     ask_for_properties);
}

static void allocate_svm(cl_event event, cl_int status, void *on)
{
	(void)event;
	(void)on;
	CHECK(status);
	REQUIRE(clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0));
	sem_post(&called);
}

SCENE(svm_in_callback)
{
	open_device();
	after_a_fill(queue, allocate_svm);
}

static void fill_image(cl_event event, cl_int status, void *on)
{
	(void)event;
	(void)on;
	CHECK(status);
	CHECK(clEnqueueFillImage(queue, subject, (cl_uint[]){1, 2, 3, 4}, (size_t[3]){0},
				 (size_t[]){COUNT, 1, 1}, 0, NULL, NULL));
	sem_post(&called);
}

/* Needs strict_layer.c. */
SCENE(image_fill_in_callback)
{
	open_device();
	cl_image_desc description = {.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER,
				     .image_width = COUNT};

	description.buffer = buffer_of(2);
	REQUIRE((subject = clCreateImage(context, 0, &(cl_image_format){CL_RGBA, CL_UNSIGNED_INT8},
					 &description, NULL, NULL)));
	after_a_fill(new_queue(device, 0), fill_image);
	CHECK(clFinish(queue));
}

static void on_linked(cl_program linked, void *data)
{
	(void)data;
	program = linked;
	stir(queue, subject, 1, NULL, NULL);
	sem_post(&called);
}

static void on_compiled(cl_program unit, void *data)
{
	REQUIRE(clLinkProgram(context, 0, NULL, NULL, 1, &unit, on_linked, data, NULL));
}

/* Each step begins in the callback of the one before, which may come before its call returns. */
SCENE(built_in_callbacks)
{
	const char *text = "kernel void stir(global uint *data, uint salt) {\n"
			   "    data[get_global_id(0)] += salt + ADDEND;\n"
			   "}\n";

	open_device();
	sem_init(&called, 0, 0);
	subject = buffer_of(1);
	CHECK(clCompileProgram(clCreateProgramWithSource(context, 1, &text, NULL, NULL), 0, NULL,
			       "-DADDEND=3", 0, NULL, NULL, on_compiled, NULL));
	sem_wait(&called);
	stir(queue, subject, 2, NULL, NULL);
	see_buffer(queue, subject);
}
