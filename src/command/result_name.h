/* The one rule for a result's name: never an input, and another file only with --force. */
#ifndef GT_COMMAND_RESULT_NAME_H
#define GT_COMMAND_RESULT_NAME_H

#include "base/error.h"
#include "command/command.h"

/* A row for a command's options; `field` is the offset of a bool in its settings. */
/* clang-format off */
#define GT_FORCE_OPTION(field) \
	{"force", 'f', GT_OPTION_FLAG, field, NULL, "replace OUT if it exists"}
/* clang-format on */

/* The last dot of its name and what follows, or NULL. A dot that hides a file is none. */
const char *gt_result_extension(const char *path);

/* "-" is a standard stream. An empty file, a pipe or a device needs no `force`. */
int gt_result_name_check(const char *path, const struct gt_words *inputs, bool force,
			 struct gt_error *err);
/* The same for a trace, which may not lie in a folder that is read either. */
int gt_result_name_check_trace(const char *path, const struct gt_words *inputs, bool force,
			       struct gt_error *err);
/* The same for a tape, which must also be a plain file with no other extension. */
int gt_result_name_check_tape(const char *path, const struct gt_words *inputs, bool force,
			      struct gt_error *err);

#endif
