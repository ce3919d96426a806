/* The recorder's own events, which tell it when a copy has arrived. */
#include "backends/hip/record/record.h"

#include <stdlib.h>

struct fence {
	hipEvent_t event;
	void *stream;
	uint64_t stream_id;
};

void *gt_hip_fence_add(void *stream)
{
	struct fence *fence = malloc(sizeof(*fence));

	if (!fence)
		return NULL;
	*fence = (struct fence){NULL, stream, gt_hip_stream_id(stream)};
	int device = GT_HIP(hipGetStreamDeviceId)(stream);
	int previous = gt_hip_enter_device(GT_MAX(device, 0));
	unsigned flags = hipEventDisableTiming | hipEventReleaseToSystem;
	bool added = GT_HIP(hipEventCreateWithFlags)(&fence->event, flags) == hipSuccess &&
		     GT_HIP(hipEventRecord)(fence->event, stream) == hipSuccess;

	gt_hip_enter_device(previous);
	if (added)
		return fence;
	free(fence);
	return NULL;
}

/* HIP spoils a stream's capture when it is asked about any event of that stream, however old. */
static hipError_t ask(const struct fence *fence, bool wait)
{
	if (gt_hip_may_be_capturing(fence->stream, fence->stream_id))
		return wait ? hipErrorCapturedEvent : hipErrorNotReady;
	return wait ? GT_HIP(hipEventSynchronize)(fence->event)
		    : GT_HIP(hipEventQuery)(fence->event);
}

enum gt_fence_state gt_hip_fence_check(void *given, bool wait)
{
	struct fence *fence = given;
	hipError_t result = ask(fence, wait);

	if (result == hipErrorNotReady)
		return GT_FENCE_PENDING;
	GT_HIP(hipEventDestroy)(fence->event);
	free(fence);
	return result == hipSuccess ? GT_FENCE_PASSED : GT_FENCE_BROKEN;
}
