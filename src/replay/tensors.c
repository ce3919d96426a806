#include "replay/tensors.h"

#include "analysis/launch_lines.h"
#include "base/order.h"
#include "replay/sorted_ranges.h"

#include <inttypes.h>

size_t gt_tensor_list_search(const struct gt_tensor_list *list, uint64_t address)
{
	return gt_sorted_ranges_search(list, address);
}

struct gt_tensor *gt_tensor_list_overlap(const struct gt_tensor_list *list, uint64_t address,
					 uint64_t size)
{
	return gt_sorted_ranges_overlap(list, address, size);
}

void gt_tensor_list_narrow(const struct gt_tensor_list *list, uint64_t address, uint64_t *first,
			   uint64_t *end)
{
	size_t next = gt_tensor_list_search(list, address);

	if (next)
		*first = GT_MAX(*first, gt_tensor_end(list->items[next - 1]));
	if (next < list->count && list->items[next]->address > address)
		*end = GT_MIN(*end, list->items[next]->address);
}

struct gt_tensor *gt_tensors_overlap(const struct gt_tensors *tensors, uint64_t address,
				     uint64_t size)
{
	struct gt_tensor *in_graph = gt_tensor_list_overlap(&tensors->in_graph, address, size);
	struct gt_tensor *live = gt_tensor_list_overlap(&tensors->live, address, size);

	if (!in_graph || !live)
		return in_graph ? in_graph : live;
	return live->address < in_graph->address && address < in_graph->address ? live : in_graph;
}

struct gt_op gt_tensor_definition(const struct gt_tensor *tensor)
{
	return (struct gt_op){GT_OP_TENSOR,
			      .tensor = {tensor->address, tensor->size, tensor->used, tensor->flags,
					 tensor->type, tensor->owner, tensor->stack}};
}

struct gt_op gt_tensor_removal(const struct gt_tensor *tensor, const struct gt_op *cause)
{
	return (struct gt_op){GT_OP_TENSOR_FREE, cause->time, cause->thread,
			      .tensor_free = {tensor->address, tensor->size, "", ""}};
}

struct gt_text gt_tensor_line(const char *stack)
{
	return gt_user_frame((struct gt_text){stack, strlen(stack)}, (struct gt_text){"", 0});
}

void gt_tensor_describe_deed(struct gt_buffer *out, const char *deed, const char *owner,
			     const char *stack)
{
	struct gt_text line = gt_tensor_line(stack);

	if (*owner || line.size)
		gt_buffer_text(out, deed);
	if (*owner)
		gt_buffer_printf(out, " %s %.100s", strstr(owner, "::") ? "by" : "as", owner);
	if (line.size)
		gt_buffer_printf(out, " at %.*s", (int)GT_MIN(line.size, 200), line.bytes);
}

void gt_tensor_describe(struct gt_buffer *out, const struct gt_tensor *tensor)
{
	gt_buffer_printf(out, "the %s%s%s of %" PRIu64 " bytes at %#" PRIx64, tensor->type,
			 *tensor->type ? " " : "",
			 tensor->flags & GT_NO_TENSOR	  ? "memory"
			 : tensor->flags & GT_TENSOR_VIEW ? "sub-buffer"
							  : "tensor",
			 tensor->used, tensor->address);
	gt_tensor_describe_deed(out, ", made", tensor->owner, tensor->stack);
}

bool gt_tensors_add(struct gt_tensors *tensors, struct gt_memory *memory, const struct gt_op *op,
		    uint64_t launch)
{
	struct gt_tensor_list *list = op->tensor.graph ? &tensors->in_graph : &tensors->live;
	size_t index = gt_tensor_list_search(list, op->tensor.address);
	struct gt_tensor *tensor = malloc(sizeof(*tensor));
	struct gt_tensor **slot = tensor ? gt_array_insert(list, index) : NULL;

	if (!slot) {
		free(tensor);
		return false;
	}
	*tensor = (struct gt_tensor){.address = op->tensor.address,
				     .size = op->tensor.size,
				     .used = op->tensor.used ? op->tensor.used : op->tensor.size,
				     .flags = op->tensor.flags,
				     .type = op->tensor.type,
				     .owner = op->tensor.owner,
				     .stack = op->tensor.stack,
				     .ordinal = tensors->made++,
				     .launch = launch,
				     .end_node = op->tensor.end_node};
	*slot = tensor;
	gt_memory_mark(memory, tensor->address, tensor->size, tensor->flags);
	return true;
}

void gt_tensors_note_thread(struct gt_tensors *tensors, int64_t thread)
{
	struct gt_tensor_list *live = &tensors->live;

	if (!(tensors->flags & GT_TENSOR_OF_ONE_THREAD) || tensors->has_other_thread ||
	    thread == tensors->sole_thread)
		return;
	tensors->has_other_thread = true;
	for (size_t i = live->count; i--;)
		if (live->items[i]->flags & GT_TENSOR_OF_ONE_THREAD)
			gt_tensor_list_remove(live, live->items[i]->address, 1);
}

void gt_tensor_list_remove(struct gt_tensor_list *list, uint64_t address, uint64_t size)
{
	size_t first = gt_tensor_list_search(list, address), end = first;

	for (; end < list->count && list->items[end]->address < address + size; end++) {
		free(list->items[end]->user);
		free(list->items[end]);
	}
	if (end > first)
		memmove(&list->items[first], &list->items[end],
			(list->count - end) * sizeof(*list->items));
	list->count -= end - first;
}

void gt_tensors_finish(struct gt_tensors *tensors)
{
	gt_tensor_list_remove(&tensors->live, 0, UINT64_MAX);
	gt_tensor_list_remove(&tensors->in_graph, 0, UINT64_MAX);
	free(tensors->live.items);
	free(tensors->in_graph.items);
	*tensors = (struct gt_tensors){0};
}
