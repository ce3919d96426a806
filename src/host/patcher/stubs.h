#ifndef GT_HOST_PATCHER_STUBS_H
#define GT_HOST_PATCHER_STUBS_H

#include "host/image.h"
#include "host/patcher/displace.h"

/* Zeroed is empty. */
struct gt_stubs {
	struct gt_code image;
	GT_ARRAY(struct gt_patch) patches; /* Those of functions, then of unwind probes. */
	size_t function_count;
};

/* Makes the image for the functions that are marked as patched. `settings` are NAME=VALUE, and end
 * with NULL. */
int gt_stubs_make(struct gt_stubs *stubs, const struct gt_module *module, char *const *settings,
		  struct gt_error *err);
void gt_stubs_finish(struct gt_stubs *stubs);

#endif
