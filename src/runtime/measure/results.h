/* How back ends hand counters and PC samples to the tape and to tools. One thread at a time. */
#ifndef GT_RUNTIME_MEASURE_RESULTS_H
#define GT_RUNTIME_MEASURE_RESULTS_H

#include "runtime/gpu_events.h"
#include "runtime/measure/choice.h"

struct gt_counter_value {
	const char *name;
	const char *unit;
	double value; /* NaN when the hardware gave none. */
};

/* `work` gives the kernel's times, device and origin. */
void gt_counters_write(const struct gt_launch_choice *choice, const struct gt_gpu_work *work,
		       const struct gt_counter_value *values, size_t count);

struct gt_instruction {
	int32_t device;
	uint64_t code; /* Tells apart functions of one name. */
	const char *function;
	uint64_t offset;
};

/* Gives an instruction's source file and line, or leaves them empty. It is asked once for each. */
typedef void gt_locate_fn(const struct gt_instruction *instruction, struct gt_buffer *file,
			  uint32_t *line);

struct gt_stall {
	const char *reason;
	uint64_t samples;
};

/* Adds to sums in memory, unless --kernels leaves the function out. */
void gt_samples_add(const struct gt_instruction *instruction, const struct gt_stall *stalls,
		    size_t count, gt_locate_fn *locate);
/* Writes what was added since the last time. */
void gt_samples_write(void);

#endif
