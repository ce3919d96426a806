#include "cli/launching/summary.h"

#include "analysis/view/sections.h"
#include "cli/traces/present.h"
#include "import/input.h"

static const struct {
	const char *key;
	size_t rows;
	size_t rows_without_kernels;
} parts[] = {
	{"unfinished", 3, 3}, {"gpus", 4, 4},	    {"kernels", 5, 0},	 {"calls", 2, 5},
	{"functions", 0, 4},  {"counters", 12, 12}, {"hot_lines", 3, 3}, {"hot_instructions", 3, 3},
};

static void shorten(struct gt_document *document, bool has_kernels)
{
	for (size_t i = 0; i < document->tables.count; i++) {
		struct gt_table *table = &document->tables.items[i];
		size_t rows = 0;

		for (size_t k = 0; k < GT_COUNT_OF(parts); k++)
			if (strcmp(table->key, parts[k].key) == 0)
				rows = has_kernels ? parts[k].rows : parts[k].rows_without_kernels;
		table->row_count = GT_MIN(table->row_count, rows);
	}
}

int gt_cli_summary(const char *path, FILE *out, struct gt_error *err)
{
	char *const paths[] = {(char *)path};
	struct gt_source *source = gt_input_open(paths, 1, err);

	if (!source)
		return -1;
	struct gt_document document = {.catalog = source->catalog,
				       .title = gt_catalog_name(source->catalog, path)};
	struct gt_text_style style = gt_cli_text_style(out);
	struct gt_report report;
	int status = gt_report_make(&report, source, GT_REPORT_BUSY, err);

	gt_cli_print_warnings(source->catalog);
	if (!status)
		status = gt_view_report(&document, &report, err);
	if (!status) {
		style.compact = true;
		shorten(&document, report.totals[GT_EVENT_KERNEL].rows.count);
		status = gt_write_text(out, &document, style, err);
	}
	if (!status && !source->catalog->processes.count)
		gt_cli_note("no CUDA, HIP or OpenCL call and no marker was seen; did the program "
			    "find its GPU?");
	gt_document_finish(&document);
	gt_report_finish(&report);
	gt_source_destroy(source);
	return status;
}
