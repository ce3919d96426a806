#ifndef GT_COMPAT_HOSTTRACE_COMPONENTS_H
#define GT_COMPAT_HOSTTRACE_COMPONENTS_H

#include "base/buffer.h"

/* Makes a list for --measures of hosttrace's components, and another of those that have none. */
void gt_measures_of_components(const char *components, struct gt_buffer *list,
			       struct gt_buffer *unknown);

#endif
