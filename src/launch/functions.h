/* The options that choose host functions, for `trace`, `record`, `instrument` and hosttrace. */
#ifndef GT_LAUNCH_FUNCTIONS_H
#define GT_LAUNCH_FUNCTIONS_H

#include "launch/settings.h"

extern const char *const gt_function_list_names[GT_FUNCTION_LISTS];

/* Whether any of the options was given. */
bool gt_functions_wanted(const struct gt_launch *launch);
/* Whether they ask for lists instead of a run or a copy. */
bool gt_functions_print_only(const struct gt_launch *launch);

/* The rest return an exit status, after a message if it is not 0. This one comes first: it checks
 * the options and puts them in the environment, for the patcher and the runtime. */
int gt_functions_apply(const struct gt_launch *launch);

/* `binary` may be a program on the PATH. */
int gt_functions_list(const char *binary, enum gt_function_list list, const char *type, int fd);
int gt_functions_print(const struct gt_launch *launch, const char *binary);
/* `setting` is a NAME=VALUE for the copy's runtime, or NULL. */
int gt_functions_rewrite(const char *binary, const char *output, bool force, const char *setting);

/* After a run that was to patch functions: warns if it patched none. */
void gt_functions_check_run(const char *tape);

#endif
