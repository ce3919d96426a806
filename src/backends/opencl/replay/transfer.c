/* Turns boxes of bytes into OpenCL's ranges, rectangles and regions of images. */
#include "backends/opencl/replay/state.h"

#include <inttypes.h>
#include <stdlib.h>

/* A box within one memory object. For an image, `origin` and `region` count pixels. */
struct side {
	const struct gt_cl_replay_memory *memory;
	cl_mem object;
	size_t offset;
	size_t origin[3], region[3];
	size_t row_pitch, slice_pitch;
};

static int place_in_image(struct side *side, struct gt_extent extent, struct gt_error *err)
{
	const struct gt_cl_image *image = &side->memory->image;
	size_t pixel = side->offset / image->pixel_size;

	if (side->offset % image->pixel_size || extent.width % image->pixel_size)
		return gt_fail(err, "it takes only part of a pixel");
	side->origin[0] = pixel % image->width;
	side->origin[1] = pixel / image->width % image->rows;
	side->origin[2] = pixel / image->width / image->rows;
	side->region[0] /= image->pixel_size;
	return 0;
}

static int locate(const struct gt_cl_replay *replay, struct gt_box box, struct side *side,
		  struct gt_error *err)
{
	const struct gt_allocation *allocation = gt_memory_find(&replay->memory, box.place.address);

	if (!allocation || gt_box_span(box) > gt_allocation_end(allocation) - box.place.address)
		return gt_fail(err, "the bytes at %#" PRIx64 " are not in one buffer",
			       box.place.address);
	*side = (struct side){.memory = allocation->user,
			      .offset = box.place.address - allocation->address,
			      .region = {box.extent.width, box.extent.height, box.extent.depth}};
	side->object = side->memory->object;
	if (side->memory->is_image)
		return place_in_image(side, box.extent, err);
	/* A pitch that means nothing is left for the driver to compute. */
	side->origin[0] = side->offset;
	side->row_pitch = box.extent.height > 1 ? box.place.row_pitch : 0;
	side->slice_pitch = box.extent.depth > 1 ? box.place.slice_pitch : 0;
	return 0;
}

/* OpenCL wants a slice pitch that is a multiple of the row pitch, so slices of one row each become
 * the rows of one slice. */
static struct gt_box without_thin_slices(const struct gt_cl_replay *replay, struct gt_box box)
{
	const struct gt_allocation *allocation = gt_memory_find(&replay->memory, box.place.address);

	if (box.extent.height > 1 || gt_allocation_kind(allocation) == GT_MEMORY_IMAGE)
		return box;
	return (struct gt_box){{box.place.address, box.place.slice_pitch, 0},
			       {box.extent.width, box.extent.depth, 1}};
}

/* Exactly one of `from` and `to` is set. */
static int move_box(struct gt_cl_replay *replay, uint64_t stream, struct gt_box box,
		    const char *from, char *to, struct gt_error *err)
{
	static const size_t start[3];
	struct side it;
	cl_int result;

	GT_TRY(locate(replay, without_thin_slices(replay, box), &it, err));
	cl_command_queue queue = gt_cl_queue_for(replay, stream, it.memory->device);

	if (it.memory->is_image && from)
		result = gt_cl.EnqueueWriteImage(queue, it.object, CL_TRUE, it.origin, it.region, 0,
						 0, from, 0, NULL, NULL);
	else if (it.memory->is_image)
		result = gt_cl.EnqueueReadImage(queue, it.object, CL_TRUE, it.origin, it.region, 0,
						0, to, 0, NULL, NULL);
	else if (gt_extent_is_plain(box.extent) && from)
		result = gt_cl.EnqueueWriteBuffer(queue, it.object, CL_TRUE, it.offset,
						  it.region[0], from, 0, NULL, NULL);
	else if (gt_extent_is_plain(box.extent))
		result = gt_cl.EnqueueReadBuffer(queue, it.object, CL_TRUE, it.offset, it.region[0],
						 to, 0, NULL, NULL);
	else if (from)
		result = gt_cl.EnqueueWriteBufferRect(queue, it.object, CL_TRUE, it.origin, start,
						      it.region, it.row_pitch, it.slice_pitch, 0, 0,
						      from, 0, NULL, NULL);
	else
		result = gt_cl.EnqueueReadBufferRect(queue, it.object, CL_TRUE, it.origin, start,
						     it.region, it.row_pitch, it.slice_pitch, 0, 0,
						     to, 0, NULL, NULL);
	return gt_cl_check_enqueue(queue, result, from ? "write to the device" : "read back", err);
}

static int move(struct gt_cl_replay *replay, uint64_t stream, struct gt_box box, const char *from,
		char *to, struct gt_error *err)
{
	const struct gt_allocation *allocation = gt_memory_find(&replay->memory, box.place.address);
	const struct gt_cl_replay_memory *memory = allocation->user;

	if (!memory->is_image || !gt_extent_is_plain(box.extent))
		return move_box(replay, stream, box, from, to, err);
	/* A plain range may cross an image's rows. */
	uint64_t row = memory->image.width * memory->image.pixel_size;
	struct gt_box whole = {{allocation->address, row, row * memory->image.rows},
			       {row, memory->image.rows, memory->image.slices}};
	uint64_t offset = box.place.address - allocation->address;

	if (box.extent.width > allocation->size - offset)
		return gt_fail(err, "it runs past the end of an image");
	for (uint64_t done = 0; done < box.extent.width;) {
		struct gt_box part = gt_box_part(whole, offset + done, box.extent.width - done);

		GT_TRY(move_box(replay, stream, part, from ? from + done : NULL,
				to ? to + done : NULL, err));
		done += gt_extent_size(part.extent);
	}
	return 0;
}

int gt_cl_write(void *state, uint64_t stream, struct gt_place to, struct gt_extent extent,
		const void *bytes, struct gt_error *err)
{
	const struct gt_cl_replay *replay = state;
	size_t size = gt_extent_size(extent);

	if (!replay->relocated.count)
		return move(state, stream, (struct gt_box){to, extent}, bytes, NULL, err);
	void *copy = malloc(size);

	if (!copy)
		return gt_fail_memory(err);
	gt_cl_translate_words(replay, to.address, memcpy(copy, bytes, size), size,
			      gt_cl_actual_address);
	int status = move(state, stream, (struct gt_box){to, extent}, copy, NULL, err);

	free(copy);
	return status;
}

int gt_cl_read(void *state, uint64_t stream, struct gt_place from, struct gt_extent extent,
	       void *bytes, struct gt_error *err)
{
	GT_TRY(move(state, stream, (struct gt_box){from, extent}, NULL, bytes, err));
	gt_cl_translate_words(state, from.address, bytes, gt_extent_size(extent),
			      gt_cl_recorded_address);
	return 0;
}

static int end_enqueue(cl_command_queue queue, uint64_t stream, cl_int result, const char *what,
		       struct gt_error *err)
{
	GT_TRY(gt_cl_check_enqueue(queue, result, what, err));
	return stream == GT_STREAM_HOST ? gt_cl_finish(queue, err) : 0;
}

/* Two sub-buffers may have different pitches, and the one buffer that stands for both may not. */
static cl_int copy_rows(cl_command_queue queue, const struct side *from, const struct side *to)
{
	cl_int result = CL_SUCCESS;

	for (size_t z = 0; result == CL_SUCCESS && z < to->region[2]; z++)
		for (size_t y = 0; result == CL_SUCCESS && y < to->region[1]; y++)
			result = gt_cl.EnqueueCopyBuffer(
				queue, from->object, to->object,
				from->offset + y * from->row_pitch + z * from->slice_pitch,
				to->offset + y * to->row_pitch + z * to->slice_pitch, to->region[0],
				0, NULL, NULL);
	return result;
}

int gt_cl_copy(struct gt_cl_replay *replay, const struct gt_op *op, struct gt_error *err)
{
	struct gt_box source = {op->copy.from, op->copy.extent},
		      target = {op->copy.to, op->copy.extent};
	struct side from, to;
	cl_int result;

	GT_TRY(locate(replay, without_thin_slices(replay, source), &from, err));
	GT_TRY(locate(replay, without_thin_slices(replay, target), &to, err));
	cl_command_queue queue = gt_cl_queue_for(replay, op->copy.stream, to.memory->device);

	if (from.memory->is_image && to.memory->is_image)
		result = gt_cl.EnqueueCopyImage(queue, from.object, to.object, from.origin,
						to.origin, to.region, 0, NULL, NULL);
	else if (from.memory->is_image)
		result = gt_cl.EnqueueCopyImageToBuffer(queue, from.object, to.object, from.origin,
							from.region, to.offset, 0, NULL, NULL);
	else if (to.memory->is_image)
		result = gt_cl.EnqueueCopyBufferToImage(queue, from.object, to.object, from.offset,
							to.origin, to.region, 0, NULL, NULL);
	else if (gt_extent_is_plain(op->copy.extent))
		result = gt_cl.EnqueueCopyBuffer(queue, from.object, to.object, from.offset,
						 to.offset, to.region[0], 0, NULL, NULL);
	else if (from.object == to.object &&
		 (from.row_pitch != to.row_pitch || from.slice_pitch != to.slice_pitch))
		result = copy_rows(queue, &from, &to);
	else
		result = gt_cl.EnqueueCopyBufferRect(queue, from.object, to.object, from.origin,
						     to.origin, to.region, from.row_pitch,
						     from.slice_pitch, to.row_pitch, to.slice_pitch,
						     0, NULL, NULL);
	return end_enqueue(queue, op->copy.stream, result, "copy", err);
}

int gt_cl_fill(struct gt_cl_replay *replay, const struct gt_op *op, struct gt_error *err)
{
	struct gt_box box = {op->fill.to, op->fill.extent};
	cl_int result = CL_SUCCESS;
	cl_uint4 colour = {{0}};
	struct side it;

	GT_TRY(locate(replay, box, &it, err));
	cl_command_queue queue = gt_cl_queue_for(replay, op->fill.stream, it.memory->device);

	if (it.memory->is_image) {
		memcpy(&colour, op->tail.bytes, GT_MIN(op->tail.size, sizeof(colour)));
		result = gt_cl.EnqueueFillImage(queue, it.object, &colour, it.origin, it.region, 0,
						NULL, NULL);
		return end_enqueue(queue, op->fill.stream, result, "fill the image", err);
	}
	for (uint64_t done = 0; result == CL_SUCCESS && done < gt_extent_size(box.extent);
	     done += box.extent.width) {
		uint64_t row = gt_box_part(box, done, box.extent.width).place.address;

		result = gt_cl.EnqueueFillBuffer(queue, it.object, op->tail.bytes, op->tail.size,
						 it.offset + (row - box.place.address),
						 box.extent.width, 0, NULL, NULL);
	}
	return end_enqueue(queue, op->fill.stream, result, "fill the buffer", err);
}
