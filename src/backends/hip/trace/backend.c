#include "backends/hip/trace/trace.h"
#include "runtime/timing.h"

static struct gt_hook trace_hooks[32];

static void start(void)
{
	GT_HOOKS_JOIN(trace_hooks, gt_hip_trace_hooks, gt_hip_timing_hooks);
	if (gt_timing_wanted())
		gt_hip_timing_start();
}

const struct gt_backend gt_hip_backend = {.trace_hooks = trace_hooks, .start = start};
