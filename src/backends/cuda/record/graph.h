/* An executable graph as the tape has it: one flat list of nodes, each after those it waits for. */
#ifndef GT_BACKENDS_CUDA_RECORD_GRAPH_H
#define GT_BACKENDS_CUDA_RECORD_GRAPH_H

#include "backends/cuda/record/record.h"

struct gt_cuda_node {
	GT_ARRAY(uint32_t) after;
	bool has_work, disabled;
	struct gt_op work;
	struct gt_buffer tail;
	struct gt_cuda_callback *callback;
};

struct gt_cuda_range {
	uint64_t address, size;
};

struct gt_cuda_graph {
	uint64_t id;
	GT_ARRAY(struct gt_cuda_node) nodes;
	struct gt_map indices; /* By the handles of the graph that was instantiated. */
	GT_ARRAY(struct gt_cuda_range) allocations;
	bool learns_handles;
	bool acts_at_launch; /* It has a host node, or records an event. */
	bool failed;
};

/* Reads `source` from the driver into the nodes from `first` on, and returns the index after its
 * last. With `first` above 0, it is a child whose roots wait for the node before. */
size_t gt_cuda_graph_read(struct gt_cuda_graph *graph, CUgraph source, size_t first);

/* Replaces a node's work. `source` has a kernel's attributes; NULL keeps those that it had. */
void gt_cuda_node_set(struct gt_cuda_node *node, const CUgraphNodeParams *params,
		      CUgraphNode source);

#endif
