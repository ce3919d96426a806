#include "analysis/labels.h"
#include "analysis/view/sections.h"

#define COLUMN(...) GT_COLUMN(gt_step, __VA_ARGS__)
#define FACT(member, key, type) GT_COLUMN(gt_steps, member, key, "", type, ALWAYS)

static const struct gt_column step_columns[] = {
	COLUMN(process_label, "process", "process", NAME, IF_VARIED),
	COLUMN(index, "index", "step", ID, ALWAYS),
	COLUMN(name, "name", "name", NAME, IF_USED),
	COLUMN(start_ns, "start_ns", "start", TIME, ALWAYS),
	COLUMN(wall_ns, "wall_ns", "wall", TIME, ALWAYS),
	COLUMN(host_ns, "host_ns", "", TIME, NEVER),
	COLUMN(gpu_ns, "gpu_ns", "GPU busy", TIME, ALWAYS),
	COLUMN(kernel_ns, "kernel_ns", "kernel time", TIME, ALWAYS),
	COLUMN(kernels, "kernels", "kernels", COUNT, ALWAYS),
	COLUMN(copies, "copies", "copies", COUNT, IF_USED),
	COLUMN(unrecorded_launches, "unrecorded_launches", "unrecorded", COUNT, IF_USED),
	COLUMN(slow, "slow", "", FLAG, IF_USED),
	COLUMN(unfinished, "unfinished", "", FLAG, IF_USED),
	{0},
};

static const struct gt_column fact_columns[] = {
	FACT(complete, "complete", FLAG),
	FACT(method_name, "by", NAME),
	FACT(marker, "marker", NAME),
	FACT(count, "count", COUNT),
	FACT(slow_count, "slow", COUNT),
	FACT(median_ns, "median_ns", TIME),
	FACT(mean_ns, "mean_ns", TIME),
	FACT(min_ns, "min_ns", TIME),
	FACT(max_ns, "max_ns", TIME),
	FACT(guessed, "guessed", FLAG),
	{0},
};

static gt_name describe_origin(struct gt_catalog *catalog, const struct gt_steps *steps)
{
	return gt_name_printf(catalog, "%s %s%s from %s%s", gt_label_count(steps->count).text,
			      steps->count == 1 ? "step" : "steps",
			      steps->guessed ? ", guessed" : "", gt_steps_origin(steps),
			      gt_catalog_text(catalog, steps->marker).bytes);
}

struct gt_table gt_steps_table(struct gt_catalog *catalog, const struct gt_steps *steps)
{
	struct gt_table table = {.key = "steps",
				 .title = steps->guessed ? "Guessed steps" : "Steps",
				 .columns = step_columns,
				 GT_ROWS(steps->list),
				 .whole = true};

	if (steps->median_ns != GT_UNKNOWN)
		table.remark = gt_name_printf(catalog, "median %s, from %s to %s; %s slow",
					      gt_label_duration(steps->median_ns).text,
					      gt_label_duration(steps->min_ns).text,
					      gt_label_duration(steps->max_ns).text,
					      gt_label_count(steps->slow_count).text);
	return table;
}

void gt_view_steps(struct gt_document *document, const struct gt_steps *steps)
{
	document->facts = steps;
	document->fact_columns = fact_columns;
	document->subtitle = steps->count ? describe_origin(document->catalog, steps)
					  : gt_catalog_name(document->catalog, "no steps");
	gt_document_caution_about(document, document->catalog, "The trace");
	gt_document_add(document, gt_steps_table(document->catalog, steps));
}
