/* HIP's headers, of any version from 5.2 on. What changed between versions is decided by the
 * runtime that is loaded, never by these. */
#ifndef GT_BACKENDS_HIP_HEADERS_H
#define GT_BACKENDS_HIP_HEADERS_H

#define __HIP_PLATFORM_AMD__

#include <hip/hip_runtime_api.h>
#include <stdbool.h>

/* Each exported name stands for itself. */
#undef hipGetDeviceProperties
#undef hipChooseDevice

#endif
