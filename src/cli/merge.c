#include "cli/commands.h"
#include "command/write_trace.h"

static int run_merge(int argc, char **argv)
{
	return gt_cli_write_trace(&gt_command_merge, "tape", argc, argv);
}

const struct gt_command gt_command_merge = {
	.name = "merge",
	.usage = "FILE... -o OUT [OPTIONS]",
	.summary = "put ranks, host traces and system traces on one clock, in one file",
	.example = "gputape merge rank0.json.gz rank1.json.gz system.pftrace -o job.tape",
	.options = gt_write_trace_options,
	.run = run_merge,
};
