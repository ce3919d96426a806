#include "base/measurements.h"

#include <strings.h>

const struct gt_portable_counter gt_portable_counters[GT_PORTABLE_COUNT] = {
#define GT_PORTABLE(name, unit, known_as, description) {#name, unit, known_as, description},
#include "base/portable_counters.def"
#undef GT_PORTABLE
};

int gt_portable_find(const char *name)
{
	for (int id = 0; id < GT_PORTABLE_COUNT; id++)
		if (strcasecmp(name, gt_portable_counters[id].name) == 0)
			return id;
	return -1;
}
