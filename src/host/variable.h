#ifndef GT_HOST_VARIABLE_H
#define GT_HOST_VARIABLE_H

#include <stdbool.h>

/* One of hosttrace's switches in the environment; `otherwise` when it is unset or empty. */
bool gt_variable_is_on(const char *variable, bool otherwise);

#endif
