/* Reads a graph's nodes from the driver, whether they were captured or added by hand. */
#include "backends/cuda/record/graph.h"

#include <stdlib.h>

static void set_kernel(struct gt_cuda_node *node, const CUDA_KERNEL_NODE_PARAMS_v3 *kernel,
		       CUgraphNode source)
{
	CUlaunchAttribute attributes[] = {{.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE},
					  {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION}};
	CUlaunchConfig config = {kernel->gridDimX,
				 kernel->gridDimY,
				 kernel->gridDimZ,
				 kernel->blockDimX,
				 kernel->blockDimY,
				 kernel->blockDimZ,
				 kernel->sharedMemBytes,
				 NULL,
				 attributes,
				 0};

	for (size_t i = 0; i < GT_COUNT_OF(attributes); i++) {
		CUlaunchAttribute attribute = {.id = attributes[i].id};

		if (source)
			GT_CUDA(cuGraphKernelNodeGetAttribute)
		(source, attribute.id, &attribute.value);
		for (const struct gt_argument *old = NULL;
		     !source && node->work.code == GT_OP_LAUNCH &&
		     (old = gt_argument_next(node->work.tail, old));)
			if (old->kind == GT_ARGUMENT_ATTRIBUTE && old->key == attribute.id)
				memcpy(&attribute.value, old->words, old->size);
		if (attribute.value.cooperative)
			attributes[config.numAttrs++] = attribute;
	}
	node->tail.size = 0;
	node->has_work = gt_cuda_describe_launch(
		&config, kernel->func ? kernel->func : (CUfunction)kernel->kern,
		kernel->kernelParams, kernel->extra, &node->work, &node->tail);
	if (!node->has_work)
		gt_cuda_cannot("a graph has a kernel that could not be identified");
}

static bool is_pageable(const struct gt_cuda_end *end)
{
	return end->on_host && !gt_record_is_host_memory(end->place.address);
}

/* The host memory at either end is watched at each launch, as for a kernel. */
static void set_copy(struct gt_cuda_node *node, const CUDA_MEMCPY3D *general)
{
	struct gt_cuda_copy copy = gt_cuda_describe_copy(general);

	node->work = (struct gt_op){GT_OP_COPY,
				    .copy = {0, copy.to.place, copy.from.place, copy.extent}};
	node->has_work = gt_place_span(copy.to.place, copy.extent) && !is_pageable(&copy.to) &&
			 !is_pageable(&copy.from);
	if (is_pageable(&copy.to) || is_pageable(&copy.from))
		gt_cuda_cannot("a graph copies to or from host memory that is not pinned");
}

static void set_fill(struct gt_cuda_node *node, const CUDA_MEMSET_NODE_PARAMS_v2 *fill)
{
	node->tail.size = 0;
	gt_buffer_append(&node->tail, &fill->value, GT_MIN(fill->elementSize, sizeof(fill->value)));
	node->work = (struct gt_op){GT_OP_FILL, .tail = {node->tail.data, node->tail.size},
				    .fill = {0,
					     {fill->dst, fill->pitch, 0},
					     {fill->width * fill->elementSize, fill->height, 1}}};
	node->has_work = fill->width && fill->height;
}

void gt_cuda_node_set(struct gt_cuda_node *node, const CUgraphNodeParams *params,
		      CUgraphNode source)
{
	node->has_work = false;
	switch (params->type) {
	case CU_GRAPH_NODE_TYPE_KERNEL:
		set_kernel(node, &params->kernel, source);
		break;
	case CU_GRAPH_NODE_TYPE_MEMCPY:
		set_copy(node, &params->memcpy.copyParams);
		break;
	case CU_GRAPH_NODE_TYPE_MEMSET:
		set_fill(node, &params->memset);
		break;
	case CU_GRAPH_NODE_TYPE_HOST:
		node->callback = gt_cuda_callback_of(
			&(CUDA_HOST_NODE_PARAMS){params->host.fn, params->host.userData});
		break;
	case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
	case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
		node->work = (struct gt_op){
			params->type == CU_GRAPH_NODE_TYPE_WAIT_EVENT ? GT_OP_WAIT_EVENT
								      : GT_OP_RECORD_EVENT,
			.record_event = {0, (uint64_t)params->eventRecord.event}};
		node->has_work = true;
		break;
	case CU_GRAPH_NODE_TYPE_EMPTY:
	case CU_GRAPH_NODE_TYPE_GRAPH:
	case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
	case CU_GRAPH_NODE_TYPE_MEM_FREE:
		break;
	case CU_GRAPH_NODE_TYPE_CONDITIONAL:
		gt_cuda_cannot(
			"a graph has a conditional node, whose body the driver does not show");
		break;
	default:
		gt_cuda_cannot("a graph has a node of type %d (a semaphore or a memory operation)",
			       params->type);
	}
}

/* Each getter's structure is the start of the general one's member. */
static CUresult get_params(CUgraphNode handle, CUgraphNodeParams *params)
{
	CUresult result = GT_CUDA(cuGraphNodeGetType)(handle, &params->type);

	switch (result == CUDA_SUCCESS ? params->type : CU_GRAPH_NODE_TYPE_EMPTY) {
	case CU_GRAPH_NODE_TYPE_KERNEL:
		return GT_CUDA(cuGraphKernelNodeGetParams_v2)(handle, (void *)&params->kernel);
	case CU_GRAPH_NODE_TYPE_MEMCPY:
		return GT_CUDA(cuGraphMemcpyNodeGetParams)(handle, &params->memcpy.copyParams);
	case CU_GRAPH_NODE_TYPE_MEMSET:
		return GT_CUDA(cuGraphMemsetNodeGetParams)(handle, (void *)&params->memset);
	case CU_GRAPH_NODE_TYPE_HOST:
		return GT_CUDA(cuGraphHostNodeGetParams)(handle, (void *)&params->host);
	case CU_GRAPH_NODE_TYPE_GRAPH:
		return GT_CUDA(cuGraphChildGraphNodeGetGraph)(handle, &params->graph.graph);
	case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
		return GT_CUDA(cuGraphEventWaitNodeGetEvent)(handle, &params->eventWait.event);
	case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
		return GT_CUDA(cuGraphEventRecordNodeGetEvent)(handle, &params->eventRecord.event);
	case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
		return GT_CUDA(cuGraphMemAllocNodeGetParams)(handle, (void *)&params->alloc);
	default:
		return result;
	}
}

struct walk {
	struct gt_cuda_graph *graph;
	size_t first, next;
	struct gt_map ends; /* By handle: the index of the node's last part, plus 1. */
	GT_ARRAY(CUgraphNode) stack;
	GT_ARRAY(CUgraphNode) before;
	GT_ARRAY(CUgraphEdgeData) edges;
};

static struct gt_cuda_node *open_node(struct gt_cuda_graph *graph, size_t index)
{
	struct gt_cuda_node *node = gt_array_reach(&graph->nodes, index);

	graph->failed |= !node;
	if (node)
		node->after.count = 0;
	return node;
}

static void add_edge(struct gt_cuda_graph *graph, struct gt_cuda_node *node, size_t earlier)
{
	if (gt_array_push(&node->after))
		node->after.items[node->after.count - 1] = earlier;
	else
		graph->failed = true;
}

/* A child graph becomes an empty node, its own nodes, and an empty node after them all. */
static void add_child(struct walk *walk, CUgraph child)
{
	size_t entry = walk->next - 1, exit = gt_cuda_graph_read(walk->graph, child, walk->next);
	struct gt_cuda_node *node = open_node(walk->graph, exit);

	for (size_t index = entry; node && index < exit; index++)
		add_edge(walk->graph, node, index);
	walk->next = exit + 1;
}

static void add_node(struct walk *walk, CUgraphNode handle, size_t before_count)
{
	struct gt_cuda_graph *graph = walk->graph;
	struct gt_cuda_node *node = open_node(graph, walk->next);
	CUgraphNodeParams params = {0};

	if (!node || get_params(handle, &params) != CUDA_SUCCESS) {
		graph->failed = true;
		return;
	}
	for (size_t i = 0; i < before_count; i++)
		add_edge(graph, node,
			 gt_map_get(&walk->ends, (uint64_t)walk->before.items[i], 0) - 1);
	if (!before_count && walk->first)
		add_edge(graph, node, walk->first - 1);
	gt_cuda_node_set(node, &params, handle);
	if (graph->learns_handles)
		gt_map_set(&graph->indices, (uint64_t)handle, 0, walk->next);
	walk->next++;
	if (params.type == CU_GRAPH_NODE_TYPE_GRAPH)
		add_child(walk, params.graph.graph);
	if (params.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC && gt_array_push(&graph->allocations))
		graph->allocations.items[graph->allocations.count - 1] =
			(struct gt_cuda_range){params.alloc.dptr, params.alloc.bytesize};
	graph->failed |= !gt_map_set(&walk->ends, (uint64_t)handle, 0, walk->next);
}

static void push(struct walk *walk, CUgraphNode handle)
{
	if (gt_array_push(&walk->stack))
		walk->stack.items[walk->stack.count - 1] = handle;
	else
		walk->graph->failed = true;
}

/* Adds the node on top of the stack, or stacks those that must come before it. An edge that lets a
 * kernel start early becomes a plain one, which is always a valid order. */
static void step(struct walk *walk)
{
	CUgraphNode handle = walk->stack.items[walk->stack.count - 1];
	size_t count = 0, height = walk->stack.count;

	if (gt_map_find(&walk->ends, (uint64_t)handle, 0)) {
		walk->stack.count--;
		return;
	}
	GT_CUDA(cuGraphNodeGetDependencies_v2)(handle, NULL, NULL, &count);
	void *before = gt_array_reach(&walk->before, count),
	     *edges = gt_array_reach(&walk->edges, count);

	if (count &&
	    (!before || !edges ||
	     GT_CUDA(cuGraphNodeGetDependencies_v2)(handle, walk->before.items, walk->edges.items,
						    &count) != CUDA_SUCCESS)) {
		walk->graph->failed = true;
		return;
	}
	for (size_t i = count; i--;)
		if (!gt_map_find(&walk->ends, (uint64_t)walk->before.items[i], 0))
			push(walk, walk->before.items[i]);
	if (walk->stack.count == height)
		add_node(walk, handle, count);
}

size_t gt_cuda_graph_read(struct gt_cuda_graph *graph, CUgraph source, size_t first)
{
	struct walk walk = {.graph = graph, .first = first, .next = first};
	size_t count = 0;

	graph->failed |= GT_CUDA(cuGraphGetNodes)(source, NULL, &count) != CUDA_SUCCESS;
	CUgraphNode *handles = calloc(count + 1, sizeof(*handles));

	graph->failed |= !handles || (count && GT_CUDA(cuGraphGetNodes)(source, handles, &count) !=
						       CUDA_SUCCESS);
	for (size_t i = count; !graph->failed && i--;)
		push(&walk, handles[i]);
	while (!graph->failed && walk.stack.count)
		step(&walk);
	free(handles);
	free(walk.stack.items);
	free(walk.before.items);
	free(walk.edges.items);
	gt_map_finish(&walk.ends);
	return walk.next;
}
