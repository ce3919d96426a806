/* The HIP replay back end: which file runs each operation. The engine runs a graph's nodes one by
 * one. */
#include "backends/hip/replay/state.h"
#include "backends/replay/collectives.h"

#include <stdlib.h>

int gt_hip_submit(void *state, const struct gt_op *op, struct gt_replay_stream stream, bool timed,
		  struct gt_error *err)
{
	struct gt_hip_replay *replay = state;

	if (op->code != GT_OP_WAIT_VALUE)
		return gt_hip_launch(state, op, stream, timed, err);
	void *address = (void *)gt_relocate(&replay->relocations, op->wait_value.address);

	if (op->wait_value.size == sizeof(uint64_t))
		return GT_HIP_CALL(hipStreamWaitValue64, stream.handle, address,
				   op->wait_value.value, op->wait_value.condition, UINT64_MAX);
	return GT_HIP_CALL(hipStreamWaitValue32, stream.handle, address, op->wait_value.value,
			   op->wait_value.condition, UINT32_MAX);
}

static int destroy(struct gt_hip_replay *replay, const struct gt_op *op, struct gt_error *err)
{
	if (op->destroy.kind == GT_OBJECT_BACKING) {
		gt_hip_backing_destroy(replay, op->destroy.id);
		return 0;
	}
	if (op->destroy.kind != GT_OBJECT_CODE && op->destroy.kind != GT_OBJECT_OTHER)
		return gt_replay_run_on_streams(replay, op, err);
	GT_TRY(gt_replay_synchronize(replay, err));
	if (op->destroy.kind == GT_OBJECT_CODE)
		gt_hip_code_destroy(replay, op->destroy.id);
	else
		gt_hip_view_destroy(replay, op->destroy.id);
	return 0;
}

static int apply_setting(struct gt_hip_replay *replay, const struct gt_op *op, struct gt_error *err)
{
	struct gt_replay_device *device;

	GT_TRY(gt_replay_use_device(&replay->streams, op->setting.device, &device, err));
	if (strcmp(op->setting.name, GT_HIP_LIMIT) != 0 || !gt_hip.set_limit)
		return gt_fail(err, "the setting '%s' needs a newer gputape or a newer HIP",
			       op->setting.name);
	return gt_hip_check(gt_hip.set_limit((int)op->setting.key, op->setting.value),
			    "hipDeviceSetLimit", err);
}

static int run(void *state, const struct gt_op *op, struct gt_error *err)
{
	static gt_hip_op_fn *const handlers[GT_OP_CODES] = {
		[GT_OP_SETTING] = apply_setting,
		[GT_OP_KERNEL] = gt_hip_define_kernel,
		[GT_OP_GLOBAL] = gt_hip_define_global,
		[GT_OP_OBJECT] = gt_hip_view_create,
		[GT_OP_DESTROY] = destroy,
		[GT_OP_ALLOCATE] = gt_hip_allocate,
		[GT_OP_FREE] = gt_hip_free,
		[GT_OP_COPY] = gt_hip_copy,
		[GT_OP_FILL] = gt_hip_fill,
	};

	return handlers[op->code] ? handlers[op->code](state, op, err)
				  : gt_replay_run_on_streams(state, op, err);
}

static void close_replay(void *state)
{
	struct gt_hip_replay *replay = state;
	struct gt_map_entry *entry = NULL;

	while ((entry = gt_map_next(&replay->streams.events, entry)))
		gt_hip.hipEventDestroy((hipEvent_t)entry->value);
	gt_replay_streams_finish(&replay->streams);
	while ((entry = gt_map_next(&replay->codes, NULL)))
		gt_hip_code_destroy(replay, entry->key[0]);
	gt_hip_memory_finish(replay);
	gt_hip_devices_finish(replay);
	gt_map_finish(&replay->codes);
	gt_map_finish(&replay->kernels);
	free(replay);
}

static int open_replay(void **state, const struct gt_replay_needs *needs, struct gt_buffer *device,
		       struct gt_error *err)
{
	struct gt_hip_replay *replay = malloc(sizeof(*replay));

	if (!replay)
		return gt_fail_memory(err);
	*replay = (struct gt_hip_replay){.streams = {needs, .lock = PTHREAD_MUTEX_INITIALIZER}};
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
	.run = run,
	.load_code = gt_hip_load_code,
	.write = gt_hip_write,
	.read = gt_hip_read,
	.synchronize = gt_replay_synchronize,
	.run_timed = gt_replay_run_timed,
	.collectives = &gt_replay_nccl,
};
