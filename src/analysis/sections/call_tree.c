/* The analysis call_profiles builds the tree from profiles. call_spans and marker_spans add ranges
 * to the same tree, by how they nest; a process that has a profile gives no functions besides. */
#include "analysis/sections/call_nodes.h"

#include <stdlib.h>

/* For a tree made from a timeline; the runtime has limited a profile already. */
#define NODE_LIMIT (1u << 18)

/* A page gets a flame graph unasked, unless sorting the functions for it would take long. */
#define PAGE_EVENT_LIMIT 1000000

enum profile_field {
#define FIELD(key) FIELD_##key,
	GT_PROFILE_FIELDS(FIELD)
#undef FIELD
	FIRST_MEASURE,
	FIELDS = FIRST_MEASURE + GT_MEASURES
};

/* A node as the runtime numbered it. */
struct numbered_node {
	struct gt_call_node node;
	uint64_t number;
	uint64_t parent;
};

struct nested_range {
	int64_t thread;
	uint32_t process;
	gt_name name;
	bool is_unfinished;
	bool is_function;
};

struct open_span {
	int64_t end;
	int64_t node;
};

struct open_spans {
	GT_ARRAY(struct open_span) stack;
};

struct gt_call_profiles {
	struct gt_call_tree tree;
	struct gt_catalog *catalog;
	gt_name keys[FIELDS];
	struct gt_call_nodes nodes;
	GT_ARRAY(struct numbered_node) numbered;
	struct gt_map by_number;
	struct gt_map profiled; /* Processes. */
	struct gt_sorter *spans;
	GT_ARRAY(struct open_spans) threads;
	struct gt_map by_thread;
};

static void name_keys(struct gt_call_profiles *builder, struct gt_catalog *catalog)
{
	static const char *const keys[FIELDS] = {
#define FIELD(key) #key,
		GT_PROFILE_FIELDS(FIELD)
#define GT_MEASURE(name, key, heading, type, source) #key,
#include "stream/measures.def"
#undef GT_MEASURE
	};

	for (size_t i = 0; i < FIELDS; i++)
		builder->keys[i] = gt_catalog_name(catalog, keys[i]);
}

static void read_figures(const struct gt_call_profiles *builder, const struct gt_event *event,
			 struct numbered_node *out)
{
	uint64_t values[FIELDS] = {0};

	gt_call_node_init(&out->node);
	for (const struct gt_arg *arg = event->args; arg && arg < event->args + event->arg_count;
	     arg++) {
		for (size_t i = 0; i < FIELDS && arg->type <= GT_ARG_UINT; i++) {
			if (arg->key != builder->keys[i])
				continue;
			values[i] = arg->unsigned_integer;
			if (i >= FIRST_MEASURE)
				out->node.measures[i - FIRST_MEASURE] = gt_amount(values[i]);
		}
	}
	out->number = values[FIELD_node];
	out->parent = values[FIELD_parent];
	out->node.count = gt_amount(values[FIELD_calls]);
	out->node.own_total_ns = gt_amount(values[FIELD_total_ns]);
	out->node.min_ns = gt_amount(values[FIELD_min_ns]);
	out->node.max_ns = gt_amount(values[FIELD_max_ns]);
	out->node.squares =
		(double)values[FIELD_squares_high] * 0x1p64 + (double)values[FIELD_squares_low];
}

static int add_profile(struct gt_report *report, const struct gt_event *event)
{
	struct gt_call_profiles *builder = report->call_profiles;
	struct gt_error *err = report->err;
	struct numbered_node more;

	if (!(event->flags & GT_EVENT_INSTANT))
		return 0;
	if (!builder->keys[0])
		name_keys(builder, report->catalog);
	read_figures(builder, event, &more);
	size_t known = builder->numbered.count;
	struct numbered_node *own =
		gt_map_row(&builder->by_number, event->process, more.number, &builder->numbered,
			   .number = more.number, .parent = more.parent);

	if (!own || !gt_map_set(&builder->profiled, event->process, 0, 1))
		return gt_fail_memory(err);
	if (builder->numbered.count > known) {
		gt_call_node_init(&own->node);
		own->node.name = gt_catalog_demangle(report->catalog, event->name);
		own->node.process = event->process;
		own->node.thread = event->thread;
	}
	gt_call_node_add(&own->node, &more.node);
	return 0;
}

static bool is_too_large(const struct gt_report *report)
{
	return !(report->purposes & (GT_FOR_CALL_TREE | GT_FOR_MARKER_TREE)) &&
	       report->events > PAGE_EVENT_LIMIT;
}

static int add_range(struct gt_report *report, const struct gt_event *event)
{
	if (is_too_large(report) ||
	    event->flags & (GT_EVENT_INSTANT | GT_EVENT_ASYNC | GT_EVENT_ON_DEVICE))
		return 0;
	struct nested_range span = {event->thread, event->process, event->name,
				    event->flags & GT_EVENT_UNFINISHED,
				    event->kind == GT_EVENT_FUNCTION};

	return gt_sort_later(&report->call_profiles->spans,
			     (struct gt_sort_key){event->start, -event->duration}, GT_RECORD(span),
			     report->err);
}

static int by_number(const void *left, const void *right)
{
	const struct numbered_node *a = left, *b = right;

	return gt_compare_unsigned(a->number, b->number);
}

/* A thread's signal handlers may have trees of their own, and names may demangle alike. */
static int merge_profiles(struct gt_call_profiles *builder, struct gt_error *err)
{
	struct gt_map *merged = &builder->by_number;

	gt_map_finish(merged);
	*merged = (struct gt_map){0};
	gt_array_sort(&builder->numbered, by_number);
	for (size_t i = 0; i < builder->numbered.count; i++) {
		const struct numbered_node *numbered = &builder->numbered.items[i];
		const struct gt_call_node *node = &numbered->node;
		const uint64_t *parent = gt_map_find(merged, node->process, numbered->parent);
		bool has_parent =
			parent && builder->nodes.list.items[*parent].thread == node->thread;
		int64_t index = gt_call_nodes_reach(&builder->nodes,
						    has_parent ? (int64_t)*parent : GT_UNKNOWN,
						    node->name, node->process, node->thread);

		if (index < 0 ||
		    !gt_map_set(merged, node->process, numbered->number, (uint64_t)index))
			return gt_fail_memory(err);
		gt_call_node_add(&builder->nodes.list.items[index], node);
	}
	return 0;
}

static int64_t reach(struct gt_call_profiles *builder, int64_t parent,
		     const struct nested_range *span)
{
	struct gt_call_nodes *nodes = &builder->nodes;
	gt_name name = gt_catalog_demangle(builder->catalog, span->name);

	if (nodes->list.count >= NODE_LIMIT && parent != GT_UNKNOWN &&
	    !gt_map_find(&nodes->by_parent, name, (uint64_t)parent)) {
		gt_catalog_warn(builder->catalog,
				"the call tree reached its limit of %u paths; calls on "
				"further paths are under '" GT_PROFILE_OTHER_PATHS "'",
				NODE_LIMIT);
		parent = gt_call_nodes_reach(
			nodes, GT_UNKNOWN,
			gt_catalog_name(builder->catalog, GT_PROFILE_OTHER_PATHS), span->process,
			span->thread);
		if (parent < 0)
			return -1;
	}
	return gt_call_nodes_reach(nodes, parent, name, span->process, span->thread);
}

static bool nest(struct gt_call_profiles *builder, const struct nested_range *span, int64_t start,
		 int64_t duration)
{
	struct open_spans *open =
		gt_map_row(&builder->by_thread, span->process, (uint64_t)span->thread,
			   &builder->threads, .stack.count = 0);
	struct gt_call_node call;

	if (!open)
		return false;
	while (open->stack.count && open->stack.items[open->stack.count - 1].end < start + duration)
		open->stack.count--;
	int64_t node = reach(builder,
			     open->stack.count ? open->stack.items[open->stack.count - 1].node
					       : GT_UNKNOWN,
			     span);
	struct open_span *top = node < 0 ? NULL : gt_array_push(&open->stack);

	if (!top)
		return false;
	*top = (struct open_span){start + duration, node};
	open->stack.count -= !duration;
	gt_call_node_init(&call);
	call.count = !span->is_unfinished;
	call.own_total_ns = call.min_ns = call.max_ns = duration;
	call.squares = (double)duration * (double)duration;
	gt_call_node_add(&builder->nodes.list.items[node], &call);
	return true;
}

static int nest_spans(struct gt_call_profiles *builder, struct gt_error *err)
{
	struct gt_sorted record;
	int status = 0;

	while (builder->spans && (status = gt_sorter_next(builder->spans, &record, err)) > 0) {
		const struct nested_range *span = record.bytes;

		if (span->is_function && gt_map_get(&builder->profiled, span->process, 0))
			continue;
		if (!nest(builder, span, record.key.major, -record.key.minor))
			return gt_fail_memory(err);
	}
	return status;
}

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

/* A process that kept only a profile has its functions' totals there. */
static int end_work(struct gt_report *report)
{
	struct gt_call_profiles *profiles = report->call_profiles;

	profiles->catalog = report->catalog;
	if (merge_profiles(profiles, report->err) < 0 ||
	    (!is_too_large(report) && nest_spans(profiles, report->err) < 0) ||
	    gt_call_nodes_arrange(&profiles->nodes, report->catalog, &profiles->tree, report->err) <
		    0)
		return -1;
	for (size_t i = 0; report->kind_totals && i < profiles->tree.rows.count; i++) {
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
	struct gt_call_profiles *builder = report->call_profiles;

	for (size_t i = 0; i < builder->threads.count; i++)
		free(builder->threads.items[i].stack.items);
	free(builder->threads.items);
	free(builder->numbered.items);
	gt_map_finish(&builder->by_thread);
	gt_map_finish(&builder->by_number);
	gt_map_finish(&builder->profiled);
	gt_sorter_destroy(builder->spans);
	gt_call_nodes_finish(&builder->nodes);
	free(builder->tree.rows.items);
}

const struct gt_analysis gt_call_profiles_analysis = {
	.purposes = GT_FOR_REPORT | GT_FOR_SUMMARY | GT_FOR_MARKER_TREE,
	.state_size = sizeof(struct gt_call_profiles),
	.kinds = GT_KIND_BIT(GT_EVENT_OTHER),
	.category = GT_PROFILE_CATEGORY,
	.add_event = add_profile,
	.end_work = end_work,
	.write = write_tables,
	.finish = finish,
};

const struct gt_analysis gt_call_spans_analysis = {
	.purposes = GT_FOR_PAGE | GT_FOR_CALL_TREE,
	.kinds = GT_KIND_BIT(GT_EVENT_FUNCTION),
	.unfinished_kinds = GT_KIND_BIT(GT_EVENT_FUNCTION),
	.add_event = add_range,
};

const struct gt_analysis gt_marker_spans_analysis = {
	.purposes = GT_FOR_MARKER_TREE,
	.kinds = GT_KIND_BIT(GT_EVENT_MARKER),
	.unfinished_kinds = GT_KIND_BIT(GT_EVENT_MARKER),
	.add_event = add_range,
};

const struct gt_call_tree *gt_call_tree_of(const struct gt_report *report)
{
	return &report->call_profiles->tree;
}
