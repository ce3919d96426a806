/* Patches a loaded module: runs the patcher for a plan, maps its image within a jump's reach, and
 * writes the jumps. The caller holds the loader's lock. */
#ifndef GT_HOST_FUNCTIONS_PATCH_H
#define GT_HOST_FUNCTIONS_PATCH_H

#include "host/image.h"

#include <link.h>
#include <stdbool.h>

/* Zeroed is a module in which nothing was patched. */
struct gt_patched {
	struct gt_image *image;
	size_t count;
	struct gt_patch sample;
};

/* No thread may be running the module's code. Failures become notes in the tape. */
struct gt_patched gt_patch_module(const struct dl_phdr_info *module, const char *path,
				  bool only_if_named);
/* False when the module has been unloaded and loaded again. */
bool gt_patches_remain(const struct dl_phdr_info *module, const struct gt_patched *patched);
void gt_patched_finish(struct gt_patched *patched);

/* From now on the image's functions are traced. */
void gt_image_connect(const struct gt_image *image);

static inline struct gt_image_data *gt_image_data(const struct gt_image *image)
{
	return (struct gt_image_data *)((char *)image + gt_page_up(image->size));
}

#endif
