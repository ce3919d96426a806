#include "command/terminal.h"

#include "command/command.h"

#include <sys/ioctl.h>

#define WIDTH_WITHOUT_TERMINAL 140

struct gt_text_style gt_cli_text_style(FILE *out)
{
	struct gt_text_style style = {.width = WIDTH_WITHOUT_TERMINAL,
				      .colour = gt_cli_colour(fileno(out))};
	struct winsize size;

	if (ioctl(fileno(out), TIOCGWINSZ, &size) == 0 && size.ws_col)
		style.width = size.ws_col;
	return style;
}
