#include "replay/searches/fault_claims.h"

#include "replay/fill.h"
#include "replay/pointers.h"

#include <stdlib.h>

static bool is_graphs(const struct gt_allocation *allocation)
{
	return allocation->tensor_flags & GT_TENSOR_CAPTURED;
}

static int note_free(struct gt_claims *claims, const struct gt_op *op)
{
	struct gt_op_walk *walk = &claims->pass->walk;
	const struct gt_tensor *tensor = gt_tensors_find(&walk->tensors, op->tensor_free.address);
	struct gt_op definition = gt_tensor_definition(tensor);

	if (!gt_tensor_may_be_filled(walk, tensor))
		return 0;
	gt_tensor_list_remove(&claims->freed.live, tensor->address, tensor->size);
	if (!gt_tensors_add(&claims->freed, &walk->memory, &definition, tensor->launch))
		return gt_fail_memory(claims->pass->err);
	struct gt_freeing *freeing = malloc(sizeof(*freeing));

	gt_tensors_find(&claims->freed, tensor->address)->user = freeing;
	if (!freeing)
		return gt_fail_memory(claims->pass->err);
	*freeing = (struct gt_freeing){op->tensor_free.owner, op->tensor_free.stack};
	return 0;
}

int gt_claims_before(struct gt_claims *claims, const struct gt_op *op)
{
	const struct gt_op_walk *walk = &claims->pass->walk;

	if (op->code == GT_OP_TENSOR) {
		gt_tensor_list_remove(&claims->freed.live, op->tensor.address, op->tensor.size);
		claims->recent[walk->tensors.made % GT_RECENT_TENSORS] = op->tensor.address;
	} else if (op->code == GT_OP_FREE) {
		const struct gt_allocation *gone = gt_memory_find(&walk->memory, op->free.address);

		gt_tensor_list_remove(&claims->freed.live, gone->address, gone->size);
	} else if (op->code == GT_OP_GRAPH_LAUNCH) {
		claims->graph = gt_walk_graph(walk, op->graph_launch.graph);
	}
	return op->code == GT_OP_TENSOR_FREE ? note_free(claims, op) : 0;
}

void gt_claims_after(struct gt_claims *claims, const struct gt_op *op)
{
	struct gt_tensor_list *freed = &claims->freed.live;

	if (op->code != GT_OP_GRAPH_LAUNCH)
		return;
	claims->graph = NULL;
	for (size_t i = freed->count; i--;)
		if (freed->items[i]->flags & GT_TENSOR_CAPTURED)
			gt_tensor_list_remove(freed, freed->items[i]->address, 1);
}

static void grant(struct gt_claims *claims, struct gt_range range, bool is_bounded)
{
	struct gt_memory_claim *claim;

	for (size_t i = 0; i < claims->granted.count; i++) {
		claim = &claims->granted.items[i];
		if (claim->range.address == range.address && claim->range.size == range.size) {
			claim->is_bounded |= is_bounded;
			return;
		}
	}
	if (range.size && (claim = gt_array_push(&claims->granted)))
		*claim = (struct gt_memory_claim){range, is_bounded};
	else
		claims->failed |= range.size != 0;
}

static void watch(struct gt_claims *claims, struct gt_guard_window window)
{
	struct gt_guard_window *slot = gt_array_push(&claims->windows);

	claims->failed |= !slot;
	if (slot)
		*slot = window;
}

/* The part of an allocation round an address that none of these tensors holds. */
static struct gt_range gap_at(const struct gt_tensor_list *list, const struct gt_allocation *in,
			      uint64_t address)
{
	uint64_t first = in->address, end = gt_allocation_end(in);

	gt_tensor_list_narrow(list, address, &first, &end);
	return (struct gt_range){first, first < end ? end - first : 0};
}

/* In a graph's pool, only the running graph's own tensors are true bounds. */
static const struct gt_tensor *bound_at(const struct gt_op_walk *walk,
					const struct gt_allocation *in, uint64_t address)
{
	return gt_tensor_list_overlap(is_graphs(in) ? &walk->tensors.in_graph : &walk->tensors.live,
				      address, 1);
}

static bool is_newer_than_graph(const struct gt_claims *claims, const struct gt_tensor *tensor)
{
	return claims->graph && tensor->ordinal >= claims->graph->tensors_before &&
	       (tensor->flags & (GT_TENSOR_WHOLE_POOL | GT_TENSOR_RESTORED | GT_TENSOR_CAPTURED)) ==
		       GT_TENSOR_WHOLE_POOL;
}

static void watch_from(struct gt_claims *claims, enum gt_guard_window_kind kind, uint64_t address,
		       uint64_t end)
{
	if (address < end)
		watch(claims,
		      (struct gt_guard_window){{address, GT_MIN(end - address, GT_WINDOW_SIZE)},
					       .kind = kind});
}

static void claim_address(struct gt_claims *claims, const struct gt_allocation *in,
			  uint64_t address, bool is_argument)
{
	const struct gt_op_walk *walk = &claims->pass->walk;
	const struct gt_tensor *tensor = bound_at(walk, in, address);
	const struct gt_tensor *freed = tensor ? NULL : gt_tensors_find(&claims->freed, address);

	if (tensor && is_argument && is_newer_than_graph(claims, tensor)) {
		watch_from(claims, GT_WINDOW_REUSED, address, gt_tensor_end(tensor));
	} else if (tensor) {
		grant(claims, (struct gt_range){tensor->address, tensor->used},
		      is_argument && !(tensor->flags & GT_TENSOR_VIEW));
		/* A pointer into a view is as good as one into its buffer. */
		if (tensor->flags & GT_TENSOR_VIEW)
			grant(claims, (struct gt_range){in->address, in->size}, false);
	} else if (freed &&
		   !(freed->flags & GT_TENSOR_OF_ONE_THREAD && walk->tensors.has_other_thread)) {
		watch_from(claims, GT_WINDOW_FREED, address, gt_tensor_end(freed));
	} else {
		struct gt_range gap = gap_at(
			is_graphs(in) ? &walk->tensors.in_graph : &walk->tensors.live, in, address);

		if (in->tensor_flags & GT_TENSOR_WHOLE_POOL && !is_graphs(in))
			watch_from(claims, GT_WINDOW_FREED, address, gt_range_end(gap));
		else
			grant(claims, gap, false);
	}
}

static void claim_pointer(void *context, const struct gt_pointer *pointer)
{
	if (pointer->allocation && pointer->size)
		grant(context, (struct gt_range){pointer->address, pointer->size},
		      pointer->allocation->tensor_flags);
	else if (pointer->allocation)
		claim_address(context, pointer->allocation, pointer->address, true);
}

/* A library may hand its kernel an address before a tensor's first byte, or only an offset from
 * another. So it has a claim to its operator's inputs, and to what that has just allocated. */
static void claim_for_operator(struct gt_claims *claims, const struct gt_op *op)
{
	const struct gt_op_walk *walk = &claims->pass->walk;
	const struct gt_launch_tensor *inputs;
	const struct gt_tensor *tensor;

	for (size_t i = 0, count = gt_launch_tensors(op->tail, &inputs); i < count; i++)
		if ((tensor = gt_tensors_find(&walk->tensors, inputs[i].address)) &&
		    !is_newer_than_graph(claims, tensor))
			grant(claims, (struct gt_range){tensor->address, tensor->used}, false);
	for (size_t i = 0; *op->launch.operator_name && i < GT_RECENT_TENSORS; i++)
		if ((tensor = gt_tensors_find(&walk->tensors, claims->recent[i])) &&
		    tensor->stack == op->launch.python_stack &&
		    tensor->owner == op->launch.operator_name)
			grant(claims, (struct gt_range){tensor->address, tensor->used}, false);
}

static int follow(struct gt_claims *claims, struct gt_range table)
{
	struct gt_pass *pass = claims->pass;
	struct gt_contents contents;

	if (table.address >= GT_ADDRESS_INVENTED && !gt_pointer_bounds(&pass->walk.memory).size)
		return 0;
	GT_TRY(gt_scan_now(pass, &(struct gt_region){table.address, table.size, GT_UNTYPED}, 1,
			   &contents));
	for (uint64_t done = 0; contents.pointers && done < table.size; done += GT_BLOB_LIMIT) {
		size_t size = GT_MIN(table.size - done, GT_BLOB_LIMIT);

		GT_TRY(gt_pass_read_range(pass, table.address + done, pass->scratch, size));
		for (size_t at = 0; at + 8 <= size; at += 8) {
			const struct gt_allocation *in;
			uint64_t word;

			memcpy(&word, pass->scratch + at, 8);
			if ((in = gt_pointer_target(&pass->walk.memory, word)))
				claim_address(claims, in, word, false);
		}
	}
	return 0;
}

static int follow_all(struct gt_claims *claims, const struct gt_op *op)
{
	const struct gt_op_walk *walk = &claims->pass->walk;
	uint64_t code = gt_walk_kernel(walk, op)->op.kernel.code;

	for (size_t i = 0; i < walk->memory.live.count; i++) {
		const struct gt_allocation *in = walk->memory.live.items[i];

		if (gt_allocation_is_global(in) && in->op.global.code == code)
			grant(claims, (struct gt_range){in->address, in->size}, false);
	}
	for (size_t i = 0; !claims->failed && i < claims->granted.count; i++)
		GT_TRY(follow(claims, claims->granted.items[i].range));
	return 0;
}

const struct gt_memory_claim *gt_claims_overlap(const struct gt_claims *claims,
						struct gt_range range)
{
	const struct gt_memory_claim *lowest = NULL;

	for (size_t i = 0; i < claims->granted.count; i++) {
		const struct gt_memory_claim *claim = &claims->granted.items[i];

		if (claim->range.address < gt_range_end(range) &&
		    range.address < gt_range_end(claim->range) &&
		    (!lowest || claim->range.address < lowest->range.address))
			lowest = claim;
	}
	return lowest;
}

/* Shortens a window to what lies in one pool and has no claim on it, keeping its near end. */
static bool trim(const struct gt_claims *claims, struct gt_guard_window *window)
{
	bool is_before = window->kind == GT_WINDOW_BEFORE;
	uint64_t first = window->range.address, end = gt_range_end(window->range);
	const struct gt_allocation *in =
		gt_memory_find(&claims->pass->walk.memory, is_before ? end - 1 : first);

	if (!in || !in->tensor_flags)
		return false;
	first = GT_MAX(first, in->address);
	/* CuPy takes an allocation for each new array, so its neighbours lie in others. */
	for (const struct gt_allocation *next;
	     in->tensor_flags & GT_TENSOR_OF_ONE_THREAD && gt_allocation_end(in) < end &&
	     (next = gt_memory_find(&claims->pass->walk.memory, gt_allocation_end(in))) &&
	     next->tensor_flags == in->tensor_flags;)
		in = next;
	end = GT_MIN(end, gt_allocation_end(in));
	for (size_t i = 0; first < end && i < claims->granted.count; i++) {
		struct gt_range claim = claims->granted.items[i].range;

		if (claim.address >= end || gt_range_end(claim) <= first)
			continue;
		if (is_before)
			first = gt_range_end(claim);
		else
			end = claim.address;
	}
	window->range = (struct gt_range){first, end - first};
	return first < end;
}

static void add_windows(struct gt_claims *claims)
{
	size_t kept = 0;

	for (size_t i = 0; i < claims->granted.count; i++) {
		struct gt_range range = claims->granted.items[i].range;
		uint64_t before = GT_MIN(range.address, GT_WINDOW_SIZE);

		if (!claims->granted.items[i].is_bounded)
			continue;
		watch(claims, (struct gt_guard_window){{gt_range_end(range), GT_WINDOW_SIZE},
						       GT_WINDOW_AFTER,
						       range});
		watch(claims, (struct gt_guard_window){
				      {range.address - before, before}, GT_WINDOW_BEFORE, range});
	}
	for (size_t i = 0; i < claims->windows.count; i++) {
		struct gt_guard_window window = claims->windows.items[i];

		if (trim(claims, &window) &&
		    (!kept ||
		     claims->windows.items[kept - 1].range.address != window.range.address))
			claims->windows.items[kept++] = window;
	}
	claims->windows.count = kept;
}

static void claim_box(struct gt_claims *claims, struct gt_box box)
{
	grant(claims, (struct gt_range){box.place.address, gt_box_span(box)}, false);
}

int gt_claims_gather(struct gt_claims *claims, const struct gt_op *op, bool follows)
{
	struct gt_box written;

	claims->granted.count = claims->windows.count = 0;
	if (op->code == GT_OP_LAUNCH) {
		gt_pointers_of(&claims->pass->walk, op, claim_pointer, claims);
		claim_for_operator(claims, op);
		if (follows)
			GT_TRY(follow_all(claims, op));
		add_windows(claims);
	}
	if (op->code == GT_OP_COPY)
		claim_box(claims, (struct gt_box){op->copy.from, op->copy.extent});
	if (op->code == GT_OP_READBACK)
		claim_box(claims, (struct gt_box){op->readback.from, op->readback.extent});
	if (gt_box_written(op, &written))
		claim_box(claims, written);
	return claims->failed ? gt_fail_memory(claims->pass->err) : 0;
}

void gt_claims_finish(struct gt_claims *claims)
{
	free(claims->granted.items);
	free(claims->windows.items);
	gt_tensors_finish(&claims->freed);
	*claims = (struct gt_claims){.pass = claims->pass};
}
