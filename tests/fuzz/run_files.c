/* The main() of a fuzz target that is built without libFuzzer: runs it on each file named. */
#include "base/file.h"

#include <stdint.h>
#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		struct gt_buffer content = {0};
		struct gt_error err;

		if (gt_file_read(argv[i], SIZE_MAX, &content, &err) < 0) {
			fprintf(stderr, "%s\n", err.message);
			gt_buffer_finish(&content);
			return 1;
		}
		LLVMFuzzerTestOneInput((const uint8_t *)content.data, content.size);
		gt_buffer_finish(&content);
	}
	return 0;
}
