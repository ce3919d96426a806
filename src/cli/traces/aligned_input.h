/* Opens the files of a command line on one clock. */
#ifndef GT_CLI_TRACES_ALIGNED_INPUT_H
#define GT_CLI_TRACES_ALIGNED_INPUT_H

#include "command/command.h"
#include "stream/source.h"

/* A row for a command's options; `field` is the offset of a struct gt_words in its settings. */
/* clang-format off */
#define GT_OFFSET_OPTION(field) \
	{"offset", 0, GT_OPTION_LIST, field, "FILE=TIME", "add this to a file's times: b.json=-1.5ms"}
/* clang-format on */

/* `offsets` are "FILE=TIME". Says on stderr which clock placed each file. */
struct gt_source *gt_cli_open_aligned(const struct gt_words *paths, const struct gt_words *offsets,
				      struct gt_error *err);

#endif
