/* Arrays, and the texture and surface objects through which kernels see memory. */
#include "backends/cuda/record/record.h"

static struct gt_map addresses, handles; /* Each by the other. */

static void create_array(struct gt_call *call)
{
	CUDA_ARRAY3D_DESCRIPTOR given, shape = {0};

	if (!gt_call_proceed(call))
		return;
	CUarray array = *(CUarray *)call->args[0];

	GT_CUDA(cuArray3DGetDescriptor_v2)(&given, array);
	/* Member by member, so that no stray padding enters the tape. */
	memcpy(&shape, &given, offsetof(CUDA_ARRAY3D_DESCRIPTOR, Flags) + sizeof(given.Flags));
	uint64_t size = gt_cuda_slice_size(&shape) * GT_MAX(shape.Depth, 1);

	if (!size) {
		gt_note_unreplayable("the program has an array of the packed format 0x%x",
				     shape.Format);
		return;
	}
	uint64_t address = gt_record_synthetic_address(size);

	gt_record_lock();
	gt_map_set(&addresses, (uint64_t)array, 0, address);
	gt_map_set(&handles, address, 0, (uint64_t)array);
	gt_record(&(struct gt_op){
		GT_OP_ALLOCATE, .tail = {(const char *)&shape, sizeof(shape)},
		.allocate = {address, size, GT_MEMORY_IMAGE, gt_cuda_own_device()}});
	gt_record_unlock();
}

static void destroy_array(struct gt_call *call)
{
	gt_record_lock();
	uint64_t address = gt_map_get(&addresses, call->args[0], 0);

	if (address)
		gt_record(&(struct gt_op){GT_OP_FREE, .free = {.address = address}});
	gt_map_remove(&addresses, call->args[0], 0);
	gt_map_remove(&handles, address, 0);
	gt_record_unlock();
	gt_call_proceed(call);
}

struct gt_place gt_cuda_array_place(CUarray array)
{
	CUDA_ARRAY3D_DESCRIPTOR shape = {0};

	gt_record_lock();
	uint64_t address = gt_map_get(&addresses, (uint64_t)array, 0);

	gt_record_unlock();
	if (address)
		GT_CUDA(cuArray3DGetDescriptor_v2)(&shape, array);
	return (struct gt_place){address, gt_cuda_row_size(&shape), gt_cuda_slice_size(&shape)};
}

bool gt_cuda_array_read(uint64_t address, void *bytes)
{
	CUarray array = (CUarray)gt_map_get(&handles, address, 0);
	CUDA_ARRAY3D_DESCRIPTOR shape;

	if (GT_CUDA(cuArray3DGetDescriptor_v2)(&shape, array) != CUDA_SUCCESS)
		return false;
	CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_ARRAY,
			      .srcArray = array,
			      .dstMemoryType = CU_MEMORYTYPE_HOST,
			      .dstHost = bytes,
			      .dstPitch = gt_cuda_row_size(&shape),
			      .dstHeight = GT_MAX(shape.Height, 1),
			      .WidthInBytes = gt_cuda_row_size(&shape),
			      .Height = GT_MAX(shape.Height, 1),
			      .Depth = GT_MAX(shape.Depth, 1)};

	return GT_CUDA(cuMemcpy3D_v2)(&copy) == CUDA_SUCCESS;
}

static void add_view(struct gt_cuda_view *view, uint64_t id, const char *kind)
{
	uint64_t address = view->resource.res.linear.devPtr;

	if (view->resource.resType == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY)
		return; /* Its creation has been named as unreplayable. */
	if (view->resource.resType == CU_RESOURCE_TYPE_ARRAY) {
		address = gt_cuda_array_place(view->resource.res.array.hArray).address;
		view->resource.res.array.hArray = (CUarray)address;
	}
	if (gt_record_is_host_memory(address))
		gt_note_unreplayable("the program has a texture in managed or pinned memory");
	else if (address)
		gt_record(&(struct gt_op){GT_OP_OBJECT, .tail = {(const char *)view, sizeof(*view)},
					  .object = {id, gt_cuda_own_device(), address, kind}});
}

static void create_texture(struct gt_call *call)
{
	struct cuTexObjectCreate_args *args = GT_ARGS(cuTexObjectCreate, call);

	if (!gt_call_proceed(call))
		return;
	struct gt_cuda_view view = {*args->pTexObject, *args->pResDesc, *args->pTexDesc,
				    .has_view = args->pResViewDesc != NULL};

	if (view.has_view)
		view.view = *args->pResViewDesc;
	add_view(&view, view.handle, GT_CUDA_TEXTURE);
}

static void create_surface(struct gt_call *call)
{
	struct cuSurfObjectCreate_args *args = GT_ARGS(cuSurfObjectCreate, call);

	if (gt_call_proceed(call))
		add_view(&(struct gt_cuda_view){*args->pSurfObject, .resource = *args->pResDesc},
			 GT_CUDA_SURFACE_ID(*args->pSurfObject), GT_CUDA_SURFACE);
}

static void destroy_view(struct gt_call *call)
{
	uint64_t id = strstr(call->function->name, "Surf") ? GT_CUDA_SURFACE_ID(call->args[0])
							   : call->args[0];

	gt_record(&(struct gt_op){GT_OP_DESTROY, .destroy = {GT_OBJECT_OTHER, id}});
	gt_call_proceed(call);
}

const struct gt_hook gt_cuda_array_hooks[] = {
	{"cuArrayCreate_v2", create_array},	{"cuArray3DCreate_v2", create_array},
	{"cuArrayDestroy", destroy_array},	{"cuTexObjectCreate", create_texture},
	{"cuSurfObjectCreate", create_surface}, {"cuTexObjectDestroy", destroy_view},
	{"cuSurfObjectDestroy", destroy_view},	{NULL, NULL},
};
