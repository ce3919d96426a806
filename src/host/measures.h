#ifndef GT_HOST_MEASURES_H
#define GT_HOST_MEASURES_H

#include "base/error.h"
#include "stream/profile.h"

/* Turns a list such as "cpu,page-faults" into a bit for each. Accepts NULL. */
int gt_measures_parse(const char *list, unsigned *measures, struct gt_error *err);

#endif
