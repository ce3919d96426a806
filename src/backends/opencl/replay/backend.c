#include "backends/opencl/replay/state.h"

#include <stdlib.h>

static int destroy(struct gt_cl_replay *replay, uint64_t kind, uint64_t id, struct gt_error *err)
{
	if (kind == GT_OBJECT_CODE)
		gt_cl_destroy_code(replay, id);
	else if (kind == GT_OBJECT_EVENT)
		gt_cl_destroy_event(replay, id);
	else if (kind == GT_OBJECT_OTHER)
		gt_cl_destroy_object(replay, id);
	return kind == GT_OBJECT_STREAM ? gt_cl_destroy_stream(replay, id, err) : 0;
}

static void destroy_all(struct gt_cl_replay *replay, struct gt_map *map, enum gt_object_kind kind)
{
	struct gt_error ignored;

	/* A removal may move a later entry into the freed place. */
	for (size_t i = 0; map->count; i = (i + 1) % map->capacity)
		while (map->entries[i].used)
			destroy(replay, kind, map->entries[i].key[0], &ignored);
	gt_map_finish(map);
}

static void close_replay(void *state)
{
	struct gt_cl_replay *replay = state;
	struct gt_error ignored;

	destroy_all(replay, &replay->streams, GT_OBJECT_STREAM);
	destroy_all(replay, &replay->events, GT_OBJECT_EVENT);
	destroy_all(replay, &replay->programs, GT_OBJECT_CODE);
	destroy_all(replay, &replay->objects, GT_OBJECT_OTHER);
	for (size_t i = replay->memory.live.count; i--;)
		gt_cl_free(replay, replay->memory.live.items[i]->address, &ignored);
	gt_cl_scanner_destroy(replay->scanner);
	gt_cl_relocations_finish(replay);
	gt_map_finish(&replay->kernels);
	gt_map_finish(&replay->stateless);
	gt_map_finish(&replay->sources);
	gt_memory_finish(&replay->memory);
	gt_cl_close_devices(replay);
	gt_cl_release_addresses(replay);
	free(replay);
}

static int open_replay(void **state, const struct gt_replay_needs *needs, struct gt_buffer *device,
		       struct gt_error *err)
{
	struct gt_cl_replay *replay = calloc(1, sizeof(*replay));

	if (!replay)
		return gt_fail_memory(err);
	replay->needs = needs;
	pthread_mutex_init(&replay->lock, NULL);
	/* First, so that the driver's own mappings go elsewhere. */
	int status = gt_cl_claim_addresses(replay, err);

	if (status == 0)
		status = gt_cl_open_devices(replay, device, err);
	if (status == 0)
		*state = replay;
	else
		close_replay(replay);
	return status;
}

static int run(void *state, const struct gt_op *op, struct gt_error *err)
{
	struct gt_cl_replay *replay = state;

	if (op->code == GT_OP_ALLOCATE || op->code == GT_OP_FREE || op->code == GT_OP_OBJECT)
		replay->generation++;
	switch (op->code) {
	case GT_OP_KERNEL:
		return gt_cl_create_kernel(replay, op, err);
	case GT_OP_OBJECT:
		return gt_cl_create_object(replay, op, err);
	case GT_OP_STREAM:
		return gt_cl_create_stream(replay, op, err);
	case GT_OP_DESTROY:
		return destroy(replay, op->destroy.kind, op->destroy.id, err);
	case GT_OP_ALLOCATE:
		return gt_cl_allocate(replay, op, err);
	case GT_OP_FREE:
		return gt_cl_free(replay, op->free.address, err);
	case GT_OP_COPY:
		return gt_cl_copy(replay, op, err);
	case GT_OP_FILL:
		return gt_cl_fill(replay, op, err);
	case GT_OP_LAUNCH:
		return gt_cl_launch(replay, op, NULL, err);
	case GT_OP_RECORD_EVENT:
		return gt_cl_record_event(replay, op, err);
	case GT_OP_WAIT_EVENT:
		return gt_cl_wait_event(replay, op, err);
	case GT_OP_SYNC:
		return gt_cl_sync(replay, op, err);
	default:
		return gt_fail(err, "OpenCL has no such operation");
	}
}

static int synchronize(void *state, struct gt_error *err)
{
	return gt_cl_finish_all(state, NULL, err);
}

static int run_timed(void *state, const struct gt_op *op, int64_t *ns, struct gt_error *err)
{
	return gt_cl_launch(state, op, ns, err);
}

const struct gt_replay_backend gt_opencl_replay = {
	.api = GT_CL_API,
	.open = open_replay,
	.close = close_replay,
	.run = run,
	.load_code = gt_cl_load_code,
	.write = gt_cl_write,
	.read = gt_cl_read,
	.synchronize = synchronize,
	.run_timed = run_timed,
	.scan = gt_cl_scan,
	.collect_scans = gt_cl_collect_scans,
	.declare = gt_cl_declare,
	.has_no_hidden_state = gt_cl_has_no_hidden_state,
};
