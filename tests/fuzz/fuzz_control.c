/* Lists of start and stop points, and files of calls to filter. */
#include "base/call_points.h"
#include "launch/call_filter.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);
	gt_call_points points = {0};
	struct gt_words names = {0};
	struct gt_error err;

	if (text && gt_call_points_add(&points, text, true, size % 2 ? 10 : 0, &err) < 0 &&
	    points.count)
		abort();
	for (size_t i = 0; i < points.count; i++)
		if (!points.items[i].sequence ||
		    points.items[i].thread < (i ? points.items[i - 1].thread : 1))
			abort();
	gt_call_filter_read(&(struct gt_call_filter){.option = "--include-calls"}, "list",
			    (const char *)data, size, &names, &err);
	free(names.items);
	free(points.items);
	free(text);
	return 0;
}
