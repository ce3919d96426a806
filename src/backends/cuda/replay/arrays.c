/* What the driver places itself: arrays, and the handles of textures and surfaces. */
#include "backends/cuda/replay/state.h"
#include "base/order.h"

#include <inttypes.h>
#include <stdlib.h>

/* Handles are small numbers, given out in turn. */
#define HANDLE_SEARCH_LIMIT 16384

struct gt_cuda_replay_array *gt_cuda_array_at(struct gt_cuda_replay *replay, uint64_t address)
{
	size_t count = gt_array_count_up_to(&replay->arrays, address, address);
	struct gt_cuda_replay_array *array = count ? &replay->arrays.items[count - 1] : NULL;

	return array && address - array->address < array->size ? array : NULL;
}

void gt_cuda_array_destroy(struct gt_cuda_replay *replay, struct gt_cuda_replay_array *array)
{
	gt_cuda.cuArrayDestroy(array->handle);
	gt_array_remove(&replay->arrays, array);
}

int gt_cuda_array_create(struct gt_cuda_replay *replay, const struct gt_op *op,
			 struct gt_error *err)
{
	struct gt_cuda_replay_array array = {.address = op->allocate.address};

	if (op->tail.size == sizeof(array.shape))
		memcpy(&array.shape, op->tail.bytes, sizeof(array.shape));
	array.size = gt_cuda_slice_size(&array.shape) * GT_MAX(array.shape.Depth, 1);
	if (!array.size || array.size != op->allocate.size)
		return gt_fail(
			err, "an array's description does not match its size: the tape is damaged");
	GT_TRY(gt_replay_use_device(&replay->streams, op->allocate.device, &array.device, err));
	GT_TRY(GT_CU(cuArray3DCreate_v2, &array.handle, &array.shape));
	size_t index = gt_array_count_up_to(&replay->arrays, address, array.address);

	if (!gt_array_insert(&replay->arrays, index))
		return gt_fail_memory(err);
	replay->arrays.items[index] = array;
	char *zeros = calloc(1, array.size);
	int status = zeros ? gt_cuda_write(replay, GT_STREAM_HOST,
					   (struct gt_place){.address = array.address},
					   (struct gt_extent){array.size, 1, 1}, zeros, err)
			   : gt_fail_memory(err);

	free(zeros);
	return status;
}

static int create_view(const struct gt_cuda_view *view, bool is_surface, unsigned long long *handle,
		       struct gt_error *err)
{
	return is_surface ? GT_CU(cuSurfObjectCreate, handle, &view->resource)
			  : GT_CU(cuTexObjectCreate, handle, &view->resource, &view->texture,
				  view->has_view ? &view->view : NULL);
}

static void destroy_view(bool is_surface, uint64_t handle)
{
	(is_surface ? gt_cuda.cuSurfObjectDestroy : gt_cuda.cuTexObjectDestroy)(handle);
}

/* Makes the object again and again until it gets the recorded handle. */
static int obtain_handle(const struct gt_cuda_view *view, bool is_surface, struct gt_error *err)
{
	unsigned long long *others = malloc(HANDLE_SEARCH_LIMIT * sizeof(*others));
	size_t count = 0;
	int status = others ? 0 : gt_fail_memory(err);

	while (!status && !(status = create_view(view, is_surface, &others[count], err)) &&
	       others[count] != view->handle)
		if (++count == HANDLE_SEARCH_LIMIT)
			status = gt_fail(err,
					 "the driver would not give a texture or surface its "
					 "recorded handle, %" PRIu64,
					 view->handle);
	while (count)
		destroy_view(is_surface, others[--count]);
	free(others);
	return status;
}

int gt_cuda_view_create(struct gt_cuda_replay *replay, const struct gt_op *op, struct gt_error *err)
{
	bool is_surface = strcmp(op->object.kind, GT_CUDA_SURFACE) == 0;
	const struct gt_cuda_replay_array *array = gt_cuda_array_at(replay, op->object.address);
	struct gt_replay_device *device;
	struct gt_cuda_view view;

	if (op->tail.size != sizeof(view) ||
	    (!is_surface && strcmp(op->object.kind, GT_CUDA_TEXTURE) != 0))
		return gt_fail(err,
			       "the tape holds a CUDA object of a kind that needs a newer gputape");
	memcpy(&view, op->tail.bytes, sizeof(view));
	if (view.resource.resType == CU_RESOURCE_TYPE_LINEAR ||
	    view.resource.resType == CU_RESOURCE_TYPE_PITCH2D)
		view.resource.res.linear.devPtr =
			gt_relocate(&replay->relocations, op->object.address);
	else
		view.resource.res.array.hArray = array ? array->handle : NULL;
	gt_cuda_view_destroy(replay, op->object.id);
	GT_TRY(gt_replay_use_device(&replay->streams, op->object.device, &device, err));
	GT_TRY(obtain_handle(&view, is_surface, err));
	return gt_map_set(&replay->views, op->object.id, is_surface, view.handle)
		       ? 0
		       : gt_fail_memory(err);
}

void gt_cuda_view_destroy(struct gt_cuda_replay *replay, uint64_t id)
{
	for (int is_surface = 0; is_surface < 2; is_surface++) {
		const uint64_t *handle = gt_map_find(&replay->views, id, is_surface);

		if (handle)
			destroy_view(is_surface, *handle);
		gt_map_remove(&replay->views, id, is_surface);
	}
}
