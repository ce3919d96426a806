#ifndef GT_HOST_MEASURES_H
#define GT_HOST_MEASURES_H

#include "base/buffer.h"
#include "stream/profile.h"

/* Turns a list such as "cpu,page-faults" into a bit for each. Accepts NULL. */
int gt_measures_parse(const char *list, unsigned *measures, struct gt_error *err);
/* Makes such a list of hosttrace's components, and another of those that have no measure. */
void gt_measures_of_components(const char *components, struct gt_buffer *list,
			       struct gt_buffer *unknown);

#endif
