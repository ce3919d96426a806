/* Executable graphs: their instantiation, updates and launches. */
#include "backends/cuda/record/graph.h"

#include <stdlib.h>

static struct gt_map graphs; /* By CUgraphExec. */

static struct gt_cuda_graph *graph_of(const struct gt_call *call)
{
	return (struct gt_cuda_graph *)gt_map_get(&graphs, call->args[0], 0);
}

static int compare_ranges(const void *a, const void *b)
{
	const struct gt_cuda_range *left = a, *right = b;

	return (left->address > right->address) - (left->address < right->address);
}

/* A graph reuses addresses for allocations that do not overlap in time. */
static void add_allocations(struct gt_cuda_graph *graph)
{
	struct gt_cuda_range *ranges = graph->allocations.items;
	size_t count = graph->allocations.count;

	if (count)
		qsort(ranges, count, sizeof(*ranges), compare_ranges);
	for (size_t i = 0; i < count;) {
		uint64_t start = ranges[i].address, end = start + ranges[i].size;

		for (i++; i < count && ranges[i].address < end; i++)
			end = GT_MAX(end, ranges[i].address + ranges[i].size);
		gt_cuda_graph_memory(start, end - start);
	}
	graph->allocations.count = 0;
}

static void write_nodes(struct gt_cuda_graph *graph, size_t first, size_t end)
{
	for (size_t index = first; index < end; index++) {
		const struct gt_cuda_node *node = &graph->nodes.items[index];
		struct gt_op op = {GT_OP_NODE,
				   .tail = {(const char *)node->after.items,
					    node->after.count * sizeof(uint32_t)},
				   .node = {graph->id, index, 0}};

		gt_record_node(&op, node->has_work && !node->disabled ? &node->work : NULL);
		if (node->callback)
			gt_record_graph_has_host_node(graph->id);
		graph->acts_at_launch |=
			node->callback || (node->has_work && node->work.code == GT_OP_RECORD_EVENT);
	}
}

static void read_and_write(struct gt_cuda_graph *graph, CUgraph source, size_t first)
{
	CUstreamCaptureMode mode = gt_cuda_own_calls_begin();
	size_t end = gt_cuda_graph_read(graph, source, first);

	gt_cuda_own_calls_end(mode);
	if (graph->failed) {
		gt_cuda_cannot("the driver did not show all of a graph's nodes");
		return;
	}
	add_allocations(graph);
	if (graph->learns_handles)
		gt_record(&(struct gt_op){GT_OP_GRAPH,
					  .graph = {graph->id, gt_cuda_own_device(), end}});
	graph->learns_handles = false;
	write_nodes(graph, first, end);
}

static void instantiate(struct gt_call *call)
{
	struct gt_cuda_graph *graph = gt_call_proceed(call) ? calloc(1, sizeof(*graph)) : NULL;
	const CUDA_GRAPH_INSTANTIATE_PARAMS *params =
		(const void *)gt_cuda_argument(call, "instantiateParams");

	if (!graph)
		return;
	if ((params ? params->flags : gt_cuda_argument(call, "flags")) &
	    CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH)
		gt_cuda_cannot("the program has a graph that kernels may launch");
	graph->id = gt_record_new_id();
	graph->learns_handles = true;
	gt_record_lock();
	gt_map_set(&graphs, *(uint64_t *)call->args[0], 0, (uint64_t)graph);
	read_and_write(graph, (CUgraph)call->args[1], 0);
	gt_record_unlock();
}

/* The new graph has the same shape, so its nodes come in the same order. */
static void update(struct gt_call *call)
{
	if (!gt_call_proceed(call))
		return;
	gt_record_lock();
	if (graph_of(call))
		read_and_write(graph_of(call), (CUgraph)call->args[1], 0);
	gt_record_unlock();
}

/* Each of these calls takes the graph and then the node. `params` is NULL for enabling. */
static void change_node(struct gt_call *call, const CUgraphNodeParams *params)
{
	gt_record_lock();
	struct gt_cuda_graph *graph = graph_of(call);
	uint64_t *found =
		graph && !graph->failed ? gt_map_find(&graph->indices, call->args[1], 0) : NULL;
	size_t index = found ? *found : 0;

	if (!found) {
		gt_cuda_cannot("the program updates a graph node that the recorder has not seen");
	} else if (params && params->type == CU_GRAPH_NODE_TYPE_GRAPH) {
		read_and_write(graph, params->graph.graph, index + 1);
	} else {
		if (params)
			gt_cuda_node_set(&graph->nodes.items[index], params, NULL);
		else
			graph->nodes.items[index].disabled = !call->args[2];
		write_nodes(graph, index, index + 1);
	}
	gt_record_unlock();
}

static void enable_node(struct gt_call *call)
{
	if (gt_call_proceed(call))
		change_node(call, NULL);
}

#define DEFINE_SETTER(name, node_type, member, source, size)                                       \
	static void name(struct gt_call *call)                                                     \
	{                                                                                          \
		CUgraphNodeParams params = {.type = CU_GRAPH_NODE_TYPE_##node_type};               \
                                                                                                   \
		if (!gt_call_proceed(call))                                                        \
			return;                                                                    \
		memcpy(&params.member, (const void *)(source), size);                              \
		change_node(call, &params);                                                        \
	}

DEFINE_SETTER(set_old_kernel, KERNEL, kernel, call->args[2], sizeof(CUDA_KERNEL_NODE_PARAMS_v1))
DEFINE_SETTER(set_kernel, KERNEL, kernel, call->args[2], sizeof(CUDA_KERNEL_NODE_PARAMS_v2))
DEFINE_SETTER(set_copy, MEMCPY, memcpy.copyParams, call->args[2], sizeof(CUDA_MEMCPY3D))
DEFINE_SETTER(set_fill, MEMSET, memset, call->args[2], sizeof(CUDA_MEMSET_NODE_PARAMS_v1))
DEFINE_SETTER(set_child, GRAPH, graph.graph, &call->args[2], sizeof(CUgraph))
DEFINE_SETTER(set_recorded_event, EVENT_RECORD, eventRecord, &call->args[2], sizeof(CUevent))
DEFINE_SETTER(set_awaited_event, WAIT_EVENT, eventWait, &call->args[2], sizeof(CUevent))

static void set_any(struct gt_call *call)
{
	uint64_t given = call->args[2];
	bool is_general = !strstr(call->function->name, "Host");
	CUgraphNodeParams params = {.type = CU_GRAPH_NODE_TYPE_HOST};

	if (given && is_general)
		params = *(const CUgraphNodeParams *)given;
	else if (given)
		memcpy(&params.host, (const void *)given, sizeof(params.host));
	if (given && params.type == CU_GRAPH_NODE_TYPE_HOST) {
		gt_cuda_callback_wrap(&params.host.fn, &params.host.userData);
		call->args[2] = is_general ? (uint64_t)&params : (uint64_t)&params.host;
	}
	if (gt_call_proceed(call))
		change_node(call, &params);
	call->args[2] = given;
}

static void launch(struct gt_call *call)
{
	uint64_t stream = gt_cuda_stream(call, (CUstream)call->args[1]).id;

	gt_record_lock();
	struct gt_cuda_graph *graph = graph_of(call);
	uint64_t id = graph && !graph->failed ? graph->id : 0;

	if (id && graph->acts_at_launch) {
		gt_cuda_events_may_change();
		for (size_t index = 0; index < graph->nodes.count; index++)
			if (graph->nodes.items[index].callback)
				gt_cuda_callback_place(graph->nodes.items[index].callback, id,
						       index);
	}
	gt_record_unlock();
	gt_cuda_read_backs_poll();
	if (id && stream)
		gt_record_work(call,
			       &(struct gt_op){GT_OP_GRAPH_LAUNCH, .graph_launch = {stream, id}});
	else
		gt_call_proceed(call);
}

static void destroy(struct gt_call *call)
{
	gt_record_lock();
	struct gt_cuda_graph *graph = graph_of(call);

	if (graph) {
		gt_record(&(struct gt_op){GT_OP_DESTROY, .destroy = {GT_OBJECT_GRAPH, graph->id}});
		gt_map_remove(&graphs, call->args[0], 0);
		for (size_t index = 0; index < graph->nodes.count; index++) {
			free(graph->nodes.items[index].after.items);
			gt_buffer_finish(&graph->nodes.items[index].tail);
		}
		free(graph->nodes.items);
		free(graph->allocations.items);
		gt_map_finish(&graph->indices);
		free(graph);
	}
	gt_record_unlock();
	gt_call_proceed(call);
}

const struct gt_hook gt_cuda_graph_hooks[] = {
	{"cuGraphInstantiate", instantiate},
	{"cuGraphInstantiate_v2", instantiate},
	{"cuGraphInstantiateWithFlags", instantiate},
	{"cuGraphInstantiateWithParams", instantiate},
	{"cuGraphExecUpdate", update},
	{"cuGraphExecUpdate_v2", update},
	{"cuGraphExecKernelNodeSetParams", set_old_kernel},
	{"cuGraphExecKernelNodeSetParams_v2", set_kernel},
	{"cuGraphExecMemcpyNodeSetParams", set_copy},
	{"cuGraphExecMemsetNodeSetParams", set_fill},
	{"cuGraphExecChildGraphNodeSetParams", set_child},
	{"cuGraphExecEventRecordNodeSetEvent", set_recorded_event},
	{"cuGraphExecEventWaitNodeSetEvent", set_awaited_event},
	{"cuGraphExecHostNodeSetParams", set_any},
	{"cuGraphExecNodeSetParams", set_any},
	{"cuGraphNodeSetEnabled", enable_node},
	{"cuGraphLaunch", launch},
	{"cuGraphExecDestroy", destroy},
	{NULL, NULL},
};
