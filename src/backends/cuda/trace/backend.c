#include "cuda_api.h"

const struct gt_backend gt_cuda_backend = {0};
