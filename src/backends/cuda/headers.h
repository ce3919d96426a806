/* The driver's headers, made to declare every variant of each function under its exported name. */
#ifndef GT_BACKENDS_CUDA_HEADERS_H
#define GT_BACKENDS_CUDA_HEADERS_H

#define __CUDA_API_VERSION_INTERNAL
#define CUDA_ENABLE_DEPRECATED

#include <cuda.h>
#include <cudaProfiler.h>

/* Graphics interoperation needs only a few types, which interop/ and these lines supply. */
typedef uint32_t VdpDevice, VdpVideoSurface, VdpOutputSurface;
typedef int VdpGetProcAddress(VdpDevice device, uint32_t id, void **function);

#include <cudaEGL.h>
#include <cudaGL.h>
#include <cudaVDPAU.h>

#endif
