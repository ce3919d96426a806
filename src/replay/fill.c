#include "replay/fill.h"

bool gt_tensor_may_be_filled(const struct gt_op_walk *walk, const struct gt_tensor *tensor)
{
	const struct gt_allocation *in = gt_memory_find(&walk->memory, tensor->address);

	if (!in || tensor->flags & (GT_TENSOR_VIEW | GT_TENSOR_SHARED) ||
	    gt_allocation_kind(in) == GT_MEMORY_HOST || gt_allocation_kind(in) == GT_MEMORY_IMAGE)
		return false;
	/* Between launches, a graph's pool is freed and allocated again with its results in it. */
	return !(in->tensor_flags & GT_TENSOR_CAPTURED) ||
	       gt_tensors_in_graph(&walk->tensors, tensor);
}

/* Behind the one stream that has work, a fill needs no wait. */
static int choose_stream(struct gt_pass *pass, const struct gt_allocation *in, uint64_t *stream)
{
	const struct gt_object *busy =
		gt_walk_object(&pass->walk, GT_OBJECT_STREAM, pass->busy_stream);
	uint64_t device = gt_allocation_device(in);

	*stream = pass->busy_stream;
	if (!pass->has_new_memory && *stream &&
	    (busy ? busy->op.stream.device == device
		  : *stream == gt_map_get(&pass->own_streams, device, 0)))
		return 0;
	return gt_pass_own_stream(pass, in, stream);
}

int gt_pass_fill(struct gt_pass *pass, struct gt_range range, uint16_t pattern, size_t width)
{
	uint64_t at = range.address + range.address % width, end = range.address + range.size;
	const struct gt_allocation *in;

	if (pass->is_catching_up)
		return 0;
	for (end -= end % width; at < end && (in = gt_memory_find(&pass->walk.memory, at));
	     at = gt_allocation_end(in)) {
		uint64_t size = (GT_MIN(end, gt_allocation_end(in)) - at) / width * width;
		struct gt_task task = {.op = {GT_OP_FILL, .tail = {(const char *)&pattern, width},
					      .fill = {.to.address = at, .extent = {size, 1, 1}}}};

		if (!size || at % width)
			continue;
		GT_TRY(choose_stream(pass, in, &task.op.fill.stream));
		GT_TRY(gt_pass_submit(pass, &task));
	}
	return 0;
}

int gt_pass_clear_new_tensor(struct gt_pass *pass, const struct gt_op *op)
{
	if (op->code != GT_OP_TENSOR || op->tensor.flags & (GT_TENSOR_VIEW | GT_TENSOR_RESTORED) ||
	    !gt_memory_covers(&pass->walk.memory, op->tensor.address, op->tensor.size))
		return 0;
	if (pass->busy_stream == GT_NEVER)
		GT_TRY(gt_pass_synchronize(pass));
	struct gt_op fill = {GT_OP_FILL, .tail = {"", 1},
			     .fill = {pass->busy_stream,
				      {.address = op->tensor.address},
				      {op->tensor.size, 1, 1}}};

	return gt_pass_submit(pass, &(struct gt_task){.op = fill});
}
