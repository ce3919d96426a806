#include "replay/walk.h"

#include "replay/box.h"

#include <inttypes.h>
#include <stdlib.h>

static void release_node(struct gt_graph_node *node)
{
	gt_op_release(&node->work);
	free((void *)node->after);
	*node = (struct gt_graph_node){0};
}

static void drop_uploads(struct gt_replay_graph *graph)
{
	while (graph->uploads.count)
		gt_op_release(&graph->uploads.items[--graph->uploads.count]);
}

static void destroy_object(struct gt_object *object)
{
	if (object && object->op.code == GT_OP_GRAPH && object->graph) {
		for (size_t i = 0; i < object->graph->nodes.count; i++)
			release_node(&object->graph->nodes.items[i]);
		drop_uploads(object->graph);
		free(object->graph->nodes.items);
		free(object->graph->uploads.items);
		free(object->graph->tensors.items);
		free(object->graph);
	}
	if (object)
		gt_op_release(&object->op);
	free(object);
}

static struct gt_object *define(struct gt_op_walk *walk, uint64_t kind, uint64_t id,
				const struct gt_op *op)
{
	struct gt_object *object = calloc(1, sizeof(*object));
	struct gt_object *old = gt_walk_object(walk, kind, id);

	if (!object || !gt_op_copy(&object->op, op) ||
	    !gt_map_set(&walk->objects, kind, id, (uint64_t)object)) {
		destroy_object(object);
		return NULL;
	}
	object->index = walk->index;
	walk->changes += old != NULL;
	destroy_object(old);
	return object;
}

/* For what is only known to exist: events and backings. */
static bool mention(struct gt_op_walk *walk, uint64_t kind, uint64_t id, const struct gt_op *op)
{
	return gt_walk_object(walk, kind, id) || define(walk, kind, id, op);
}

static bool keep_setting(struct gt_op_walk *walk, const struct gt_op *op)
{
	struct gt_op *kept = NULL;

	/* A program has a few dozen, so only the latest are worth a search. */
	for (size_t i = walk->settings.count, tries = 256; i-- && tries-- && !kept;) {
		struct gt_op *old = &walk->settings.items[i];

		if (old->setting.device == op->setting.device &&
		    old->setting.key == op->setting.key &&
		    strcmp(old->setting.name, op->setting.name) == 0)
			kept = old;
	}
	if (!kept && !(kept = gt_array_push(&walk->settings)))
		return false;
	gt_op_release(kept);
	return gt_op_copy(kept, op);
}

static bool define_events_of(struct gt_op_walk *walk, const struct gt_replay_graph *graph)
{
	for (size_t i = 0; i < graph->nodes.count; i++) {
		const struct gt_graph_node *node = &graph->nodes.items[i];

		if (node->has_work && node->work.code == GT_OP_RECORD_EVENT &&
		    !mention(walk, GT_OBJECT_EVENT, node->work.record_event.event, &node->work))
			return false;
	}
	return true;
}

static bool add_tensor(struct gt_op_walk *walk, const struct gt_op *op)
{
	walk->tensors.flags |= op->tensor.flags | GT_HAS_TENSORS;
	if (op->tensor.flags & GT_TENSOR_OF_ONE_THREAD && !op->tensor.graph)
		walk->tensors.sole_thread = op->thread;
	if (!op->tensor.graph)
		return gt_tensors_add(&walk->tensors, &walk->memory, op, walk->launch);
	struct gt_op *kept = gt_array_push(&gt_walk_graph(walk, op->tensor.graph)->tensors);

	if (kept) {
		*kept = *op;
		kept->tail = (struct gt_text){0};
		gt_memory_mark(&walk->memory, op->tensor.address, op->tensor.size,
			       op->tensor.flags);
	}
	return kept;
}

/* What takes effect before the operation is returned. False when out of memory. */
static bool begin(struct gt_op_walk *walk, const struct gt_op *op)
{
	struct gt_object *object;
	struct gt_op *upload;

	walk->in_snapshot =
		op->code == GT_OP_SNAPSHOT ||
		(walk->in_snapshot && !gt_op_is_launch(op) && op->code != GT_OP_COLLECTIVE);
	if ((gt_op_uses_memory(op) || gt_op_is_launch(op)) && !walk->in_snapshot)
		gt_tensors_note_thread(&walk->tensors, op->thread);
	switch (op->code) {
	case GT_OP_DEVICE:
		return define(walk, GT_OBJECT_DEVICE, op->device.number, op);
	case GT_OP_SETTING:
		return keep_setting(walk, op);
	case GT_OP_SNAPSHOT:
		walk->launch = op->snapshot.first_launch;
		return true;
	case GT_OP_CODE:
		return define(walk, GT_OBJECT_CODE, op->code_image.id, op);
	case GT_OP_KERNEL:
		object = define(walk, GT_OBJECT_KERNEL, op->kernel.id, op);
		if (object)
			object->code_index =
				gt_walk_object(walk, GT_OBJECT_CODE, op->kernel.code)->index;
		return object;
	case GT_OP_GLOBAL:
		gt_walk_object(walk, GT_OBJECT_CODE, op->global.code)->global_count++;
		return gt_memory_add(&walk->memory, op, op->global.address, op->global.size);
	case GT_OP_OBJECT:
		return define(walk, GT_OBJECT_OTHER, op->object.id, op);
	case GT_OP_STREAM:
		return define(walk, GT_OBJECT_STREAM, op->stream.id, op);
	case GT_OP_COMMUNICATOR:
		return define(walk, GT_OBJECT_COMMUNICATOR, op->communicator.id, op);
	case GT_OP_ALLOCATE:
		return (!op->allocate.backing ||
			mention(walk, GT_OBJECT_BACKING, op->allocate.backing, op)) &&
		       gt_memory_add(&walk->memory, op, op->allocate.address, op->allocate.size);
	case GT_OP_UPLOAD:
		if (!op->upload.graph)
			return true;
		upload = gt_array_push(&gt_walk_graph(walk, op->upload.graph)->uploads);
		return upload && gt_op_copy(upload, op);
	case GT_OP_RECORD_EVENT:
		return mention(walk, GT_OBJECT_EVENT, op->record_event.event, op);
	case GT_OP_GRAPH:
		object = define(walk, GT_OBJECT_GRAPH, op->graph.id, op);
		return object && (object->graph = calloc(1, sizeof(*object->graph)));
	case GT_OP_GRAPH_LAUNCH:
		return define_events_of(walk, gt_walk_graph(walk, op->graph_launch.graph));
	case GT_OP_TENSOR:
		return add_tensor(walk, op);
	default:
		return true;
	}
}

static void remove_memory(struct gt_op_walk *walk, struct gt_allocation *allocation)
{
	gt_tensor_list_remove(&walk->tensors.live, allocation->address, allocation->size);
	gt_memory_remove(&walk->memory, allocation);
}

static void destroy(struct gt_op_walk *walk, uint64_t kind, uint64_t id)
{
	struct gt_object *object = gt_walk_object(walk, kind, id);

	if (kind == GT_OBJECT_CODE && object->global_count) {
		for (size_t i = walk->memory.live.count; i--;) {
			struct gt_allocation *allocation = walk->memory.live.items[i];

			if (gt_allocation_is_global(allocation) && allocation->op.global.code == id)
				remove_memory(walk, allocation);
		}
	}
	destroy_object(object);
	gt_map_remove(&walk->objects, kind, id);
	walk->changes += kind != GT_OBJECT_EVENT;
}

/* What takes effect once the operation has been dealt with. */
static void end(struct gt_op_walk *walk, const struct gt_op *op)
{
	if (op->code == GT_OP_FREE) {
		remove_memory(walk, gt_memory_find(&walk->memory, op->free.address));
		walk->changes++;
	} else if (op->code == GT_OP_TENSOR_FREE) {
		gt_tensor_list_remove(&walk->tensors.live, op->tensor_free.address, 1);
	} else if (op->code == GT_OP_DESTROY) {
		destroy(walk, op->destroy.kind, op->destroy.id);
	} else if (op->code == GT_OP_GRAPH_LAUNCH) {
		drop_uploads(gt_walk_graph(walk, op->graph_launch.graph));
	}
	walk->launch += gt_op_is_launch(op);
}

static int read_one(struct gt_op_walk *walk, struct gt_op *op, struct gt_error *err)
{
	int status = gt_op_read(walk->reader, op, err);

	walk->read_count += status > 0;
	if (status > 0 && walk->mover.moves && !gt_mover_apply(&walk->mover, op))
		return gt_fail_memory(err);
	return status;
}

static bool may_be_node(enum gt_op_code code)
{
	return code == GT_OP_LAUNCH || code == GT_OP_COPY || code == GT_OP_FILL ||
	       code == GT_OP_RECORD_EVENT || code == GT_OP_WAIT_EVENT || code == GT_OP_WAIT_VALUE ||
	       code == GT_OP_COLLECTIVE || code == GT_OP_CONDITION;
}

/* Returns 0 if the tape ends between the node and its work. The work is validated at launch. */
static int take_node(struct gt_op_walk *walk, struct gt_op *op, struct gt_error *err)
{
	struct gt_object *object = gt_walk_object(walk, GT_OBJECT_GRAPH, op->node.graph);
	struct gt_replay_graph *graph = object->graph;
	struct gt_graph_node *node = gt_array_reach(&graph->nodes, op->node.index);
	struct gt_op with_list, work;
	struct gt_box box;

	if (!node || !gt_op_copy(&with_list, op))
		return gt_fail_memory(err);
	graph->kernel_count -= gt_node_is_kernel(node);
	graph->collective_count -= gt_node_is_collective(node);
	graph->condition_count -= gt_node_is_condition(node);
	release_node(node);
	node->after = (const uint32_t *)with_list.tail.bytes;
	node->after_count = with_list.tail.size / sizeof(uint32_t);
	*op = with_list;
	graph->checked_at = 0;
	graph->tensors.count = 0;
	graph->tensors_before = walk->tensors.made;
	object->loaded = false;
	if (!op->node.has_work)
		return 1;
	int status = read_one(walk, &work, err);

	if (status <= 0)
		return status;
	if (!may_be_node(work.code))
		return gt_fail(err, "a graph's node cannot be '%s'", gt_op_name(work.code));
	if (!gt_op_copy(&node->work, &work))
		return gt_fail_memory(err);
	node->has_work = !gt_box_written(&work, &box) ||
			 (box.extent.width && box.extent.height && box.extent.depth);
	graph->kernel_count += gt_node_is_kernel(node);
	graph->collective_count += gt_node_is_collective(node);
	graph->condition_count += gt_node_is_condition(node);
	return 1;
}

/* Turns `op` into the removal of something that is in its way, if there is any. */
static bool make_way(struct gt_op_walk *walk, struct gt_op *op)
{
	struct gt_op removal = {.code = GT_OP_DESTROY, .time = op->time, .thread = op->thread};
	const struct gt_allocation *old = NULL;
	const struct gt_tensor *tensor;

	if (op->code == GT_OP_TENSOR && !op->tensor.graph &&
	    (tensor = gt_tensors_overlap(&walk->tensors, op->tensor.address, op->tensor.size))) {
		if (!(op->tensor.flags & GT_TENSOR_RESTORED)) {
			*op = gt_tensor_removal(tensor, op);
			return true;
		}
		/* The content passes to the new one, so nothing is freed. */
		gt_tensor_list_remove(&walk->tensors.live, op->tensor.address, op->tensor.size);
	}
	if (op->code == GT_OP_ALLOCATE) {
		old = gt_memory_overlap(&walk->memory, op->allocate.address, op->allocate.size);
	} else if (op->code == GT_OP_GLOBAL) {
		old = gt_memory_overlap(&walk->memory, op->global.address, op->global.size);
	} else if (op->code == GT_OP_CODE || op->code == GT_OP_GRAPH) {
		removal.destroy.kind = op->code == GT_OP_CODE ? GT_OBJECT_CODE : GT_OBJECT_GRAPH;
		removal.destroy.id = op->code == GT_OP_CODE ? op->code_image.id : op->graph.id;
	}
	if (old) {
		removal.code = GT_OP_FREE;
		removal.free.address = old->address;
	} else if (!removal.destroy.id ||
		   !gt_walk_object(walk, removal.destroy.kind, removal.destroy.id)) {
		return false;
	}
	*op = removal;
	return true;
}

/* Adds the place to a message about the current operation, and a remedy if it has none. */
static int fail_at(const struct gt_op_walk *walk, const struct gt_op *op, struct gt_error *err)
{
	return gt_fail(err, "operation %" PRIu64 " (%s): %s%s", walk->index, gt_op_name(op->code),
		       err->message,
		       strstr(err->message, "; ") ? "" : "; record the program again");
}

static int read_valid(struct gt_op_walk *walk, struct gt_op *op, struct gt_error *err)
{
	for (;;) {
		walk->index = walk->read_count;
		int status = read_one(walk, op, err);

		if (status <= 0)
			return status;
		status = gt_walk_validate(walk, op, err);
		if (status)
			return status < 0 ? fail_at(walk, op, err) : 1;
	}
}

int gt_walk_next(struct gt_op_walk *walk, struct gt_op *op, struct gt_error *err)
{
	int status = 1;

	if (!walk->reader) {
		walk->changes = 1;
		walk->reader = gt_op_reader_open(walk->process, err);
		if (!walk->reader)
			return -1;
	}
	if (walk->has_current)
		end(walk, &walk->current);
	walk->has_current = false;
	if (!walk->has_held && (status = read_valid(walk, &walk->held, err)) <= 0)
		return status;
	*op = walk->held;
	walk->has_held = make_way(walk, op);
	if (op->code == GT_OP_NODE && (status = take_node(walk, op, err)) <= 0)
		return status < 0 ? fail_at(walk, op, err) : 0;
	if (!begin(walk, op))
		return gt_fail_memory(err);
	walk->current = *op;
	walk->has_current = true;
	return 1;
}

void gt_walk_finish(struct gt_op_walk *walk)
{
	for (struct gt_map_entry *entry = NULL; (entry = gt_map_next(&walk->objects, entry));)
		destroy_object((struct gt_object *)entry->value);
	for (size_t i = 0; i < walk->settings.count; i++)
		gt_op_release(&walk->settings.items[i]);
	free(walk->settings.items);
	gt_map_finish(&walk->objects);
	gt_memory_finish(&walk->memory);
	gt_tensors_finish(&walk->tensors);
	gt_buffer_finish(&walk->mover.tail);
	gt_op_reader_close(walk->reader);
	*walk = (struct gt_op_walk){.process = walk->process};
}
