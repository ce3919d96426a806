/* The GPUTAPE_ variables as they were when the process started; base/settings.def declares them. */
#ifndef GT_RUNTIME_SETTINGS_H
#define GT_RUNTIME_SETTINGS_H

#include "base/settings.h"

const struct gt_settings *gt_settings(void);

/* Sets a variable, named without its prefix, for this process alone. Only while a library is being
 * loaded. */
void gt_setting_put(const char *name, const char *value, bool replace);

/* The NAME=VALUE entries that a child needs in order to be traced; NULL after the last. */
char *const *gt_settings_inherited(void);

#endif
