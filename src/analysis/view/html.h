/* The report as one page that needs nothing else. Its size is bounded, whatever the trace's. */
#ifndef GT_ANALYSIS_VIEW_HTML_H
#define GT_ANALYSIS_VIEW_HTML_H

#include "analysis/report.h"

/* `report` was made for GT_FOR_PAGE. */
int gt_write_html(FILE *out, const struct gt_report *report);

/* For the page's parts, which write JSON: a string of at most about `limit` bytes of `text`. */
void gt_html_string(struct gt_buffer *out, struct gt_text text, size_t limit);
/* Lists are written with a comma after every item, which this takes back from the last. */
void gt_html_end_list(struct gt_buffer *out, const char *ending);
void gt_html_timeline(struct gt_buffer *out, const struct gt_report *report);

#endif
