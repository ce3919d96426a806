/* The HTML pages with which rocm-profiler sums up an .atp file. */
#ifndef GT_COMPAT_ROCM_PROFILER_SUMMARY_PAGES_H
#define GT_COMPAT_ROCM_PROFILER_SUMMARY_PAGES_H

#include "export/format.h"

struct gt_summary_page {
	const char *name; /* The file is STEM.NAME.html. */
	unsigned domains;
	const char *titles; /* With commas between them. */
	int (*write_rows)(const struct gt_export *export, struct gt_error *err);
};

/* Ends with a zeroed one. */
extern const struct gt_summary_page gt_summary_pages[];

/* The export's `subject` is the page, and its source holds that page's domains alone. */
int gt_summary_page_write(const struct gt_export *export, struct gt_error *err);

#endif
