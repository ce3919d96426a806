/* Memory counts as freed when the program has released it and all that was made from it. The
 * driver's own count would include the commands that still use it. */
#include "backends/opencl/trace/trace.h"

#include "base/intervals.h"
#include "base/map.h"

#include <pthread.h>
#include <stdlib.h>

static struct memory {
	pthread_mutex_t lock;
	struct gt_map references, parents; /* By handle. */
	struct gt_map mapped_bytes;	   /* By handle and pointer. */
	struct gt_intervals svm;
} memory = {.lock = PTHREAD_MUTEX_INITIALIZER};

void gt_cl_memory_forget(void)
{
	memory = (struct memory){.lock = PTHREAD_MUTEX_INITIALIZER};
}

static void retain(uint64_t handle)
{
	uint64_t *count = gt_map_find(&memory.references, handle, 0);

	if (count)
		++*count;
}

void gt_cl_trace_create_memory(struct gt_call *call)
{
	if (!gt_call_proceed(call))
		return;
	cl_mem handle = (cl_mem)call->result, parent = NULL;
	size_t size;

	if (!GT_CL_ASK(clGetMemObjectInfo, handle, CL_MEM_ASSOCIATED_MEMOBJECT, &parent))
		parent = NULL;
	pthread_mutex_lock(&memory.lock);
	gt_map_set(&memory.references, call->result, 0, 1);
	if (parent && gt_map_set(&memory.parents, call->result, 0, (uint64_t)parent))
		retain((uint64_t)parent);
	pthread_mutex_unlock(&memory.lock);
	if (!parent && GT_CL_ASK(clGetMemObjectInfo, handle, CL_MEM_SIZE, &size))
		gt_allocation_write(call,
				    gt_cl_device_number(gt_cl_device_of((cl_context)call->args[0])),
				    call->result, size);
}

void gt_cl_trace_retain_memory(struct gt_call *call)
{
	if (!gt_call_proceed(call))
		return;
	pthread_mutex_lock(&memory.lock);
	retain(call->args[0]);
	pthread_mutex_unlock(&memory.lock);
}

void gt_cl_trace_release_memory(struct gt_call *call)
{
	uint64_t handle = call->args[0], *count;

	pthread_mutex_lock(&memory.lock);
	while ((count = gt_map_find(&memory.references, handle, 0)) && !--*count) {
		uint64_t parent = gt_map_get(&memory.parents, handle, 0);

		gt_free_write(call, handle);
		gt_map_remove(&memory.references, handle, 0);
		gt_map_remove(&memory.parents, handle, 0);
		handle = parent;
	}
	pthread_mutex_unlock(&memory.lock);
	gt_call_proceed(call);
}

static void drop_svm(struct gt_call *call, uint64_t address, uint64_t size)
{
	struct gt_interval *range;

	while ((range = gt_interval_find(&memory.svm, address, size))) {
		gt_free_write(call, range->address);
		gt_interval_remove(&memory.svm, range);
		free(range);
	}
}

void gt_cl_trace_svm_alloc(struct gt_call *call)
{
	struct clSVMAlloc_args *args = GT_ARGS(clSVMAlloc, call);
	struct gt_interval *range;

	gt_call_proceed(call);
	if (!call->result || !(range = malloc(sizeof(*range))))
		return;
	*range = (struct gt_interval){call->result, args->size};
	pthread_mutex_lock(&memory.lock);
	/* What lay here went with its context. */
	drop_svm(call, range->address, range->size);
	if (!gt_interval_add(&memory.svm, range))
		free(range);
	pthread_mutex_unlock(&memory.lock);
	gt_allocation_write(call, gt_cl_device_number(gt_cl_device_of(args->context)), call->result,
			    args->size);
}

static void free_svm(struct gt_call *call, void *const *pointers, size_t count)
{
	pthread_mutex_lock(&memory.lock);
	for (size_t i = 0; pointers && i < count; i++)
		drop_svm(call, (uint64_t)pointers[i], 1);
	pthread_mutex_unlock(&memory.lock);
	gt_call_proceed(call);
}

void gt_cl_trace_svm_free(struct gt_call *call)
{
	free_svm(call, &GT_ARGS(clSVMFree, call)->svm_pointer, 1);
}

void gt_cl_trace_enqueue_svm_free(struct gt_call *call)
{
	struct clEnqueueSVMFree_args *args = GT_ARGS(clEnqueueSVMFree, call);

	/* With a function of its own, the program frees them itself. */
	free_svm(call, args->svm_pointers, args->pfn_free_func ? 0 : args->num_svm_pointers);
}

bool gt_cl_is_svm(const void *pointer)
{
	pthread_mutex_lock(&memory.lock);
	bool found = gt_interval_find(&memory.svm, (uint64_t)pointer, 1);

	pthread_mutex_unlock(&memory.lock);
	return found;
}

void gt_cl_mapping_add(cl_mem handle, const void *pointer, uint64_t bytes)
{
	pthread_mutex_lock(&memory.lock);
	gt_map_set(&memory.mapped_bytes, (uint64_t)handle, (uint64_t)pointer, bytes);
	pthread_mutex_unlock(&memory.lock);
}

uint64_t gt_cl_mapping_take(cl_mem handle, const void *pointer)
{
	pthread_mutex_lock(&memory.lock);
	uint64_t bytes = gt_map_get(&memory.mapped_bytes, (uint64_t)handle, (uint64_t)pointer);

	gt_map_remove(&memory.mapped_bytes, (uint64_t)handle, (uint64_t)pointer);
	pthread_mutex_unlock(&memory.lock);
	return bytes;
}
