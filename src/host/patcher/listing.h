/* Lists of functions for people, in the layouts that hosttrace has. */
#ifndef GT_HOST_PATCHER_LISTING_H
#define GT_HOST_PATCHER_LISTING_H

#include "host/patcher/module.h"

/* `which` is available, instrumented, overlapping or skipped. `type` is modules, functions,
 * functions+, pair, pair+ or table. */
int gt_list_functions(struct gt_buffer *out, struct gt_module *module, const char *which,
		      const char *type, struct gt_error *err);

/* One line on the wanted functions that were skipped; nothing if there are none. */
void gt_describe_skipped(struct gt_buffer *out, struct gt_module *module);

#endif
