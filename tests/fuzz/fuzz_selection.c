/* What users type after --steps and --time. */
#include "analysis/selection.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);
	const struct gt_cut_options options[] = {{.steps = text}, {.time = text}, {.by = text}};

	for (size_t i = 0; text && i < GT_COUNT_OF(options); i++) {
		struct gt_selection selection;
		struct gt_error err;

		if (gt_selection_parse(&selection, &options[i], &err) == 0) {
			if (selection.from < 0 || selection.from >= selection.to)
				abort();
			for (size_t k = 0; k < selection.ranges.count; k++)
				if (!gt_selection_has_step(&selection,
							   selection.ranges.items[k].first))
					abort();
		}
		gt_selection_finish(&selection);
	}
	free(text);
	return 0;
}
