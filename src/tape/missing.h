/* What a process leaves in the tape's folder while it cannot make its file: an empty file whose
 * name says all. That takes no block of a full disk, and no descriptor. */
#ifndef GT_TAPE_MISSING_H
#define GT_TAPE_MISSING_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#define GT_MISSING_SUFFIX ".gtape-missing"

struct gt_missing_file {
	uint32_t id;		 /* A pid repeats after exec. */
	char name[NAME_MAX + 1]; /* Empty while there is none. */
};

/* Creates it in `folder`, or brings it up to date. `error` is an errno. */
void gt_missing_file_write(struct gt_missing_file *file, const char *folder, int error,
			   uint64_t lost, bool has_ended);
void gt_missing_file_remove(struct gt_missing_file *file, const char *folder);

struct gt_tape;

/* Adds the process that `path` tells of. */
void gt_missing_file_read(struct gt_tape *tape, const char *path);

#endif
