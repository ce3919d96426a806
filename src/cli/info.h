/* What `gputape info` prints, for other commands too. */
#ifndef GT_CLI_INFO_H
#define GT_CLI_INFO_H

#include "base/error.h"

#include <stdbool.h>

struct gt_info_options {
	bool events;
	bool json;
};

/* Reads the whole file, and prints its warnings on stderr and the rest on stdout. */
int gt_cli_info(const char *path, const struct gt_info_options *options, struct gt_error *err);

#endif
