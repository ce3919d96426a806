/* Allocations of every kind but arrays. */
#include "backends/cuda/record/record.h"

#include <stdlib.h>

struct backing {
	uint64_t id, size, device;
	size_t users; /* Its handles and its mappings. */
};

static struct gt_map backings;		      /* By handle. */
static struct gt_map mapped_sizes, mapped_to; /* By address. */
static struct gt_map graph_sizes;	      /* By address. */

static void add_device_memory(uint64_t address, uint64_t size, uint64_t device, uint64_t stream)
{
	if (size)
		gt_record(&(struct gt_op){
			GT_OP_ALLOCATE,
			.allocate = {address, size, GT_MEMORY_DEVICE, device, stream}});
}

static void allocate(struct gt_call *call)
{
	struct cuMemAlloc_v2_args *args = GT_ARGS(cuMemAlloc_v2, call);

	if (gt_call_proceed(call))
		add_device_memory(*args->dptr, args->bytesize, gt_cuda_own_device(), 0);
}

static void allocate_rows(struct gt_call *call)
{
	struct cuMemAllocPitch_v2_args *args = GT_ARGS(cuMemAllocPitch_v2, call);

	if (gt_call_proceed(call))
		add_device_memory(*args->dptr, *args->pPitch * args->Height, gt_cuda_own_device(),
				  0);
}

static void add_host_memory(const void *view, uint64_t size, enum gt_memory_kind kind)
{
	CUdeviceptr address = (CUdeviceptr)view;

	if (kind == GT_MEMORY_HOST)
		GT_CUDA(cuMemHostGetDevicePointer_v2)(&address, (void *)view, 0);
	if (address != (CUdeviceptr)view)
		gt_cuda_cannot("pinned memory has another address on the GPU than on the host");
	else if (size)
		gt_record_host_memory(
			&(struct gt_op){GT_OP_ALLOCATE,
					.allocate = {address, size, kind, gt_cuda_own_device()}},
			view);
}

static void allocate_in_stream(struct gt_call *call)
{
	struct cuMemAllocAsync_args *args = GT_ARGS(cuMemAllocAsync, call);
	struct gt_cuda_stream stream =
		gt_cuda_stream(call, (CUstream)gt_cuda_argument(call, "hStream"));
	CUmemorytype type = CU_MEMORYTYPE_DEVICE;

	if (!gt_call_proceed(call) || !stream.id || !args->bytesize)
		return;
	GT_CUDA(cuPointerGetAttribute)(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, *args->dptr);
	if (type == CU_MEMORYTYPE_HOST)
		add_host_memory((void *)*args->dptr, args->bytesize, GT_MEMORY_SHARED);
	else
		add_device_memory(*args->dptr, args->bytesize, stream.device, stream.id);
}

static void allocate_shared(struct gt_call *call)
{
	bool is_managed = strstr(call->function->name, "Managed");

	if (gt_call_proceed(call))
		add_host_memory(*(void **)call->args[0], call->args[1],
				is_managed ? GT_MEMORY_SHARED : GT_MEMORY_HOST);
}

static void register_host(struct gt_call *call)
{
	if (!gt_call_proceed(call))
		return;
	if (call->args[2] & CU_MEMHOSTREGISTER_IOMEMORY)
		gt_cuda_cannot("the program gives the GPU another device's memory");
	else
		add_host_memory((void *)call->args[0], call->args[1], GT_MEMORY_HOST);
}

void gt_cuda_graph_memory(uint64_t address, uint64_t size)
{
	gt_record_lock();
	if (gt_map_get(&graph_sizes, address, 0) < size &&
	    gt_map_set(&graph_sizes, address, 0, size))
		add_device_memory(address, size, gt_cuda_own_device(), 0);
	gt_record_unlock();
}

bool gt_cuda_is_graph_memory(uint64_t address)
{
	for (struct gt_map_entry *entry = NULL; (entry = gt_map_next(&graph_sizes, entry));)
		if (address - entry->key[0] < entry->value)
			return true;
	return false;
}

static void add_free(uint64_t address, uint64_t stream)
{
	gt_record_lock();
	if (address && !gt_record_host_free(address) && !gt_map_find(&graph_sizes, address, 0))
		gt_record(&(struct gt_op){GT_OP_FREE, .free = {address, stream}});
	gt_record_unlock();
}

static void release(struct gt_call *call)
{
	gt_cuda_read_backs_leave(call->args[0]);
	add_free(call->args[0], 0);
	gt_call_proceed(call);
}

static void release_in_stream(struct gt_call *call)
{
	struct cuMemFreeAsync_args *args = GT_ARGS(cuMemFreeAsync, call);
	struct gt_cuda_stream stream = gt_cuda_stream(call, args->hStream);

	if (stream.id)
		add_free(args->dptr, stream.id);
	gt_call_proceed(call);
}

static void create_backing(struct gt_call *call)
{
	struct cuMemCreate_args *args = GT_ARGS(cuMemCreate, call);
	struct backing *backing = gt_call_proceed(call) ? malloc(sizeof(*backing)) : NULL;

	if (!backing)
		return;
	bool on_device = args->prop->location.type == CU_MEM_LOCATION_TYPE_DEVICE;

	if (!on_device)
		gt_cuda_cannot("the program maps host memory with cuMemCreate, and what the host "
			       "writes there is not saved");
	*backing = (struct backing){
		gt_record_new_id(), args->size,
		on_device ? gt_cuda_device(args->prop->location.id) : gt_cuda_own_device(), 1};
	gt_record_lock();
	gt_map_set(&backings, *args->handle, 0, (uint64_t)backing);
	gt_record_unlock();
}

static void drop_user(uint64_t handle)
{
	struct backing *backing = (struct backing *)gt_map_get(&backings, handle, 0);

	if (!backing || --backing->users)
		return;
	gt_record(&(struct gt_op){GT_OP_DESTROY, .destroy = {GT_OBJECT_BACKING, backing->id}});
	gt_map_remove(&backings, handle, 0);
	free(backing);
}

static void retain_backing(struct gt_call *call)
{
	if (!gt_call_proceed(call))
		return;
	gt_record_lock();
	struct backing *backing =
		(struct backing *)gt_map_get(&backings, *(uint64_t *)call->args[0], 0);

	if (backing)
		backing->users++;
	gt_record_unlock();
}

static void release_backing(struct gt_call *call)
{
	gt_record_lock();
	drop_user(call->args[0]);
	gt_record_unlock();
	gt_call_proceed(call);
}

static void map(struct gt_call *call)
{
	struct cuMemMap_args *args = GT_ARGS(cuMemMap, call);

	if (!gt_call_proceed(call))
		return;
	gt_record_lock();
	struct backing *backing = (struct backing *)gt_map_get(&backings, args->handle, 0);

	if (backing) {
		backing->users++;
		gt_record(&(struct gt_op){GT_OP_ALLOCATE,
					  .allocate = {args->ptr, args->size, GT_MEMORY_DEVICE,
						       backing->device, 0, backing->id,
						       backing->size, args->offset}});
	} else {
		/* Its import has been named as unreplayable. */
		add_device_memory(args->ptr, args->size, gt_cuda_own_device(), 0);
	}
	gt_map_set(&mapped_sizes, args->ptr, 0, args->size);
	gt_map_set(&mapped_to, args->ptr, 0, args->handle);
	gt_record_unlock();
}

static void unmap(struct gt_call *call)
{
	struct cuMemUnmap_args *args = GT_ARGS(cuMemUnmap, call);
	uint64_t size;

	gt_record_lock();
	for (uint64_t at = args->ptr;
	     at < args->ptr + args->size && (size = gt_map_get(&mapped_sizes, at, 0)); at += size) {
		add_free(at, 0);
		drop_user(gt_map_get(&mapped_to, at, 0));
		gt_map_remove(&mapped_sizes, at, 0);
		gt_map_remove(&mapped_to, at, 0);
	}
	gt_record_unlock();
	gt_call_proceed(call);
}

static void share(struct gt_call *call)
{
	if (gt_call_proceed(call))
		gt_cuda_cannot("the program shares GPU memory with another process (%s), and what "
			       "that one writes is not in this tape",
			       call->function->family);
}

/* The memory exists in a replay, so that the kernels which only write it still run. */
static void open_shared(struct gt_call *call)
{
	CUdeviceptr base;
	size_t size;

	share(call);
	if (!call->status && GT_CUDA(cuMemGetAddressRange_v2)(
				     &base, &size, *(CUdeviceptr *)call->args[0]) == CUDA_SUCCESS)
		add_device_memory(base, size, gt_cuda_own_device(), 0);
}

const struct gt_hook gt_cuda_memory_hooks[] = {
	{"cuMemAlloc_v2", allocate},
	{"cuMemAllocPitch_v2", allocate_rows},
	{"cuMemAllocAsync", allocate_in_stream},
	{"cuMemAllocFromPoolAsync", allocate_in_stream},
	{"cuMemAllocManaged", allocate_shared},
	{"cuMemAllocHost_v2", allocate_shared},
	{"cuMemHostAlloc", allocate_shared},
	{"cuMemHostRegister", register_host},
	{"cuMemHostRegister_v2", register_host},
	{"cuMemFree_v2", release},
	{"cuMemFreeHost", release},
	{"cuMemHostUnregister", release},
	{"cuIpcCloseMemHandle", release},
	{"cuMemFreeAsync", release_in_stream},
	{"cuMemCreate", create_backing},
	{"cuMemRetainAllocationHandle", retain_backing},
	{"cuMemRelease", release_backing},
	{"cuMemMap", map},
	{"cuMemUnmap", unmap},
	{"cuIpcGetMemHandle", share},
	{"cuMemExportToShareableHandle", share},
	{"cuMemImportFromShareableHandle", share},
	{"cuMemPoolExportPointer", share},
	{"cuIpcOpenMemHandle", open_shared},
	{"cuIpcOpenMemHandle_v2", open_shared},
	{"cuMemPoolImportPointer", open_shared},
	{NULL, NULL},
};
