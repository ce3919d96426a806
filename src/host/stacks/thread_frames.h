/* The return addresses of another thread of this process, the innermost first. Each fills in up to
 * GT_STACK_FRAME_LIMIT and returns their count, or 0 if the thread was not caught so. */
#ifndef GT_HOST_STACKS_THREAD_FRAMES_H
#define GT_HOST_STACKS_THREAD_FRAMES_H

#include "host/stacks/peek.h"

size_t gt_sleeper_frames(struct gt_peek *peek, int32_t thread, uintptr_t *frames);
size_t gt_runner_frames(struct gt_peek *peek, int32_t thread, uintptr_t *frames);

#endif
