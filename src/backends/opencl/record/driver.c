/* What the vendor-neutral recorder asks of OpenCL. */
#include "backends/opencl/record/command.h"

#include <stdlib.h>

cl_command_queue gt_cl_own_queue(cl_context context)
{
	if (gt_cl_in_callback())
		return NULL;
	return GT_CL(clCreateCommandQueue, context, gt_cl_device_of(context), 0, NULL);
}

static cl_event swap_probe(cl_command_queue handle, cl_event probe)
{
	gt_record_lock();
	struct gt_cl_queue *queue = gt_cl_object_find(GT_CL_QUEUE, handle);
	cl_event earlier = queue ? queue->probe : probe;

	if (queue)
		queue->probe = probe;
	gt_record_unlock();
	return earlier;
}

void gt_cl_drop_probe(cl_command_queue queue)
{
	cl_event probe = swap_probe(queue, NULL);

	if (probe)
		GT_CL(clReleaseEvent, probe);
}

/* Calls clFlush or clFinish on every queue. False if one fails. */
static bool on_every_queue(cl_int (*act)(cl_command_queue queue))
{
	GT_ARRAY(cl_command_queue) handles = {0};
	const struct gt_cl_object *queue;
	struct gt_map_entry *place = NULL;
	bool succeeded = true;

	gt_record_lock();
	while (succeeded && (queue = gt_cl_object_next(GT_CL_QUEUE, &place)))
		if (queue->references && (succeeded = gt_array_push(&handles)))
			GT_CL(clRetainCommandQueue,
			      handles.items[handles.count - 1] = queue->handle);
	gt_record_unlock();
	for (size_t i = 0; i < handles.count; i++) {
		succeeded &= act(handles.items[i]) == CL_SUCCESS;
		GT_CL(clReleaseCommandQueue, handles.items[i]);
	}
	free(handles.items);
	return succeeded;
}

void gt_cl_flush_queues(void)
{
	on_every_queue(GT_OPENCL(clFlush));
}

/* The command that is being submitted will also wait for its list. */
static bool wait_list_has_ended(void)
{
	const struct gt_cl_events *events = gt_cl_current_events();

	for (cl_uint i = 0; events && events->wait_list && i < events->wait_count; i++)
		if (gt_cl_event_status(events->wait_list[i]) > CL_COMPLETE)
			return false;
	return true;
}

static bool stream_is_idle(uint64_t stream)
{
	gt_record_lock();
	const struct gt_cl_queue *queue = gt_cl_queue_of_stream(stream);
	cl_command_queue handle = queue && queue->object.references ? queue->object.handle : NULL;

	gt_record_unlock();
	if (!handle)
		return true;
	/* Without a command of its own, this thread is writing held ones under the lock. */
	if (!gt_cl_current_events() || gt_cl_in_callback())
		return false;
	cl_event probe = swap_probe(handle, NULL);

	if (!probe) {
		if (GT_CL(clEnqueueMarkerWithWaitList, handle, 0, NULL, &probe))
			return false;
		gt_cl_flush_queues();
	}
	bool idle = gt_cl_event_status(probe) <= CL_COMPLETE && wait_list_has_ended();

	if (!idle)
		probe = swap_probe(handle, probe);
	if (probe)
		GT_CL(clReleaseEvent, probe);
	return idle;
}

static bool synchronize(void)
{
	gt_record_lock();
	bool could_hang = gt_cl_any_held() || gt_cl_in_callback();

	gt_record_unlock();
	if (could_hang || !on_every_queue(GT_OPENCL(clFinish)))
		return false;
	gt_cl_arrivals_settle();
	return true;
}

/* Through a buffer of the recorder's own, because the host may be denied the program's. */
static bool read_object(cl_command_queue queue, const struct gt_cl_memory *memory, size_t offset,
			size_t size, void *bytes)
{
	const struct gt_cl_image *image = &memory->image;
	const size_t origin[3] = {0}, region[3] = {image->width, image->rows, image->slices};
	cl_mem copy = GT_CL(clCreateBuffer, memory->context, CL_MEM_READ_WRITE, size, NULL, NULL);

	if (!copy)
		return false;
	cl_int status = image->pixel_size
				? GT_CL(clEnqueueCopyImageToBuffer, queue, memory->object.handle,
					copy, origin, region, 0, 0, NULL, NULL)
				: GT_CL(clEnqueueCopyBuffer, queue, memory->object.handle, copy,
					offset, 0, size, 0, NULL, NULL);

	if (!status)
		status = GT_CL(clEnqueueReadBuffer, queue, copy, CL_TRUE, 0, size, bytes, 0, NULL,
			       NULL);
	GT_CL(clReleaseMemObject, copy);
	return !status;
}

static bool read_memory(uint64_t device, uint64_t address, uint64_t size, void *bytes)
{
	const struct gt_cl_memory *memory = gt_cl_memory_at(address);
	cl_command_queue queue = memory ? gt_cl_own_queue(memory->context) : NULL;

	(void)device;
	if (!queue)
		return false;
	bool succeeded = memory->is_svm ? !GT_CL(clEnqueueSVMMemcpy, queue, CL_TRUE, bytes,
						 (void *)address, size, 0, NULL, NULL)
					: read_object(queue, memory,
						      address - memory->range.address, size, bytes);

	GT_CL(clReleaseCommandQueue, queue);
	return succeeded;
}

const struct gt_record_driver gt_cl_record_driver = {.api = &gt_opencl_api,
						     .min_wait_ns = GT_CL_WAIT_LIMIT_NS,
						     .stream_is_idle = stream_is_idle,
						     .synchronize = synchronize,
						     .read = read_memory};
