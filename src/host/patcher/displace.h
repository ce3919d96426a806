/* Moves a function's first instructions out of the way of the jump to its stub. */
#ifndef GT_HOST_PATCHER_DISPLACE_H
#define GT_HOST_PATCHER_DISPLACE_H

#include "host/patcher/instruction.h"
#include "host/patcher/module.h"

#define GT_BRANCH_OBSTACLE "a branch leads into its first bytes"

/* Both are offsets in the function. */
struct gt_inner_branch {
	uint64_t end;
	uint64_t target;
};

struct gt_inner_branches {
	GT_ARRAY(struct gt_inner_branch) list; /* In the order of the code. */
	bool has_indirect;
};

/* Sets function->displaced, or returns why it cannot be patched. `code` begins with the
 * function. */
const char *gt_displace_measure(struct gt_text code, struct gt_module_function *function,
				const struct gt_inner_branches *branches);

/* Code that refers to a module from an image whose place is not yet known. */
struct gt_code {
	struct gt_buffer bytes;
	GT_ARRAY(uint32_t) fixups;
};

/* Appends instructions that do what the displaced ones did, and go on where those did. */
void gt_displace(struct gt_code *out, struct gt_text code,
		 const struct gt_module_function *function);

#endif
