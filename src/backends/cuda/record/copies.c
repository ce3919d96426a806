/* Every form of copy is first put into the most general one, and then becomes an upload, a
 * read-back or a copy by where its two ends are. */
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

static struct gt_cuda_end describe_end(CUmemorytype type, const void *host, CUdeviceptr device,
				       CUarray array, size_t pitch, size_t height,
				       const size_t at[3])
{
	struct gt_cuda_end end = {.place = {type == CU_MEMORYTYPE_HOST ? (uint64_t)host : device,
					    pitch, pitch * height}};

	if (type == CU_MEMORYTYPE_ARRAY)
		end.place = gt_cuda_array_place(array);
	if (end.place.address)
		end.place.address +=
			at[0] + at[1] * end.place.row_pitch + at[2] * end.place.slice_pitch;
	end.on_host = type != CU_MEMORYTYPE_ARRAY && is_on_host(type, end.place.address);
	return end;
}

#define DESCRIBE_END(copy, side)                                                                   \
	describe_end((copy)->side##MemoryType, (copy)->side##Host, (copy)->side##Device,           \
		     (copy)->side##Array, (copy)->side##Pitch, (copy)->side##Height,               \
		     (size_t[]){(copy)->side##XInBytes, (copy)->side##Y, (copy)->side##Z})

struct gt_cuda_copy gt_cuda_describe_copy(const CUDA_MEMCPY3D *copy)
{
	return (struct gt_cuda_copy){DESCRIBE_END(copy, dst),
				     DESCRIBE_END(copy, src),
				     {copy->WidthInBytes, copy->Height, copy->Depth}};
}

static struct gt_host_box box_of(struct gt_place place)
{
	return (struct gt_host_box){(const void *)place.address, place.row_pitch,
				    place.slice_pitch};
}

static bool is_asynchronous(const struct gt_call *call)
{
	return strstr(call->function->name, "Async");
}

/* Adds the work that can be added ahead of the call. */
static void add_copy(uint64_t stream, const struct gt_cuda_copy *copy)
{
	if (copy->to.on_host)
		return;
	if (copy->from.on_host)
		gt_record_upload(stream, copy->to.place, copy->extent, box_of(copy->from.place));
	else
		gt_record(&(struct gt_op){GT_OP_COPY, .copy = {stream, copy->to.place,
							       copy->from.place, copy->extent}});
}

static bool read_back_now(struct gt_call *call, uint64_t stream, const struct gt_cuda_copy *copy)
{
	uint64_t check = gt_record_readback(stream, copy->from.place, copy->extent);

	gt_record_work_will_wait();
	if (!gt_call_proceed(call))
		return false;
	gt_record_expect(check, copy->extent, box_of(copy->to.place));
	return true;
}

static void copy_general(struct gt_call *call, const CUDA_MEMCPY3D *general)
{
	struct gt_cuda_stream stream =
		gt_cuda_stream(call, (CUstream)gt_cuda_argument(call, "hStream"));
	struct gt_cuda_copy copy =
		stream.id ? gt_cuda_describe_copy(general) : (struct gt_cuda_copy){0};
	uint64_t span = gt_place_span(copy.to.place, copy.extent);
	bool waits = !is_asynchronous(call), succeeded;

	if (!span || !copy.to.place.address || !copy.from.place.address) {
		gt_call_proceed(call);
		return;
	}
	/* The driver returns from a copy to pageable memory only when it is done. */
	bool arrives_later =
		copy.to.on_host && !waits && gt_record_is_host_memory(copy.to.place.address);

	gt_cuda_read_backs_poll();
	gt_record_work_begin();
	if (copy.to.on_host && !copy.from.on_host) {
		succeeded = arrives_later ? gt_cuda_read_back_later(call, stream, general)
					  : read_back_now(call, stream.id, &copy);
	} else {
		add_copy(stream.id, &copy);
		if (waits)
			gt_record_work_will_wait();
		succeeded = gt_call_proceed(call);
		if (succeeded && arrives_later)
			gt_cuda_host_write_queued(stream, copy.to.place.address, span);
	}
	gt_record_work_end(succeeded);
	if (succeeded && waits && copy.from.on_host)
		gt_record(&(struct gt_op){GT_OP_SYNC, .sync = {GT_OBJECT_STREAM, stream.id}});
	gt_cuda_read_backs_poll();
}

#define LINEAR_END(copy, call, side)                                                               \
	do {                                                                                       \
		(copy).side##Array = (CUarray)gt_cuda_argument(call, #side "Array");               \
		(copy).side##XInBytes = gt_cuda_argument(call, #side "Offset");                    \
		(copy).side##Device = gt_cuda_argument(call, #side) |                              \
				      gt_cuda_argument(call, #side "Device") |                     \
				      gt_cuda_argument(call, #side "Host");                        \
		(copy).side##MemoryType =                                                          \
			(copy).side##Array ? CU_MEMORYTYPE_ARRAY : CU_MEMORYTYPE_UNIFIED;          \
	} while (0)

static void copy_linear(struct gt_call *call)
{
	CUDA_MEMCPY3D copy = {
		.WidthInBytes = gt_cuda_argument(call, "ByteCount"), .Height = 1, .Depth = 1};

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

static struct gt_cuda_copy batch_member(const struct cuMemcpyBatchAsync_args *args, size_t index)
{
	return gt_cuda_describe_copy(&(CUDA_MEMCPY3D){.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
						      .srcDevice = args->srcs[index],
						      .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
						      .dstDevice = args->dsts[index],
						      .WidthInBytes = args->sizes[index],
						      .Height = 1,
						      .Depth = 1});
}

static void copy_batch(struct gt_call *call)
{
	struct cuMemcpyBatchAsync_args *args = GT_ARGS(cuMemcpyBatchAsync, call);
	struct gt_cuda_stream stream =
		gt_cuda_stream(call, (CUstream)gt_cuda_argument(call, "hStream"));
	size_t count = stream.id && args->dsts && args->srcs && args->sizes ? args->count : 0;

	gt_record_work_begin();
	for (size_t i = 0; i < count; i++) {
		struct gt_cuda_copy copy = batch_member(args, i);

		add_copy(stream.id, &copy);
	}
	gt_record_work_end(gt_call_proceed(call));
	for (size_t i = 0; i < count && !call->status; i++) {
		if (!batch_member(args, i).to.on_host)
			continue;
		gt_process_note(GT_NOTE_WARNING,
				"what a batch of copies reads back is not compared by a replay");
		gt_cuda_host_write_queued(stream, args->dsts[i], args->sizes[i]);
	}
}

static void fill(struct gt_call *call)
{
	struct gt_cuda_stream stream =
		gt_cuda_stream(call, (CUstream)gt_cuda_argument(call, "hStream"));
	const char *name = call->function->name;
	bool is_plane = strstr(name, "D2D");
	uint64_t size = strstr(name, "D32") ? 4 : strstr(name, "D16") ? 2 : 1;
	const uint64_t *value = &call->args[1 + is_plane];
	struct gt_op op = {GT_OP_FILL, .tail = {(const char *)value, size},
			   .fill = {stream.id,
				    {call->args[0], is_plane ? call->args[1] : 0, 0},
				    {value[1] * size, is_plane ? value[2] : 1, 1}}};
	uint64_t span = gt_place_span(op.fill.to, op.fill.extent);

	if (stream.id && span && !gt_record_is_host_memory(op.fill.to.address))
		gt_record_work(call, &op);
	else if (gt_call_proceed(call) && stream.id && span)
		gt_cuda_host_write_queued(stream, op.fill.to.address, span);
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
