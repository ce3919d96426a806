/* Where a command's result goes: a new file that is no more readable than the inputs, or a stream.
 */
#ifndef GT_COMMAND_RESULT_FILE_H
#define GT_COMMAND_RESULT_FILE_H

#include "base/new_file.h"
#include "command/command.h"

#include <stdio.h>

struct gt_result_file {
	const char *label;
	int fd;
	const char *temporary; /* A path to it; NULL for standard output, a pipe or a device. */
	struct gt_new_file file;
	FILE *stream;
};

/* "-" is standard output. `flags` are gt_new_file_flags. With `inputs` NULL the file is for its
 * owner alone, as every tape is. */
int gt_result_file_open(struct gt_result_file *result, const char *path,
			const struct gt_words *inputs, unsigned flags, struct gt_error *err);
/* For a writer that prints. Closing the result flushes it. NULL on failure. */
FILE *gt_result_file_stream(struct gt_result_file *result, struct gt_error *err);
/* Gives the file its name if `status` is 0, and otherwise removes it. Returns the new status. */
int gt_result_file_close(struct gt_result_file *result, int status, struct gt_error *err);

#endif
