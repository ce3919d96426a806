/* Queues, events and waits. */
#include "backends/opencl/replay/state.h"

#include <stdlib.h>

/* OpenCL has no status of its own for a kernel's fault: the next wait fails, with any. */
static int check_wait(cl_int status, struct gt_error *err)
{
	return gt_cl_check(status, "wait for the device", err) < 0 ? GT_REPLAY_FAULT : 0;
}

int gt_cl_finish(cl_command_queue queue, struct gt_error *err)
{
	return check_wait(gt_cl.Finish(queue), err);
}

int gt_cl_check_enqueue(cl_command_queue queue, cl_int status, const char *what,
			struct gt_error *err)
{
	if (GT_LIKELY(status == CL_SUCCESS))
		return 0;
	return gt_cl_finish(queue, err) < 0 ? GT_REPLAY_FAULT : gt_cl_check(status, what, err);
}

int gt_cl_finish_all(struct gt_cl_replay *replay, const struct gt_cl_device *device,
		     struct gt_error *err)
{
	for (struct gt_map_entry *entry = NULL; (entry = gt_map_next(&replay->streams, entry));) {
		const struct gt_cl_stream *stream = (const struct gt_cl_stream *)entry->value;

		if (!device || stream->device == device)
			GT_TRY(gt_cl_finish(stream->queue, err));
	}
	return 0;
}

int gt_cl_destroy_stream(struct gt_cl_replay *replay, uint64_t id, struct gt_error *err)
{
	struct gt_cl_stream *stream = GT_CL_FIND(replay->streams, id);

	if (!stream)
		return 0;
	int status = gt_cl_finish(stream->queue, err);

	gt_cl.ReleaseCommandQueue(stream->queue);
	gt_map_remove(&replay->streams, id, 0);
	free(stream);
	return status;
}

int gt_cl_create_stream(struct gt_cl_replay *replay, const struct gt_op *op, struct gt_error *err)
{
	const struct gt_cl_device *device = &replay->devices[op->stream.device];
	cl_int result;

	GT_TRY(gt_cl_destroy_stream(replay, op->stream.id, err));
	cl_command_queue queue = gt_cl.CreateCommandQueue(
		device->context, device->id, replay->needs->timing ? CL_QUEUE_PROFILING_ENABLE : 0,
		&result);

	GT_TRY(gt_cl_check(result, "create a queue", err));
	struct gt_cl_stream *stream = malloc(sizeof(*stream));

	if (!stream || !gt_map_set(&replay->streams, op->stream.id, 0, (uint64_t)stream)) {
		gt_cl.ReleaseCommandQueue(queue);
		free(stream);
		return gt_fail_memory(err);
	}
	*stream = (struct gt_cl_stream){queue, device};
	return 0;
}

cl_command_queue gt_cl_queue_for(struct gt_cl_replay *replay, uint64_t stream,
				 const struct gt_cl_device *device)
{
	const struct gt_cl_stream *found = GT_CL_FIND(replay->streams, stream);

	return found ? found->queue : device->own_queue;
}

void gt_cl_destroy_event(struct gt_cl_replay *replay, uint64_t id)
{
	cl_event event = GT_CL_FIND(replay->events, id);

	if (gt_map_remove(&replay->events, id, 0))
		gt_cl.ReleaseEvent(event);
}

int gt_cl_record_event(struct gt_cl_replay *replay, const struct gt_op *op, struct gt_error *err)
{
	cl_command_queue queue = gt_cl_queue_for(replay, op->record_event.stream, NULL);
	cl_event event;
	int status = 0;

	GT_TRY(gt_cl_check_enqueue(queue, gt_cl.EnqueueMarkerWithWaitList(queue, 0, NULL, &event),
				   "record an event", err));
	gt_cl.Flush(queue); /* Or another queue might wait for it for ever. */
	pthread_mutex_lock(&replay->lock);
	gt_cl_destroy_event(replay, op->record_event.event);
	if (!gt_map_set(&replay->events, op->record_event.event, 0, (uint64_t)event)) {
		gt_cl.ReleaseEvent(event);
		status = gt_fail_memory(err);
	}
	pthread_mutex_unlock(&replay->lock);
	return status;
}

/* Has the queue wait for an event, or the host if `queue` is NULL or in another context. */
static int wait_for(struct gt_cl_replay *replay, uint64_t id, cl_command_queue queue,
		    struct gt_error *err)
{
	pthread_mutex_lock(&replay->lock);
	cl_event event = GT_CL_FIND(replay->events, id);

	if (event)
		gt_cl.RetainEvent(event);
	pthread_mutex_unlock(&replay->lock);
	if (!event)
		return 0;
	cl_int result = queue ? gt_cl.EnqueueBarrierWithWaitList(queue, 1, &event, NULL)
			      : CL_INVALID_CONTEXT;
	int status = result == CL_INVALID_CONTEXT
			     ? check_wait(gt_cl.WaitForEvents(1, &event), err)
			     : gt_cl_check_enqueue(queue, result, "wait for an event", err);

	gt_cl.ReleaseEvent(event);
	return status;
}

int gt_cl_wait_event(struct gt_cl_replay *replay, const struct gt_op *op, struct gt_error *err)
{
	return wait_for(replay, op->wait_event.event,
			gt_cl_queue_for(replay, op->wait_event.stream, NULL), err);
}

int gt_cl_sync(struct gt_cl_replay *replay, const struct gt_op *op, struct gt_error *err)
{
	if (op->sync.kind == GT_OBJECT_EVENT)
		return wait_for(replay, op->sync.id, NULL, err);
	if (op->sync.kind == GT_OBJECT_STREAM)
		return gt_cl_finish(gt_cl_queue_for(replay, op->sync.id, NULL), err);
	return gt_cl_finish_all(replay, &replay->devices[op->sync.id], err);
}
