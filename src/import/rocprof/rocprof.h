/* What the three output formats of rocprofv3 share. */
#ifndef GT_IMPORT_ROCPROF_ROCPROF_H
#define GT_IMPORT_ROCPROF_ROCPROF_H

#include "import/conventions.h"

/* Sets an event's kind and category from its domain, such as HIP_RUNTIME_API or KERNEL_DISPATCH. */
void gt_rocprof_classify(struct gt_import *import, struct gt_text domain, struct gt_event *event);

/* Without the ".kd" of a kernel's descriptor symbol. */
gt_name gt_rocprof_kernel_name(struct gt_import *import, struct gt_text name);

/* Adds what the event's name and times imply, and emits it. */
int gt_rocprof_emit(struct gt_conventions *conventions, struct gt_event *event);

#endif
