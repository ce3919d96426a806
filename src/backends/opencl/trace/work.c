/* What each enqueue does, as a kernel, a copy or a fill. */
#include "backends/opencl/trace/trace.h"

#include "runtime/process.h"

#include <stdlib.h>

static uint32_t name_of(cl_kernel kernel)
{
	char usual[GT_CL_NAME_LIMIT], *longer;
	uint32_t name = 0;
	size_t size;

	if (GT_CL_ASK(clGetKernelInfo, kernel, CL_KERNEL_FUNCTION_NAME, &usual))
		return gt_process_string(usual);
	if (GT_CL(clGetKernelInfo, kernel, CL_KERNEL_FUNCTION_NAME, 0, NULL, &size) ||
	    !(longer = malloc(size)))
		return 0;
	if (!GT_CL(clGetKernelInfo, kernel, CL_KERNEL_FUNCTION_NAME, size, longer, NULL))
		name = gt_process_string(longer);
	free(longer);
	return name;
}

/* Where the driver chooses the work-group size, the block is 0 and the grid counts work-items. */
static struct gt_gpu_work kernel_work(const struct gt_call *call)
{
	struct clEnqueueNDRangeKernel_args *args = GT_ARGS(clEnqueueNDRangeKernel, call);
	const size_t *global = args->global_work_size, *local = args->local_work_size;
	struct gt_gpu_work work = {GT_EVENT_KERNEL, .name = name_of(args->kernel)};

	for (cl_uint axis = 0; global && args->work_dim <= 3 && axis < 3; axis++) {
		size_t items = axis < args->work_dim ? global[axis] : 1;
		size_t group = !local ? 0 : axis < args->work_dim ? local[axis] : 1;

		work.block[axis] = group;
		work.grid[axis] = GT_MIN(group ? (items + group - 1) / group : items, UINT32_MAX);
	}
	return work;
}

void gt_cl_trace_kernel(struct gt_call *call)
{
	if (call->switched_off)
		gt_call_proceed(call);
	else
		gt_cl_proceed_timed(call, kernel_work(call));
}

bool gt_cl_launch_shape(const struct gt_call *call, struct gt_launch_shape *shape)
{
	if (call->function != &gt_opencl_functions[GT_INDEX_clEnqueueNDRangeKernel])
		return false;
	struct gt_gpu_work work = kernel_work(call);

	shape->kernel = gt_tape_writer_text(gt_process_tape(), work.name);
	shape->stream = call->args[0];
	memcpy(shape->grid, work.grid, sizeof(work.grid));
	memcpy(shape->block, work.block, sizeof(work.block));
	return true;
}

static void single_item(struct gt_call *call, uint32_t name)
{
	gt_cl_proceed_timed(call, (struct gt_gpu_work){GT_EVENT_KERNEL, .name = name,
						       .grid = {1, 1, 1}, .block = {1, 1, 1}});
}

void gt_cl_trace_task(struct gt_call *call)
{
	single_item(call, name_of(GT_ARGS(clEnqueueTask, call)->kernel));
}

void gt_cl_trace_native_kernel(struct gt_call *call)
{
	single_item(call, gt_process_string("native kernel"));
}

static uint64_t volume(const size_t *region)
{
	return region ? region[0] * region[1] * region[2] : 0;
}

static uint64_t image_bytes(cl_mem image, const size_t *region)
{
	size_t pixel;

	return GT_CL_ASK(clGetImageInfo, image, CL_IMAGE_ELEMENT_SIZE, &pixel)
		       ? pixel * volume(region)
		       : 0;
}

#define SIZE(function)                                                                             \
	case GT_INDEX_##function:                                                                  \
		return GT_ARGS(function, call)->size
#define BOX(function)                                                                              \
	case GT_INDEX_##function:                                                                  \
		return volume(GT_ARGS(function, call)->region)
#define PIXELS(function, image)                                                                    \
	case GT_INDEX_##function:                                                                  \
		return image_bytes(GT_ARGS(function, call)->image, GT_ARGS(function, call)->region)

static uint64_t bytes_of(const struct gt_call *call)
{
	switch (call->function - gt_opencl_functions) {
		SIZE(clEnqueueReadBuffer);
		SIZE(clEnqueueWriteBuffer);
		SIZE(clEnqueueCopyBuffer);
		SIZE(clEnqueueFillBuffer);
		SIZE(clEnqueueMapBuffer);
		SIZE(clEnqueueSVMMemcpy);
		SIZE(clEnqueueSVMMemFill);
		SIZE(clEnqueueSVMMap);
		BOX(clEnqueueReadBufferRect);
		BOX(clEnqueueWriteBufferRect);
		BOX(clEnqueueCopyBufferRect);
		PIXELS(clEnqueueReadImage, image);
		PIXELS(clEnqueueWriteImage, image);
		PIXELS(clEnqueueFillImage, image);
		PIXELS(clEnqueueMapImage, image);
		PIXELS(clEnqueueCopyImage, src_image);
		PIXELS(clEnqueueCopyImageToBuffer, src_image);
		PIXELS(clEnqueueCopyBufferToImage, dst_image);
	default:
		return 0;
	}
}

static bool copy(struct gt_call *call, uint64_t bytes, enum gt_direction direction)
{
	return gt_cl_proceed_timed(
		call, (struct gt_gpu_work){GT_EVENT_COPY, .bytes = bytes, .direction = direction});
}

void gt_cl_trace_read(struct gt_call *call)
{
	copy(call, bytes_of(call), GT_DIRECTION_DEVICE_TO_HOST);
}

void gt_cl_trace_write(struct gt_call *call)
{
	copy(call, bytes_of(call), GT_DIRECTION_HOST_TO_DEVICE);
}

void gt_cl_trace_copy(struct gt_call *call)
{
	copy(call, bytes_of(call), GT_DIRECTION_DEVICE_TO_DEVICE);
}

void gt_cl_trace_fill(struct gt_call *call)
{
	gt_cl_proceed_timed(call, (struct gt_gpu_work){GT_EVENT_MEMSET, .bytes = bytes_of(call)});
}

void gt_cl_trace_svm_copy(struct gt_call *call)
{
	static const enum gt_direction from_and_to[2][2] = {
		{GT_DIRECTION_HOST_TO_HOST, GT_DIRECTION_HOST_TO_DEVICE},
		{GT_DIRECTION_DEVICE_TO_HOST, GT_DIRECTION_DEVICE_TO_DEVICE},
	};
	struct clEnqueueSVMMemcpy_args *args = GT_ARGS(clEnqueueSVMMemcpy, call);

	copy(call, args->size,
	     from_and_to[gt_cl_is_svm(args->src_ptr)][gt_cl_is_svm(args->dst_ptr)]);
}

/* A map is a copy to the host unless it discards the content. `pointer` is read afterwards. */
static void map(struct gt_call *call, cl_mem memory, cl_map_flags flags, const uint64_t *pointer)
{
	uint64_t bytes = bytes_of(call);
	bool mapped = flags & CL_MAP_WRITE_INVALIDATE_REGION
			      ? gt_call_proceed(call)
			      : copy(call, bytes, GT_DIRECTION_DEVICE_TO_HOST);

	if (mapped && flags != CL_MAP_READ)
		gt_cl_mapping_add(memory, (void *)*pointer, bytes);
}

/* Buffers and images begin with the same arguments. */
void gt_cl_trace_map(struct gt_call *call)
{
	struct clEnqueueMapBuffer_args *args = GT_ARGS(clEnqueueMapBuffer, call);

	map(call, args->buffer, args->map_flags, &call->result);
}

void gt_cl_trace_svm_map(struct gt_call *call)
{
	struct clEnqueueSVMMap_args *args = GT_ARGS(clEnqueueSVMMap, call);

	map(call, NULL, args->flags, &(uint64_t){(uint64_t)args->svm_ptr});
}

static void unmap(struct gt_call *call, cl_mem memory, const void *pointer)
{
	uint64_t bytes = gt_cl_mapping_take(memory, pointer);

	if (bytes)
		copy(call, bytes, GT_DIRECTION_HOST_TO_DEVICE);
	else
		gt_call_proceed(call);
}

void gt_cl_trace_unmap(struct gt_call *call)
{
	struct clEnqueueUnmapMemObject_args *args = GT_ARGS(clEnqueueUnmapMemObject, call);

	unmap(call, args->memobj, args->mapped_ptr);
}

void gt_cl_trace_svm_unmap(struct gt_call *call)
{
	unmap(call, NULL, GT_ARGS(clEnqueueSVMUnmap, call)->svm_ptr);
}

void gt_cl_trace_migrate(struct gt_call *call)
{
	struct clEnqueueMigrateMemObjects_args *args = GT_ARGS(clEnqueueMigrateMemObjects, call);
	uint64_t bytes = 0;
	size_t size;

	if (args->flags & CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED) {
		gt_call_proceed(call);
		return;
	}
	for (cl_uint i = 0; args->mem_objects && i < args->num_mem_objects; i++)
		if (GT_CL_ASK(clGetMemObjectInfo, args->mem_objects[i], CL_MEM_SIZE, &size))
			bytes += size;
	/* Only the driver knows where the memory was. */
	copy(call, bytes,
	     args->flags & CL_MIGRATE_MEM_OBJECT_HOST ? GT_DIRECTION_DEVICE_TO_HOST
						      : GT_DIRECTION_UNKNOWN);
}
