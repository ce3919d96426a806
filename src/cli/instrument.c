#include "cli/commands.h"
#include "command/result_name.h"
#include "launch/functions.h"

static const struct gt_option options[] = {
	{"output", 'o', GT_OPTION_TEXT, offsetof(struct gt_launch, output), "OUT",
	 "the copy to write"},
	GT_FORCE_OPTION(offsetof(struct gt_launch, force)),
#define GT_USE GT_USE_INSTRUMENT
#define GT_BASE 0
#include "launch/options.def"
	{0},
};

static int run(int argc, char **argv)
{
	const struct gt_command *command = &gt_command_instrument;
	struct gt_launch settings = {0};
	struct gt_words operands;

	gt_cli_parse(command, argc, argv, &settings, &operands);
	if (operands.count != 1)
		return gt_cli_usage_error(
			command, "name one executable or shared library, with no arguments");
	bool prints = gt_functions_print_only(&settings);

	if (!prints && !settings.output)
		return gt_cli_usage_error(command, "name the copy to write, with -o");
	if (gt_functions_apply(&settings))
		return 1;
	return prints ? gt_functions_print(&settings, operands.items[0])
		      : gt_functions_rewrite(operands.items[0], settings.output, settings.force,
					     NULL);
}

const struct gt_command gt_command_instrument = {
	.name = "instrument",
	.usage = "[OPTIONS] -o OUT -- BINARY",
	.summary = "write a copy of an executable or shared library that traces its functions",
	.example = "gputape instrument -I '^solver::' -o app.inst -- app; GPUTAPE_OUTPUT=app.tape "
		   "./app.inst",
	.options = options,
	.run = run,
};
