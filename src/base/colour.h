#ifndef GT_BASE_COLOUR_H
#define GT_BASE_COLOUR_H

#include <stdbool.h>

#define GT_COLOUR_NAMES "none, red, green, yellow, blue, magenta, cyan or white"

/* The numbers are the terminal's: ESC [ 3 n m. */
enum gt_colour {
	GT_COLOUR_UNKNOWN = -1,
	GT_COLOUR_NONE,
	GT_COLOUR_RED,
	GT_COLOUR_GREEN,
};

/* One of GT_COLOUR_NAMES, in any letter case. */
enum gt_colour gt_colour_parse(const char *name);

/* False under NO_COLOR, and for anything but a terminal. */
bool gt_colour_suits(int fd);

#endif
