#include "import/io/span.h"

#include <ctype.h>

bool gt_span_matches(struct gt_text text, const char *pattern)
{
	const char *after_star = NULL;
	size_t star_end = 0;

	for (size_t at = 0;;) {
		if (*pattern == '*') {
			after_star = ++pattern;
			star_end = at;
			if (!*pattern)
				return true;
		} else if (at == text.size) {
			return !*pattern;
		} else if (*pattern == '#' && isdigit((unsigned char)text.bytes[at])) {
			/* A 64-bit number's length bounds what a long run of digits can cost. */
			for (int n = 0;
			     n < 20 && at < text.size && isdigit((uint8_t)text.bytes[at]); n++)
				at++;
			pattern++;
		} else if (*pattern && *pattern != '#' && *pattern == text.bytes[at]) {
			pattern++;
			at++;
		} else if (after_star) {
			pattern = after_star;
			at = ++star_end;
		} else {
			return false;
		}
	}
}
