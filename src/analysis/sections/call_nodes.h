/* A call tree while it grows. */
#ifndef GT_ANALYSIS_SECTIONS_CALL_NODES_H
#define GT_ANALYSIS_SECTIONS_CALL_NODES_H

#include "analysis/sections/call_tree.h"

/* Zeroed is empty. Here a node's `parent` is an index, and lower than its own. */
struct gt_call_nodes {
	GT_ARRAY(struct gt_call_node) list;
	struct gt_map by_parent;
};

/* Finds or adds the child called `name`; or a root of that thread, when `parent` is
 * GT_UNKNOWN. Returns its index, or -1 when out of memory. */
int64_t gt_call_nodes_reach(struct gt_call_nodes *nodes, int64_t parent, gt_name name,
			    uint32_t process, int64_t thread);
void gt_call_node_init(struct gt_call_node *node);
/* Adds the count, own total, extremes, squares and measures of `more`. */
void gt_call_node_add(struct gt_call_node *node, const struct gt_call_node *more);

/* Derives the other figures and moves the nodes into `tree`. */
int gt_call_nodes_arrange(struct gt_call_nodes *nodes, const struct gt_catalog *catalog,
			  struct gt_call_tree *tree, struct gt_error *err);
void gt_call_nodes_finish(struct gt_call_nodes *nodes);

#endif
