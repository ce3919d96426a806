/* The analyses as documents. Each borrows its analysis, and leaves the title to the caller. */
#ifndef GT_ANALYSIS_VIEW_SECTIONS_H
#define GT_ANALYSIS_VIEW_SECTIONS_H

#include "analysis/diff.h"
#include "analysis/view/document.h"

int gt_view_report(struct gt_document *document, const struct gt_report *report,
		   struct gt_error *err);
void gt_view_steps(struct gt_document *document, const struct gt_steps *steps);
void gt_view_diff(struct gt_document *document, const struct gt_diff *diff);

/* The steps as a table of any document. */
struct gt_table gt_steps_table(struct gt_catalog *catalog, const struct gt_steps *steps);

struct gt_totals_section {
	enum gt_event_kind kind;
	const char *key;
	const char *title;
	const struct gt_column *total_columns;
	const struct gt_column *columns;
};

/* In the order in which they are shown. */
extern const struct gt_totals_section gt_totals_sections[GT_EVENT_FUNCTION + 1];

#define GT_SECTION(name)                                                                           \
	int gt_section_##name(struct gt_document *document, const struct gt_report *report,        \
			      struct gt_error *err);
#include "analysis/view/sections.def"
#undef GT_SECTION

#endif
