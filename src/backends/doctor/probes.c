#include "backends/doctor/probe.h"

const char gt_built_backends[] = GPUTAPE_BUILT_BACKENDS;

const struct gt_probed_api gt_probed_apis[GT_PROBED_APIS] = {
#ifdef GPUTAPE_HAS_CUDA
	{"CUDA", &gt_cuda_probe},
#else
	{"CUDA", NULL},
#endif
#ifdef GPUTAPE_HAS_HIP
	{"HIP", &gt_hip_probe},
#else
	{"HIP", NULL},
#endif
#ifdef GPUTAPE_HAS_OPENCL
	{"OpenCL", &gt_opencl_probe},
#else
	{"OpenCL", NULL},
#endif
};
