#include "base/colour.h"

#include "base/error.h"

#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

enum gt_colour gt_colour_parse(const char *name)
{
	static const char *const names[] = {"none", "red",     "green", "yellow",
					    "blue", "magenta", "cyan",	"white"};

	for (size_t i = 0; i < GT_COUNT_OF(names); i++)
		if (strcasecmp(name, names[i]) == 0)
			return (enum gt_colour)i;
	return GT_COLOUR_UNKNOWN;
}

bool gt_colour_suits(int fd)
{
	const char *refused = getenv("NO_COLOR");

	return !(refused && *refused) && isatty(fd);
}
