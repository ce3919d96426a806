/* Every read, write, copy and fill, as boxes of bytes. A command is recorded before the driver has
 * judged its arguments, so a box that does not fit is nowhere and is never read. */
#include "backends/opencl/record/command.h"
#include "backends/opencl/record/hooks.h"
#include "runtime/process.h"

#define LARGEST_PATTERN 128
#define COLOUR_SIZE 16

static const struct gt_cl_side nowhere;

static struct gt_place place_of(uint64_t address, size_t row_pitch, size_t slice_pitch,
				struct gt_extent extent)
{
	row_pitch = row_pitch ? row_pitch : extent.width;
	return (struct gt_place){address, row_pitch,
				 slice_pitch ? slice_pitch : row_pitch * extent.height};
}

static bool fits(struct gt_place place, struct gt_extent extent, uint64_t room)
{
	unsigned __int128 end = (unsigned __int128)place.address + extent.width +
				(unsigned __int128)(extent.height - 1) * place.row_pitch +
				(unsigned __int128)(extent.depth - 1) * place.slice_pitch;

	return extent.height && extent.depth && extent.height <= room && extent.depth <= room &&
	       place.row_pitch >= extent.width && end <= room;
}

static struct gt_place moved(struct gt_place place, uint64_t x, const size_t *origin)
{
	place.address += x + origin[1] * place.row_pitch + origin[2] * place.slice_pitch;
	return place;
}

/* `place` counts from the start of the memory. */
static struct gt_cl_side side_in(const struct gt_cl_memory *memory, struct gt_place place,
				 struct gt_extent extent)
{
	if (!memory || !fits(place, extent, memory->range.size))
		return nowhere;
	place.address += memory->watched ? (uint64_t)memory->watched : memory->range.address;
	return (struct gt_cl_side){memory->watched ? GT_CL_HOST : GT_CL_DEVICE, place};
}

struct gt_cl_side gt_cl_host_side(const void *pointer, size_t row_pitch, size_t slice_pitch,
				  struct gt_extent extent)
{
	struct gt_place place = place_of((uint64_t)pointer, row_pitch, slice_pitch, extent);

	return pointer && fits(place, extent, GT_ADDRESS_INVENTED)
		       ? (struct gt_cl_side){GT_CL_HOST, place}
		       : nowhere;
}

static struct gt_cl_side box_side(cl_mem buffer, struct gt_place place, struct gt_extent extent)
{
	gt_record_lock();
	const struct gt_cl_memory *memory = gt_cl_object_find(GT_CL_MEMORY, buffer);
	struct gt_cl_side side =
		memory && !memory->image.pixel_size ? side_in(memory, place, extent) : nowhere;

	gt_record_unlock();
	return side;
}

struct gt_cl_side gt_cl_buffer_side(cl_mem buffer, size_t offset, size_t size)
{
	return box_side(buffer, (struct gt_place){offset, size, size}, gt_cl_line(size));
}

static struct gt_cl_side rect_side(cl_mem buffer, const size_t *origin, size_t row_pitch,
				   size_t slice_pitch, struct gt_extent extent)
{
	struct gt_place place = place_of(0, row_pitch, slice_pitch, extent);

	return origin ? box_side(buffer, moved(place, origin[0], origin), extent) : nowhere;
}

static struct gt_cl_side host_rect_side(const void *pointer, const size_t *origin, size_t row_pitch,
					size_t slice_pitch, struct gt_extent extent)
{
	struct gt_cl_side side = gt_cl_host_side(pointer, row_pitch, slice_pitch, extent);

	/* OpenCL refuses slices that are not whole rows, and then reads none. */
	if (!origin || (extent.depth > 1 && side.place.row_pitch &&
			side.place.slice_pitch % side.place.row_pitch))
		return nowhere;
	side.place = moved(side.place, origin[0], origin);
	return side;
}

/* Zeroed when the handle is unknown. */
static struct gt_cl_memory copy_of(cl_mem handle)
{
	gt_record_lock();
	const struct gt_cl_memory *memory = gt_cl_object_find(GT_CL_MEMORY, handle);
	struct gt_cl_memory copy = memory ? *memory : (struct gt_cl_memory){0};

	gt_record_unlock();
	return copy;
}

static struct gt_extent extent_of(const size_t *region)
{
	return region ? (struct gt_extent){region[0], region[1], region[2]} : (struct gt_extent){0};
}

struct gt_cl_side gt_cl_image_side(cl_mem handle, const size_t *origin, const size_t *region,
				   struct gt_extent *extent)
{
	struct gt_cl_memory memory = copy_of(handle);
	const struct gt_cl_image *image = &memory.image;
	struct gt_extent whole = {image->width * image->pixel_size, image->rows, image->slices};

	*extent = extent_of(region);
	extent->width *= image->pixel_size;
	if (!origin || !region || !image->pixel_size || origin[0] + region[0] > image->width ||
	    origin[1] + region[1] > image->rows)
		return nowhere;
	return side_in(&memory,
		       moved(place_of(0, image->row_pitch, 0, whole), origin[0] * image->pixel_size,
			     origin),
		       *extent);
}

struct gt_cl_side gt_cl_image_host_side(cl_mem image, const void *pointer, size_t row_pitch,
					size_t slice_pitch, struct gt_extent extent)
{
	if (copy_of(image).image.type == CL_MEM_OBJECT_IMAGE1D_ARRAY)
		return gt_cl_host_side(pointer, slice_pitch ? slice_pitch : row_pitch, 0, extent);
	return gt_cl_host_side(pointer, row_pitch, slice_pitch, extent);
}

struct gt_cl_side gt_cl_pointer_side(const void *pointer, size_t size)
{
	gt_record_lock();
	const struct gt_cl_memory *memory = gt_cl_memory_at((uint64_t)pointer);
	struct gt_cl_side side =
		memory ? side_in(memory,
				 (struct gt_place){(uint64_t)pointer - memory->range.address, size,
						   size},
				 gt_cl_line(size))
		       : gt_cl_host_side(pointer, 0, 0, gt_cl_line(size));

	gt_record_unlock();
	return side;
}

static void transfer(struct gt_call *call, struct gt_cl_side to, struct gt_cl_side from,
		     struct gt_extent extent, cl_bool *blocking)
{
	gt_cl_submit(call, &(struct gt_cl_command){GT_CL_TRANSFER, to, from, extent,
						   .blocking = blocking});
}

/* A write has the arguments of the matching read. */
static void exchange(struct gt_call *call, bool reads, struct gt_cl_side device,
		     struct gt_cl_side host, struct gt_extent extent)
{
	transfer(call, reads ? host : device, reads ? device : host, extent,
		 &GT_ARGS(clEnqueueReadBuffer, call)->blocking_read);
}

void gt_cl_record_read_or_write(struct gt_call *call)
{
	struct clEnqueueReadBuffer_args *args = GT_ARGS(clEnqueueReadBuffer, call);
	struct gt_extent extent = gt_cl_line(args->size);

	exchange(call, GT_CL_IS(call, clEnqueueReadBuffer),
		 gt_cl_buffer_side(args->buffer, args->offset, args->size),
		 gt_cl_host_side(args->ptr, 0, 0, extent), extent);
}

void gt_cl_record_read_or_write_rect(struct gt_call *call)
{
	struct clEnqueueReadBufferRect_args *args = GT_ARGS(clEnqueueReadBufferRect, call);
	struct gt_extent extent = extent_of(args->region);

	exchange(call, GT_CL_IS(call, clEnqueueReadBufferRect),
		 rect_side(args->buffer, args->buffer_origin, args->buffer_row_pitch,
			   args->buffer_slice_pitch, extent),
		 host_rect_side(args->ptr, args->host_origin, args->host_row_pitch,
				args->host_slice_pitch, extent),
		 extent);
}

void gt_cl_record_read_or_write_image(struct gt_call *call)
{
	struct clEnqueueReadImage_args *args = GT_ARGS(clEnqueueReadImage, call);
	struct gt_extent extent;
	struct gt_cl_side image =
		gt_cl_image_side(args->image, args->origin, args->region, &extent);

	exchange(call, GT_CL_IS(call, clEnqueueReadImage), image,
		 gt_cl_image_host_side(args->image, args->ptr, args->row_pitch, args->slice_pitch,
				       extent),
		 extent);
}

void gt_cl_record_copy(struct gt_call *call)
{
	struct clEnqueueCopyBuffer_args *args = GT_ARGS(clEnqueueCopyBuffer, call);

	transfer(call, gt_cl_buffer_side(args->dst_buffer, args->dst_offset, args->size),
		 gt_cl_buffer_side(args->src_buffer, args->src_offset, args->size),
		 gt_cl_line(args->size), NULL);
}

void gt_cl_record_copy_rect(struct gt_call *call)
{
	struct clEnqueueCopyBufferRect_args *args = GT_ARGS(clEnqueueCopyBufferRect, call);
	struct gt_extent extent = extent_of(args->region);

	transfer(call,
		 rect_side(args->dst_buffer, args->dst_origin, args->dst_row_pitch,
			   args->dst_slice_pitch, extent),
		 rect_side(args->src_buffer, args->src_origin, args->src_row_pitch,
			   args->src_slice_pitch, extent),
		 extent, NULL);
}

void gt_cl_record_copy_image(struct gt_call *call)
{
	struct clEnqueueCopyImage_args *args = GT_ARGS(clEnqueueCopyImage, call);
	struct gt_extent extent;
	struct gt_cl_side to =
		gt_cl_image_side(args->dst_image, args->dst_origin, args->region, &extent);
	struct gt_cl_side from =
		gt_cl_image_side(args->src_image, args->src_origin, args->region, &extent);

	transfer(call, to, from, extent, NULL);
}

void gt_cl_record_copy_to_image(struct gt_call *call)
{
	struct clEnqueueCopyBufferToImage_args *args = GT_ARGS(clEnqueueCopyBufferToImage, call);
	struct gt_extent extent;
	struct gt_cl_side to =
		gt_cl_image_side(args->dst_image, args->dst_origin, args->region, &extent);

	transfer(call, to,
		 box_side(args->src_buffer, place_of(args->src_offset, 0, 0, extent), extent),
		 extent, NULL);
}

void gt_cl_record_copy_from_image(struct gt_call *call)
{
	struct clEnqueueCopyImageToBuffer_args *args = GT_ARGS(clEnqueueCopyImageToBuffer, call);
	struct gt_extent extent;
	struct gt_cl_side from =
		gt_cl_image_side(args->src_image, args->src_origin, args->region, &extent);

	transfer(call, box_side(args->dst_buffer, place_of(args->dst_offset, 0, 0, extent), extent),
		 from, extent, NULL);
}

void gt_cl_record_svm_copy(struct gt_call *call)
{
	struct clEnqueueSVMMemcpy_args *args = GT_ARGS(clEnqueueSVMMemcpy, call);

	transfer(call, gt_cl_pointer_side(args->dst_ptr, args->size),
		 gt_cl_pointer_side(args->src_ptr, args->size), gt_cl_line(args->size),
		 &args->blocking_copy);
}

static void fill(struct gt_call *call, struct gt_cl_side to, struct gt_extent extent,
		 const void *pattern, size_t size)
{
	bool is_pattern = pattern && size && size <= LARGEST_PATTERN;

	gt_cl_submit(call, &(struct gt_cl_command){GT_CL_FILL, is_pattern ? to : nowhere,
						   .extent = extent, .tail = {pattern, size}});
}

void gt_cl_record_fill(struct gt_call *call)
{
	struct clEnqueueFillBuffer_args *args = GT_ARGS(clEnqueueFillBuffer, call);

	fill(call, gt_cl_buffer_side(args->buffer, args->offset, args->size),
	     gt_cl_line(args->size), args->pattern, args->pattern_size);
}

void gt_cl_record_svm_fill(struct gt_call *call)
{
	struct clEnqueueSVMMemFill_args *args = GT_ARGS(clEnqueueSVMMemFill, call);

	fill(call, gt_cl_pointer_side(args->svm_ptr, args->size), gt_cl_line(args->size),
	     args->pattern, args->pattern_size);
}

/* Has the driver convert a colour, since its rounding is its own. */
static bool make_pixel(const struct gt_cl_memory *view, const void *colour, char *pixel)
{
	const size_t origin[3] = {0}, one[3] = {1, 1, 1};
	cl_command_queue queue = gt_cl_own_queue(view->context);
	cl_mem image =
		GT_CL(clCreateImage, view->context, CL_MEM_READ_WRITE,
		      &(cl_image_format){view->image.channel_order, view->image.channel_type},
		      &(cl_image_desc){.image_type = CL_MEM_OBJECT_IMAGE1D, .image_width = 1}, NULL,
		      NULL);
	bool made = queue && image &&
		    !GT_CL(clEnqueueFillImage, queue, image, colour, origin, one, 0, NULL, NULL) &&
		    !GT_CL(clEnqueueReadImage, queue, image, CL_TRUE, origin, one, 0, 0, pixel, 0,
			   NULL, NULL);

	if (image)
		GT_CL(clReleaseMemObject, image);
	if (queue)
		GT_CL(clReleaseCommandQueue, queue);
	return made;
}

void gt_cl_record_fill_image(struct gt_call *call)
{
	struct clEnqueueFillImage_args *args = GT_ARGS(clEnqueueFillImage, call);
	struct gt_cl_memory memory = copy_of(args->image);
	char pattern[COLOUR_SIZE] = {0};
	size_t size = memory.is_view ? memory.image.pixel_size : COLOUR_SIZE;
	struct gt_extent extent;
	struct gt_cl_side to = gt_cl_image_side(args->image, args->origin, args->region, &extent);

	if (args->fill_color && memory.is_view && !make_pixel(&memory, args->fill_color, pattern)) {
		if (gt_call_proceed(call))
			gt_process_note(GT_NOTE_UNREPLAYABLE,
					"an image made from a buffer is filled where its colour "
					"cannot be converted, as in a callback");
		return;
	}
	if (!args->fill_color)
		to = nowhere;
	else if (!memory.is_view)
		memcpy(pattern, args->fill_color,
		       memory.image.channel_order == CL_DEPTH ? sizeof(float) : COLOUR_SIZE);
	fill(call, to, extent, pattern, size);
}
