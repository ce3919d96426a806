#include "analysis/labels.h"
#include "analysis/view/sections.h"

#define COLUMN(...) GT_COLUMN(gt_call_node, __VA_ARGS__)

static const struct gt_column columns[] = {
	COLUMN(name, "name", "name", NAME, ALWAYS),
	COLUMN(pid, "pid", "pid", ID, IF_VARIED),
	COLUMN(thread, "thread", "thread", ID, IF_VARIED),
	COLUMN(place.depth, "depth", "", ID, NEVER),
	COLUMN(parent, "parent", "", ID, NEVER),
	COLUMN(count, "count", "count", COUNT, ALWAYS),
	COLUMN(total_ns, "total_ns", "total", TIME, ALWAYS),
	COLUMN(self_ns, "self_ns", "self", TIME, ALWAYS),
	COLUMN(mean_ns, "mean_ns", "", TIME, NEVER),
	COLUMN(min_ns, "min_ns", "min", TIME, ALWAYS),
	COLUMN(max_ns, "max_ns", "max", TIME, ALWAYS),
	COLUMN(deviation_ns, "stddev_ns", "deviation", TIME, ALWAYS),
#define GT_MEASURE(name, key, heading, type, source)                                               \
	COLUMN(measures[GT_MEASURE_##key], #key, heading, type, ALWAYS),
#include "stream/measures.def"
#undef GT_MEASURE
};

_Static_assert(GT_COUNT_OF(columns) <= GT_COLUMN_LIMIT, "too many measures for a table");

static bool is_taken(const struct gt_call_tree *tree, size_t measure)
{
	for (size_t i = 0; i < tree->rows.count; i++)
		if (tree->rows.items[i].measures[measure] != GT_UNKNOWN)
			return true;
	return false;
}

int gt_section_call_tree(struct gt_document *document, const struct gt_report *report,
			 struct gt_error *err)
{
	const struct gt_call_tree *tree = &report->call_tree;
	struct gt_column *used =
		gt_arena_alloc(&document->arena, sizeof(columns) + sizeof(*columns));
	size_t first_measure = GT_COUNT_OF(columns) - GT_MEASURES;

	if (!used)
		return gt_fail_memory(err);
	for (size_t i = 0, count = 0; i < GT_COUNT_OF(columns); i++)
		if (i < first_measure || is_taken(tree, i - first_measure))
			used[count++] = columns[i];
	struct gt_table table = {
		.key = "call_tree",
		.title = "Call tree",
		.remark = gt_name_printf(document->catalog, "%s path%s on %s thread%s",
					 gt_label_count((int64_t)tree->rows.count).text,
					 tree->rows.count == 1 ? "" : "s",
					 gt_label_count(tree->thread_count).text,
					 tree->thread_count == 1 ? "" : "s"),
		.columns = used,
		GT_ROWS(tree->rows),
		.is_tree = true,
	};

	gt_document_add(document, table);
	return 0;
}
