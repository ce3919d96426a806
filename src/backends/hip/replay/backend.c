/* The HIP replay back end: its streams and events, and which file runs each operation. The engine
 * runs a graph's nodes one by one. */
#include "backends/hip/replay/state.h"

#include <inttypes.h>
#include <stdlib.h>

int gt_hip_use_device(struct gt_hip_replay *replay, uint64_t number, struct gt_hip_device **device,
		      struct gt_error *err)
{
	*device = &replay->devices[number % GT_HIP_DEVICE_LIMIT];
	if (number < GT_HIP_DEVICE_LIMIT && (*device)->is_used)
		return GT_HIP_CALL(hipSetDevice, (*device)->number);
	return gt_fail(err, "the tape uses device %" PRIu64 " without describing it", number);
}

int gt_hip_use_queue(struct gt_hip_replay *replay, uint64_t id, uint64_t address,
		     struct gt_hip_queue *queue, struct gt_error *err)
{
	const struct gt_hip_queue *known = (const void *)gt_map_get(&replay->queues, id, 0);
	struct gt_hip_device *device = known ? known->device : gt_hip_device_at(replay, address);

	*queue = (struct gt_hip_queue){known ? known->stream : device->own_stream, device};
	return GT_HIP_CALL(hipSetDevice, device->number);
}

static void destroy_queue(struct gt_hip_replay *replay, uint64_t id)
{
	struct gt_hip_queue *queue = (void *)gt_map_get(&replay->queues, id, 0);

	gt_map_remove(&replay->queues, id, 0);
	if (queue && queue->stream)
		gt_hip.hipStreamDestroy(queue->stream);
	free(queue);
}

static int define_queue(struct gt_hip_replay *replay, const struct gt_op *op, struct gt_error *err)
{
	struct gt_hip_queue made = {0}, *queue;
	unsigned flags =
		op->stream.flags & GT_STREAM_BLOCKING ? hipStreamDefault : hipStreamNonBlocking;

	destroy_queue(replay, op->stream.id);
	GT_TRY(gt_hip_use_device(replay, op->stream.device, &made.device, err));
	if (!(op->stream.flags & GT_STREAM_DEFAULT))
		GT_TRY(GT_HIP_CALL(hipStreamCreateWithPriority, &made.stream, flags,
				   (int)op->stream.priority));
	if ((queue = malloc(sizeof(*queue))) &&
	    gt_map_set(&replay->queues, op->stream.id, 0, (uint64_t)queue)) {
		*queue = made;
		return 0;
	}
	free(queue);
	return gt_fail_memory(err);
}

/* NULL for an event that was never recorded. */
static hipEvent_t find_event(struct gt_hip_replay *replay, uint64_t id)
{
	pthread_mutex_lock(&replay->lock);
	hipEvent_t event = (hipEvent_t)gt_map_get(&replay->events, id, 0);

	pthread_mutex_unlock(&replay->lock);
	return event;
}

static int record_event(struct gt_hip_replay *replay, const struct gt_op *op, struct gt_error *err)
{
	hipEvent_t event = find_event(replay, op->record_event.event);
	struct gt_hip_queue queue;

	GT_TRY(gt_hip_use_queue(replay, op->record_event.stream, 0, &queue, err));
	if (!event) {
		GT_TRY(GT_HIP_CALL(hipEventCreateWithFlags, &event, hipEventDisableTiming));
		pthread_mutex_lock(&replay->lock);
		bool kept = gt_map_set(&replay->events, op->record_event.event, 0, (uint64_t)event);

		pthread_mutex_unlock(&replay->lock);
		if (!kept)
			return gt_fail_memory(err);
	}
	return GT_HIP_CALL(hipEventRecord, event, queue.stream);
}

static int queue_work(struct gt_hip_replay *replay, const struct gt_op *op, struct gt_error *err)
{
	struct gt_hip_queue queue;

	GT_TRY(gt_hip_use_queue(replay, op->launch.stream, 0, &queue, err));
	if (op->code == GT_OP_LAUNCH)
		return gt_hip_launch(replay, op, queue, false, err);
	if (op->code == GT_OP_WAIT_EVENT) {
		hipEvent_t event = find_event(replay, op->wait_event.event);

		return event ? GT_HIP_CALL(hipStreamWaitEvent, queue.stream, event, 0) : 0;
	}
	void *address = gt_hip_actual(replay, op->wait_value.address);

	if (op->wait_value.size == sizeof(uint64_t))
		return GT_HIP_CALL(hipStreamWaitValue64, queue.stream, address,
				   op->wait_value.value, op->wait_value.condition, UINT64_MAX);
	return GT_HIP_CALL(hipStreamWaitValue32, queue.stream, address, op->wait_value.value,
			   op->wait_value.condition, UINT32_MAX);
}

static int wait_for_device(struct gt_hip_replay *replay, uint64_t number, struct gt_error *err)
{
	struct gt_hip_device *device;

	GT_TRY(gt_hip_use_device(replay, number, &device, err));
	return gt_hip_check(gt_hip.hipDeviceSynchronize(), "hipDeviceSynchronize", err);
}

int gt_hip_synchronize(void *state, struct gt_error *err)
{
	struct gt_hip_replay *replay = state;

	for (size_t i = 0; i < replay->plan->device_count; i++)
		GT_TRY(wait_for_device(replay, replay->plan->devices[i].device.number, err));
	replay->freeing_stream = 0;
	return 0;
}

static int wait_on_host(struct gt_hip_replay *replay, const struct gt_op *op, struct gt_error *err)
{
	struct gt_hip_queue queue;

	if (op->sync.kind == GT_OBJECT_DEVICE)
		return wait_for_device(replay, op->sync.id, err);
	if (op->sync.kind == GT_OBJECT_EVENT) {
		hipEvent_t event = find_event(replay, op->sync.id);

		return event ? GT_HIP_CALL(hipEventSynchronize, event) : 0;
	}
	GT_TRY(gt_hip_use_queue(replay, op->sync.id, 0, &queue, err));
	return GT_HIP_CALL(hipStreamSynchronize, queue.stream);
}

static int destroy(struct gt_hip_replay *replay, const struct gt_op *op, struct gt_error *err)
{
	uint64_t id = op->destroy.id;

	if (op->destroy.kind == GT_OBJECT_STREAM)
		destroy_queue(replay, id);
	if (op->destroy.kind == GT_OBJECT_EVENT && find_event(replay, id)) {
		gt_hip.hipEventDestroy(find_event(replay, id));
		gt_map_remove(&replay->events, id, 0);
	}
	if (op->destroy.kind == GT_OBJECT_CODE) {
		GT_TRY(gt_hip_synchronize(replay, err));
		gt_hip_code_destroy(replay, id);
	}
	return 0;
}

static int apply_setting(struct gt_hip_replay *replay, const struct gt_op *op, struct gt_error *err)
{
	struct gt_hip_device *device;

	GT_TRY(gt_hip_use_device(replay, op->setting.device, &device, err));
	if (strcmp(op->setting.name, GT_HIP_LIMIT) != 0 || !gt_hip.set_limit)
		return gt_fail(err, "the setting '%s' needs a newer gputape or a newer HIP",
			       op->setting.name);
	return gt_hip_check(gt_hip.set_limit((int)op->setting.key, op->setting.value),
			    "hipDeviceSetLimit", err);
}

static int run(void *state, const struct gt_op *op, struct gt_error *err)
{
	switch (op->code) {
	case GT_OP_SETTING:
		return apply_setting(state, op, err);
	case GT_OP_KERNEL:
		return gt_hip_define_kernel(state, op, err);
	case GT_OP_GLOBAL:
		return gt_hip_define_global(state, op, err);
	case GT_OP_STREAM:
		return define_queue(state, op, err);
	case GT_OP_DESTROY:
		return destroy(state, op, err);
	case GT_OP_ALLOCATE:
		return gt_hip_allocate(state, op, err);
	case GT_OP_FREE:
		return gt_hip_free(state, op, err);
	case GT_OP_COPY:
		return gt_hip_copy(state, op, err);
	case GT_OP_FILL:
		return gt_hip_fill(state, op, err);
	case GT_OP_RECORD_EVENT:
		return record_event(state, op, err);
	case GT_OP_LAUNCH:
	case GT_OP_WAIT_EVENT:
	case GT_OP_WAIT_VALUE:
		return queue_work(state, op, err);
	case GT_OP_SYNC:
		return wait_on_host(state, op, err);
	default:
		return gt_fail(err, "the HIP back end cannot run a %s", gt_op_name(op->code));
	}
}

static int run_timed(void *state, const struct gt_op *op, int64_t *ns, struct gt_error *err)
{
	struct gt_hip_queue queue;
	float milliseconds = 0;

	GT_TRY(gt_hip_use_queue(state, op->launch.stream, 0, &queue, err));
	GT_TRY(gt_hip_launch(state, op, queue, true, err));
	GT_TRY(GT_HIP_CALL(hipStreamSynchronize, queue.stream));
	GT_TRY(GT_HIP_CALL(hipEventElapsedTime, &milliseconds, queue.device->began,
			   queue.device->ended));
	*ns = (int64_t)(milliseconds * 1e6);
	return 0;
}

static void rewind_replay(void *state)
{
	struct gt_hip_replay *replay = state;

	gt_map_finish(&replay->mapped_backings);
	replay->mapped_backings = (struct gt_map){0};
}

static void close_replay(void *state)
{
	struct gt_hip_replay *replay = state;
	struct gt_map_entry *entry = NULL;

	while ((entry = gt_map_next(&replay->events, entry)))
		gt_hip.hipEventDestroy((hipEvent_t)entry->value);
	while ((entry = gt_map_next(&replay->queues, NULL)))
		destroy_queue(replay, entry->key[0]);
	while ((entry = gt_map_next(&replay->codes, NULL)))
		gt_hip_code_destroy(replay, entry->key[0]);
	gt_hip_memory_finish(replay);
	gt_hip_devices_finish(replay);
	gt_map_finish(&replay->events);
	gt_map_finish(&replay->queues);
	gt_map_finish(&replay->codes);
	gt_map_finish(&replay->kernels);
	gt_map_finish(&replay->mapped_backings);
	free(replay);
}

static int open_replay(void **state, const struct gt_replay_needs *plan, struct gt_buffer *device,
		       struct gt_error *err)
{
	struct gt_hip_replay *replay = malloc(sizeof(*replay));

	if (!replay)
		return gt_fail_memory(err);
	*replay = (struct gt_hip_replay){.plan = plan, .lock = PTHREAD_MUTEX_INITIALIZER};
	int status = gt_hip_devices_start(replay, device, err);

	if (!status)
		status = gt_hip_reserve(replay, err);
	*state = status ? NULL : replay;
	if (status)
		close_replay(replay);
	return status;
}

const struct gt_replay_backend gt_hip_replay = {
	.api = GT_HIP_API,
	.tool_variables = (const char *const[]){"ROCP_TOOL_LIBRARIES", "ROCPROFILER_LIBRARY_CTOR",
						"HSA_TOOLS_LIB", NULL},
	.open = open_replay,
	.close = close_replay,
	.rewind = rewind_replay,
	.run = run,
	.load_code = gt_hip_load_code,
	.write = gt_hip_write,
	.read = gt_hip_read,
	.synchronize = gt_hip_synchronize,
	.run_timed = run_timed,
};
