/* What --counters and --pc-sampling found inside the kernels. */
#include "analysis/labels.h"
#include "analysis/view/sections.h"

#define HOTTEST_PER_KERNEL 5

static const struct gt_column counter_columns[] = {
	GT_COLUMN(gt_counter_row, kernel, "name", "kernel", NAME, ALWAYS),
	GT_COLUMN(gt_counter_row, counter, "counter", "counter", NAME, ALWAYS),
	GT_COLUMN(gt_counter_row, mean, "mean", "mean", REAL, ALWAYS),
	GT_COLUMN(gt_counter_row, unit, "unit", "unit", NAME, ALWAYS),
	GT_COLUMN(gt_counter_row, least, "min", "min", REAL, ALWAYS),
	GT_COLUMN(gt_counter_row, most, "max", "max", REAL, ALWAYS),
	GT_COLUMN(gt_counter_row, total, "total", "", REAL, NEVER),
	GT_COLUMN(gt_counter_row, launches, "count", "launches", COUNT, ALWAYS),
	{0},
};

static const struct gt_column counter_totals[] = {
	GT_COLUMN(gt_kernel_counters, launches, "launches", "", COUNT, ALWAYS),
	{0},
};

static const struct gt_column roofline_columns[] = {
	GT_COLUMN(gt_roofline_row, kernel, "name", "kernel", NAME, ALWAYS),
	GT_COLUMN(gt_roofline_row, total_ns, "total_ns", "time", TIME, ALWAYS),
	GT_COLUMN(gt_roofline_row, intensity, "flops_per_byte", "flop/byte", REAL, ALWAYS),
	GT_COLUMN(gt_roofline_row, flops, "flops_per_second", "flop/s", REAL, ALWAYS),
	GT_COLUMN(gt_roofline_row, share, "share_of_roof", "of its roof", SHARE, IF_USED),
	GT_COLUMN(gt_roofline_row, bound, "bound", "bound by", NAME, IF_USED),
	GT_COLUMN(gt_roofline_row, pipe, "pipe", "pipe", NAME, ALWAYS),
	GT_COLUMN(gt_roofline_row, peak_flops, "peak_flops_per_second", "peak flop/s", REAL,
		  IF_USED),
	GT_COLUMN(gt_roofline_row, peak_bandwidth, "peak_bytes_per_second", "peak bytes/s", REAL,
		  IF_USED),
	{0},
};

#define SAMPLE(member, key, heading, type, visibility)                                             \
	GT_COLUMN(gt_sample_row, member, key, heading, type, visibility)
#define KERNEL_AND_SAMPLES(share_heading)                                                          \
	SAMPLE(kernel, "name", "kernel", NAME, ALWAYS),                                            \
		SAMPLE(samples, "samples", "samples", COUNT, ALWAYS),                              \
		SAMPLE(share, "share", share_heading, SHARE, ALWAYS)
#define SOURCE                                                                                     \
	SAMPLE(source, "source", "source", NAME, IF_USED), SAMPLE(file, "file", "", NAME, NEVER),  \
		SAMPLE(line, "line", "", ID, NEVER)
#define STALLS                                                                                     \
	SAMPLE(stall, "stall", "", NAME, NEVER),                                                   \
		SAMPLE(stalls, "stalls", "stalled for", NAME, ALWAYS)

static const struct gt_column kernel_columns[] = {KERNEL_AND_SAMPLES("share"), STALLS, {0}};
static const struct gt_column line_columns[] = {
	KERNEL_AND_SAMPLES("of kernel"), SOURCE, STALLS, {0}};
static const struct gt_column instruction_columns[] = {
	KERNEL_AND_SAMPLES("of kernel"),
	SAMPLE(offset, "offset", "", ID, NEVER),
	SAMPLE(place, "address", "offset", NAME, ALWAYS),
	SOURCE,
	STALLS,
	{0},
};
static const struct gt_column stall_columns[] = {
	KERNEL_AND_SAMPLES("of kernel"), SAMPLE(stall, "stall", "stalled for", NAME, ALWAYS), {0}};

int gt_section_counters(struct gt_document *document, const struct gt_report *report,
			struct gt_error *err)
{
	const struct gt_kernel_counters *counters = &report->counters;
	struct gt_table table = {
		.key = "counters",
		.title = "Counters",
		.remark = gt_name_printf(document->catalog, "for each launch, over %s measured",
					 gt_label_count(counters->launches).text),
		.columns = counter_columns,
		GT_ROWS(counters->rows),
		.total_columns = counter_totals,
		.totals = counters,
		.rows_key = "by_name",
		.rows_per_item = counters->most_per_kernel,
	};

	(void)err;
	gt_document_add(document, (struct gt_table){.key = "roofline",
						    .title = "Roofline",
						    .columns = roofline_columns,
						    GT_ROWS(counters->roofline)});
	gt_document_add(document, table);
	return 0;
}

/* Adds the first few of each kernel's rows. */
static int add_hottest(struct gt_document *document, struct gt_table table, struct gt_error *err)
{
	const struct gt_sample_row *all = table.rows;
	struct gt_buffer kept = {0};

	for (size_t i = 0; i < table.row_count; i++)
		if (i < HOTTEST_PER_KERNEL || all[i - HOTTEST_PER_KERNEL].kernel != all[i].kernel)
			gt_buffer_append(&kept, &all[i], sizeof(*all));
	table.rows = gt_arena_copy(&document->arena, gt_buffer_string(&kept), kept.size);
	table.row_count = kept.size / sizeof(*all);
	bool failed = kept.failed || !table.rows;

	gt_buffer_finish(&kept);
	if (failed)
		return gt_fail_memory(err);
	table.rows_per_item = HOTTEST_PER_KERNEL;
	gt_document_add(document, table);
	return 0;
}

int gt_section_samples(struct gt_document *document, const struct gt_report *report,
		       struct gt_error *err)
{
	static const struct {
		const char *key, *title;
		const struct gt_column *columns;
		enum gt_sample_level level;
		bool only_hottest, quiet;
	} parts[] = {
		{"sampled_kernels", "PC samples", kernel_columns, GT_SAMPLES_BY_KERNEL, false,
		 false},
		{"hot_lines", "Hottest lines", line_columns, GT_SAMPLES_BY_LINE, true, false},
		{"hot_instructions", "Hottest instructions", instruction_columns,
		 GT_SAMPLES_BY_INSTRUCTION, true, false},
		{"sampled_lines", "Sampled lines", line_columns, GT_SAMPLES_BY_LINE, false, true},
		{"sampled_instructions", "Sampled instructions", instruction_columns,
		 GT_SAMPLES_BY_INSTRUCTION, false, true},
		{"stalls", "Stalls", stall_columns, GT_SAMPLES_BY_STALL, false, true},
	};
	const struct gt_sample_rows *levels = report->samples.levels;

	for (size_t i = 0; i < GT_COUNT_OF(parts); i++) {
		struct gt_table table = {.key = parts[i].key,
					 .title = parts[i].title,
					 .columns = parts[i].columns,
					 GT_ROWS(levels[parts[i].level].rows),
					 .quiet = parts[i].quiet};

		if (parts[i].level == GT_SAMPLES_BY_KERNEL &&
		    !levels[GT_SAMPLES_BY_LINE].rows.count)
			table.remark = gt_catalog_name(
				document->catalog, "compile with -lineinfo to see source lines");
		if (!parts[i].only_hottest)
			gt_document_add(document, table);
		else if (add_hottest(document, table, err) < 0)
			return -1;
	}
	return 0;
}
