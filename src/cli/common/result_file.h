/* A file that takes its name only when it is whole, so that a failure loses nothing. */
#ifndef GT_CLI_COMMON_RESULT_FILE_H
#define GT_CLI_COMMON_RESULT_FILE_H

#include "base/error.h"

#include <limits.h>
#include <stdbool.h>

/* One at a time: a signal that ends the program removes the unfinished file. */
struct gt_result_file {
	const char *label;
	int fd;
	const char *temporary; /* NULL for standard output, a pipe or a device. */
	bool replaces;
	char destination[PATH_MAX];
};

/* "-" is standard output. */
int gt_result_file_open(struct gt_result_file *file, const char *path, struct gt_error *err);
/* Gives the file its name if `status` is 0, and otherwise removes it. Returns the new status. */
int gt_result_file_close(struct gt_result_file *file, int status, struct gt_error *err);

#endif
