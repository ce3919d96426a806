/* A test double for NVIDIA's driver and CUPTI together, on a machine that denies its counters. */
#include <cuda.h>
#include <cupti_profiler_target.h>

CUresult cuInit(unsigned flags)
{
	(void)flags;
	return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
	*version = CUDA_VERSION;
	return CUDA_SUCCESS;
}

CUptiResult cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params *params)
{
	(void)params;
	return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **text)
{
	(void)result;
	*text = "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES";
	return CUPTI_SUCCESS;
}
