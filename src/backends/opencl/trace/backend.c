#include "opencl_api.h"

const struct gt_backend gt_opencl_backend = {0};
