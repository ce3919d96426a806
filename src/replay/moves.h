/* Gives a few allocations other addresses, where they have room for guard bytes. Operations and
 * whatever looks like a pointer in a kernel's arguments follow them. Pointers in uploaded data do
 * not, so a pass with moves is an experiment that may fail for no fault of the program. */
#ifndef GT_REPLAY_MOVES_H
#define GT_REPLAY_MOVES_H

#include "replay/backend.h"

#define GT_MOVE_LIMIT 64

/* Zeroed is empty. */
struct gt_moves {
	struct gt_range recorded[GT_MOVE_LIMIT];
	uint64_t new_address[GT_MOVE_LIMIT];
	size_t count;
};

/* Moves every allocation with exactly this range. False when there are too many. */
bool gt_moves_add(struct gt_moves *moves, struct gt_range recorded);
/* The recorded address of an allocation that may have been moved. Accepts NULL. */
uint64_t gt_moves_undo(const struct gt_moves *moves, uint64_t address);

/* Applies moves to one reading of a tape. Start with `moves` set and the rest zeroed. */
struct gt_mover {
	const struct gt_moves *moves;
	uint64_t live; /* A bit for each move. */
	struct gt_buffer tail;
};

/* The operation's tail then lasts until the next call. False when out of memory. */
bool gt_mover_apply(struct gt_mover *mover, struct gt_op *op);

#endif
