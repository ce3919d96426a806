#ifndef GT_HOST_PATCHER_REWRITE_H
#define GT_HOST_PATCHER_REWRITE_H

#include "host/patcher/stubs.h"

/* Writes a copy of the file that holds the stubs and loads the runtime from `runtime_folder`.
 * `fd` is an empty regular file. It moves the image, so call it once. */
int gt_rewrite(int fd, const struct gt_elf *elf, struct gt_stubs *stubs, const char *runtime_folder,
	       struct gt_error *err);

#endif
