/* What a kernel's declaration says of the memory that its arguments point into. */
#ifndef GT_REPLAY_DECLARATIONS_H
#define GT_REPLAY_DECLARATIONS_H

#include "replay/numbers.h"

/* `declaration` ends with a list such as "(float const*, int, uint4*)". Fills `types` with what
 * each parameter points to, up to `limit`, and returns how many parameters there are. */
size_t gt_declared_types(const char *declaration, enum gt_number_type *types, size_t limit);
/* The same for one of CuPy's functions, whose name ends with the types of its arrays and scalars:
 * "cupy_add__float32_float_float32". Returns 0 for any other name. */
size_t gt_cupy_types(const char *name, enum gt_number_type *types, size_t limit);

#endif
