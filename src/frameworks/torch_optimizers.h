/* PyTorch names an optimiser's steps by its class alone. Steps cannot be counted from those unless
 * two optimisers of one class are told apart. */
#ifndef GT_FRAMEWORKS_TORCH_OPTIMIZERS_H
#define GT_FRAMEWORKS_TORCH_OPTIMIZERS_H

#include "base/map.h"

/* Which of the optimisers with this marker the calling thread is stepping, counted from 1 in the
 * order of their first steps; or 0 if that is not known. `numbers` is the thread's own. */
uint64_t gt_torch_optimizer_number(struct gt_map *numbers, const char *marker);

#endif
