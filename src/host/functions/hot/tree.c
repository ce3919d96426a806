/* Profile mode: each call adds to the node for its path. */
#include "host/functions/shadow_stack.h"

/* Moves what it finds to the front, since a call tends to repeat. 0 when there is none. */
static uint32_t find_child(struct gt_tree_node *nodes, uint32_t parent, uint32_t name)
{
	uint32_t first = nodes[parent].first_child;

	for (uint32_t child = first, before = 0; child;
	     before = child, child = nodes[child].next_sibling) {
		if (nodes[child].name != name)
			continue;
		if (before) {
			nodes[before].next_sibling = nodes[child].next_sibling;
			nodes[child].next_sibling = first;
			nodes[parent].first_child = child;
		}
		return child;
	}
	return 0;
}

static uint32_t add_child(struct gt_shadow_stack *shadow, uint32_t parent, uint32_t name)
{
	if (shadow->node_count == shadow->node_capacity &&
	    !gt_shadow_service(shadow, gt_shadow_grow_tree, NULL))
		return 0;
	struct gt_tree_node *node = &shadow->nodes[shadow->node_count];

	node->name = name;
	node->parent = parent;
	node->next_sibling = shadow->nodes[parent].first_child;
	atomic_signal_fence(memory_order_seq_cst);
	return shadow->nodes[parent].first_child = shadow->node_count++;
}

uint32_t gt_tree_enter(struct gt_shadow_stack *shadow, uint32_t name)
{
	uint32_t parent = shadow->depth ? shadow->calls[shadow->depth - 1].node : 0;
	uint32_t node = find_child(shadow->nodes, parent, name);

	if (GT_UNLIKELY(!node && shadow->node_count >= GT_TREE_NODE_LIMIT))
		node = find_child(shadow->nodes, parent = GT_OTHER_PATHS_NODE, name);
	if (GT_UNLIKELY(!node))
		node = add_child(shadow, parent, name);
	if (gt_function_mode.measures)
		gt_readings_take(shadow, &shadow->readings_at_start[shadow->depth]);
	return node;
}

void gt_tree_leave(struct gt_shadow_stack *shadow, size_t depth, uint64_t duration,
		   const struct gt_readings *now)
{
	uint32_t index = shadow->calls[depth].node;
	struct gt_tree_node *node = &shadow->nodes[index];

	node->min_ns = node->calls++ ? GT_MIN(node->min_ns, duration) : duration;
	node->max_ns = GT_MAX(node->max_ns, duration);
	node->total_ns += duration;
	node->squares += (unsigned __int128)duration * duration;
	for (unsigned rest = gt_function_mode.measures; rest; rest &= rest - 1) {
		int measure = __builtin_ctz(rest);
		uint64_t before = shadow->readings_at_start[depth].values[measure];

		/* A reading that failed is 0. */
		if (now->values[measure] > before)
			shadow->sums[index].values[measure] += now->values[measure] - before;
	}
}
