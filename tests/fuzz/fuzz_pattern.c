/* A typed regular expression. It is refused with a reason, or compiles and matches in good time. */
#include "base/pattern.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);
	struct gt_pattern pattern;
	struct gt_error err = {0};

	if (!text)
		return 0;
	if (gt_pattern_compile(&pattern, text, size % 2 ? GT_ANY_CASE : GT_EXACT_CASE, "--kernels",
			       &err) == 0) {
		gt_pattern_matches(&pattern, "void ns::gemm<float, 128>(float const*, int) é");
		gt_pattern_finish(&pattern);
	} else if (!strstr(err.message, "--kernels")) {
		abort();
	}
	free(text);
	return 0;
}
