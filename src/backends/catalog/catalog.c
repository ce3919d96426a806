#include "backends/catalog/catalog.h"

#include <dlfcn.h>
#include <unistd.h>

/* Many machines with an NVIDIA card also have AMD graphics in their CPU. */
bool gt_counters_are_amds(void)
{
	return access("/dev/nvidiactl", F_OK) < 0 &&
	       (access("/dev/kfd", F_OK) == 0 ||
		dlsym(RTLD_DEFAULT, "rocprofiler_force_configure"));
}

int gt_counter_catalog(const struct gt_catalog_request *request, struct gt_catalog_answer *answer,
		       struct gt_error *err)
{
	*answer = (struct gt_catalog_answer){.passes = 1};
	if (request->chip ? strncasecmp(request->chip, "gfx", 3) == 0 : gt_counters_are_amds())
		return gt_amd_counter_catalog(request, answer, err);
#ifdef GPUTAPE_HAS_CUDA
	return gt_cuda_counter_catalog(request, answer, err);
#else
	return gt_fail(err, "this machine has no AMD GPU, and this gputape was "
			    "built without the CUDA toolkit; install that and build it again");
#endif
}
