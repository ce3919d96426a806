#include "backends/cuda/replay/state.h"

/* Uploads up to this size may be tables of pointers, some of them to globals. */
#define RELOCATED_UPLOAD_LIMIT (64u << 10)

struct end {
	CUmemorytype type;
	void *host;
	CUdeviceptr device;
	CUarray array;
	size_t x, y, z, pitch, height;
};

static struct end device_end(struct gt_cuda_replay *replay, struct gt_place place,
			     struct gt_extent extent)
{
	const struct gt_cuda_replay_array *array = gt_cuda_array_at(replay, place.address);

	if (array) {
		uint64_t offset = place.address - array->address;
		uint64_t row = gt_cuda_row_size(&array->shape),
			 slice = gt_cuda_slice_size(&array->shape);

		return (struct end){CU_MEMORYTYPE_ARRAY, .array = array->handle, .x = offset % row,
				    .y = offset % slice / row, .z = offset / slice};
	}
	uint64_t pitch = extent.height * extent.depth > 1 ? GT_MAX(place.row_pitch, extent.width)
							  : extent.width;

	return (struct end){
		CU_MEMORYTYPE_DEVICE, .device = gt_relocate(&replay->relocations, place.address),
		.pitch = pitch,
		.height = extent.depth > 1 && pitch ? place.slice_pitch / pitch : extent.height};
}

static struct end host_end(const void *bytes, struct gt_extent extent)
{
	return (struct end){CU_MEMORYTYPE_HOST, .host = (void *)bytes, .pitch = extent.width,
			    .height = extent.height};
}

#define END(side, end)                                                                             \
	.side##MemoryType = (end).type, .side##Host = (end).host, .side##Device = (end).device,    \
	.side##Array = (end).array, .side##XInBytes = (end).x, .side##Y = (end).y,                 \
	.side##Z = (end).z, .side##Pitch = (end).pitch, .side##Height = (end).height

static CUDA_MEMCPY3D join(struct end to, struct end from, struct gt_extent extent)
{
	return (CUDA_MEMCPY3D){END(src, from), END(dst, to), .WidthInBytes = extent.width,
			       .Height = extent.height, .Depth = extent.depth};
}

static int queue_copy(const CUDA_MEMCPY3D *copy, CUstream stream, struct gt_error *err)
{
	if (copy->Height * copy->Depth > 1 || copy->srcArray || copy->dstArray)
		return GT_CU(cuMemcpy3DAsync_v2, copy, stream);
	if (copy->srcHost)
		return GT_CU(cuMemcpyHtoDAsync_v2, copy->dstDevice, copy->srcHost,
			     copy->WidthInBytes, stream);
	if (copy->dstHost)
		return GT_CU(cuMemcpyDtoHAsync_v2, copy->dstHost, copy->srcDevice,
			     copy->WidthInBytes, stream);
	return GT_CU(cuMemcpyDtoDAsync_v2, copy->dstDevice, copy->srcDevice, copy->WidthInBytes,
		     stream);
}

CUDA_MEMCPY3D gt_cuda_copy_of(struct gt_cuda_replay *replay, const struct gt_op *op)
{
	return join(device_end(replay, op->copy.to, op->copy.extent),
		    device_end(replay, op->copy.from, op->copy.extent), op->copy.extent);
}

static int finish_for_host(uint64_t id, CUstream stream, struct gt_error *err)
{
	return id == GT_STREAM_HOST ? GT_CU(cuStreamSynchronize, stream) : 0;
}

int gt_cuda_copy(struct gt_cuda_replay *replay, const struct gt_op *op, struct gt_error *err)
{
	CUDA_MEMCPY3D copy = gt_cuda_copy_of(replay, op);
	struct gt_replay_stream stream;

	GT_TRY(gt_replay_use_stream(&replay->streams, op->copy.stream, op->copy.to.address, &stream,
				    err));
	GT_TRY(queue_copy(&copy, stream.handle, err));
	return finish_for_host(op->copy.stream, stream.handle, err);
}

/* The start of a plain range in an array that is one box there: part of a row, rows, or slices. */
static struct gt_extent first_box(const struct gt_cuda_replay_array *array, uint64_t address,
				  uint64_t size)
{
	uint64_t offset = address - array->address;
	uint64_t row = gt_cuda_row_size(&array->shape), slice = gt_cuda_slice_size(&array->shape);

	if (offset % row || size < row)
		return (struct gt_extent){GT_MIN(size, row - offset % row), 1, 1};
	if (offset % slice || size < slice)
		return (struct gt_extent){row, GT_MIN(size, slice - offset % slice) / row, 1};
	return (struct gt_extent){row, slice / row, size / slice};
}

static int transfer(struct gt_cuda_replay *replay, CUstream stream, struct gt_place place,
		    struct gt_extent extent, const char *bytes, bool to_device,
		    struct gt_error *err)
{
	const struct gt_cuda_replay_array *array = gt_cuda_array_at(replay, place.address);
	bool may_cross_rows = array && extent.height * extent.depth == 1;

	for (uint64_t left = gt_extent_size(extent); left;) {
		struct gt_extent box =
			may_cross_rows ? first_box(array, place.address, left) : extent;
		struct end device = device_end(replay, place, box), host = host_end(bytes, box);
		CUDA_MEMCPY3D copy = to_device ? join(device, host, box) : join(host, device, box);
		uint64_t size = gt_extent_size(box);

		GT_TRY(queue_copy(&copy, stream, err));
		place.address += size;
		bytes += size;
		left -= size;
	}
	return 0;
}

/* The driver has taken pageable bytes by the time that it returns. */
int gt_cuda_write(void *state, uint64_t id, struct gt_place to, struct gt_extent extent,
		  const void *bytes, struct gt_error *err)
{
	struct gt_cuda_replay *replay = state;
	uint64_t size = gt_extent_size(extent);
	char relocated[RELOCATED_UPLOAD_LIMIT];
	struct gt_replay_stream stream;

	if (replay->relocations.variables->count && size <= sizeof(relocated)) {
		bytes = memcpy(relocated, bytes, size);
		gt_relocate_words(&replay->relocations, GT_TO_REPLAY, 0, relocated, size);
	}
	GT_TRY(gt_replay_use_stream(&replay->streams, id, to.address, &stream, err));
	GT_TRY(transfer(replay, stream.handle, to, extent, bytes, true, err));
	return finish_for_host(id, stream.handle, err);
}

int gt_cuda_read(void *state, uint64_t id, struct gt_place from, struct gt_extent extent,
		 void *bytes, struct gt_error *err)
{
	struct gt_replay_stream stream;

	GT_TRY(gt_replay_use_stream(state, id, from.address, &stream, err));
	GT_TRY(transfer(state, stream.handle, from, extent, bytes, false, err));
	return GT_CU(cuStreamSynchronize, stream.handle);
}

int gt_cuda_fill_of(struct gt_cuda_replay *replay, const struct gt_op *op,
		    CUDA_MEMSET_NODE_PARAMS *fill, struct gt_error *err)
{
	size_t size = op->tail.size;

	if ((size != 1 && size != 2 && size != 4) || op->fill.extent.depth != 1)
		return gt_fail(err, "CUDA cannot fill a box with a pattern of %zu bytes", size);
	*fill = (CUDA_MEMSET_NODE_PARAMS){gt_relocate(&replay->relocations, op->fill.to.address),
					  .pitch = op->fill.to.row_pitch, .elementSize = size,
					  .width = op->fill.extent.width / size,
					  .height = op->fill.extent.height};
	memcpy(&fill->value, op->tail.bytes, size);
	return 0;
}

static int queue_fill(const CUDA_MEMSET_NODE_PARAMS *fill, CUstream stream, struct gt_error *err)
{
#define FILL(bits)                                                                                 \
	(fill->height == 1                                                                         \
		 ? GT_CU(cuMemsetD##bits##Async, fill->dst, fill->value, fill->width, stream)      \
		 : GT_CU(cuMemsetD2D##bits##Async, fill->dst, fill->pitch, fill->value,            \
			 fill->width, fill->height, stream))
	return fill->elementSize == 1 ? FILL(8) : fill->elementSize == 2 ? FILL(16) : FILL(32);
#undef FILL
}

int gt_cuda_fill(struct gt_cuda_replay *replay, const struct gt_op *op, struct gt_error *err)
{
	CUDA_MEMSET_NODE_PARAMS fill;
	struct gt_replay_stream stream;

	/* A stream's write of one wide value. */
	if (op->tail.size > 4 && op->tail.size == gt_place_span(op->fill.to, op->fill.extent))
		return gt_cuda_write(replay, op->fill.stream, op->fill.to, op->fill.extent,
				     op->tail.bytes, err);
	GT_TRY(gt_cuda_fill_of(replay, op, &fill, err));
	GT_TRY(gt_replay_use_stream(&replay->streams, op->fill.stream, op->fill.to.address, &stream,
				    err));
	GT_TRY(queue_fill(&fill, stream.handle, err));
	return finish_for_host(op->fill.stream, stream.handle, err);
}
