/* Spares PyTorch the work of telling us what we know already, or would leave out. */
#ifndef GT_FRAMEWORKS_TORCH_BYPASS_H
#define GT_FRAMEWORKS_TORCH_BYPASS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What the observer knows of an operator's name. It is all 0 for one that is not known. */
struct gt_torch_name {
	uint32_t string, traits;
};

enum gt_torch_name_trait {
	GT_TORCH_ATEN = 1,
	GT_TORCH_BOOKKEEPING = 2,
	GT_TORCH_ONLY_ALLOCATES = 4,
	GT_TORCH_NEEDS_VALUES = 8, /* Its work depends on more than its shapes. */
	GT_TORCH_ENGINE = 16,	   /* The engine's operator round a backward node. */
};

struct gt_torch_observer {
	const void *start; /* Its callback for operators. */
	/* Whether to leave out the bookkeeping operator that the thread is about to run. */
	bool (*leaves_out)(uint32_t name);
	/* In place of the callbacks for the engine's operator. The second may hear of others. */
	void (*begin_engine)(const void *function);
	void (*end_engine)(const void *function);
};

/* After the observer's callbacks were added. Where libtorch is not as expected, this does nothing,
 * and they go on seeing everything. */
void gt_torch_bypass_start(void *library, struct gt_torch_observer observer);

/* The code that is about to run an operator. */
struct gt_torch_caller {
	const void *address;
	struct gt_torch_name name; /* Known if it runs only this one. */
};

extern __thread struct gt_torch_caller gt_torch_caller;

/* From that callback, for every operator. It is empty where the code is in another library, which
 * asks unheard, and must not pass for the operator before. */
static inline struct gt_torch_caller gt_torch_bypass_take_caller(void)
{
	struct gt_torch_caller caller = gt_torch_caller;

	gt_torch_caller = (struct gt_torch_caller){0};
	return caller;
}

/* The code at `address` has run the operator of this name and text. */
void gt_torch_bypass_learn(const void *address, struct gt_torch_name name, const char *text);

#endif
