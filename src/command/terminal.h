#ifndef GT_COMMAND_TERMINAL_H
#define GT_COMMAND_TERMINAL_H

#include "analysis/view/document.h"

/* To fit the terminal behind `out`, if there is one. */
struct gt_text_style gt_cli_text_style(FILE *out);

#endif
