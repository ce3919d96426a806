/* What HIP accepts as code: a code object, or a bundle of them for several GPUs, which may be
 * compressed. */
#ifndef GT_BACKENDS_HIP_BUNDLE_H
#define GT_BACKENDS_HIP_BUNDLE_H

#include "base/names.h"

#define GT_HIP_BUNDLE_LIMIT (UINT64_C(4) << 30)
/* HIP's calls give no size, so code in a program's memory is read as far as it says it goes. */
#define GT_HIP_SIZE_UNKNOWN GT_HIP_BUNDLE_LIMIT

struct gt_hip_bundle_entry {
	struct gt_text target; /* Such as gfx90a:xnack-. Empty for a code object on its own. */
	struct gt_text code;
};

/* Zeroed is empty. It points into the bytes that it was opened on. */
struct gt_hip_bundle {
	size_t stored_size;
	struct gt_text plain;			      /* Without compression. */
	GT_ARRAY(struct gt_hip_bundle_entry) entries; /* Those that are code objects. */
	struct gt_buffer unpacked;
};

/* At most `limit` bytes exist. Each code object's structure is checked too. */
int gt_hip_bundle_open(struct gt_hip_bundle *bundle, const void *bytes, size_t limit,
		       struct gt_error *err);
void gt_hip_bundle_finish(struct gt_hip_bundle *bundle);

/* The entry for a GPU whose target is such as gfx90a:sramecc+:xnack-, or NULL. A code object on
 * its own is taken to fit, and one for a generic processor fits its whole generation. */
const struct gt_hip_bundle_entry *gt_hip_bundle_entry_for(const struct gt_hip_bundle *bundle,
							  const char *target);
/* Whether code for one target may run on another. The first may begin with its triple. */
bool gt_hip_target_fits(struct gt_text code, const char *gpu);

#endif
