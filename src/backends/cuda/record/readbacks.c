/* An asynchronous read-back must be hashed after it has arrived and before the program reuses the
 * buffer, and a program can learn that it has arrived in ways that no call shows. So the same bytes
 * are also copied into a ring of the recorder's own, where they can wait. Only when that is full is
 * the program's buffer hashed, at the first call that finds the copy done. */
#include "backends/cuda/record/record.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#define RING_SIZE (UINT64_C(32) << 20)
#define RING_ALIGNMENT 256

struct pending {
	CUevent done; /* NULL once it has been dealt with. */
	uint64_t check;
	struct gt_extent extent;
	struct gt_host_box arrived;
	uint64_t address, size; /* Of the program's buffer. */
	uint64_t ring_end;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static GT_ARRAY(struct pending) queue;
static _Atomic size_t outstanding;
static char *ring;
static bool ring_is_pinned;
static uint64_t ring_head, ring_tail; /* They only grow. */

static char *take_room(uint64_t size)
{
	uint64_t start = ring_head % RING_SIZE + size > RING_SIZE
				 ? ring_head - ring_head % RING_SIZE + RING_SIZE
				 : ring_head;

	if (!queue.count)
		start = ring_tail = 0;
	if (start + size - ring_tail > RING_SIZE)
		return NULL;
	if (!ring) {
		ring = mmap(NULL, RING_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			    -1, 0);
		atexit(gt_cuda_read_backs_poll);
	}
	if (!ring_is_pinned && ring != MAP_FAILED)
		ring_is_pinned =
			GT_CUDA(cuMemHostRegister_v2)(ring, RING_SIZE,
						      CU_MEMHOSTREGISTER_PORTABLE) == CUDA_SUCCESS;
	if (!ring_is_pinned)
		return NULL;
	ring_head = (start + size + RING_ALIGNMENT - 1) / RING_ALIGNMENT * RING_ALIGNMENT;
	return ring + start % RING_SIZE;
}

static bool stage(struct pending *pending, const CUDA_MEMCPY3D *given, uint64_t source,
		  CUstream stream)
{
	struct gt_extent extent = pending->extent;
	CUDA_MEMCPY3D copy = *given;
	char *room = take_room(extent.width * extent.height * extent.depth);

	if (!room)
		return false;
	copy.dstXInBytes = copy.dstY = copy.dstZ = 0;
	copy.dstMemoryType = CU_MEMORYTYPE_HOST;
	copy.dstHost = room;
	copy.dstPitch = extent.width;
	copy.dstHeight = extent.height;
	bool is_plain = extent.height * extent.depth == 1 && source < GT_ADDRESS_INVENTED;

	if ((is_plain ? GT_CUDA(cuMemcpyDtoHAsync_v2)(room, source, extent.width, stream)
		      : GT_CUDA(cuMemcpy3DAsync_v2)(&copy, stream)) != CUDA_SUCCESS)
		return false;
	pending->arrived = (struct gt_host_box){room, extent.width, extent.width * extent.height};
	return true;
}

/* With the lock, among the recorder's own calls. */
static void enqueue(struct pending pending, CUstream stream)
{
	CUcontext context = NULL;

	GT_CUDA(cuStreamGetCtx)(stream, &context);
	if (GT_CUDA(cuCtxPushCurrent_v2)(context) != CUDA_SUCCESS)
		return;
	pending.ring_end = ring_head;
	if (GT_CUDA(cuEventCreate)(&pending.done, CU_EVENT_DISABLE_TIMING) == CUDA_SUCCESS &&
	    GT_CUDA(cuEventRecord)(pending.done, stream) == CUDA_SUCCESS && gt_array_push(&queue)) {
		queue.items[queue.count - 1] = pending;
		outstanding++;
		gt_record_host_writer_begin(pending.address, pending.size);
	}
	GT_CUDA(cuCtxPopCurrent_v2)(&context);
}

static CUstreamCaptureMode enter(void)
{
	pthread_mutex_lock(&lock);
	return gt_cuda_own_calls_begin();
}

static void leave(CUstreamCaptureMode mode)
{
	gt_cuda_own_calls_end(mode);
	pthread_mutex_unlock(&lock);
}

bool gt_cuda_read_back_later(struct gt_call *call, struct gt_cuda_stream stream,
			     const CUDA_MEMCPY3D *general)
{
	struct gt_cuda_copy copy = gt_cuda_describe_copy(general);
	struct gt_place to = copy.to.place;
	struct pending pending = {
		.check = gt_record_readback(stream.id, copy.from.place, copy.extent),
		.extent = copy.extent,
		.arrived = {(const void *)to.address, to.row_pitch, to.slice_pitch},
		.address = to.address,
		.size = gt_place_span(to, copy.extent)};

	if (!gt_call_proceed(call))
		return false;
	CUstreamCaptureMode mode = enter();

	if (pending.check)
		stage(&pending, general, copy.from.place.address, stream.handle);
	enqueue(pending, stream.handle);
	leave(mode);
	return true;
}

void gt_cuda_host_write_queued(struct gt_cuda_stream stream, uint64_t address, uint64_t size)
{
	CUstreamCaptureMode mode = enter();

	enqueue((struct pending){.address = address, .size = size}, stream.handle);
	leave(mode);
}

static void retire(struct pending *pending, CUresult result)
{
	if (result == CUDA_SUCCESS)
		gt_record_expect(pending->check, pending->extent, pending->arrived);
	gt_record_host_writer_end(pending->address, pending->size);
	pending->done = NULL;
	outstanding--;
}

/* Waits for the copies into `low` and above, up to `high`; the others it only looks at. */
static void settle(uint64_t low, uint64_t high)
{
	size_t retired = 0;

	if (!outstanding)
		return;
	CUstreamCaptureMode mode = enter();

	for (struct pending *pending = queue.items; pending < queue.items + queue.count;
	     pending++) {
		CUevent done = pending->done;

		if (!done)
			continue;
		CUresult result = pending->address >= low && pending->address < high
					  ? GT_CUDA(cuEventSynchronize)(done)
					  : GT_CUDA(cuEventQuery)(done);

		if (result != CUDA_ERROR_NOT_READY) {
			retire(pending, result);
			GT_CUDA(cuEventDestroy_v2)(done);
		}
	}
	for (; retired < queue.count && !queue.items[retired].done; retired++)
		ring_tail = queue.items[retired].ring_end;
	queue.count -= retired;
	memmove(queue.items, queue.items + retired, queue.count * sizeof(*queue.items));
	leave(mode);
}

void gt_cuda_read_backs_poll(void)
{
	settle(0, 0);
}

void gt_cuda_read_backs_leave(uint64_t address)
{
	CUdeviceptr base;
	size_t size;

	if (outstanding && gt_record_is_host_memory(address) &&
	    GT_CUDA(cuMemGetAddressRange_v2)(&base, &size, address) == CUDA_SUCCESS)
		settle(base, base + size);
}

void gt_cuda_read_backs_finish(void)
{
	settle(0, UINT64_MAX);
	CUstreamCaptureMode mode = enter();

	if (ring_is_pinned)
		GT_CUDA(cuMemHostUnregister)(ring);
	ring_is_pinned = false;
	leave(mode);
}

void gt_cuda_read_backs_abandon(void)
{
	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < queue.count; i++)
		if (queue.items[i].done)
			retire(&queue.items[i], CUDA_ERROR_CONTEXT_IS_DESTROYED);
	queue.count = 0;
	pthread_mutex_unlock(&lock);
	gt_cuda_read_backs_finish();
}
