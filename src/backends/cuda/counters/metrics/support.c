#include "backends/cuda/counters/metrics/support.h"

#include <cupti_target.h>

static const char *explain(CUptiResult result)
{
	switch (result) {
	case CUPTI_ERROR_INSUFFICIENT_PRIVILEGES:
		return "the NVIDIA driver lets only administrators read the GPU's counters; run as "
		       "root (in a container, with CAP_SYS_ADMIN), or put 'options nvidia "
		       "NVreg_RestrictProfilingToAdminUsers=0' in /etc/modprobe.d and reboot";
	case CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES:
		return "this virtual GPU denies its counters; enable profiling for it in the "
		       "hypervisor";
	case CUPTI_ERROR_HARDWARE_BUSY:
		return "something else is reading the GPU's counters; stop Nsight, DCGM ('dcgmi "
		       "profile --pause') or the other process, since only one can";
	case CUPTI_ERROR_API_NOT_IMPLEMENTED:
		return "libcupti is absent or too old; install that of CUDA 12.6 or later, or name "
		       "the file in GPUTAPE_CUPTI";
	case CUPTI_ERROR_NOT_INITIALIZED:
		return "CUPTI could not start its profiler; it needs libnvperf_host.so beside it, "
		       "a "
		       "driver that is no older, and a sandbox that passes profiling through";
	case CUPTI_ERROR_OUT_OF_MEMORY:
		return "the GPU or the host has too little free memory; choose fewer counters";
	default:
		return "CUPTI refused; is another profiler attached, or does a sandbox hide the "
		       "counters? 'ncu' would then fail too";
	}
}

int gt_cupti_check(CUptiResult result, const char *function, struct gt_error *err)
{
	if (result == CUPTI_SUCCESS)
		return 0;
	return gt_fail(err, "%s (%s: %s)", explain(result), function,
		       GT_CUPTI(cuptiGetResultString) ? gt_cupti_result_name(result) : "not found");
}

static const char *obstacle_of(const CUpti_Profiler_DeviceSupported_Params *support)
{
	const struct {
		CUpti_Profiler_Support_Level level;
		const char *cause;
	} parts[] = {
		{support->architecture, "its architecture is too old, or too new for this CUPTI"},
		{support->sli, "SLI is on; switch it off"},
		{support->vGpu, "it is a virtual GPU; enable profiling for it in the hypervisor"},
		{support->confidentialCompute, "confidential computing is on; switch it off"},
		{support->cmp, "it is a mining processor"},
		{support->wsl, "this WSL does not pass counters through; update Windows' driver"},
	};

	for (size_t i = 0; i < GT_COUNT_OF(parts); i++)
		if (parts[i].level == CUPTI_PROFILER_CONFIGURATION_UNSUPPORTED ||
		    parts[i].level == CUPTI_PROFILER_CONFIGURATION_DISABLED)
			return parts[i].cause;
	return NULL;
}

int gt_cupti_check_device(CUdevice device, CUpti_Profiler_API api, const char **chip,
			  struct gt_error *err)
{
	CUpti_Profiler_DeviceSupported_Params support =
		GT_PARAMS(CUpti_Profiler_DeviceSupported_Params, .cuDevice = device, .api = api);
	CUpti_Device_GetChipName_Params name =
		GT_PARAMS(CUpti_Device_GetChipName_Params, .deviceIndex = (size_t)device);

	if (GT_PROFILE(cuptiProfilerInitialize, &GT_PARAMS(CUpti_Profiler_Initialize_Params, )) ||
	    GT_PROFILE(cuptiProfilerDeviceSupported, &support))
		return -1;
	if (support.isSupported != CUPTI_PROFILER_CONFIGURATION_SUPPORTED && obstacle_of(&support))
		return gt_fail(err, "GPU %d has no counters to read: %s", device,
			       obstacle_of(&support));
	if (GT_PROFILE(cuptiDeviceGetChipName, &name))
		return -1;
	*chip = name.pChipName;
	return 0;
}

CUptiResult gt_cupti_availability(CUcontext context, struct gt_buffer *image)
{
	CUpti_Profiler_GetCounterAvailability_Params query =
		GT_PARAMS(CUpti_Profiler_GetCounterAvailability_Params, .ctx = context);
	CUptiResult result = GT_CUPTI(cuptiProfilerGetCounterAvailability)(&query);

	if (result != CUPTI_SUCCESS)
		return result;
	image->size = 0;
	query.pCounterAvailabilityImage =
		(uint8_t *)gt_buffer_reserve(image, query.counterAvailabilityImageSize);
	if (!query.pCounterAvailabilityImage)
		return CUPTI_ERROR_OUT_OF_MEMORY;
	image->size = query.counterAvailabilityImageSize;
	return GT_CUPTI(cuptiProfilerGetCounterAvailability)(&query);
}
