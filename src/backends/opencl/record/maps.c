/* A map for reading is a read-back, and the unmap of a writable map is an upload. */
#include "backends/opencl/record/command.h"
#include "backends/opencl/record/hooks.h"

#include <stdlib.h>

/* A region may be mapped many times, and drivers may then give the same pointer. */
struct mapping {
	struct mapping *earlier;
	struct gt_cl_side device, host;
	struct gt_extent extent;
	bool is_writable;
};

static struct gt_map mappings; /* By memory object, or NULL for SVM, and pointer. */

void gt_cl_maps_forget(void)
{
	mappings = (struct gt_map){0};
}

static void keep(cl_mem memory, uint64_t pointer, struct mapping mapping)
{
	struct mapping *kept = malloc(sizeof(*kept));

	gt_record_lock();
	mapping.earlier = (struct mapping *)gt_map_get(&mappings, (uint64_t)memory, pointer);
	if (kept && gt_map_set(&mappings, (uint64_t)memory, pointer, (uint64_t)kept)) {
		*kept = mapping;
	} else {
		gt_cl_say_out_of_memory();
		free(kept);
	}
	gt_record_unlock();
}

static bool take(cl_mem memory, uint64_t pointer, struct mapping *mapping)
{
	gt_record_lock();
	struct mapping *kept = (struct mapping *)gt_map_get(&mappings, (uint64_t)memory, pointer);

	if (kept)
		*mapping = *kept;
	if (kept && kept->earlier)
		gt_map_set(&mappings, (uint64_t)memory, pointer, (uint64_t)kept->earlier);
	else
		gt_map_remove(&mappings, (uint64_t)memory, pointer);
	gt_record_unlock();
	free(kept);
	return kept;
}

static void map(struct gt_call *call, cl_mem memory, cl_map_flags flags,
		struct gt_cl_command command)
{
	struct gt_cl_side device = command.from;

	command.action = GT_CL_TRANSFER;
	command.to.where = GT_CL_HOST;
	/* Only the wait is then left: its content is not compared. */
	if (device.where && flags && !(flags & CL_MAP_READ))
		command.from.where = GT_CL_HOST;
	if (gt_cl_submit(call, &command) && device.where)
		keep(memory, command.to.place.address,
		     (struct mapping){NULL, device, command.to, command.extent,
				      flags != CL_MAP_READ});
}

static void find_buffer_mapping(const struct gt_call *call, struct gt_cl_command *command)
{
	command->to = gt_cl_host_side((void *)call->result, 0, 0, command->extent);
}

void gt_cl_record_map(struct gt_call *call)
{
	struct clEnqueueMapBuffer_args *args = GT_ARGS(clEnqueueMapBuffer, call);

	map(call, args->buffer, args->map_flags,
	    (struct gt_cl_command){
		    .from = gt_cl_buffer_side(args->buffer, args->offset, args->size),
		    .extent = gt_cl_line(args->size),
		    .blocking = &args->blocking_map,
		    .find_mapping = find_buffer_mapping});
}

static void find_image_mapping(const struct gt_call *call, struct gt_cl_command *command)
{
	struct clEnqueueMapImage_args *args = GT_ARGS(clEnqueueMapImage, call);

	command->to = gt_cl_image_host_side(
		args->image, (void *)call->result, *args->image_row_pitch,
		args->image_slice_pitch ? *args->image_slice_pitch : 0, command->extent);
}

void gt_cl_record_map_image(struct gt_call *call)
{
	struct clEnqueueMapImage_args *args = GT_ARGS(clEnqueueMapImage, call);
	struct gt_cl_command command = {.blocking = &args->blocking_map,
					.find_mapping = find_image_mapping};

	command.from = gt_cl_image_side(args->image, args->origin, args->region, &command.extent);
	map(call, args->image, args->map_flags, command);
}

static void find_svm_mapping(const struct gt_call *call, struct gt_cl_command *command)
{
	command->to =
		gt_cl_host_side(GT_ARGS(clEnqueueSVMMap, call)->svm_ptr, 0, 0, command->extent);
}

void gt_cl_record_svm_map(struct gt_call *call)
{
	struct clEnqueueSVMMap_args *args = GT_ARGS(clEnqueueSVMMap, call);

	map(call, NULL, args->flags,
	    (struct gt_cl_command){.from = gt_cl_pointer_side(args->svm_ptr, args->size),
				   .extent = gt_cl_line(args->size),
				   .blocking = &args->blocking_map,
				   .find_mapping = find_svm_mapping});
}

static void unmap(struct gt_call *call, cl_mem memory, const void *pointer)
{
	struct gt_cl_command command = {.action = GT_CL_TRANSFER};
	struct mapping mapping;
	bool is_known = take(memory, (uint64_t)pointer, &mapping);

	if (is_known && mapping.is_writable && mapping.device.where == GT_CL_DEVICE) {
		command.to = mapping.device;
		command.from = mapping.host;
		command.extent = mapping.extent;
	} else if (is_known) {
		command.action = GT_CL_MARKER;
		gt_cl_arrivals_abandon(pointer, 1);
	}
	if (!gt_cl_submit(call, &command) && is_known)
		keep(memory, (uint64_t)pointer, mapping);
}

void gt_cl_record_unmap(struct gt_call *call)
{
	struct clEnqueueUnmapMemObject_args *args = GT_ARGS(clEnqueueUnmapMemObject, call);

	unmap(call, args->memobj, args->mapped_ptr);
}

void gt_cl_record_svm_unmap(struct gt_call *call)
{
	unmap(call, NULL, GT_ARGS(clEnqueueSVMUnmap, call)->svm_ptr);
}
