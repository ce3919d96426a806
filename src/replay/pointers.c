#include "replay/pointers.h"

struct gt_range gt_pointer_bounds(const struct gt_memory *memory)
{
	size_t count = gt_memory_search(memory, GT_ADDRESS_INVENTED);

	if (!count)
		return (struct gt_range){0, 0};
	uint64_t first = memory->live.items[0]->address;

	return (struct gt_range){first,
				 gt_allocation_end(memory->live.items[count - 1]) + 1 - first};
}

struct gt_allocation *gt_pointer_target(const struct gt_memory *memory, uint64_t word)
{
	if (!word || word >= GT_ADDRESS_INVENTED)
		return NULL;
	struct gt_allocation *inside = gt_memory_find(memory, word);

	return inside ? inside : gt_memory_find(memory, word - 1);
}

struct pointer_search {
	const struct gt_op_walk *walk;
	struct gt_range bounds;
	gt_pointer_fn *found;
	void *context;
};

static void report_object(const struct pointer_search *search, struct gt_pointer pointer,
			  uint64_t id)
{
	pointer.object = gt_walk_object(search->walk, GT_OBJECT_OTHER, id);
	if (!pointer.object)
		return;
	pointer.address = pointer.object->op.object.address;
	pointer.allocation = gt_memory_find(&search->walk->memory, pointer.address);
	search->found(search->context, &pointer);
}

static void search_bytes(const struct pointer_search *search, const struct gt_argument *argument,
			 size_t index, bool may_hold_objects)
{
	/* A packed struct may hold a pointer at any offset. */
	for (size_t offset = 0; offset + 8 <= argument->size; offset++) {
		struct gt_pointer pointer = {.argument = index, .offset = offset};

		memcpy(&pointer.address, (const char *)argument->words + offset, 8);
		if (pointer.address - search->bounds.address < search->bounds.size &&
		    (pointer.allocation =
			     gt_pointer_target(&search->walk->memory, pointer.address)))
			search->found(search->context, &pointer);
		else if (may_hold_objects && offset % 8 == 0 && pointer.address)
			report_object(search, pointer, pointer.address);
	}
}

void gt_pointers_of(const struct gt_op_walk *walk, const struct gt_op *op, gt_pointer_fn *found,
		    void *context)
{
	struct pointer_search search = {walk, gt_pointer_bounds(&walk->memory), found, context};
	/* An API that counts work-items also says which arguments are objects. */
	bool untyped = !op->launch.dimensions;
	size_t index = 0;

	for (const struct gt_argument *argument = NULL;
	     (argument = gt_argument_next(op->tail, argument)); index++) {
		struct gt_pointer pointer = {.argument = index};

		if (argument->kind == GT_ARGUMENT_VALUE || argument->kind == GT_ARGUMENT_POINTER) {
			search_bytes(&search, argument, index, untyped);
		} else if (argument->kind == GT_ARGUMENT_OBJECT) {
			report_object(&search, pointer, argument->words[0]);
		} else if (argument->kind == GT_ARGUMENT_BUFFER && argument->words[0]) {
			pointer.address = argument->words[0];
			pointer.size = argument->words[1];
			pointer.allocation = gt_memory_find(&walk->memory, pointer.address);
			found(context, &pointer);
		}
	}
}
