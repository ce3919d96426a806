/* Rewriting tapes block by block, so that operations, blobs and what a newer version wrote are
 * kept. The result has no damage and needs no pool, and still says all that is missing from it. */
#ifndef GT_TAPE_REPAIR_H
#define GT_TAPE_REPAIR_H

#include "base/error.h"

#include <stddef.h>

/* Packs a folder or a file into the one file `out`, which must not exist or be a gt_new_file's.
 * A failure removes it. */
int gt_tape_pack(const char *path, const char *out, struct gt_error *err);

/* Moves what the pool of a process that has ended holds into its file. */
int gt_tape_flush_pool(const char *path, struct gt_error *err);

struct gt_repair_result {
	size_t files;
	size_t repaired;
	size_t originals_kept; /* As NAME.damaged: they hold bytes that could not be read. */
};

/* With `out` NULL, replaces each file that needs it, in one step, once its replacement is on the
 * disk. Otherwise packs the tape into `out`, as above. It refuses a tape that is still being
 * written. */
int gt_tape_repair(const char *path, const char *out, struct gt_repair_result *result,
		   struct gt_error *err);

#endif
