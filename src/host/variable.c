#include "host/variable.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define WRAPPING " \t\r\n\"'"

bool gt_variable_is_on(const char *variable, bool otherwise)
{
	static const char *const refusals[] = {"0", "off", "false", "no", "n", "f"};
	const char *value = getenv(variable);

	if (!value)
		return otherwise;
	/* A file of variables may leave its quotes and its CR in the value. */
	value += strspn(value, WRAPPING);
	size_t size = strcspn(value, WRAPPING);

	for (size_t i = 0; i < GT_COUNT_OF(refusals); i++)
		if (strncasecmp(value, refusals[i], size) == 0 && !refusals[i][size])
			return false;
	return size ? true : otherwise;
}
