/* What .eh_frame says: where functions lie, even in a stripped file, and where each instruction's
 * frame begins. */
#ifndef GT_HOST_PATCHER_UNWIND_H
#define GT_HOST_PATCHER_UNWIND_H

#include "host/patcher/elf.h"

/* DWARF's numbers for the registers that frames are measured from. */
enum {
	GT_FRAME_RBP = 6,
	GT_FRAME_RSP = 7,
	GT_FRAME_UNKNOWN = 255,
};

/* The return address lies 8 bytes below `base` plus `offset`. */
struct gt_frame {
	uint64_t base;
	int64_t offset;
	bool is_outermost; /* There is no return address. */
};

static inline bool gt_frame_is_fresh(struct gt_frame frame)
{
	return frame.base == GT_FRAME_RSP && frame.offset == 8 && !frame.is_outermost;
}

struct gt_unwind_entry {
	uint64_t address;
	uint64_t size;
	struct gt_frame initial;
	int64_t data_factor;
	struct gt_text program;
};

typedef int gt_unwind_fn(void *context, const struct gt_unwind_entry *entry, struct gt_error *err);

int gt_unwind_read(const struct gt_elf *elf, gt_unwind_fn *deliver, void *context,
		   struct gt_error *err);

struct gt_frame_walk {
	struct gt_unwind_entry rest; /* Its address is where the rest of its program applies. */
	struct gt_frame frame;
	struct gt_frame remembered[8];
	size_t depth;
};

struct gt_frame_walk gt_frame_walk(const struct gt_unwind_entry *entry);
/* Addresses must not go back. */
struct gt_frame gt_frame_at(struct gt_frame_walk *walk, uint64_t address);

#endif
