#include "host/variable.h"

#include "base/error.h"

#include <stdlib.h>
#include <strings.h>

bool gt_variable_is_on(const char *variable, bool otherwise)
{
	static const char *const refusals[] = {"0", "off", "false", "no", "n", "f"};
	const char *value = getenv(variable);

	for (size_t i = 0; value && i < GT_COUNT_OF(refusals); i++)
		if (strcasecmp(value, refusals[i]) == 0)
			return false;
	return value && *value ? true : otherwise;
}
