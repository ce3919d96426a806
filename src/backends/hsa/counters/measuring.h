/* Counters and PC samples of AMD GPUs, as a tool of rocprofiler-sdk. Experimental. */
#ifndef GT_BACKENDS_HSA_COUNTERS_MEASURING_H
#define GT_BACKENDS_HSA_COUNTERS_MEASURING_H

#include "runtime/api.h"

/* The SDK tells of dispatches itself, so there are none. */
extern const struct gt_hook gt_amd_measuring_hooks[];

/* Must come before HSA starts. Repeating it changes nothing. */
void gt_amd_measuring_start(void);

#endif
