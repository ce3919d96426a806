/* HIP_TRACE_API, HIP_DB and HIP_PROFILE_API as the HIP of the HCC era read them, for every API. */
#ifndef GT_RUNTIME_PRINT_HIP_LOG_H
#define GT_RUNTIME_PRINT_HIP_LOG_H

#include "runtime/call.h"

/* Returns whether the variables ask for anything. */
bool gt_hip_log_start(void);
void gt_hip_log_new_thread(void);
void gt_hip_log_entry(const struct gt_call *call);
void gt_hip_log_exit(const struct gt_call *call, int64_t duration);

#endif
