/* PC samples summed by kernel, by source line and by instruction. */
#include "analysis/report.h"
#include "base/measurements.h"

#include <inttypes.h>
#include <stdlib.h>

enum gt_sample_level {
	GT_SAMPLES_BY_KERNEL,
	GT_SAMPLES_BY_LINE,
	GT_SAMPLES_BY_INSTRUCTION,
	GT_SAMPLES_BY_STALL, /* Of a kernel. */
	GT_SAMPLE_LEVELS
};

#define GT_STALLS_SHOWN 3

/* What does not apply to the level is 0 or GT_UNKNOWN. */
struct gt_sample_row {
	gt_name kernel, file;
	int64_t line, offset;
	int64_t samples;
	double share;	/* Of its kernel's samples; a kernel's, of all. */
	gt_name stall;	/* The commonest reason. */
	gt_name stalls; /* "wait 60%, barrier 31%" */
	gt_name source; /* "scan.cu:12" */
	gt_name place;	/* "0x01a0" */

	int64_t kernel_samples;
	struct gt_stall_count {
		gt_name reason;
		int64_t samples;
	} commonest[GT_STALLS_SHOWN];
};

struct gt_kernel_samples {
	int64_t samples;
	struct gt_sample_rows {
		/* Once closed: kernel by kernel, and both those and their rows by samples. */
		GT_ARRAY(struct gt_sample_row) rows;
		struct gt_map row_by_key; /* One past the index. */
		struct gt_map by_reason;  /* Samples, by index and reason. */
	} levels[GT_SAMPLE_LEVELS];
};

#define HOTTEST_PER_KERNEL 5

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

static int64_t count_of(const struct gt_arg *arg)
{
	if (arg->type == GT_ARG_UINT)
		return gt_amount(arg->unsigned_integer);
	return arg->type == GT_ARG_INT ? GT_MAX(arg->integer, 0) : 0;
}

static struct gt_sample_row read_instruction(struct gt_catalog *catalog,
					     const struct gt_event *event)
{
	struct gt_sample_row row = {gt_catalog_demangle(catalog, event->name), .line = GT_UNKNOWN};

	for (const struct gt_arg *arg = event->args; arg < event->args + event->arg_count; arg++) {
		const char *key = gt_catalog_text(catalog, arg->key).bytes;

		if (strcmp(key, "offset") == 0)
			row.offset = count_of(arg);
		else if (strcmp(key, "line") == 0)
			row.line = count_of(arg);
		else if (strcmp(key, "file") == 0 && arg->type == GT_ARG_TEXT)
			row.file = gt_names_add(&catalog->names, arg->text.bytes, arg->text.size);
	}
	return row;
}

/* Rows are the same where their kernel, their file and `detail` are. False when out of memory. */
static bool add_to(struct gt_sample_rows *level, struct gt_sample_row first, uint64_t detail,
		   struct gt_stall_count stall)
{
	struct gt_sample_row *row = gt_map_row(
		&level->row_by_key, (uint64_t)first.kernel << 32 | first.file, detail, &level->rows,
		first.kernel, first.file, first.line, .offset = first.offset);

	if (!row)
		return false;
	int64_t *sum = (int64_t *)gt_map_put(&level->by_reason, (uint64_t)(row - level->rows.items),
					     stall.reason);

	gt_accumulate(&row->samples, stall.samples);
	if (sum)
		gt_accumulate(sum, stall.samples);
	return sum;
}

static int add_event(struct gt_report *report, const struct gt_event *event)
{
	struct gt_kernel_samples *samples = report->kernel_samples;
	struct gt_catalog *catalog = report->catalog;
	struct gt_sample_row instruction = read_instruction(catalog, event), line = instruction;
	struct gt_sample_row kernel = {instruction.kernel, .line = GT_UNKNOWN,
				       .offset = GT_UNKNOWN};
	struct gt_sample_rows *levels = samples->levels;

	line.offset = GT_UNKNOWN;
	for (const struct gt_arg *arg = event->args; arg < event->args + event->arg_count; arg++) {
		const char *key = gt_catalog_text(catalog, arg->key).bytes;

		if (strncmp(key, GT_STALL_PREFIX, strlen(GT_STALL_PREFIX)) != 0 || !count_of(arg))
			continue;
		struct gt_stall_count stall = {
			gt_catalog_name(catalog, key + strlen(GT_STALL_PREFIX)), count_of(arg)};

		gt_accumulate(&samples->samples, stall.samples);
		if (!add_to(&levels[GT_SAMPLES_BY_KERNEL], kernel, 0, stall) ||
		    !add_to(&levels[GT_SAMPLES_BY_STALL], kernel, stall.reason, stall) ||
		    !add_to(&levels[GT_SAMPLES_BY_INSTRUCTION], instruction,
			    (uint64_t)instruction.offset, stall) ||
		    (line.file &&
		     !add_to(&levels[GT_SAMPLES_BY_LINE], line, (uint64_t)line.line, stall)))
			return gt_fail_memory(report->err);
	}
	return 0;
}

static void rank_stall(struct gt_sample_row *row, struct gt_stall_count stall)
{
	for (struct gt_stall_count *held = row->commonest; held < row->commonest + GT_STALLS_SHOWN;
	     held++) {
		struct gt_stall_count displaced = *held;

		if (stall.samples > held->samples ||
		    (stall.samples == held->samples && stall.reason < held->reason)) {
			*held = stall;
			stall = displaced;
		}
	}
}

static void describe(struct gt_sample_row *row, struct gt_catalog *catalog)
{
	const char *file = gt_catalog_text(catalog, row->file).bytes, *slash = strrchr(file, '/');
	struct gt_buffer text = {0};

	for (size_t i = 0; i < GT_STALLS_SHOWN; i++) {
		double share = gt_share(row->commonest[i].samples, row->samples);

		if (!i || share >= 0.1)
			gt_buffer_printf(&text, "%s%s %.0f%%", i ? ", " : "",
					 gt_catalog_text(catalog, row->commonest[i].reason).bytes,
					 100 * share);
	}
	row->stall = row->commonest[0].reason;
	row->stalls = gt_catalog_name(catalog, gt_buffer_string(&text));
	if (row->file && row->line != GT_UNKNOWN)
		row->source =
			gt_name_printf(catalog, "%s:%" PRId64, slash ? slash + 1 : file, row->line);
	if (row->offset != GT_UNKNOWN)
		row->place = gt_name_printf(catalog, "0x%04" PRIx64, (uint64_t)row->offset);
	gt_buffer_finish(&text);
}

static int hottest_first(const void *left, const void *right)
{
	const struct gt_sample_row *a = left, *b = right;
	const int64_t orders[][2] = {{b->kernel_samples, a->kernel_samples},
				     {a->kernel, b->kernel},
				     {b->samples, a->samples},
				     {a->offset, b->offset},
				     {a->line, b->line}};

	for (size_t i = 0; i < GT_COUNT_OF(orders); i++)
		if (orders[i][0] != orders[i][1])
			return gt_compare(orders[i][0], orders[i][1]);
	return gt_compare(a->stall, b->stall);
}

static void close_level(struct gt_kernel_samples *samples, struct gt_sample_rows *level,
			struct gt_catalog *catalog)
{
	const struct gt_sample_rows *kernels = &samples->levels[GT_SAMPLES_BY_KERNEL];

	for (struct gt_map_entry *entry = NULL; (entry = gt_map_next(&level->by_reason, entry));)
		rank_stall(&level->rows.items[entry->key[0]],
			   (struct gt_stall_count){(gt_name)entry->key[1], (int64_t)entry->value});
	for (size_t i = 0; i < level->rows.count; i++) {
		struct gt_sample_row *row = &level->rows.items[i];
		uint64_t place = gt_map_get(&kernels->row_by_key, (uint64_t)row->kernel << 32, 0);

		row->kernel_samples = kernels->rows.items[place - 1].samples;
		row->share = gt_share(row->samples,
				      level == kernels ? samples->samples : row->kernel_samples);
		describe(row, catalog);
	}
	gt_array_sort(&level->rows, hottest_first);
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

static int write_tables(struct gt_report *report)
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
	struct gt_sample_rows *levels = report->kernel_samples->levels;

	/* The kernels last, since sorting them spoils their index. */
	for (int level = GT_SAMPLE_LEVELS - 1; level >= GT_SAMPLES_BY_KERNEL; level--)
		close_level(report->kernel_samples, &levels[level], report->catalog);
	for (size_t i = 0; i < GT_COUNT_OF(parts); i++) {
		struct gt_table table = {.key = parts[i].key,
					 .title = parts[i].title,
					 .columns = parts[i].columns,
					 GT_ROWS(levels[parts[i].level].rows),
					 .quiet = parts[i].quiet};

		if (parts[i].level == GT_SAMPLES_BY_KERNEL &&
		    !levels[GT_SAMPLES_BY_LINE].rows.count)
			table.remark = gt_catalog_name(
				report->catalog, "compile with -lineinfo to see source lines");
		if (!parts[i].only_hottest)
			gt_document_add(&report->document, table);
		else if (add_hottest(&report->document, table, report->err) < 0)
			return -1;
	}
	return 0;
}

static void finish(struct gt_report *report)
{
	struct gt_kernel_samples *samples = report->kernel_samples;

	for (int level = 0; level < GT_SAMPLE_LEVELS; level++) {
		free(samples->levels[level].rows.items);
		gt_map_finish(&samples->levels[level].row_by_key);
		gt_map_finish(&samples->levels[level].by_reason);
	}
}

const struct gt_analysis gt_kernel_samples_analysis = {
	.purposes = GT_FOR_REPORT | GT_FOR_SUMMARY,
	.state_size = sizeof(struct gt_kernel_samples),
	.kinds = GT_KIND_BIT(GT_EVENT_OTHER),
	.category = GT_CATEGORY_SAMPLES,
	.add_event = add_event,
	.write = write_tables,
	.finish = finish,
};
