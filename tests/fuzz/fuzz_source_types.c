/* OpenCL source, after a line with the name of a type. */
#include "replay/source_types.h"

#include <stdlib.h>

static size_t answer(void *context, const char *name)
{
	++*(size_t *)context;
	return strlen(name) % GT_SOURCE_SCALARS;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size), *name = strndup(text, strcspn(text, "\n"));
	struct gt_source_types types = {0};
	size_t questions = 0;

	gt_source_types_read(&types, text + strlen(name));
	size_t meaning = gt_source_types_find(&types, name, answer, &questions), asked = questions;

	if (meaning >= GT_SOURCE_SCALARS || types.parts.count > 2 * size ||
	    gt_source_types_find(&types, name, answer, &questions) != meaning || questions != asked)
		abort();
	gt_source_types_finish(&types);
	free(name);
	free(text);
	return 0;
}
