/* The call tree: call_profiles takes the profiles, and call_spans adds to the same tree the
 * processes that have every call instead. */
#include "analysis/sections/call_tree.h"

#include <stdlib.h>

/* A page gets a flame graph unasked, unless sorting the functions for it would take long. */
#define PAGE_EVENT_LIMIT 1000000

struct gt_call_profiles {
	struct gt_call_tree_builder *builder;
	struct gt_call_tree tree;
};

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

static int add_event(struct gt_report *report, const struct gt_event *event)
{
	return gt_call_tree_add(&report->call_profiles->builder, report->catalog, event,
				report->err);
}

static bool is_too_large(const struct gt_report *report)
{
	return !(report->purposes & GT_FOR_CALL_TREE) && report->events > PAGE_EVENT_LIMIT;
}

static int add_function(struct gt_report *report, const struct gt_event *function)
{
	return is_too_large(report) ? 0 : add_event(report, function);
}

/* A process that kept only a profile has its functions' totals there. */
static int end_work(struct gt_report *report)
{
	struct gt_call_profiles *profiles = report->call_profiles;

	if (is_too_large(report))
		gt_call_tree_drop_ranges(profiles->builder);
	if (gt_call_tree_build(profiles->builder, &profiles->tree, report->err) < 0)
		return -1;
	for (size_t i = 0; i < profiles->tree.rows.count; i++) {
		const struct gt_call_node *node = &profiles->tree.rows.items[i];

		if (!node->count || node->process >= report->extents.count ||
		    report->extents.items[node->process].kinds & GT_KIND_BIT(GT_EVENT_FUNCTION))
			continue;
		struct gt_total *row = gt_totals_row(&report->kind_totals->of[GT_EVENT_FUNCTION],
						     report->catalog, node->name);

		if (!row)
			return gt_fail_memory(report->err);
		gt_accumulate(&row->count, node->count);
		gt_accumulate(&row->total_ns, node->own_total_ns);
		row->min_ns = GT_MIN(row->min_ns, node->min_ns);
		row->max_ns = GT_MAX(row->max_ns, node->max_ns);
	}
	return 0;
}

static int write_tables(struct gt_report *report)
{
	const struct gt_call_tree *tree = &report->call_profiles->tree;
	struct gt_column *used =
		gt_arena_alloc(&report->document.arena, sizeof(columns) + sizeof(*columns));
	size_t first_measure = GT_COUNT_OF(columns) - GT_MEASURES;

	if (!used)
		return gt_fail_memory(report->err);
	for (size_t i = 0, count = 0; i < GT_COUNT_OF(columns); i++)
		if (i < first_measure || is_taken(tree, i - first_measure))
			used[count++] = columns[i];
	struct gt_table table = {
		.key = "call_tree",
		.title = "Call tree",
		.remark = gt_name_printf(report->catalog, "%s path%s on %s thread%s",
					 gt_label_count((int64_t)tree->rows.count).text,
					 tree->rows.count == 1 ? "" : "s",
					 gt_label_count(tree->thread_count).text,
					 tree->thread_count == 1 ? "" : "s"),
		.columns = used,
		GT_ROWS(tree->rows),
		.is_tree = true,
	};

	gt_document_add(&report->document, table);
	return 0;
}

static void finish(struct gt_report *report)
{
	gt_call_tree_builder_destroy(report->call_profiles->builder);
	free(report->call_profiles->tree.rows.items);
}

const struct gt_analysis gt_call_profiles_analysis = {
	.purposes = GT_FOR_REPORT | GT_FOR_SUMMARY,
	.state_size = sizeof(struct gt_call_profiles),
	.kinds = GT_KIND_BIT(GT_EVENT_OTHER),
	.category = GT_PROFILE_CATEGORY,
	.add_event = add_event,
	.end_work = end_work,
	.write = write_tables,
	.finish = finish,
};

const struct gt_analysis gt_call_spans_analysis = {
	.purposes = GT_FOR_PAGE | GT_FOR_CALL_TREE,
	.kinds = GT_KIND_BIT(GT_EVENT_FUNCTION),
	.unfinished_kinds = GT_KIND_BIT(GT_EVENT_FUNCTION),
	.add_event = add_function,
};
