#include "backends/cuda/variables.c" // NOLINT(bugprone-suspicious-include): only the runtime links it

#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct gt_buffer names = {0};
	bool read = gt_cuda_list_variables((struct gt_text){(const char *)data, size}, 90, &names);

	if (read && getenv("PRINT_NAMES"))
		for (size_t at = 0; at < names.size; at += strlen(names.data + at) + 1)
			puts(names.data + at);
	gt_buffer_finish(&names);
	return 0;
}
