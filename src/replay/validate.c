/* The rules that an operation must keep before anything acts on it. Each function returns 1 to
 * take the operation, 0 when it would do nothing, or -1. */
#include "replay/box.h"
#include "replay/walk.h"
#include "tape/collective.h"

#include <inttypes.h>
#include <stdlib.h>

#define PATTERN_LIMIT 128
#define NESTING_LIMIT 256

static int need(const struct gt_op_walk *walk, uint64_t kind, uint64_t id, const char *what,
		struct gt_error *err)
{
	if (!gt_walk_object(walk, kind, id))
		return gt_fail(err, "%s %" PRIu64 " does not exist", what, id);
	return 1;
}

static int need_device(const struct gt_op_walk *walk, uint64_t number, struct gt_error *err)
{
	return need(walk, GT_OBJECT_DEVICE, number, "device", err);
}

static int need_stream(const struct gt_op_walk *walk, uint64_t id, struct gt_error *err)
{
	return need(walk, GT_OBJECT_STREAM, id, "stream", err);
}

static int need_stream_or_host(const struct gt_op_walk *walk, uint64_t id, struct gt_error *err)
{
	return id == GT_STREAM_HOST ? 1 : need_stream(walk, id, err);
}

static int new_id(uint64_t id, struct gt_error *err)
{
	return id && id < GT_OWN_IDS ? 1 : gt_fail(err, "%" PRIu64 " cannot be an id", id);
}

static int new_on_device(const struct gt_op_walk *walk, uint64_t id, uint64_t device,
			 struct gt_error *err)
{
	return new_id(id, err) < 0 ? -1 : need_device(walk, device, err);
}

static int need_range(const struct gt_op_walk *walk, uint64_t address, uint64_t size,
		      struct gt_error *err)
{
	if (!gt_memory_covers(&walk->memory, address, size))
		return gt_fail(err, "the %" PRIu64 " bytes at %#" PRIx64 " are not all allocated",
			       size, address);
	return 1;
}

static int need_box(const struct gt_op_walk *walk, struct gt_place place, struct gt_extent extent,
		    struct gt_error *err)
{
	uint64_t span = gt_box_span((struct gt_box){place, extent});

	if (!extent.width || !extent.height || !extent.depth)
		return 0;
	if (!span)
		return gt_fail(err, "the box at %#" PRIx64 " has impossible pitches",
			       place.address);
	return need_range(walk, place.address, span, err);
}

static int check_payload(const struct gt_op *op, uint64_t size, struct gt_error *err)
{
	uint64_t digests = gt_payload_pieces(size) * sizeof(struct gt_digest);

	if (size > GT_PAYLOAD_LIMIT ||
	    op->tail.size != (size <= GT_PAYLOAD_INLINE ? size : digests))
		return gt_fail(err, "its data does not match its size, %" PRIu64 " bytes", size);
	return 1;
}

static int check_new_range(const struct gt_op_walk *walk, uint64_t address, uint64_t size,
			   struct gt_error *err)
{
	if (!size)
		return 0;
	if (!address || size > GT_WALK_ALLOCATION_SIZE_LIMIT || address > INT64_MAX)
		return gt_fail(err, "%" PRIu64 " bytes cannot lie at %#" PRIx64, size, address);
	if (walk->memory.live.count >= GT_WALK_ALLOCATION_LIMIT)
		return gt_fail(err, "more than %u allocations are live", GT_WALK_ALLOCATION_LIMIT);
	return 1;
}

static int check_allocate(const struct gt_op_walk *walk, const struct gt_op *op,
			  struct gt_error *err)
{
	if (op->allocate.kind > GT_MEMORY_IMAGE)
		return gt_fail(err, "memory of kind %" PRIu64 " is unknown", op->allocate.kind);
	if (op->allocate.backing &&
	    (op->allocate.backing_offset > op->allocate.backing_size ||
	     op->allocate.size > op->allocate.backing_size - op->allocate.backing_offset))
		return gt_fail(err, "it lies outside its backing");
	GT_TRY(need_device(walk, op->allocate.device, err));
	GT_TRY(need_stream_or_host(walk, op->allocate.stream, err));
	return check_new_range(walk, op->allocate.address, op->allocate.size, err);
}

static int check_argument(const struct gt_op_walk *walk, const struct gt_argument *argument,
			  struct gt_error *err)
{
	uint32_t size = argument->kind == GT_ARGUMENT_BUFFER ? 16 : 8;

	if (argument->kind == GT_ARGUMENT_VALUE || argument->kind == GT_ARGUMENT_ATTRIBUTE)
		return 1;
	if (argument->kind > GT_ARGUMENT_ATTRIBUTE || argument->size != size)
		return gt_fail(err, "an argument of kind %u and %u bytes is unknown",
			       argument->kind, argument->size);
	if (argument->kind == GT_ARGUMENT_OBJECT)
		return need(walk, GT_OBJECT_OTHER, argument->words[0], "object", err);
	/* A pointer is not checked: a wild one is a fault to reproduce. */
	if (argument->kind == GT_ARGUMENT_BUFFER && argument->words[0])
		return need_range(walk, argument->words[0], argument->words[1], err);
	return 1;
}

static int check_arguments(const struct gt_op_walk *walk, struct gt_text tail, struct gt_error *err)
{
	size_t used = 0;

	for (const struct gt_argument *argument = NULL;
	     (argument = gt_argument_next(tail, argument));) {
		GT_TRY(check_argument(walk, argument, err));
		used += sizeof(*argument) + ((argument->size + (size_t)7) & ~(size_t)7);
	}
	return used == gt_arguments_size(tail) ? 1 : gt_fail(err, "its last argument is cut off");
}

static int check_launch(const struct gt_op_walk *walk, const struct gt_op *op, struct gt_error *err)
{
	const struct gt_object *kernel = gt_walk_kernel(walk, op);
	const struct gt_object *code =
		kernel ? gt_walk_object(walk, GT_OBJECT_CODE, kernel->op.kernel.code) : NULL;

	if (!code || code->index != kernel->code_index)
		return gt_fail(err, "kernel %" PRIu64 " does not exist", op->launch.kernel);
	if (op->launch.dimensions > 3)
		return gt_fail(err, "it has %" PRIu64 " dimensions", op->launch.dimensions);
	struct gt_box values;
	size_t index = 0;

	if (gt_box_of_handles(op, &values))
		GT_TRY(need_box(walk, values.place, values.extent, err));
	/* OpenCL's kernels keep their arguments, and no reference to them. */
	for (const struct gt_argument *at = NULL; (at = gt_argument_next(op->tail, at)); index++)
		if (at->kind == GT_ARGUMENT_BUFFER && at->size == 16 &&
		    at->words[0] >= GT_ADDRESS_INVENTED &&
		    !gt_memory_find(&walk->memory, at->words[0]))
			return gt_fail(err,
				       "argument %zu of launch %" PRIu64
				       ", '%s', is a buffer that the "
				       "program had released; keep it until the launch is queued",
				       index, walk->launch, kernel->op.kernel.name);
	return check_arguments(walk, op->tail, err);
}

static int check_fill(const struct gt_op_walk *walk, const struct gt_op *op, struct gt_error *err)
{
	int status = need_box(walk, op->fill.to, op->fill.extent, err);

	if (status <= 0)
		return status;
	bool is_image = gt_allocation_kind(gt_memory_find(&walk->memory, op->fill.to.address)) ==
			GT_MEMORY_IMAGE;

	if (!op->tail.size || op->tail.size > PATTERN_LIMIT ||
	    (!is_image && op->fill.extent.width % op->tail.size))
		return gt_fail(err, "a pattern of %zu bytes does not fit", op->tail.size);
	return 1;
}

static int check_collective(const struct gt_op_walk *walk, const struct gt_op *op,
			    struct gt_error *err)
{
	GT_TRY(need(walk, GT_OBJECT_COMMUNICATOR, op->collective.communicator, "communicator",
		    err));
	const struct gt_op *communicator = gt_walk_communicator(walk, op);
	struct gt_collective_bytes sizes = gt_collective_sizes(op, communicator);

	if (!gt_collective_is_valid(op, communicator))
		return gt_fail(err, "its kind, type, reduction, peer or count is impossible");
	if (sizes.read)
		GT_TRY(need_range(walk, op->collective.from, sizes.read, err));
	return sizes.written ? need_range(walk, op->collective.to, sizes.written, err) : 1;
}

static int check_condition(const struct gt_op_walk *walk, const struct gt_op *op,
			   struct gt_error *err)
{
	static const size_t most_bodies[] = {
		[GT_CONDITION_IF] = 2, [GT_CONDITION_WHILE] = 1, [GT_CONDITION_SWITCH] = SIZE_MAX};
	size_t bodies = gt_condition_bodies(op);

	if (op->condition.kind > GT_CONDITION_SWITCH || !bodies ||
	    bodies > most_bodies[op->condition.kind] || op->tail.size % sizeof(uint32_t))
		return gt_fail(err, "a condition of kind %" PRIu64 " cannot have %zu bodies",
			       op->condition.kind, bodies);
	if (op->condition.handle > GT_HANDLE_LIMIT)
		return gt_fail(err, "%" PRIu64 " cannot be a handle", op->condition.handle);
	return need_range(walk, op->condition.address, sizeof(uint32_t), err);
}

/* All but the stream, which means nothing in a graph. */
static int check_work(const struct gt_op_walk *walk, const struct gt_op *op, struct gt_error *err)
{
	switch (op->code) {
	case GT_OP_COLLECTIVE:
		return check_collective(walk, op, err);
	case GT_OP_CONDITION:
		return check_condition(walk, op, err);
	case GT_OP_LAUNCH:
		return check_launch(walk, op, err);
	case GT_OP_COPY:
		GT_TRY(need_box(walk, op->copy.to, op->copy.extent, err));
		return need_box(walk, op->copy.from, op->copy.extent, err);
	case GT_OP_FILL:
		return check_fill(walk, op, err);
	case GT_OP_WAIT_VALUE:
		if (op->wait_value.size != 4 && op->wait_value.size != 8)
			return gt_fail(err, "a value has 4 or 8 bytes");
		return need_range(walk, op->wait_value.address, op->wait_value.size, err);
	case GT_OP_RECORD_EVENT:
		return new_id(op->record_event.event, err);
	default:
		return gt_walk_object(walk, GT_OBJECT_EVENT, op->wait_event.event) != NULL;
	}
}

static int check_upload(const struct gt_op_walk *walk, const struct gt_op *op, struct gt_error *err)
{
	const struct gt_object *graph = gt_walk_object(walk, GT_OBJECT_GRAPH, op->upload.graph);
	int status = need_box(walk, op->upload.to, op->upload.extent, err);

	if (status <= 0)
		return status;
	if (op->upload.graph && (!graph || op->upload.node >= graph->op.graph.node_count))
		return gt_fail(err, "graph %" PRIu64 " has no node %" PRIu64, op->upload.graph,
			       op->upload.node);
	if (!op->upload.graph && need_stream_or_host(walk, op->upload.stream, err) < 0)
		return -1;
	return check_payload(op, gt_extent_size(op->upload.extent), err);
}

static int check_readback(const struct gt_op_walk *walk, const struct gt_op *op,
			  struct gt_error *err)
{
	int status = need_box(walk, op->readback.from, op->readback.extent, err);

	if (status > 0 && gt_extent_size(op->readback.extent) > GT_PAYLOAD_LIMIT)
		return gt_fail(err, "it is larger than 4 GiB");
	return status <= 0 ? status : need_stream_or_host(walk, op->readback.stream, err);
}

static int check_node(const struct gt_op_walk *walk, const struct gt_op *op, struct gt_error *err)
{
	const struct gt_object *graph = gt_walk_object(walk, GT_OBJECT_GRAPH, op->node.graph);
	const uint32_t *after = (const uint32_t *)op->tail.bytes;

	if (!graph || op->node.index >= graph->op.graph.node_count)
		return gt_fail(err, "graph %" PRIu64 " has no node %" PRIu64, op->node.graph,
			       op->node.index);
	if (op->node.index > graph->graph->nodes.count)
		return gt_fail(err, "node %" PRIu64 " comes before node %zu", op->node.index,
			       graph->graph->nodes.count);
	if (op->tail.size % sizeof(*after))
		return gt_fail(err, "its list of nodes is cut off");
	for (size_t i = 0; i < op->tail.size / sizeof(*after); i++)
		if (after[i] >= op->node.index)
			return gt_fail(err, "node %" PRIu64 " waits for the later node %u",
				       op->node.index, after[i]);
	return 1;
}

static bool may_be_in_body(const struct gt_graph_node *node)
{
	return !node->has_work || gt_op_uses_memory(&node->work);
}

/* `bodies` receives, for each node, the first of its body. */
static int check_body(const struct gt_graph_node *nodes, size_t first, size_t end, size_t depth,
		      size_t *bodies, struct gt_error *err)
{
	for (size_t index = first; index < end; index = gt_node_next(nodes, index)) {
		const struct gt_graph_node *node = &nodes[index];
		size_t count = gt_node_is_condition(node) ? gt_condition_bodies(&node->work) : 0;

		bodies[index] = first;
		if (depth && !may_be_in_body(node))
			return gt_fail(err, "node %zu: a body cannot hold a %s", index,
				       gt_op_name(node->work.code));
		for (size_t i = 0; i < node->after_count; i++)
			if (bodies[node->after[i]] != first)
				return gt_fail(err, "node %zu waits for node %u, of another body",
					       index, node->after[i]);
		for (size_t i = 0; i < count; i++) {
			size_t start = gt_condition_body_start(&node->work, index, i);
			size_t stop = gt_condition_body_end(&node->work, i);

			if (stop < start || stop > end || depth == NESTING_LIMIT)
				return gt_fail(err, "node %zu: its bodies do not fit in the graph",
					       index);
			GT_TRY(check_body(nodes, start, stop, depth + 1, bodies, err));
		}
	}
	return 1;
}

static int check_bodies(const struct gt_replay_graph *graph, struct gt_error *err)
{
	size_t *bodies = calloc(graph->nodes.count, sizeof(*bodies));
	int status = bodies ? check_body(graph->nodes.items, 0, graph->nodes.count, 0, bodies, err)
			    : gt_fail_memory(err);

	free(bodies);
	return status;
}

static int check_graph_launch(const struct gt_op_walk *walk, const struct gt_op *op,
			      struct gt_error *err)
{
	GT_TRY(need_stream(walk, op->graph_launch.stream, err));
	GT_TRY(need(walk, GT_OBJECT_GRAPH, op->graph_launch.graph, "graph", err));
	const struct gt_object *object =
		gt_walk_object(walk, GT_OBJECT_GRAPH, op->graph_launch.graph);
	struct gt_replay_graph *graph = object->graph;

	if (graph->nodes.count != object->op.graph.node_count)
		return gt_fail(err, "node %zu was never defined", graph->nodes.count);
	for (size_t i = 0; i < graph->uploads.count; i++)
		GT_TRY(check_upload(walk, &graph->uploads.items[i], err));
	for (size_t i = 0; graph->checked_at != walk->changes && i < graph->nodes.count; i++)
		if (graph->nodes.items[i].has_work &&
		    check_work(walk, &graph->nodes.items[i].work, err) < 0)
			return gt_fail(err, "node %zu: %s", i, err->message);
	if (graph->checked_at != walk->changes && graph->condition_count)
		GT_TRY(check_bodies(graph, err));
	graph->checked_at = walk->changes;
	return 1;
}

/* A pool may hand out memory that the recording does not have, such as the host's. */
static int check_tensor(const struct gt_op_walk *walk, const struct gt_op *op, struct gt_error *err)
{
	if (op->tensor.used > op->tensor.size)
		return gt_fail(err, "it uses more bytes than it has");
	if ((op->tensor.graph && !gt_walk_object(walk, GT_OBJECT_GRAPH, op->tensor.graph)) ||
	    (op->tensor.flags & GT_TENSOR_OF_ONE_THREAD && walk->tensors.has_other_thread))
		return 0;
	return op->tensor.size &&
	       gt_memory_covers(&walk->memory, op->tensor.address, op->tensor.size);
}

static int check_definition(const struct gt_op_walk *walk, const struct gt_op *op,
			    struct gt_error *err)
{
	switch (op->code) {
	case GT_OP_DEVICE:
		if (op->device.number >= GT_WALK_DEVICE_LIMIT)
			return gt_fail(err, "devices are numbered below %d", GT_WALK_DEVICE_LIMIT);
		return !gt_walk_object(walk, GT_OBJECT_DEVICE, op->device.number);
	case GT_OP_SETTING:
		return need_device(walk, op->setting.device, err);
	case GT_OP_SNAPSHOT:
		if (op->snapshot.first_launch < walk->launch ||
		    op->snapshot.first_launch > INT64_MAX / 2)
			return gt_fail(err, "the next launch cannot be number %" PRIu64,
				       op->snapshot.first_launch);
		return 1;
	case GT_OP_CODE:
		if (op->code_image.size > GT_WALK_CODE_SIZE_LIMIT)
			return gt_fail(err, "the code is larger than 2 GiB");
		GT_TRY(new_on_device(walk, op->code_image.id, op->code_image.device, err));
		return check_payload(op, op->code_image.size, err);
	case GT_OP_KERNEL:
		if (new_id(op->kernel.id, err) < 0 || check_arguments(walk, op->tail, err) < 0)
			return -1;
		return need(walk, GT_OBJECT_CODE, op->kernel.code, "code", err);
	case GT_OP_GLOBAL:
		GT_TRY(need(walk, GT_OBJECT_CODE, op->global.code, "code", err));
		GT_TRY(need_device(walk, op->global.device, err));
		return check_new_range(walk, op->global.address, op->global.size, err);
	case GT_OP_OBJECT:
		/* A snapshot may hold one that has outlived its memory. */
		if (op->object.address && !gt_memory_find(&walk->memory, op->object.address))
			return 0;
		return new_on_device(walk, op->object.id, op->object.device, err);
	case GT_OP_STREAM:
		return new_on_device(walk, op->stream.id, op->stream.device, err);
	case GT_OP_COMMUNICATOR:
		if (op->communicator.rank >= op->communicator.ranks ||
		    op->communicator.ranks > INT32_MAX)
			return gt_fail(err, "there is no rank %" PRIu64 " of %" PRIu64,
				       op->communicator.rank, op->communicator.ranks);
		return new_on_device(walk, op->communicator.id, op->communicator.device, err);
	case GT_OP_ALLOCATE:
		return check_allocate(walk, op, err);
	case GT_OP_GRAPH:
		if (op->graph.node_count > UINT32_MAX)
			return gt_fail(err, "it has %" PRIu64 " nodes", op->graph.node_count);
		return new_on_device(walk, op->graph.id, op->graph.device, err);
	default:
		return check_node(walk, op, err);
	}
}

int gt_walk_validate(struct gt_op_walk *walk, const struct gt_op *op, struct gt_error *err)
{
	const struct gt_allocation *allocation;
	const struct gt_tensor *tensor;

	switch (op->code) {
	case GT_OP_DESTROY:
		return (op->destroy.kind < GT_OBJECT_DEVICE ||
			op->destroy.kind == GT_OBJECT_COMMUNICATOR) &&
		       gt_walk_object(walk, op->destroy.kind, op->destroy.id);
	case GT_OP_FREE:
		allocation = gt_memory_find(&walk->memory, op->free.address);
		if (!allocation || allocation->address != op->free.address)
			return 0;
		return need_stream_or_host(walk, op->free.stream, err);
	case GT_OP_UPLOAD:
		return check_upload(walk, op, err);
	case GT_OP_READBACK:
		return check_readback(walk, op, err);
	case GT_OP_EXPECT:
		return check_payload(op, op->expect.size, err);
	case GT_OP_RECEIVED:
		return check_payload(op, op->received.size, err);
	case GT_OP_COPY:
	case GT_OP_FILL:
		GT_TRY(need_stream_or_host(walk, gt_op_stream(op), err));
		return check_work(walk, op, err);
	case GT_OP_LAUNCH:
	case GT_OP_COLLECTIVE:
	case GT_OP_RECORD_EVENT:
	case GT_OP_WAIT_EVENT:
	case GT_OP_WAIT_VALUE:
		return need_stream(walk, gt_op_stream(op), err) < 0 ? -1
								    : check_work(walk, op, err);
	case GT_OP_SYNC:
		if (op->sync.kind != GT_OBJECT_DEVICE && op->sync.kind != GT_OBJECT_STREAM &&
		    op->sync.kind != GT_OBJECT_EVENT)
			return gt_fail(err,
				       "only a device, a stream or an event can be waited for");
		return gt_walk_object(walk, op->sync.kind, op->sync.id) != NULL;
	case GT_OP_CONDITION:
		return gt_fail(err, "it can only be a graph's node");
	case GT_OP_GRAPH_LAUNCH:
		return check_graph_launch(walk, op, err);
	case GT_OP_TENSOR:
		return check_tensor(walk, op, err);
	case GT_OP_TENSOR_FREE:
		tensor = gt_tensors_find(&walk->tensors, op->tensor_free.address);
		return tensor && tensor->address == op->tensor_free.address &&
		       tensor->size == op->tensor_free.size;
	default:
		return check_definition(walk, op, err);
	}
}
