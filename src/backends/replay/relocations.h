/* Translates pointers into memory that a replay could not put where it was recorded. Nothing marks
 * a pointer inside a structure, so any aligned word with such a value is taken for one. */
#ifndef GT_BACKENDS_REPLAY_RELOCATIONS_H
#define GT_BACKENDS_REPLAY_RELOCATIONS_H

#include "backends/replay/streams.h"

struct gt_relocation {
	uint64_t from, to, size;
	uint64_t code; /* Of a variable; 0 for a block of other memory. */
	struct gt_replay_device *device;
};

enum gt_relocation_way {
	GT_TO_REPLAY,
	GT_TO_RECORDED
};

/* Sorted by `from`. */
typedef GT_ARRAY(struct gt_relocation) gt_relocation_table;

/* Zeroed is empty. Variables come first, since one may lie in the slack of a block. */
struct gt_relocations {
	gt_relocation_table variables[2], blocks[2]; /* By way. */
};

/* It replaces any that it overlaps. */
int gt_relocations_add(struct gt_relocations *all, struct gt_relocation added,
		       struct gt_error *err);
void gt_relocations_drop_code(struct gt_relocations *all, uint64_t code);
void gt_relocations_finish(struct gt_relocations *all);

/* The device of the variable at a recorded address, or NULL. */
struct gt_replay_device *gt_variable_device(const struct gt_relocations *all, uint64_t address);
/* Where a recorded address is now. */
uint64_t gt_relocate(const struct gt_relocations *all, uint64_t address);
/* `address` says which bytes are aligned. */
void gt_relocate_words(const struct gt_relocations *all, enum gt_relocation_way way,
		       uint64_t address, void *bytes, size_t size);

#endif
