/* Which launches get counters or PC samples. */
#ifndef GT_RUNTIME_MEASURE_CHOICE_H
#define GT_RUNTIME_MEASURE_CHOICE_H

#include "runtime/call.h"

struct gt_launch_choice {
	const char *kernel; /* Mangled; NULL for a graph. */
	uint64_t launch;
	int64_t node; /* Which kernel of a graph that a replay runs piece by piece, or -1. */
	bool is_due;  /* Tracing is on, and the launch is in the ranges. */
	bool matches; /* Its name is one that --kernels asks for. */
};

bool gt_measuring_wanted(void);
bool gt_sampling_wanted(void);
/* The counters' names, one a line; or NULL. */
const char *gt_counters_wanted(void);

/* Says so if the API has no way to measure what is wanted. */
void gt_measuring_check_api(const struct gt_api *api);

/* Numbers a launch that will run, as opposed to one that is being captured into a graph. */
struct gt_launch_choice gt_measuring_choose(const struct gt_call *call, const char *kernel);
bool gt_measuring_wants_kernel(const char *kernel);

/* At the end: says so if the options chose nothing. */
void gt_measuring_warn_if_unused(void);

#endif
