#include "analysis/sections/kernel_samples.h"

#include "analysis/amount.h"
#include "analysis/labels.h"
#include "base/measurements.h"
#include "base/order.h"

#include <inttypes.h>
#include <stdlib.h>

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
	uint64_t *place =
		gt_map_put(&level->row_by_key, (uint64_t)first.kernel << 32 | first.file, detail);

	if (!place || (!*place && !gt_array_push(&level->rows)))
		return false;
	if (!*place) {
		*place = level->rows.count;
		level->rows.items[*place - 1] = first;
	}
	int64_t *sum = (int64_t *)gt_map_put(&level->by_reason, *place - 1, stall.reason);

	gt_accumulate(&level->rows.items[*place - 1].samples, stall.samples);
	if (sum)
		gt_accumulate(sum, stall.samples);
	return sum;
}

int gt_kernel_samples_add(struct gt_kernel_samples *samples, struct gt_catalog *catalog,
			  const struct gt_event *event, struct gt_error *err)
{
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
			return gt_fail_memory(err);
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

/* The kernels last, since sorting them spoils their index. */
void gt_kernel_samples_close(struct gt_kernel_samples *samples, struct gt_catalog *catalog)
{
	for (int level = GT_SAMPLE_LEVELS - 1; level >= GT_SAMPLES_BY_KERNEL; level--)
		close_level(samples, &samples->levels[level], catalog);
}

void gt_kernel_samples_finish(struct gt_kernel_samples *samples)
{
	for (int level = 0; level < GT_SAMPLE_LEVELS; level++) {
		free(samples->levels[level].rows.items);
		gt_map_finish(&samples->levels[level].row_by_key);
		gt_map_finish(&samples->levels[level].by_reason);
	}
	*samples = (struct gt_kernel_samples){0};
}
