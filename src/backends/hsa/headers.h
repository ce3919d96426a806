#ifndef GT_BACKENDS_HSA_HEADERS_H
#define GT_BACKENDS_HSA_HEADERS_H

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <hsa/hsa_ext_image.h>

#endif
