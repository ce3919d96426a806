/* A file given to --counter-file. */
#include "base/measurements.h"
#include "launch/counter_list.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct gt_counter_list list = {0};
	struct gt_error err;

	if (gt_counter_list_read(&list, "input", (const char *)data, size, &err) == 0 &&
	    (!list.names.count || list.names.count > GT_COUNTER_LIMIT))
		abort();
	/* Names reach the runtime as the lines of one variable. */
	for (size_t i = 0; i < list.names.count; i++)
		if (strpbrk(list.names.items[i], "\n,") ||
		    strlen(list.names.items[i]) >= GT_COUNTER_NAME_SIZE)
			abort();
	gt_counter_list_finish(&list);
	return 0;
}
