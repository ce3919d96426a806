/* A signal handler may have interrupted the program's allocator, and a traced function may be that
 * allocator. So in a handler, in the tape's writer, and under any lock, for which a handler may
 * wait, the runtime allocates from a heap of its own: the linker sends its calls to malloc and its
 * kin through heap.c. Any thread may free a block of either heap. */
#ifndef GT_RUNTIME_HEAP_H
#define GT_RUNTIME_HEAP_H

#include <stdbool.h>

/* Whether the program's allocator is libc's, which is never traced. */
bool gt_allocator_is_libc(void);

#endif
