/* The GPUTAPE_ variables as they were when the process started; base/settings.def declares them. */
#ifndef GT_RUNTIME_SETTINGS_H
#define GT_RUNTIME_SETTINGS_H

#include "base/settings.h"

const struct gt_settings *gt_settings(void);

/* `name` is without the prefix. NULL when it is unset or empty. */
const char *gt_setting(const char *name);
/* 0 when it is unset or no number. */
uint64_t gt_setting_number(const char *name);
/* Replaces or adds one, for this process alone. Only while a library is being loaded. */
void gt_setting_put(const char *name, const char *value);

/* The NAME=VALUE entries that a child needs in order to be traced; NULL after the last. */
char *const *gt_settings_inherited(void);

#endif
