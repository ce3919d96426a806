#include "frameworks/torch_optimizers.h"

#include "base/hash.h"
#include "base/text.h"
#include "frameworks/places.h"
#include "host/stacks/python_frames.h"
#include "stream/operator.h"

/* Only record_function's own frames lie inside the one that marks the step. */
#define FRAME_LIMIT 8
#define MOST_OPTIMIZERS 65536

/* Optimizer.step is wrapped in `wrapper(*args, **kwargs)`. */
static uintptr_t find_optimizer(void)
{
	struct gt_python_frame frame = gt_python_frames(NULL, gt_python_thread());

	for (int depth = 0; depth < FRAME_LIMIT && gt_python_frame_next(NULL, &frame); depth++)
		if (gt_python_frame_runs(&frame, "wrapper", "optim/optimizer.py"))
			return gt_python_first_item(NULL, gt_python_first_argument(&frame));
	return 0;
}

uint64_t gt_torch_optimizer_number(struct gt_map *numbers, const char *marker)
{
	uintptr_t optimizer = gt_starts_with(marker, GT_OPTIMIZER_STEPS) && gt_python_position()
				      ? find_optimizer()
				      : 0;

	if (!optimizer)
		return 0;
	uint64_t class = gt_hash_string(marker);
	uint64_t number = gt_map_get(numbers, class, optimizer);

	if (number || numbers->count >= MOST_OPTIMIZERS)
		return number;
	/* The class's count is kept in place of an optimiser. */
	number = gt_map_get(numbers, class, 0) + 1;
	return gt_map_set(numbers, class, 0, number) &&
			       gt_map_set(numbers, class, optimizer, number)
		       ? number
		       : 0;
}
