#include "scenes.h"

#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

static cl_event read_later(cl_command_queue on, cl_mem buffer, void *into, cl_event after)
{
	cl_event event;

	CHECK(clEnqueueReadBuffer(on, buffer, CL_FALSE, 0, BYTES, into, after != NULL,
				  after ? &after : NULL, &event));
	CHECK(clFlush(on));
	return event;
}

static cl_event write_later(cl_command_queue on, cl_mem buffer, const void *from, cl_event after)
{
	cl_event event;

	CHECK(clEnqueueWriteBuffer(on, buffer, CL_FALSE, 0, BYTES, from, after != NULL,
				   after ? &after : NULL, &event));
	return event;
}

static void see_and_spoil(void *content)
{
	see(content, BYTES);
	memset(content, 0xee, BYTES);
}

static sem_t called;

static void on_read(cl_event event, cl_int status, void *content)
{
	(void)event;
	CHECK(status);
	see_and_spoil(content);
	sem_post(&called);
}

/* Each way of learning that a read has ended, with the data overwritten at once. */
SCENE(late_reads)
{
	cl_uint content[COUNT];
	cl_int status;

	open_program();
	sem_init(&called, 0, 0);
	cl_mem buffer = buffer_of(1);

	for (cl_uint way = 0; way < 5; way++) {
		stir(queue, buffer, way, NULL, NULL);
		cl_event event = read_later(queue, buffer, content, NULL);

		if (way == 0)
			CHECK(clFinish(queue));
		if (way == 1)
			CHECK(clWaitForEvents(1, &event));
		if (way == 2)
			see_buffer(queue, buffer);
		for (status = CL_QUEUED; way == 3 && status != CL_COMPLETE;)
			CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS,
					     sizeof(status), &status, NULL));
		if (way == 4) {
			CHECK(clSetEventCallback(event, CL_COMPLETE, on_read, content));
			sem_wait(&called);
		} else {
			see_and_spoil(content);
		}
		CHECK(clReleaseEvent(event));
	}
}

/* The upload's data does not exist yet when it is queued. */
SCENE(through_the_host)
{
	cl_uint staging[COUNT] = {0};

	open_program();
	cl_command_queue other = new_queue(device, 0);
	cl_mem first = buffer_of(1), second = buffer_of(2);

	for (cl_uint round = 0; round < 20; round++)
		stir(queue, first, round, NULL, NULL);
	write_later(other, second, staging, read_later(queue, first, staging, NULL));
	stir(other, second, 1, NULL, NULL);
	see_buffer(other, second);
}

SCENE(reads_into_one_place)
{
	cl_uint content[COUNT];

	open_program();
	cl_mem buffer = buffer_of(1);
	cl_event start = clCreateUserEvent(context, NULL);

	for (cl_uint round = 0; round < 3; round++) {
		stir(queue, buffer, round, start, NULL);
		read_later(queue, buffer, content, NULL);
	}
	CHECK(clSetUserEventStatus(start, CL_COMPLETE));
	CHECK(clFinish(queue));
	see(content, BYTES);
}

SCENE(two_queues)
{
	cl_event last = NULL;

	open_program();
	cl_command_queue queues[] = {queue, new_queue(devices[1] ? devices[1] : device, 0)};
	cl_mem buffer = buffer_of(1);

	for (cl_uint round = 0; round < 40; round++) {
		stir(queues[round % 2], buffer, round, last, &last);
		CHECK(clFlush(queues[round % 2]));
	}
	CHECK(clReleaseCommandQueue(queues[1]));
	CHECK(clEnqueueBarrierWithWaitList(queue, 1, &last, NULL));
	see_buffer(queue, buffer);
}

/* The first launch is held back, and the second overtakes it. */
SCENE(out_of_order)
{
	cl_int status = CL_QUEUED;
	cl_event second;

	open_program();
	cl_command_queue loose = new_queue(device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
	cl_event start = clCreateUserEvent(context, NULL);
	cl_mem buffer = buffer_of(1);

	stir(queue, buffer, 0, NULL, NULL);
	CHECK(clFinish(queue));
	stir(loose, buffer, 1, start, NULL);
	stir(loose, buffer, 2, NULL, &second);
	CHECK(clEnqueueBarrier(loose));
	stir(loose, buffer, 3, NULL, NULL);
	CHECK(clFlush(loose));
	for (int waited = 0; waited < 3000 && status != CL_COMPLETE; waited++) {
		usleep(1000);
		CHECK(clGetEventInfo(second, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(status),
				     &status, NULL));
	}
	CHECK(clSetUserEventStatus(start, CL_COMPLETE));
	if (status != CL_COMPLETE) {
		CHECK(clFinish(loose));
		skip("the driver runs an out-of-order queue in order");
	}
	CHECK(clEnqueueBarrierWithWaitList(loose, 0, NULL, NULL));
	see_buffer(loose, buffer);
}

struct gate {
	cl_event event;
	cl_uint *content;
};

static void *fill_and_open(void *data)
{
	struct gate *gate = data;

	usleep(50000);
	memcpy(gate->content, numbers(9), BYTES);
	CHECK(clSetUserEventStatus(gate->event, CL_COMPLETE));
	return NULL;
}

/* Another thread supplies the data, while this one is blocked and has released the source. */
SCENE(user_events)
{
	pthread_t thread;
	cl_event copied;

	open_program();
	struct gate gate = {clCreateUserEvent(context, NULL), numbers(1)};
	cl_command_queue other = new_queue(device, 0);
	cl_mem first = buffer_of(2), second = buffer_of(3);

	write_later(queue, first, gate.content, gate.event);
	stir(queue, first, 1, NULL, NULL);
	CHECK(clEnqueueCopyBuffer(queue, first, second, 0, 0, BYTES, 0, NULL, &copied));
	CHECK(clFlush(queue));
	CHECK(clReleaseMemObject(first));
	stir(other, second, 2, copied, NULL);
	pthread_create(&thread, NULL, fill_and_open, &gate);
	see_buffer(other, second);
	pthread_join(thread, NULL);
}

SCENE(cancelled)
{
	open_device();
	cl_event start = clCreateUserEvent(context, NULL);

	write_later(queue, buffer_of(1), numbers(2), start);
	CHECK(clSetUserEventStatus(start, -1));
}

static void launch_more(cl_event event, cl_int status, void *buffer)
{
	(void)event;
	CHECK(status);
	stir(queue, buffer, 2, NULL, NULL);
	sem_post(&called);
}

SCENE(launch_in_callback)
{
	cl_event event;

	open_program();
	sem_init(&called, 0, 0);
	cl_command_queue other = new_queue(device, 0);
	cl_event start = clCreateUserEvent(context, NULL);
	cl_mem buffer = buffer_of(1);

	stir(other, buffer, 1, start, &event);
	CHECK(clSetEventCallback(event, CL_COMPLETE, launch_more, buffer));
	CHECK(clFlush(other));
	CHECK(clSetUserEventStatus(start, CL_COMPLETE));
	sem_wait(&called);
	see_buffer(queue, buffer);
}

static sem_t resume;

static void wait_for_main(cl_event event, cl_int status, void *content)
{
	on_read(event, status, content);
	sem_wait(&resume);
}

/* The callback of a read waits for this thread, which meanwhile uses another queue. */
SCENE(slow_callback)
{
	cl_uint content[COUNT];

	open_device();
	sem_init(&called, 0, 0);
	sem_init(&resume, 0, 0);
	cl_command_queue other = new_queue(device, 0);
	cl_event start = clCreateUserEvent(context, NULL);

	CHECK(clSetEventCallback(read_later(queue, buffer_of(1), content, start), CL_COMPLETE,
				 wait_for_main, content));
	CHECK(clSetUserEventStatus(start, CL_COMPLETE));
	sem_wait(&called);
	CHECK(clFinish(other));
	sem_post(&resume);
	CHECK(clFinish(queue));
}

static void *work_alone(void *content)
{
	cl_command_queue own = new_queue(device, 0);
	cl_mem buffer = new_buffer(CL_MEM_COPY_HOST_PTR, content);

	for (cl_uint round = 0; round < 25; round++) {
		stir(own, buffer, round, NULL, NULL);
		CHECK(clEnqueueReadBuffer(own, buffer, round % 2, 0, BYTES, content, 0, NULL,
					  NULL));
		CHECK(clFinish(own));
	}
	CHECK(clReleaseMemObject(buffer));
	CHECK(clReleaseCommandQueue(own));
	return content;
}

SCENE(threads)
{
	pthread_t threads[4];
	void *content;

	open_program();
	for (cl_uint i = 0; i < 4; i++)
		pthread_create(&threads[i], NULL, work_alone, numbers(i));
	for (cl_uint i = 0; i < 4; i++) {
		pthread_join(threads[i], &content);
		see(content, BYTES);
	}
}
