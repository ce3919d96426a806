#ifndef GT_CLI_COMMANDS_H
#define GT_CLI_COMMANDS_H

#include "command/command.h"

#define GT_COMMAND(name) extern const struct gt_command gt_command_##name;
#include "cli/commands.def"
#undef GT_COMMAND

#endif
