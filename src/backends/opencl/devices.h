/* Numbers for OpenCL devices, which a trace and a recording share. */
#ifndef GT_BACKENDS_OPENCL_DEVICES_H
#define GT_BACKENDS_OPENCL_DEVICES_H

#include "backends/opencl/calls.h"

#define GT_CL_DEVICE_LIMIT 256
#define GT_CL_NAME_LIMIT 256

/* A platform's devices are numbered in its own order, and platforms in the order of their first
 * use. A sub-device has the number of its root. The first call names the device in the tape. */
int32_t gt_cl_device_number(cl_device_id device);
/* The root device that has this number. */
cl_device_id gt_cl_device(int32_t number);
/* The context's first device, to which its memory is attributed. */
cl_device_id gt_cl_device_of(cl_context context);

void gt_cl_devices_forget(void);

#endif
