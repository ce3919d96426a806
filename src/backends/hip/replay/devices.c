/* Gives each recorded device one of this machine's. Whether it fits is told by the code. */
#include "backends/hip/bundle.h"
#include "backends/hip/replay/state.h"

#include <stdio.h>

static void warn_if_unlike(const struct gt_hip_replay *replay, const struct gt_op *recorded,
			   const struct gt_hip_device *device)
{
	const char *architecture = recorded->device.architecture;
	char text[1024];

	if (gt_hip_target_fits((struct gt_text){architecture, strlen(architecture)},
			       device->properties.target))
		return;
	snprintf(text, sizeof(text),
		 "recorded on %.200s (%.100s) and replayed on %s (%s), so results may differ",
		 recorded->device.name, architecture, device->properties.name,
		 device->properties.target);
	replay->plan->warn(text);
}

static int start_device(struct gt_hip_device *device, struct gt_error *err)
{
	GT_TRY(GT_HIP_CALL(hipSetDevice, device->number));
	GT_TRY(GT_HIP_CALL(get_properties, &device->properties, device->number));
	device->is_used = true;
	GT_TRY(GT_HIP_CALL(hipStreamCreateWithPriority, &device->own_stream, hipStreamNonBlocking,
			   0));
	GT_TRY(GT_HIP_CALL(hipEventCreateWithFlags, &device->began, hipEventDefault));
	return GT_HIP_CALL(hipEventCreateWithFlags, &device->ended, hipEventDefault);
}

/* Where that fails, a kernel that reaches across will fault, as it would in the program. */
static void open_to_peers(const struct gt_hip_replay *replay, const struct gt_hip_device *device)
{
	gt_hip.hipSetDevice(device->number);
	for (size_t i = 0; i < GT_HIP_DEVICE_LIMIT; i++)
		if (replay->devices[i].is_used && &replay->devices[i] != device)
			gt_hip.hipDeviceEnablePeerAccess(replay->devices[i].number, 0);
}

int gt_hip_devices_start(struct gt_hip_replay *replay, struct gt_buffer *description,
			 struct gt_error *err)
{
	const struct gt_replay_needs *plan = replay->plan;
	bool numbers_fit = true;
	int count = 0;

	if (!plan->device_count)
		return gt_fail(err, "the tape describes no device");
	if (gt_hip_load(err) == 0 && (gt_hip.hipGetDeviceCount(&count) != hipSuccess || count <= 0))
		gt_error_set(err, "HIP finds no AMD GPU on this machine");
	if (count <= 0)
		return gt_fail(err, "it was recorded on %s (%s), and %s",
			       plan->devices->device.name, plan->devices->device.architecture,
			       err->message);
	if (plan->device_count > (size_t)count)
		return gt_fail(err, "it was recorded on %zu GPUs, and this machine has %d",
			       plan->device_count, count);
	for (size_t i = 0; i < plan->device_count; i++) {
		if (plan->devices[i].device.number >= GT_HIP_DEVICE_LIMIT)
			return gt_fail(err, "the tape numbers a device above %d",
				       GT_HIP_DEVICE_LIMIT - 1);
		numbers_fit &= plan->devices[i].device.number < (uint64_t)count;
	}
	replay->first_device = &replay->devices[plan->devices->device.number];
	for (size_t i = 0; i < plan->device_count; i++) {
		struct gt_hip_device *device = &replay->devices[plan->devices[i].device.number];

		device->number = (int)(numbers_fit ? plan->devices[i].device.number : i);
		GT_TRY(start_device(device, err));
		warn_if_unlike(replay, &plan->devices[i], device);
	}
	for (size_t i = 0; i < plan->device_count; i++)
		open_to_peers(replay, &replay->devices[plan->devices[i].device.number]);
	gt_buffer_printf(description, "%s (%s)", replay->first_device->properties.name,
			 replay->first_device->properties.target);
	return 0;
}

void gt_hip_devices_finish(struct gt_hip_replay *replay)
{
	for (struct gt_hip_device *device = replay->devices;
	     device < replay->devices + GT_HIP_DEVICE_LIMIT; device++) {
		if (device->own_stream)
			gt_hip.hipStreamDestroy(device->own_stream);
		if (device->began)
			gt_hip.hipEventDestroy(device->began);
		if (device->ended)
			gt_hip.hipEventDestroy(device->ended);
	}
}
