/* Every form of copy is first put into the most general one. */
#include "backends/cuda/record/record.h"

static bool is_on_host(CUmemorytype type, uint64_t address)
{
	CUpointer_attribute wanted = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
	CUmemorytype found = 0;

	if (gt_record_is_host_memory(address))
		return true;
	if (type == CU_MEMORYTYPE_DEVICE)
		return false;
	/* The driver goes by the address even when it is told that this is the host's. */
	GT_CUDA(cuPointerGetAttributes)(1, &wanted, (void *[]){&found}, address);
	return found != CU_MEMORYTYPE_DEVICE;
}

static struct gt_copy_end describe_end(CUmemorytype type, const void *host, CUdeviceptr device,
				       CUarray array, size_t pitch, size_t height,
				       const size_t at[3])
{
	struct gt_copy_end end = {.place = {type == CU_MEMORYTYPE_HOST ? (uint64_t)host : device,
					    pitch, pitch * height}};

	if (type == CU_MEMORYTYPE_ARRAY)
		end.place = gt_cuda_array_place(array);
	if (end.place.address)
		end.place.address +=
			at[0] + at[1] * end.place.row_pitch + at[2] * end.place.slice_pitch;
	end.on_host = type != CU_MEMORYTYPE_ARRAY && is_on_host(type, end.place.address);
	return end;
}

/* A pitch or a height may be left at 0, where the rows or the slices are packed. */
static size_t or_packed(size_t given, size_t length, size_t repeats)
{
	return given || repeats < 2 ? given : length;
}

#define DESCRIBE_END(copy, side)                                                                   \
	describe_end((copy)->side##MemoryType, (copy)->side##Host, (copy)->side##Device,           \
		     (copy)->side##Array,                                                          \
		     or_packed((copy)->side##Pitch, (copy)->WidthInBytes,                          \
			       (copy)->Height *(copy)->Depth),                                     \
		     or_packed((copy)->side##Height, (copy)->Height, (copy)->Depth),               \
		     (size_t[]){(copy)->side##XInBytes, (copy)->side##Y, (copy)->side##Z})

struct gt_copy gt_cuda_describe_copy(const CUDA_MEMCPY3D *copy)
{
	return (struct gt_copy){.to = DESCRIBE_END(copy, dst),
				.from = DESCRIBE_END(copy, src),
				.extent = {copy->WidthInBytes, copy->Height, copy->Depth},
				.form = copy};
}

bool gt_cuda_repeat_copy(const struct gt_copy *given, void *room, void *stream)
{
	struct gt_extent extent = given->extent;
	uint64_t source = given->from.place.address;
	CUDA_MEMCPY3D copy = *(const CUDA_MEMCPY3D *)given->form;

	if (extent.height * extent.depth == 1 && source < GT_ADDRESS_INVENTED)
		return GT_CUDA(cuMemcpyDtoHAsync_v2)(room, source, extent.width, stream) ==
		       CUDA_SUCCESS;
	copy.dstXInBytes = copy.dstY = copy.dstZ = 0;
	copy.dstMemoryType = CU_MEMORYTYPE_HOST;
	copy.dstHost = room;
	copy.dstPitch = extent.width;
	copy.dstHeight = extent.height;
	return GT_CUDA(cuMemcpy3DAsync_v2)(&copy, stream) == CUDA_SUCCESS;
}

static int device_at(uint64_t address)
{
	CUpointer_attribute wanted = CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL;
	int device = -1;

	GT_CUDA(cuPointerGetAttributes)(1, &wanted, (void *[]){&device}, address);
	return device;
}

/* A copy between two devices that names no stream comes after the earlier work of both, and before
 * their later work. A replay gets that order from waits. */
static bool order_between_devices(const struct gt_copy *copy)
{
	if (!copy->waits || copy->from.on_host || copy->to.on_host ||
	    !gt_cuda_has_several_devices())
		return false;
	int from = device_at(copy->from.place.address), to = device_at(copy->to.place.address);

	if (from < 0 || to < 0 || from == to)
		return false;
	gt_record_sync(GT_OBJECT_DEVICE, gt_cuda_device(from));
	gt_record_sync(GT_OBJECT_DEVICE, gt_cuda_device(to));
	return true;
}

static void copy_general(struct gt_call *call, const CUDA_MEMCPY3D *general)
{
	struct gt_stream stream = gt_cuda_stream(call, (CUstream)gt_call_word(call, "hStream"));
	struct gt_copy copy = stream.id ? gt_cuda_describe_copy(general) : (struct gt_copy){0};

	copy.waits = !strstr(call->function->name, "Async");
	/* The driver returns from a copy to pageable memory only when it is done. */
	copy.arrives_later =
		copy.to.on_host && !copy.waits && gt_record_is_host_memory(copy.to.place.address);
	bool joins_devices = stream.id && order_between_devices(&copy);

	gt_record_copy_call(call, stream, &copy);
	if (joins_devices && !call->status)
		gt_record_sync(GT_OBJECT_STREAM, stream.id);
}

#define LINEAR_END(copy, call, side)                                                               \
	do {                                                                                       \
		(copy).side##Array = (CUarray)gt_call_word(call, #side "Array");                   \
		(copy).side##XInBytes = gt_call_word(call, #side "Offset");                        \
		(copy).side##Device = gt_call_word(call, #side) |                                  \
				      gt_call_word(call, #side "Device") |                         \
				      gt_call_word(call, #side "Host");                            \
		(copy).side##MemoryType =                                                          \
			(copy).side##Array ? CU_MEMORYTYPE_ARRAY : CU_MEMORYTYPE_UNIFIED;          \
	} while (0)

static void copy_linear(struct gt_call *call)
{
	CUDA_MEMCPY3D copy = {
		.WidthInBytes = gt_call_word(call, "ByteCount"), .Height = 1, .Depth = 1};

	LINEAR_END(copy, call, dst);
	LINEAR_END(copy, call, src);
	copy_general(call, &copy);
}

#define PLANE_END(from, side)                                                                      \
	.side##XInBytes = (from)->side##XInBytes, .side##Y = (from)->side##Y,                      \
	.side##MemoryType = (from)->side##MemoryType, .side##Host = (from)->side##Host,            \
	.side##Device = (from)->side##Device, .side##Array = (from)->side##Array,                  \
	.side##Pitch = (from)->side##Pitch, .side##Height = (from)->side##Y + (from)->Height

static void copy_plane(struct gt_call *call)
{
	const CUDA_MEMCPY2D *plane = (const void *)call->args[0];

	if (plane)
		copy_general(call, &(CUDA_MEMCPY3D){PLANE_END(plane, src), PLANE_END(plane, dst),
						    .WidthInBytes = plane->WidthInBytes,
						    .Height = plane->Height, .Depth = 1});
	else
		gt_call_proceed(call);
}

/* The form for two contexts differs only where this one has reserved members. */
static void copy_box(struct gt_call *call)
{
	CUDA_MEMCPY3D box = {0};

	if (call->args[0])
		memcpy(&box, (const void *)call->args[0], sizeof(box));
	box.reserved0 = box.reserved1 = NULL;
	copy_general(call, &box);
}

static struct gt_copy batch_member(const struct cuMemcpyBatchAsync_args *args, size_t index)
{
	return gt_cuda_describe_copy(&(CUDA_MEMCPY3D){.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
						      .srcDevice = args->srcs[index],
						      .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
						      .dstDevice = args->dsts[index],
						      .WidthInBytes = args->sizes[index],
						      .Height = 1,
						      .Depth = 1});
}

/* Added after the call, unlike other work: the driver checks the pointers before we follow them,
 * and a long batch could not be taken back. */
static void record_batch(struct gt_call *call, const struct cuMemcpyBatchAsync_args *args)
{
	struct gt_stream stream = gt_cuda_stream(call, (CUstream)gt_call_word(call, "hStream"));

	gt_record_work_begin();
	size_t count = gt_call_proceed(call) && stream.id ? args->count : 0;

	for (size_t i = 0; i < count; i++) {
		struct gt_copy copy = batch_member(args, i);

		gt_record_copy_ahead(stream.id, &copy);
	}
	gt_record_work_end(true);
	for (size_t i = 0; i < count; i++) {
		if (!batch_member(args, i).to.on_host)
			continue;
		gt_process_note(GT_NOTE_WARNING,
				"what a batch of copies reads back is not compared by a replay");
		gt_host_write_queued(stream, args->dsts[i], args->sizes[i]);
	}
}

static void copy_batch(struct gt_call *call)
{
	record_batch(call, GT_ARGS(cuMemcpyBatchAsync, call));
}

/* It has the rules of a batch of one. */
static void copy_with_attributes(struct gt_call *call)
{
	struct cuMemcpyWithAttributesAsync_args *args = GT_ARGS(cuMemcpyWithAttributesAsync, call);

	record_batch(call, &(struct cuMemcpyBatchAsync_args){.dsts = &args->dst,
							     .srcs = &args->src,
							     .sizes = &args->size,
							     .count = 1});
}

static void fill(struct gt_call *call)
{
	struct gt_stream stream = gt_cuda_stream(call, (CUstream)gt_call_word(call, "hStream"));
	const char *name = call->function->name;
	bool is_plane = strstr(name, "D2D");
	uint64_t size = strstr(name, "D32") ? 4 : strstr(name, "D16") ? 2 : 1;
	const uint64_t *value = &call->args[1 + is_plane];
	struct gt_op op = {GT_OP_FILL, .tail = {(const char *)value, size},
			   .fill = {stream.id,
				    {call->args[0], is_plane ? call->args[1] : 0, 0},
				    {value[1] * size, is_plane ? value[2] : 1, 1}}};

	gt_record_fill_call(call, stream, &op);
}

#define BOTH_FORMS(name, version, hook)                                                            \
	{name version, hook},                                                                      \
	{                                                                                          \
		name "Async" version, hook                                                         \
	}

const struct gt_hook gt_cuda_copy_hooks[] = {
	BOTH_FORMS("cuMemcpy", "", copy_linear),
	BOTH_FORMS("cuMemcpyPeer", "", copy_linear),
	BOTH_FORMS("cuMemcpyHtoD", "_v2", copy_linear),
	BOTH_FORMS("cuMemcpyDtoH", "_v2", copy_linear),
	BOTH_FORMS("cuMemcpyDtoD", "_v2", copy_linear),
	BOTH_FORMS("cuMemcpyHtoA", "_v2", copy_linear),
	BOTH_FORMS("cuMemcpyAtoH", "_v2", copy_linear),
	{"cuMemcpyAtoA_v2", copy_linear},
	{"cuMemcpyAtoD_v2", copy_linear},
	{"cuMemcpyDtoA_v2", copy_linear},
	BOTH_FORMS("cuMemcpy2D", "_v2", copy_plane),
	{"cuMemcpy2DUnaligned_v2", copy_plane},
	BOTH_FORMS("cuMemcpy3D", "_v2", copy_box),
	BOTH_FORMS("cuMemcpy3DPeer", "", copy_box),
	{"cuMemcpyBatchAsync", copy_batch},
	{"cuMemcpyBatchAsync_v2", copy_batch},
	{"cuMemcpyWithAttributesAsync", copy_with_attributes},
	{"cuMemsetD8_v2", fill},
	{"cuMemsetD16_v2", fill},
	{"cuMemsetD32_v2", fill},
	{"cuMemsetD2D8_v2", fill},
	{"cuMemsetD2D16_v2", fill},
	{"cuMemsetD2D32_v2", fill},
	{"cuMemsetD8Async", fill},
	{"cuMemsetD16Async", fill},
	{"cuMemsetD32Async", fill},
	{"cuMemsetD2D8Async", fill},
	{"cuMemsetD2D16Async", fill},
	{"cuMemsetD2D32Async", fill},
	{NULL, NULL},
};
