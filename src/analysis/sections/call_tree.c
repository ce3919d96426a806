#include "analysis/sections/call_nodes.h"

#include <stdlib.h>

/* For a tree made from a timeline; the runtime has limited a profile already. */
#define NODE_LIMIT (1u << 18)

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

struct gt_call_tree_builder {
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

static bool is_profile_event(const struct gt_catalog *catalog, const struct gt_event *event)
{
	return event->kind == GT_EVENT_OTHER && event->flags & GT_EVENT_INSTANT &&
	       strcmp(gt_catalog_text(catalog, event->category).bytes, GT_PROFILE_CATEGORY) == 0;
}

static void name_keys(struct gt_call_tree_builder *builder)
{
	static const char *const keys[FIELDS] = {
#define FIELD(key) #key,
		GT_PROFILE_FIELDS(FIELD)
#define GT_MEASURE(name, key, heading, type, source) #key,
#include "stream/measures.def"
	};

	for (size_t i = 0; i < FIELDS; i++)
		builder->keys[i] = gt_catalog_name(builder->catalog, keys[i]);
}

static void read_figures(const struct gt_call_tree_builder *builder, const struct gt_event *event,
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

static int add_profile_event(struct gt_call_tree_builder *builder, const struct gt_event *event,
			     struct gt_error *err)
{
	struct numbered_node more;

	read_figures(builder, event, &more);
	uint64_t *position = gt_map_put(&builder->by_number, event->process, more.number);

	if (!position || !gt_map_set(&builder->profiled, event->process, 0, 1))
		return gt_fail_memory(err);
	if (!*position) {
		struct numbered_node *added = gt_array_push(&builder->numbered);

		if (!added)
			return gt_fail_memory(err);
		*added = (struct numbered_node){.number = more.number, .parent = more.parent};
		gt_call_node_init(&added->node);
		added->node.name = gt_catalog_demangle(builder->catalog, event->name);
		added->node.process = event->process;
		added->node.thread = event->thread;
		*position = builder->numbered.count;
	}
	gt_call_node_add(&builder->numbered.items[*position - 1].node, &more.node);
	return 0;
}

int gt_call_tree_add(struct gt_call_tree_builder **builder, struct gt_catalog *catalog,
		     const struct gt_event *event, struct gt_error *err)
{
	if (!*builder) {
		if (!(*builder = calloc(1, sizeof(**builder))))
			return gt_fail_memory(err);
		(*builder)->catalog = catalog;
		name_keys(*builder);
	}
	if (is_profile_event(catalog, event))
		return add_profile_event(*builder, event, err);
	if (event->kind == GT_EVENT_OTHER ||
	    event->flags & (GT_EVENT_INSTANT | GT_EVENT_ASYNC | GT_EVENT_ON_DEVICE))
		return 0;
	struct nested_range span = {event->thread, event->process, event->name,
				    event->flags & GT_EVENT_UNFINISHED,
				    event->kind == GT_EVENT_FUNCTION};

	return gt_sort_later(&(*builder)->spans,
			     (struct gt_sort_key){event->start, -event->duration}, &span,
			     sizeof(span), err);
}

static int by_number(const void *left, const void *right)
{
	const struct numbered_node *a = left, *b = right;

	return gt_compare_unsigned(a->number, b->number);
}

/* A thread's signal handlers may have trees of their own, and names may demangle alike. */
static int merge_profiles(struct gt_call_tree_builder *builder, struct gt_error *err)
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

static struct open_spans *spans_of(struct gt_call_tree_builder *builder,
				   const struct nested_range *span)
{
	uint64_t *position = gt_map_put(&builder->by_thread, span->process, (uint64_t)span->thread);

	if (position && !*position && gt_array_push(&builder->threads))
		*position = builder->threads.count;
	return position && *position ? &builder->threads.items[*position - 1] : NULL;
}

static int64_t reach(struct gt_call_tree_builder *builder, int64_t parent,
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

static bool nest(struct gt_call_tree_builder *builder, const struct nested_range *span,
		 int64_t start, int64_t duration)
{
	struct open_spans *open = spans_of(builder, span);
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

static int nest_spans(struct gt_call_tree_builder *builder, struct gt_error *err)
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

void gt_call_tree_drop_ranges(struct gt_call_tree_builder *builder)
{
	if (builder) {
		gt_sorter_destroy(builder->spans);
		builder->spans = NULL;
	}
}

int gt_call_tree_build(struct gt_call_tree_builder *builder, struct gt_call_tree *tree,
		       struct gt_error *err)
{
	if (!builder)
		return 0;
	if (merge_profiles(builder, err) < 0 || nest_spans(builder, err) < 0)
		return -1;
	return gt_call_nodes_arrange(&builder->nodes, builder->catalog, tree, err);
}

void gt_call_tree_builder_destroy(struct gt_call_tree_builder *builder)
{
	if (!builder)
		return;
	for (size_t i = 0; i < builder->threads.count; i++)
		free(builder->threads.items[i].stack.items);
	free(builder->threads.items);
	free(builder->numbered.items);
	gt_map_finish(&builder->by_thread);
	gt_map_finish(&builder->by_number);
	gt_map_finish(&builder->profiled);
	gt_sorter_destroy(builder->spans);
	gt_call_nodes_finish(&builder->nodes);
	free(builder);
}

struct marker_reading {
	struct gt_call_tree_builder *builder;
	struct gt_catalog *catalog;
};

static int add_marker(void *context, const struct gt_event *event, struct gt_error *err)
{
	struct marker_reading *reading = context;

	if (event->kind != GT_EVENT_MARKER && event->kind != GT_EVENT_OTHER)
		return 0;
	return gt_call_tree_add(&reading->builder, reading->catalog, event, err);
}

int gt_call_tree_of_markers(struct gt_call_tree *tree, struct gt_source *source,
			    struct gt_error *err)
{
	struct gt_query query = {.key_details = true,
				 .kinds = GT_KIND_BIT(GT_EVENT_MARKER) |
					  GT_KIND_BIT(GT_EVENT_OTHER)};
	struct marker_reading reading = {NULL, source->catalog};
	int status = gt_source_read(source, &query, add_marker, &reading, err);

	if (!status)
		status = gt_call_tree_build(reading.builder, tree, err);
	gt_call_tree_builder_destroy(reading.builder);
	return status;
}
