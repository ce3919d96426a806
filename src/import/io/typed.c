#include "import/io/typed.h"

#include "import/io/span.h"
#include "import/io/window.h"

#define NO_BREAK_SPACE "\xc2\xa0"
#define ZERO_WIDTH_SPACE "\xe2\x80\x8b"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

int gt_typed_file_read(const char *path, size_t limit, struct gt_buffer *out, struct gt_error *err)
{
	if (gt_file_read_decoded(path, limit, out, err) < 0)
		return -1;
	struct gt_text rest = {out->data, out->size};

	for (out->size = 0; rest.size;) {
		size_t taken = 1;

		if (gt_span_starts(rest, NO_BREAK_SPACE)) {
			taken = strlen(NO_BREAK_SPACE);
			out->data[out->size++] = ' ';
		} else if (gt_span_starts(rest, ZERO_WIDTH_SPACE)) {
			taken = strlen(ZERO_WIDTH_SPACE);
		} else if (gt_span_starts(rest, BYTE_ORDER_MARK)) {
			taken = strlen(BYTE_ORDER_MARK);
		} else {
			out->data[out->size++] = *rest.bytes;
		}
		rest = gt_span_after(rest, taken);
	}
	return 0;
}
