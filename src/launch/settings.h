/* The settings of base/settings.def, as a command has them. */
#ifndef GT_LAUNCH_SETTINGS_H
#define GT_LAUNCH_SETTINGS_H

#include "command/command.h"

enum gt_function_list {
	GT_LIST_AVAILABLE,
	GT_LIST_INSTRUMENTED,
	GT_LIST_OVERLAPPING,
	GT_LIST_SKIPPED,
	GT_FUNCTION_LISTS
};

/* Zeroed is a plain trace. */
struct gt_launch {
#pragma push_macro("GT_TYPE_OF_LIST")
#undef GT_TYPE_OF_LIST
#define GT_TYPE_OF_LIST struct gt_words
#define GT_SETTING(use, field, option, letter, type, ...) GT_TYPE_OF_##type field;
#include "base/settings.def"
#pragma pop_macro("GT_TYPE_OF_LIST")
	bool record;
	bool needs_streams; /* For another run, or to print on standard output afterwards. */
	const char *listing[GT_FUNCTION_LISTS]; /* Functions to list, instead of a run. */
};

/* Takes from the environment the variables of the options that have this `use`, so that the command
 * line can override them. Inside a traced run they are that run's, and are left. */
int gt_launch_take_variables(struct gt_launch *launch, unsigned use, struct gt_error *err);

/* Sets the variables of the options that have this `use` and were given. */
void gt_launch_export(const struct gt_launch *launch, unsigned use);

#endif
