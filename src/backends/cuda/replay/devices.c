/* Finds a GPU of this machine for each one of the tape. */
#include "backends/cuda/replay/state.h"
#include "base/text.h"

#include <stdio.h>

struct local {
	char name[256], architecture[32];
	size_t memory;
};

static int describe(CUdevice device, struct local *local, struct gt_error *err)
{
	int major, minor;

	GT_TRY(GT_CU(cuDeviceGetName, local->name, sizeof(local->name), device));
	GT_TRY(GT_CU(cuDeviceTotalMem_v2, &local->memory, device));
	GT_TRY(GT_CU(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
		     device));
	GT_TRY(GT_CU(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
		     device));
	snprintf(local->architecture, sizeof(local->architecture), "sm_%d%d", major, minor);
	return 0;
}

static int count_devices(int *count, struct gt_error *err)
{
	GT_TRY(gt_cuda_load(err));
	GT_TRY(GT_CU(cuInit, 0));
	GT_TRY(GT_CU(cuDeviceGetCount, count));
	return *count ? 0 : gt_fail(err, "this machine has no NVIDIA GPU");
}

int gt_cuda_devices_match(struct gt_cuda_replay *replay, struct gt_buffer *description,
			  struct gt_error *err)
{
	const struct gt_replay_needs *plan = replay->plan;
	struct gt_error cause;
	struct local local;
	uint64_t memory = 0;
	int count;

	if (count_devices(&count, &cause) < 0)
		return gt_fail(err, "the tape was recorded on %.200s (%.20s), and %.700s",
			       plan->devices[0].device.name, plan->devices[0].device.architecture,
			       cause.message);
	for (size_t i = 0; i < plan->device_count; i++) {
		const struct gt_op *recorded = &plan->devices[i];
		uint64_t number = recorded->device.number;

		if (number >= GT_CUDA_DEVICE_LIMIT)
			return gt_fail(err, "the tape names a device past the limit of %d",
				       GT_CUDA_DEVICE_LIMIT);
		/* With too few GPUs, some do the work of several. */
		replay->devices[number].device = (CUdevice)(i % count);
		GT_TRY(describe(replay->devices[number].device, &local, err));
		memory += i < (size_t)count ? local.memory : 0;
		if (!i)
			gt_buffer_printf(description, "%s (%s)", local.name, local.architecture);
		if (strcmp(local.architecture, recorded->device.architecture) == 0)
			continue;
		gt_error_set(&cause,
			     "the tape was recorded on %.200s (%.20s) and this is %s (%s): its "
			     "code may not load, and results may differ",
			     recorded->device.name, recorded->device.architecture, local.name,
			     local.architecture);
		plan->warn(cause.message);
	}
	if (plan->peak_bytes > memory)
		return gt_fail(err,
			       "the tape needs %s of GPU memory, which it had on %.200s, and this "
			       "machine's %s has %s",
			       gt_label_bytes(plan->peak_bytes).text, plan->devices[0].device.name,
			       local.name, gt_label_bytes(memory).text);
	return 0;
}

int gt_cuda_devices_start(struct gt_cuda_replay *replay, struct gt_error *err)
{
	for (size_t i = 0; i < replay->plan->device_count; i++) {
		struct gt_cuda_device *device =
			&replay->devices[replay->plan->devices[i].device.number];

		if (device->context)
			continue;
		GT_TRY(GT_CU(cuDevicePrimaryCtxRetain, &device->context, device->device));
		GT_TRY(GT_CU(cuCtxSetCurrent, device->context));
		GT_TRY(GT_CU(cuStreamCreateWithPriority, &device->own_stream,
			     CU_STREAM_NON_BLOCKING, 0));
		GT_TRY(GT_CU(cuEventCreate, &device->began, CU_EVENT_DEFAULT));
		GT_TRY(GT_CU(cuEventCreate, &device->ended, CU_EVENT_DEFAULT));
		if (!replay->first_device)
			replay->first_device = device;
	}
	return 0;
}

/* The last release takes the context's streams, events, arrays and graphs with it. */
void gt_cuda_devices_finish(struct gt_cuda_replay *replay)
{
	for (size_t number = 0; number < GT_CUDA_DEVICE_LIMIT; number++)
		if (replay->devices[number].context)
			gt_cuda.cuDevicePrimaryCtxRelease_v2(replay->devices[number].device);
}
