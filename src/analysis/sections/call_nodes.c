#include "analysis/sections/call_nodes.h"

#include <stdlib.h>

#define ROOT_BIT (UINT64_C(1) << 63)

void gt_call_node_init(struct gt_call_node *node)
{
	*node = (struct gt_call_node){.min_ns = INT64_MAX};
	for (size_t i = 0; i < GT_MEASURES; i++)
		node->measures[i] = GT_UNKNOWN;
}

int64_t gt_call_nodes_reach(struct gt_call_nodes *nodes, int64_t parent, gt_name name,
			    uint32_t process, int64_t thread)
{
	uint64_t *position =
		parent == GT_UNKNOWN
			? gt_map_put(&nodes->by_parent, ROOT_BIT | (uint64_t)process << 32 | name,
				     (uint64_t)thread)
			: gt_map_put(&nodes->by_parent, name, (uint64_t)parent);

	if (position && !*position) {
		struct gt_call_node *node = gt_array_push(&nodes->list);

		if (!node)
			return -1;
		gt_call_node_init(node);
		node->name = name;
		node->process = process;
		node->thread = thread;
		node->parent = parent;
		node->place.depth =
			parent == GT_UNKNOWN ? 0 : nodes->list.items[parent].place.depth + 1;
		*position = nodes->list.count;
	}
	return position ? (int64_t)*position - 1 : -1;
}

void gt_call_node_add(struct gt_call_node *node, const struct gt_call_node *more)
{
	if (more->count) {
		gt_accumulate(&node->count, more->count);
		gt_accumulate(&node->own_total_ns, more->own_total_ns);
		node->min_ns = GT_MIN(node->min_ns, more->min_ns);
		node->max_ns = GT_MAX(node->max_ns, more->max_ns);
		node->squares += more->squares;
	}
	for (size_t i = 0; i < GT_MEASURES; i++) {
		if (node->measures[i] == GT_UNKNOWN)
			node->measures[i] = more->measures[i];
		else if (more->measures[i] != GT_UNKNOWN)
			gt_accumulate(&node->measures[i], more->measures[i]);
	}
}

/* On entry `total_ns` is the sum of its children's. */
static void derive(struct gt_call_node *node)
{
	double total = (double)node->own_total_ns, count = (double)node->count;
	double variance =
		node->count > 1 ? (node->squares - total * total / count) / (count - 1) : 0;

	node->self_ns = GT_MAX(node->own_total_ns - node->total_ns, 0);
	node->total_ns = GT_MAX(node->own_total_ns, node->total_ns);
	node->mean_ns = gt_mean(node->own_total_ns, node->count);
	node->deviation_ns = (int64_t)fmin(sqrt(fmax(variance, 0)) + 0.5, 9e18);
	if (!node->count)
		node->min_ns = node->max_ns = node->deviation_ns = GT_UNKNOWN;
}

struct node_place {
	size_t size; /* Of its subtree. */
	size_t row;
	size_t next_child_row;
};

static int largest_first(const void *left, const void *right, void *context)
{
	const struct gt_call_node *nodes = context;
	size_t a = *(const size_t *)left, b = *(const size_t *)right;

	if (nodes[a].total_ns != nodes[b].total_ns)
		return gt_compare(nodes[b].total_ns, nodes[a].total_ns);
	return gt_compare((int64_t)a, (int64_t)b);
}

static int by_thread(const void *left, const void *right, void *context)
{
	const struct gt_call_node *nodes = context;
	const struct gt_call_node *a = &nodes[*(const size_t *)left],
				  *b = &nodes[*(const size_t *)right];

	if (a->process != b->process)
		return gt_compare(a->process, b->process);
	return a->thread != b->thread ? gt_compare(a->thread, b->thread)
				      : gt_compare(a->place.rank, b->place.rank);
}

/* In order of rank a parent comes before its children, and those largest first: so each node can
 * take the next free rows under its parent, and no depth needs recursion. */
static void lay_out(struct gt_call_node *nodes, size_t count, size_t *order,
		    struct node_place *places, struct gt_call_tree *tree)
{
	size_t next_root_row = 0;

	qsort_r(order, count, sizeof(*order), largest_first, nodes);
	for (size_t i = 0; i < count; i++)
		nodes[order[i]].place.rank = (int64_t)i;
	qsort_r(order, count, sizeof(*order), by_thread, nodes);
	for (size_t i = 0; i < count; i++) {
		const struct gt_call_node *node = &nodes[order[i]],
					  *before = i ? &nodes[order[i - 1]] : NULL;
		struct node_place *place = &places[order[i]];
		bool is_root = node->parent == GT_UNKNOWN;
		size_t *next_row = is_root ? &next_root_row : &places[node->parent].next_child_row;

		place->row = *next_row;
		place->next_child_row = place->row + 1;
		*next_row += place->size;
		tree->rows.items[place->row] = *node;
		tree->rows.items[place->row].parent =
			is_root ? GT_UNKNOWN : (int64_t)places[node->parent].row;
		tree->thread_count += !before || before->process != node->process ||
				      before->thread != node->thread;
	}
}

int gt_call_nodes_arrange(struct gt_call_nodes *nodes, const struct gt_catalog *catalog,
			  struct gt_call_tree *tree, struct gt_error *err)
{
	size_t count = nodes->list.count;

	if (!count)
		return 0;
	size_t *order = calloc(count, sizeof(*order));
	struct node_place *places = calloc(count, sizeof(*places));
	const struct gt_call_node *last = gt_array_reach(&tree->rows, count - 1);
	bool has_room = order && places && last;

	for (size_t i = count; has_room && i-- > 0;) {
		struct gt_call_node *node = &nodes->list.items[i];

		derive(node);
		node->pid = catalog->processes.items[node->process].pid;
		order[i] = i;
		places[i].size++;
		if (node->parent != GT_UNKNOWN) {
			gt_accumulate(&nodes->list.items[node->parent].total_ns, node->total_ns);
			places[node->parent].size += places[i].size;
		}
	}
	if (has_room)
		lay_out(nodes->list.items, count, order, places, tree);
	free(order);
	free(places);
	return has_room ? 0 : gt_fail_memory(err);
}

void gt_call_nodes_finish(struct gt_call_nodes *nodes)
{
	free(nodes->list.items);
	gt_map_finish(&nodes->by_parent);
}
