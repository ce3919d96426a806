/* Hardware counters summed over each kernel's launches, and the roofline that they give. */
#include "analysis/report.h"
#include "base/measurements.h"

#include <stdio.h>
#include <stdlib.h>

struct gt_counter_row {
	gt_name kernel, counter, unit;
	int64_t launches;
	double mean; /* Of a rate or a share: weighted by the launches' durations. */
	double least, most;
	double total; /* NaN for a rate or a share. */

	double weighted_sum, weight;
	int64_t kernel_ns;
	size_t order;
};

/* Figures that the counters do not give are NaN. */
struct gt_roofline_row {
	gt_name kernel;
	gt_name pipe;  /* Where most of its operations ran: "fp32", "fp64" or "tensor". */
	gt_name bound; /* Which roof is the lower at its intensity: "memory" or "compute". */
	int64_t total_ns;
	double intensity; /* Operations a byte. */
	double flops;	  /* A second. */
	double share;	  /* Of that roof. */
	double peak_flops, peak_bandwidth;
};

struct gt_kernel_counters {
	int64_t launches;
	GT_ARRAY(struct gt_counter_row) rows; /* The longest kernels first, once closed. */
	GT_ARRAY(struct gt_roofline_row) roofline;
	size_t most_per_kernel;

	struct gt_map row_by_key; /* One past the index, by kernel and argument. */
	struct gt_map time_by_kernel;
};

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

static double value_of(const struct gt_arg *arg)
{
	char text[64], *end;

	if (arg->type == GT_ARG_INT)
		return (double)arg->integer;
	if (arg->type == GT_ARG_UINT)
		return (double)arg->unsigned_integer;
	if (arg->type != GT_ARG_JSON || !arg->text.size || arg->text.size >= sizeof(text))
		return NAN;
	snprintf(text, sizeof(text), "%.*s", (int)arg->text.size, arg->text.bytes);
	double value = strtod(text, &end);

	return *end ? NAN : value;
}

static bool adds_up(const char *unit)
{
	return !strchr(unit, '/') && strcmp(unit, "%") != 0 && strcmp(unit, "ratio") != 0;
}

/* Splits "NAME (UNIT)". False for another argument. */
static bool start_row(struct gt_counter_row *row, struct gt_catalog *catalog, gt_name key)
{
	struct gt_text text = gt_catalog_text(catalog, key);
	const char *bracket = strstr(text.bytes, " (");

	if (!bracket || text.bytes[text.size - 1] != ')')
		return false;
	size_t size = (size_t)(bracket - text.bytes);

	row->counter = gt_names_add(&catalog->names, text.bytes, size);
	row->unit = gt_names_add(&catalog->names, bracket + 2, text.size - size - 3);
	return true;
}

static int add_event(struct gt_report *report, const struct gt_event *launch)
{
	struct gt_kernel_counters *counters = report->kernel_counters;
	struct gt_catalog *catalog = report->catalog;
	struct gt_error *err = report->err;
	gt_name kernel = gt_catalog_demangle(catalog, launch->name);
	uint64_t *time = gt_map_put(&counters->time_by_kernel, kernel, 0);
	double weight = (double)GT_MAX(launch->duration, 1);

	if (!time)
		return gt_fail_memory(err);
	*time += (uint64_t)launch->duration;
	counters->launches++;
	for (const struct gt_arg *arg = launch->args; arg < launch->args + launch->arg_count;
	     arg++) {
		uint64_t place = gt_map_get(&counters->row_by_key, kernel, arg->key);
		double value = value_of(arg);
		struct gt_counter_row first = {kernel, .least = value, .most = value,
					       .order = counters->rows.count};

		if (!isfinite(value) || (!place && !start_row(&first, catalog, arg->key)))
			continue;
		if (!place) {
			if (!gt_array_push(&counters->rows) ||
			    !gt_map_set(&counters->row_by_key, kernel, arg->key,
					place = counters->rows.count))
				return gt_fail_memory(err);
			counters->rows.items[place - 1] = first;
		}
		struct gt_counter_row *row = &counters->rows.items[place - 1];

		row->launches++;
		row->total += value;
		row->weighted_sum += value * weight;
		row->weight += weight;
		row->least = GT_MIN(row->least, value);
		row->most = GT_MAX(row->most, value);
	}
	return 0;
}

static int longest_first(const void *left, const void *right)
{
	const struct gt_counter_row *a = left, *b = right;

	if (a->kernel_ns != b->kernel_ns)
		return gt_compare(b->kernel_ns, a->kernel_ns);
	if (a->kernel != b->kernel)
		return gt_compare(a->kernel, b->kernel);
	return gt_compare((int64_t)a->order, (int64_t)b->order);
}

static double or_zero(double value)
{
	return isnan(value) ? 0 : value;
}

/* `means` is by enum gt_portable_id. False for a kernel that has no place on a roofline. */
static bool place_on_roofline(struct gt_roofline_row *row, struct gt_catalog *catalog,
			      const double *means)
{
	const struct {
		const char *name;
		double operations, peak;
	} pipes[] = {
		{"fp32",
		 or_zero(means[GT_PORTABLE_flops_fp32]) + or_zero(means[GT_PORTABLE_flops_fp16]),
		 means[GT_PORTABLE_peak_fp32]},
		{"fp64", or_zero(means[GT_PORTABLE_flops_fp64]), means[GT_PORTABLE_peak_fp64]},
		{"tensor", or_zero(means[GT_PORTABLE_flops_tensor]),
		 means[GT_PORTABLE_peak_tensor]},
	};
	double bytes = means[GT_PORTABLE_memory_bytes], operations = 0;
	size_t main_pipe = 0;

	for (size_t i = 0; i < GT_COUNT_OF(pipes); i++) {
		operations += pipes[i].operations;
		main_pipe = pipes[i].operations > pipes[main_pipe].operations ? i : main_pipe;
	}
	if (isnan(bytes))
		bytes = means[GT_PORTABLE_memory_read] + means[GT_PORTABLE_memory_written];
	if (!(operations > 0 && bytes >= 0 && means[GT_PORTABLE_duration] > 0))
		return false;
	row->pipe = gt_catalog_name(catalog, pipes[main_pipe].name);
	row->intensity = bytes > 0 ? operations / bytes : NAN;
	row->flops = operations / means[GT_PORTABLE_duration] * 1e9;
	row->peak_flops = pipes[main_pipe].peak;
	row->peak_bandwidth = means[GT_PORTABLE_peak_bandwidth];
	row->share = NAN;
	if (row->peak_flops > 0 && row->peak_bandwidth > 0) {
		double slope = row->intensity * row->peak_bandwidth;

		row->bound =
			gt_catalog_name(catalog, slope < row->peak_flops ? "memory" : "compute");
		row->share = row->flops / (slope < row->peak_flops ? slope : row->peak_flops);
	}
	return true;
}

static int add_roofline(struct gt_kernel_counters *counters, struct gt_catalog *catalog,
			const struct gt_counter_row *rows, size_t count, struct gt_error *err)
{
	struct gt_roofline_row row = {rows->kernel, .total_ns = rows->kernel_ns};
	double means[GT_PORTABLE_COUNT];

	for (int id = 0; id < GT_PORTABLE_COUNT; id++)
		means[id] = NAN;
	for (size_t i = 0; i < count; i++) {
		int id = gt_portable_find(gt_catalog_text(catalog, rows[i].counter).bytes);

		if (id >= 0)
			means[id] = rows[i].mean;
	}
	if (!place_on_roofline(&row, catalog, means))
		return 0;
	if (!gt_array_push(&counters->roofline))
		return gt_fail_memory(err);
	counters->roofline.items[counters->roofline.count - 1] = row;
	return 0;
}

static int write_tables(struct gt_report *report)
{
	struct gt_kernel_counters *counters = report->kernel_counters;
	struct gt_catalog *catalog = report->catalog;
	struct gt_counter_row *rows = counters->rows.items;
	size_t count = counters->rows.count;

	for (size_t i = 0; i < count; i++) {
		struct gt_counter_row *row = &rows[i];
		bool is_sum = adds_up(gt_catalog_text(catalog, row->unit).bytes);

		row->kernel_ns = gt_amount(gt_map_get(&counters->time_by_kernel, row->kernel, 0));
		row->mean = is_sum ? row->total / (double)row->launches
				   : row->weighted_sum / row->weight;
		row->total = is_sum ? row->total : NAN;
	}
	gt_array_sort(&counters->rows, longest_first);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && rows[end].kernel == rows[first].kernel)
			end++;
		counters->most_per_kernel = GT_MAX(counters->most_per_kernel, end - first);
		if (add_roofline(counters, catalog, rows + first, end - first, report->err) < 0)
			return -1;
	}
	struct gt_table table = {
		.key = "counters",
		.title = "Counters",
		.remark = gt_name_printf(report->catalog, "for each launch, over %s measured",
					 gt_label_count(counters->launches).text),
		.columns = counter_columns,
		GT_ROWS(counters->rows),
		.total_columns = counter_totals,
		.totals = counters,
		.rows_key = "by_name",
		.rows_per_item = counters->most_per_kernel,
	};

	gt_document_add(&report->document, (struct gt_table){.key = "roofline",
							     .title = "Roofline",
							     .columns = roofline_columns,
							     GT_ROWS(counters->roofline)});
	gt_document_add(&report->document, table);
	return 0;
}

static void finish(struct gt_report *report)
{
	struct gt_kernel_counters *counters = report->kernel_counters;

	free(counters->rows.items);
	free(counters->roofline.items);
	gt_map_finish(&counters->row_by_key);
	gt_map_finish(&counters->time_by_kernel);
}

const struct gt_analysis gt_kernel_counters_analysis = {
	.purposes = GT_FOR_REPORT | GT_FOR_SUMMARY,
	.state_size = sizeof(struct gt_kernel_counters),
	.kinds = GT_KIND_BIT(GT_EVENT_OTHER),
	.category = GT_CATEGORY_COUNTERS,
	.add_event = add_event,
	.write = write_tables,
	.finish = finish,
};
