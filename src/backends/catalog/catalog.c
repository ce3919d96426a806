#include "backends/catalog/catalog.h"

int gt_counter_catalog(const struct gt_catalog_request *request, struct gt_catalog_answer *answer,
		       struct gt_error *err)
{
	*answer = (struct gt_catalog_answer){.passes = 1};
#ifdef GPUTAPE_HAS_CUDA
	return gt_cuda_counter_catalog(request, answer, err);
#else
	(void)request;
	return gt_fail(err, "counters and PC samples come from NVIDIA GPUs, and this gputape was "
			    "built without the CUDA toolkit; install that and build it again");
#endif
}
