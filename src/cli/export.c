#include "cli/commands.h"
#include "command/write_trace.h"

static int run_export(int argc, char **argv)
{
	return gt_cli_write_trace(&gt_command_export, "perfetto", argc, argv);
}

const struct gt_command gt_command_export = {
	.name = "export",
	.usage = "FILE... -o OUT [OPTIONS]",
	.summary = "write a trace, or a part of it, for Perfetto or another tool",
	.example = "gputape export train.tape --steps 10-12 -o train.pftrace",
	.options = gt_write_trace_options,
	.run = run_export,
};
