/* Shortens a table's names to fit, so that those that differ still look different. */
#ifndef GT_ANALYSIS_VIEW_SHORT_NAMES_H
#define GT_ANALYSIS_VIEW_SHORT_NAMES_H

#include "base/names.h"

/* Zeroed is empty. When memory runs out, `texts.failed` is set. */
struct gt_short_names {
	GT_ARRAY(struct gt_short_name {
		size_t row;
		size_t width;
		const char *whole;
		const char *text; /* What is left of it. */
	})
	names;
	struct gt_names texts;
	struct gt_buffer room;
};

/* In characters, of UTF-8. */
size_t gt_text_width(const char *text);

/* Takes only names that are wider than `width`, which is at least 24. */
void gt_short_names_add(struct gt_short_names *set, size_t row, const char *name, size_t width,
			bool drops_namespaces);
/* Shortens them, and leaves them in order of row. */
void gt_short_names_close(struct gt_short_names *set);
void gt_short_names_finish(struct gt_short_names *set);

#endif
