#include "backends/cuda/replay/driver.h"

#include <dlfcn.h>

struct gt_cuda_driver gt_cuda;

int gt_cuda_load(struct gt_error *err)
{
	static const struct {
		const char *name;
		size_t offset;
	} functions[] = {
#define LOCATE(function) {#function, offsetof(struct gt_cuda_driver, function)},
		GT_CUDA_REPLAY_FUNCTIONS(LOCATE)
#undef LOCATE
	};
	void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);

	if (!library)
		return gt_fail(err, "this machine has no NVIDIA driver (%s)", dlerror());
	for (size_t i = 0; i < GT_COUNT_OF(functions); i++) {
		void *address = dlsym(library, functions[i].name);

		if (!address)
			return gt_fail(err,
				       "this machine's NVIDIA driver lacks %s; a replay needs one "
				       "for CUDA 12.4 or later",
				       functions[i].name);
		memcpy((char *)&gt_cuda + functions[i].offset, &address, sizeof(address));
	}
	return 0;
}

static bool is_fault(CUresult result)
{
	return result == CUDA_ERROR_ILLEGAL_ADDRESS || result == CUDA_ERROR_LAUNCH_TIMEOUT ||
	       result == CUDA_ERROR_ASSERT || result == CUDA_ERROR_ECC_UNCORRECTABLE ||
	       result == CUDA_ERROR_TENSOR_MEMORY_LEAK || result == CUDA_ERROR_CONTAINED ||
	       (result >= CUDA_ERROR_HARDWARE_STACK_ERROR && result <= CUDA_ERROR_LAUNCH_FAILED);
}

int gt_cuda_check(CUresult result, const char *function, struct gt_error *err)
{
	const char *name = NULL, *meaning = NULL;

	if (result == CUDA_SUCCESS)
		return 0;
	gt_cuda.cuGetErrorName(result, &name);
	gt_cuda.cuGetErrorString(result, &meaning);
	if (!name || !meaning)
		return gt_fail(err, "%s failed with error %d", function, result);
	if (!is_fault(result))
		return gt_fail(err, "%s failed: %s (%s)", function, meaning, name);
	gt_error_set(err, "%s (%s)", meaning, name);
	return GT_REPLAY_FAULT;
}
