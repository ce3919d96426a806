#include "backends/opencl/record/objects.h"

#include "backends/opencl/record/hooks.h"
#include "runtime/process.h"

#include <stdlib.h>

static struct objects {
	struct gt_map by_handle;
	bool linger;
	struct gt_cl_object *first_to_finish, *last_to_finish;
	bool device_is_recorded[GT_CL_DEVICE_LIMIT];
} objects;

void gt_cl_objects_forget(void)
{
	objects = (struct objects){0};
}

void gt_cl_say_out_of_memory(void)
{
	gt_process_note(GT_NOTE_UNREPLAYABLE, "the recorder ran out of memory");
}

void *gt_cl_object_add(enum gt_cl_kind kind, void *handle, size_t size, void *parent,
		       void (*finish)(struct gt_cl_object *object))
{
	struct gt_cl_object *object = calloc(1, size);

	if (!object || !gt_map_set(&objects.by_handle, (uint64_t)handle, kind, (uint64_t)object)) {
		gt_cl_say_out_of_memory();
		free(object);
		return NULL;
	}
	*object = (struct gt_cl_object){kind, handle, gt_record_new_id(), 1, parent, finish, NULL};
	if (parent)
		object->parent->references++;
	return object;
}

void *gt_cl_object_find(enum gt_cl_kind kind, const void *handle)
{
	return (void *)gt_map_get(&objects.by_handle, (uint64_t)handle, kind);
}

void *gt_cl_object_next(enum gt_cl_kind kind, struct gt_map_entry **place)
{
	while ((*place = gt_map_next(&objects.by_handle, *place)))
		if ((*place)->key[1] == kind)
			return (void *)(*place)->value;
	return NULL;
}

static void finish_released(void)
{
	while (!objects.linger && objects.first_to_finish) {
		struct gt_cl_object *object = objects.first_to_finish;

		objects.first_to_finish = object->next_to_finish;
		/* While it lingered, the driver may have used its handle again. */
		if (gt_cl_object_find(object->kind, object->handle) == object)
			gt_map_remove(&objects.by_handle, (uint64_t)object->handle, object->kind);
		object->finish(object);
		free(object);
	}
}

void gt_cl_object_release(void *released)
{
	for (struct gt_cl_object *object = released;
	     object && object->references && !--object->references; object = object->parent) {
		if (objects.first_to_finish)
			objects.last_to_finish->next_to_finish = object;
		else
			objects.first_to_finish = object;
		objects.last_to_finish = object;
	}
	finish_released();
}

void gt_cl_objects_linger(bool linger)
{
	objects.linger = linger;
	finish_released();
}

static struct gt_cl_object *subject_of(const struct gt_call *call)
{
	enum gt_cl_kind kind = GT_CL_QUEUE;

	if (GT_CL_IS(call, clRetainMemObject) || GT_CL_IS(call, clReleaseMemObject))
		kind = GT_CL_MEMORY;
	else if (GT_CL_IS(call, clRetainSampler) || GT_CL_IS(call, clReleaseSampler))
		kind = GT_CL_SAMPLER;
	else if (GT_CL_IS(call, clRetainProgram) || GT_CL_IS(call, clReleaseProgram))
		kind = GT_CL_PROGRAM;
	else if (GT_CL_IS(call, clRetainKernel) || GT_CL_IS(call, clReleaseKernel))
		kind = GT_CL_KERNEL;
	return gt_cl_object_find(kind, (void *)call->args[0]);
}

void gt_cl_record_retain(struct gt_call *call)
{
	if (!gt_call_proceed(call))
		return;
	gt_record_lock();
	struct gt_cl_object *object = subject_of(call);

	if (object && object->references)
		object->references++;
	gt_record_unlock();
}

void gt_cl_record_release(struct gt_call *call)
{
	gt_record_lock();
	gt_cl_object_release(subject_of(call));
	gt_record_unlock();
	gt_call_proceed(call);
}

int32_t gt_cl_record_device(cl_device_id device)
{
	int32_t number = gt_cl_device_number(device);
	char name[GT_CL_NAME_LIMIT] = "", platform_name[GT_CL_NAME_LIMIT] = "";
	cl_device_id root = gt_cl_device(number);
	cl_platform_id platform;
	cl_ulong bytes = 0;

	if (objects.device_is_recorded[number])
		return number;
	objects.device_is_recorded[number] = true;
	if (!GT_CL_ASK(clGetDeviceInfo, root, CL_DEVICE_NAME, &name) ||
	    !GT_CL_ASK(clGetDeviceInfo, root, CL_DEVICE_GLOBAL_MEM_SIZE, &bytes) ||
	    !GT_CL_ASK(clGetDeviceInfo, root, CL_DEVICE_PLATFORM, &platform) ||
	    !GT_CL_ASK(clGetPlatformInfo, platform, CL_PLATFORM_NAME, &platform_name))
		gt_process_note(GT_NOTE_WARNING, "OpenCL device %d did not say what it is", number);
	gt_record(&(struct gt_op){GT_OP_DEVICE,
				  .device = {number, bytes, GT_CL_API, name, platform_name}});
	return number;
}

static void finish_sampler(struct gt_cl_object *sampler)
{
	gt_record(&(struct gt_op){GT_OP_DESTROY, .destroy = {GT_OBJECT_OTHER, sampler->id}});
}

void gt_cl_record_create_sampler(struct gt_call *call)
{
	if (!gt_call_proceed(call))
		return;
	cl_sampler handle = (cl_sampler)call->result;
	struct gt_cl_sampler sampler;

	if (!GT_CL_ASK(clGetSamplerInfo, handle, CL_SAMPLER_NORMALIZED_COORDS,
		       &sampler.normalized_coordinates) ||
	    !GT_CL_ASK(clGetSamplerInfo, handle, CL_SAMPLER_ADDRESSING_MODE,
		       &sampler.addressing_mode) ||
	    !GT_CL_ASK(clGetSamplerInfo, handle, CL_SAMPLER_FILTER_MODE, &sampler.filter_mode)) {
		gt_process_note(GT_NOTE_UNREPLAYABLE, "the driver does not describe a sampler");
		return;
	}
	gt_record_lock();
	int32_t device = gt_cl_record_device(gt_cl_device_of((cl_context)call->args[0]));
	struct gt_cl_object *object =
		gt_cl_object_add(GT_CL_SAMPLER, handle, sizeof(*object), NULL, finish_sampler);

	if (object)
		gt_record(&(struct gt_op){GT_OP_OBJECT, .tail = {(char *)&sampler, sizeof(sampler)},
					  .object = {object->id, device, 0, GT_CL_OBJECT_SAMPLER}});
	gt_record_unlock();
}
