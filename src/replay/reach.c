#include "replay/reach.h"

#include "replay/pointers.h"

#include <stdlib.h>

static bool is_new(struct gt_reach *reach, const void *thing)
{
	if (!thing || gt_reach_holds(reach, thing))
		return false;
	reach->failed |= !gt_map_put(&reach->seen, (uint64_t)thing, 0);
	return !reach->failed;
}

static bool are_one_buffer(const struct gt_allocation *first, const struct gt_allocation *second)
{
	return gt_allocation_backing(first) && gt_allocation_backing(second) &&
	       gt_allocation_end(first) == second->address;
}

void gt_reach_add(struct gt_reach *reach, struct gt_allocation *allocation)
{
	if (!allocation || gt_reach_holds(reach, allocation))
		return;
	const struct gt_memory *memory = &reach->pass->walk.memory;
	struct gt_allocation *const *live = memory->live.items;
	size_t first = gt_memory_search(memory, allocation->address), last = first;

	/* A program that maps memory itself makes one buffer of many mappings. */
	while (first && are_one_buffer(live[first - 1], live[first]))
		first--;
	while (last + 1 < memory->live.count && are_one_buffer(live[last], live[last + 1]))
		last++;
	for (size_t i = first; i <= last && is_new(reach, live[i]); i++) {
		struct gt_allocation **slot = gt_array_push(&reach->allocations);

		reach->failed |= !slot;
		if (slot)
			*slot = live[i];
	}
}

static void add_pointer(void *context, const struct gt_pointer *pointer)
{
	struct gt_reach *reach = context;

	gt_reach_add(reach, pointer->allocation);
	if (!is_new(reach, pointer->object))
		return;
	const struct gt_object **slot = gt_array_push(&reach->objects);

	reach->failed |= !slot;
	if (slot)
		*slot = pointer->object;
}

static void add_globals(struct gt_reach *reach, uint64_t code)
{
	const struct gt_op_walk *walk = &reach->pass->walk;

	if (!gt_walk_object(walk, GT_OBJECT_CODE, code)->global_count)
		return;
	for (size_t i = 0; i < walk->memory.live.count; i++) {
		struct gt_allocation *allocation = walk->memory.live.items[i];

		if (gt_allocation_is_global(allocation) && allocation->op.global.code == code)
			gt_reach_add(reach, allocation);
	}
}

static void add_box(struct gt_reach *reach, struct gt_box box)
{
	const struct gt_memory *memory = &reach->pass->walk.memory;
	uint64_t end = box.place.address + gt_box_span(box);

	for (size_t i = gt_memory_search(memory, box.place.address);
	     i < memory->live.count && memory->live.items[i]->address < end; i++)
		gt_reach_add(reach, memory->live.items[i]);
}

void gt_reach_add_work(struct gt_reach *reach, const struct gt_op *op)
{
	const struct gt_op_walk *walk = &reach->pass->walk;
	struct gt_box written;

	if (op->code == GT_OP_LAUNCH) {
		gt_pointers_of(walk, op, add_pointer, reach);
		add_globals(reach, gt_walk_kernel(walk, op)->op.kernel.code);
	}
	if (op->code == GT_OP_COPY)
		add_box(reach, (struct gt_box){op->copy.from, op->copy.extent});
	if (gt_box_written(op, &written))
		add_box(reach, written);
}

/* Pointers in memory are taken to be aligned. `address` is that of the bytes. */
static void add_contents(struct gt_reach *reach, uint64_t address, const char *bytes, size_t size)
{
	const struct gt_memory *memory = &reach->pass->walk.memory;
	struct gt_range bounds = gt_pointer_bounds(memory);

	for (size_t offset = -address & 7; bounds.size && offset + 8 <= size; offset += 8) {
		uint64_t word;

		memcpy(&word, bytes + offset, 8);
		if (GT_UNLIKELY(word - bounds.address < bounds.size))
			gt_reach_add(reach, gt_pointer_target(memory, word));
	}
}

int gt_reach_read(struct gt_reach *reach, bool follows, gt_piece_fn *visit, void *context)
{
	struct gt_pass *pass = reach->pass;

	for (size_t i = 0; !reach->failed && i < reach->allocations.count; i++) {
		const struct gt_allocation *allocation = reach->allocations.items[i];

		for (size_t piece = 0; piece < gt_payload_pieces(allocation->size); piece++) {
			size_t size = gt_piece_size(allocation->size, piece);
			uint64_t offset = piece * GT_BLOB_LIMIT;
			int status = gt_pass_peek(pass, allocation, offset, pass->scratch, size);

			if (status == 0 && follows)
				add_contents(reach, allocation->address + offset, pass->scratch,
					     size);
			if (status == 0 && visit)
				status = visit(context, allocation, offset, pass->scratch, size);
			if (status < 0)
				return status;
		}
	}
	return reach->failed ? gt_fail_memory(pass->err) : 0;
}

void gt_reach_finish(struct gt_reach *reach)
{
	free(reach->allocations.items);
	free(reach->objects.items);
	gt_map_finish(&reach->seen);
	*reach = (struct gt_reach){.pass = reach->pass};
}
