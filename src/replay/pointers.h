/* Finds what a launch's arguments point into. Where the API did not say which bytes are pointers,
 * any eight that hold an allocated address count as one. */
#ifndef GT_REPLAY_POINTERS_H
#define GT_REPLAY_POINTERS_H

#include "replay/walk.h"

struct gt_pointer {
	size_t argument; /* From 0. */
	size_t offset;	 /* Of the pointer in that argument. */
	uint64_t address;
	uint64_t size;			  /* How far it reaches, or 0 when that is unknown. */
	struct gt_allocation *allocation; /* NULL only for an object without memory. */
	const struct gt_object *object;	  /* Or NULL: the argument names this. */
};

typedef void gt_pointer_fn(void *context, const struct gt_pointer *pointer);

/* `op` is a kernel's launch. */
void gt_pointers_of(const struct gt_op_walk *walk, const struct gt_op *op, gt_pointer_fn *found,
		    void *context);

/* The allocation that a word may point into or just past, or NULL. Invented addresses are no
 * pointers, since the program never saw them. */
struct gt_allocation *gt_pointer_target(const struct gt_memory *memory, uint64_t word);

/* Every word that has a target lies in this range. */
struct gt_range gt_pointer_bounds(const struct gt_memory *memory);

#endif
