/* The small program with which `gputape doctor` tries each GPU. It loads a vendor's libraries into
 * the calling process and need not clean up, so it gets a process of its own. */
#ifndef GT_BACKENDS_DOCTOR_PROBE_H
#define GT_BACKENDS_DOCTOR_PROBE_H

#include "base/buffer.h"

#define GT_PROBE_KERNEL "gputape_doctor"
#define GT_PROBE_ITEMS 4096
#define GT_PROBE_BLOCK 64
#define GT_PROBE_BYTES (GT_PROBE_ITEMS * sizeof(uint32_t))

struct gt_probe {
	bool has_counters;
	/* Appends a line with each device's name. Fails, with the remedy, when there is none. */
	int (*list)(struct gt_buffer *names, struct gt_error *err);
	/* Has one launch turn each `data[i]` into `3 * data[i] + i`. Call `list` first. */
	int (*run)(int device, uint32_t data[GT_PROBE_ITEMS], struct gt_error *err);
};

extern const struct gt_probe gt_cuda_probe, gt_hip_probe, gt_opencl_probe;

struct gt_probed_api {
	const char *api;
	const struct gt_probe *probe; /* NULL when its back end was not built. */
};

#define GT_PROBED_APIS 3
extern const struct gt_probed_api gt_probed_apis[GT_PROBED_APIS];
/* Such as "cuda, opencl". */
extern const char gt_built_backends[];

#endif
