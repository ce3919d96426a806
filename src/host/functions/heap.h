/* A traced function may be the program's allocator, or run in a signal handler that interrupted it.
 * So once functions are traced, the tape's writer allocates from a heap of its own: the linker
 * sends the runtime's calls to malloc and its kin through heap.c. */
#ifndef GT_HOST_FUNCTIONS_HEAP_H
#define GT_HOST_FUNCTIONS_HEAP_H

#include <stdbool.h>

/* Returns whether the program's allocator is libc's, which is never traced. */
bool gt_heap_start(void);

#endif
