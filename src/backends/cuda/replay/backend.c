/* The CUDA replay back end: its streams and events, and which file runs each operation. */
#include "backends/cuda/replay/state.h"

#include <inttypes.h>
#include <stdlib.h>

int gt_cuda_use_device(struct gt_cuda_replay *replay, uint64_t number,
		       struct gt_cuda_device **device, struct gt_error *err)
{
	if (number >= GT_CUDA_DEVICE_LIMIT || !replay->devices[number].context)
		return gt_fail(err, "the tape uses device %" PRIu64 " without describing it",
			       number);
	*device = &replay->devices[number];
	return GT_CU(cuCtxSetCurrent, (*device)->context);
}

int gt_cuda_use_queue(struct gt_cuda_replay *replay, uint64_t id, uint64_t address,
		      struct gt_cuda_queue *queue, struct gt_error *err)
{
	const struct gt_cuda_queue *known = (const void *)gt_map_get(&replay->queues, id, 0);

	if (known) {
		*queue = *known;
	} else {
		queue->device = gt_cuda_device_at(replay, address);
		queue->stream = queue->device->own_stream;
	}
	return GT_CU(cuCtxSetCurrent, queue->device->context);
}

static void destroy_queue(struct gt_cuda_replay *replay, uint64_t id)
{
	struct gt_cuda_queue *queue = (void *)gt_map_get(&replay->queues, id, 0);

	if (queue && queue->stream && queue->stream != CU_STREAM_LEGACY)
		gt_cuda.cuStreamDestroy_v2(queue->stream);
	free(queue);
	gt_map_remove(&replay->queues, id, 0);
}

static int define_queue(struct gt_cuda_replay *replay, const struct gt_op *op, struct gt_error *err)
{
	struct gt_cuda_queue *queue = calloc(1, sizeof(*queue));

	destroy_queue(replay, op->stream.id);
	if (!queue || !gt_map_set(&replay->queues, op->stream.id, 0, (uint64_t)queue)) {
		free(queue);
		return gt_fail_memory(err);
	}
	GT_TRY(gt_cuda_use_device(replay, op->stream.device, &queue->device, err));
	queue->stream = CU_STREAM_LEGACY;
	if (op->stream.flags & GT_STREAM_DEFAULT)
		return 0;
	return GT_CU(cuStreamCreateWithPriority, &queue->stream,
		     op->stream.flags & GT_STREAM_BLOCKING ? CU_STREAM_DEFAULT
							   : CU_STREAM_NON_BLOCKING,
		     (int)op->stream.priority);
}

/* An event can be recorded only on the device that made it. One that was made for a wait, before
 * anything had recorded it, may be on another. */
int gt_cuda_event(struct gt_cuda_replay *replay, uint64_t id, const struct gt_cuda_device *device,
		  bool to_record, CUevent *event, struct gt_error *err)
{
	int status = 0;

	pthread_mutex_lock(&replay->lock);
	*event = (CUevent)gt_map_get(&replay->events, id, 0);
	if (!*event || (to_record &&
			gt_map_get(&replay->event_contexts, id, 0) != (uint64_t)device->context)) {
		status = GT_CU(cuEventCreate, event, CU_EVENT_DISABLE_TIMING);
		if (!status &&
		    !(gt_map_set(&replay->events, id, 0, (uint64_t)*event) &&
		      gt_map_set(&replay->event_contexts, id, 0, (uint64_t)device->context)))
			status = gt_fail_memory(err);
	}
	pthread_mutex_unlock(&replay->lock);
	return status;
}

int gt_cuda_synchronize(void *state, struct gt_error *err)
{
	struct gt_cuda_replay *replay = state;
	struct gt_cuda_device *device;

	for (size_t i = 0; i < replay->plan->device_count; i++) {
		GT_TRY(gt_cuda_use_device(replay, replay->plan->devices[i].device.number, &device,
					  err));
		GT_TRY(gt_cuda_check(gt_cuda.cuCtxSynchronize(), "cuCtxSynchronize", err));
	}
	replay->freeing_stream = 0;
	return 0;
}

static int wait_on_host(struct gt_cuda_replay *replay, const struct gt_op *op, struct gt_error *err)
{
	struct gt_cuda_device *device;
	struct gt_cuda_queue queue;
	CUevent event;

	if (op->sync.kind == GT_OBJECT_DEVICE) {
		GT_TRY(gt_cuda_use_device(replay, op->sync.id, &device, err));
		return gt_cuda_check(gt_cuda.cuCtxSynchronize(), "cuCtxSynchronize", err);
	}
	GT_TRY(gt_cuda_use_queue(replay,
				 op->sync.kind == GT_OBJECT_STREAM ? op->sync.id : GT_STREAM_HOST,
				 0, &queue, err));
	if (op->sync.kind == GT_OBJECT_STREAM)
		return GT_CU(cuStreamSynchronize, queue.stream);
	GT_TRY(gt_cuda_event(replay, op->sync.id, queue.device, false, &event, err));
	return GT_CU(cuEventSynchronize, event);
}

static int destroy(struct gt_cuda_replay *replay, const struct gt_op *op, struct gt_error *err)
{
	uint64_t id = op->destroy.id;

	switch (op->destroy.kind) {
	case GT_OBJECT_CODE:
		if (gt_map_get(&replay->codes, id, 0))
			GT_TRY(gt_cuda_synchronize(replay, err));
		gt_cuda_code_destroy(replay, id);
		break;
	case GT_OBJECT_STREAM:
		destroy_queue(replay, id);
		break;
	case GT_OBJECT_EVENT:
		if (gt_map_get(&replay->events, id, 0))
			gt_cuda.cuEventDestroy_v2((CUevent)gt_map_get(&replay->events, id, 0));
		gt_map_remove(&replay->events, id, 0);
		gt_map_remove(&replay->event_contexts, id, 0);
		break;
	case GT_OBJECT_GRAPH:
		gt_cuda_graph_destroy(replay, id);
		break;
	case GT_OBJECT_OTHER:
		GT_TRY(gt_cuda_synchronize(replay, err));
		gt_cuda_view_destroy(replay, id);
		break;
	case GT_OBJECT_BACKING:
		gt_cuda_backing_destroy(replay, id);
		break;
	default:
		break;
	}
	return 0;
}

/* When `timed`, the device's two events bracket the work and none of its preparation. */
static int launch(struct gt_cuda_replay *replay, const struct gt_op *op, struct gt_cuda_queue queue,
		  bool timed, struct gt_error *err)
{
	struct gt_cuda_prepared_launch kernel = {.storage = NULL};
	int status = op->code == GT_OP_LAUNCH
			     ? gt_cuda_launch_prepare(replay, op, queue.device, &kernel, err)
			     : 0;

	kernel.config.hStream = queue.stream;
	if (!status && timed)
		status = GT_CU(cuEventRecord, queue.device->began, queue.stream);
	if (!status && op->code == GT_OP_LAUNCH)
		status = GT_CU(cuLaunchKernelEx, &kernel.config, kernel.function, kernel.params,
			       kernel.extra);
	else if (!status)
		status = GT_CU(cuGraphLaunch,
			       (CUgraphExec)gt_map_get(&replay->graphs, op->graph_launch.graph, 0),
			       queue.stream);
	if (!status && timed)
		status = GT_CU(cuEventRecord, queue.device->ended, queue.stream);
	gt_cuda_launch_finish(&kernel);
	return status;
}

static int queue_work(struct gt_cuda_replay *replay, const struct gt_op *op, struct gt_error *err)
{
	struct gt_cuda_queue queue;
	CUevent event;

	GT_TRY(gt_cuda_use_queue(replay, op->launch.stream, 0, &queue, err));
	if (op->code == GT_OP_LAUNCH || op->code == GT_OP_GRAPH_LAUNCH)
		return launch(replay, op, queue, false, err);
	if (op->code == GT_OP_WAIT_VALUE) {
		CUdeviceptr address = gt_cuda_locate(replay, op->wait_value.address);

		return op->wait_value.size == 8
			       ? GT_CU(cuStreamWaitValue64_v2, queue.stream, address,
				       op->wait_value.value, op->wait_value.condition)
			       : GT_CU(cuStreamWaitValue32_v2, queue.stream, address,
				       op->wait_value.value, op->wait_value.condition);
	}
	GT_TRY(gt_cuda_event(replay, op->record_event.event, queue.device,
			     op->code == GT_OP_RECORD_EVENT, &event, err));
	return op->code == GT_OP_RECORD_EVENT ? GT_CU(cuEventRecord, event, queue.stream)
					      : GT_CU(cuStreamWaitEvent, queue.stream, event, 0);
}

static int apply_setting(struct gt_cuda_replay *replay, const struct gt_op *op,
			 struct gt_error *err)
{
	struct gt_cuda_device *device;

	if (strcmp(op->setting.name, GT_CUDA_LIMIT) != 0)
		return gt_fail(err, "the tape holds a CUDA setting that needs a newer gputape");
	GT_TRY(gt_cuda_use_device(replay, op->setting.device, &device, err));
	CUresult result = gt_cuda.cuCtxSetLimit(op->setting.key, op->setting.value);

	/* Some limits can be set only once; in a second pass they have their values already. */
	return result == CUDA_ERROR_INVALID_VALUE ? 0 : gt_cuda_check(result, "cuCtxSetLimit", err);
}

static int run(void *state, const struct gt_op *op, struct gt_error *err)
{
	static int (*const handlers[GT_OP_CODES])(struct gt_cuda_replay *, const struct gt_op *,
						  struct gt_error *) = {
		[GT_OP_SETTING] = apply_setting,
		[GT_OP_KERNEL] = gt_cuda_define_kernel,
		[GT_OP_GLOBAL] = gt_cuda_define_global,
		[GT_OP_OBJECT] = gt_cuda_view_create,
		[GT_OP_STREAM] = define_queue,
		[GT_OP_DESTROY] = destroy,
		[GT_OP_ALLOCATE] = gt_cuda_allocate,
		[GT_OP_FREE] = gt_cuda_free,
		[GT_OP_COPY] = gt_cuda_copy,
		[GT_OP_FILL] = gt_cuda_fill,
		[GT_OP_LAUNCH] = queue_work,
		[GT_OP_GRAPH_LAUNCH] = queue_work,
		[GT_OP_RECORD_EVENT] = queue_work,
		[GT_OP_WAIT_EVENT] = queue_work,
		[GT_OP_WAIT_VALUE] = queue_work,
		[GT_OP_SYNC] = wait_on_host,
	};

	if (!handlers[op->code])
		return gt_fail(err, "the CUDA back end cannot run a %s", gt_op_name(op->code));
	return handlers[op->code](state, op, err);
}

static int run_timed(void *state, const struct gt_op *op, int64_t *ns, struct gt_error *err)
{
	struct gt_cuda_queue queue;
	float milliseconds;

	GT_TRY(gt_cuda_use_queue(state, op->launch.stream, 0, &queue, err));
	GT_TRY(launch(state, op, queue, true, err));
	GT_TRY(GT_CU(cuEventSynchronize, queue.device->ended));
	GT_TRY(GT_CU(cuEventElapsedTime, &milliseconds, queue.device->began, queue.device->ended));
	*ns = (int64_t)(milliseconds * 1e6);
	return 0;
}

static void close_replay(void *state)
{
	struct gt_cuda_replay *replay = state;
	struct gt_map *maps[] = {&replay->queues,	&replay->events,	&replay->codes,
				 &replay->replacements, &replay->kernels,	&replay->views,
				 &replay->graphs,	&replay->event_contexts};
	struct gt_map_entry *entry;

	while ((entry = gt_map_next(&replay->queues, NULL)))
		destroy_queue(replay, entry->key[0]);
	while ((entry = gt_map_next(&replay->codes, NULL)))
		gt_cuda_code_destroy(replay, entry->key[0]);
	gt_cuda_memory_finish(replay);
	gt_cuda_addresses_finish(replay);
	gt_cuda_devices_finish(replay);
	for (size_t i = 0; i < GT_COUNT_OF(maps); i++)
		gt_map_finish(maps[i]);
	free(replay);
}

static int open_replay(void **state, const struct gt_replay_needs *plan, struct gt_buffer *device,
		       struct gt_error *err)
{
	struct gt_cuda_replay *replay = calloc(1, sizeof(*replay));

	if (!replay)
		return gt_fail_memory(err);
	replay->plan = plan;
	pthread_mutex_init(&replay->lock, NULL);
	int status = gt_cuda_addresses_check(plan, err);

	if (!status)
		status = gt_cuda_devices_match(replay, device, err);
	if (!status)
		status = gt_cuda_addresses_reserve(replay, err);
	if (!status)
		status = gt_cuda_devices_start(replay, err);
	if (status)
		close_replay(replay);
	else
		*state = replay;
	return status;
}

const struct gt_replay_backend gt_cuda_replay = {
	.api = GT_CUDA_API,
	.tool_variables =
		(const char *const[]){"CUDA_INJECTION64_PATH", "NV_COMPUTE_PROFILER_PERFWORKS_DIR",
				      "NV_SANITIZER_INJECTION_PORT_BASE",
				      "CUDBG_USE_LEGACY_DEBUGGER", NULL},
	.open = open_replay,
	.close = close_replay,
	.rewind = gt_cuda_rewind,
	.run = run,
	.load_code = gt_cuda_load_code,
	.write = gt_cuda_write,
	.read = gt_cuda_read,
	.synchronize = gt_cuda_synchronize,
	.build_graph = gt_cuda_build_graph,
	.launch_graph = run,
	.run_timed = run_timed,
	.summarize = gt_cuda_summarize,
};
