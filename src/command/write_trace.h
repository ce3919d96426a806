/* What export and merge share: from files on the command line to one new file. */
#ifndef GT_COMMAND_WRITE_TRACE_H
#define GT_COMMAND_WRITE_TRACE_H

#include "command/command.h"

extern const struct gt_option gt_write_trace_options[];

/* `usual_format` is for an output whose name does not tell. */
int gt_cli_write_trace(const struct gt_command *command, const char *usual_format, int argc,
		       char **argv);

#endif
