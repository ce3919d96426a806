/* What `gputape repair` does, for other commands too. */
#ifndef GT_CLI_REPAIR_H
#define GT_CLI_REPAIR_H

#include "base/error.h"

/* Repairs the tape in place. Says what it did on stdout, and what the tape still lacks on stderr.
 */
int gt_cli_repair(const char *path, struct gt_error *err);

#endif
