/* Finding CUPTI, for the runtime and the command line alike. */
#ifndef GT_BACKENDS_CUDA_CUPTI_SEARCH_H
#define GT_BACKENDS_CUDA_CUPTI_SEARCH_H

#include "backends/cuda/headers.h"

#include <cupti_result.h>

/* Opens the file `named`, or else the newest that suits the driver's version. `runtime_folder` is
 * where the program's CUDA runtime lies. Either may be NULL, as is the result when there is none.
 */
void *gt_cupti_search(const char *named, int driver, const char *runtime_folder);

/* NULL when CUPTI is absent or lacks it. The runtime and the command line each define this. */
void *gt_cupti_symbol(const char *name);

#define GT_CUPTI(function) ((__typeof__(&(function)))gt_cupti_symbol(#function))

const char *gt_cupti_result_name(CUptiResult result);

#endif
