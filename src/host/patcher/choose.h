#ifndef GT_HOST_PATCHER_CHOOSE_H
#define GT_HOST_PATCHER_CHOOSE_H

#include "host/filter.h"
#include "host/patcher/module.h"

/* Whether the file's own name is included by a pattern; and that, or no pattern keeps it out. */
bool gt_module_is_named(const struct gt_function_filter *filter, const char *path);
bool gt_module_is_chosen(const struct gt_function_filter *filter, const char *path);

/* Marks the functions that are wanted, and those of them that are patched; the others have an
 * obstacle. Unless `scan_always`, a module in which no name is wanted is not decoded. */
int gt_choose_functions(struct gt_module *module, const struct gt_function_filter *filter,
			bool scan_always, struct gt_error *err);

#endif
