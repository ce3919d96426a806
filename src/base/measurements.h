/* What the runtime, the command line and reports agree on about counters and PC samples. */
#ifndef GT_BASE_MEASUREMENTS_H
#define GT_BASE_MEASUREMENTS_H

#include <stdint.h>

/* The category of a GT_EVENT_OTHER on a device that is named after a kernel. The first is a launch,
 * with an argument "NAME (UNIT)" for each counter. The second is some samples of one instruction,
 * with its offset, file and line, and a count under GT_STALL_PREFIX and each reason. */
#define GT_CATEGORY_COUNTERS "gpu_counters"
#define GT_CATEGORY_SAMPLES "gpu_pc_samples"
#define GT_STALL_PREFIX "stall: "

/* The most that one run collects. */
#define GT_COUNTER_LIMIT 512
#define GT_COUNTER_NAME_SIZE 256
#define GT_DEFAULT_SAMPLING_PERIOD 65536

enum gt_portable_id {
#define GT_PORTABLE(name, unit, known_as, description) GT_PORTABLE_##name,
#include "base/portable_counters.def"
#undef GT_PORTABLE
	GT_PORTABLE_COUNT
};

struct gt_portable_counter {
	const char *name;
	const char *unit;
	const char *known_as; /* Words. */
	const char *description;
};

extern const struct gt_portable_counter gt_portable_counters[GT_PORTABLE_COUNT];

/* In any letter case. Returns an enum gt_portable_id, or -1. */
int gt_portable_find(const char *name);

/* A replay that runs under the runtime calls the function of this name before each kernel, so that
 * launches keep their recorded numbers. `node` is negative outside a graph. */
#define GT_REPLAYING_SYMBOL "gputape_runtime_replaying"
typedef void gt_replaying_fn(uint64_t launch, int64_t node);

#endif
