#ifndef GT_CLI_LAUNCHING_SUMMARY_H
#define GT_CLI_LAUNCHING_SUMMARY_H

#include "base/error.h"

#include <stdio.h>

/* Prints about 15 lines on a tape or trace to `out`, and its warnings to stderr. */
int gt_cli_summary(const char *path, FILE *out, struct gt_error *err);

#endif
