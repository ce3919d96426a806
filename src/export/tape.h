/* Any source as one tape file, laid out so that cutting a range reads little of it. */
#ifndef GT_EXPORT_TAPE_H
#define GT_EXPORT_TAPE_H

#include "stream/source.h"

/* Creates `path`, which must not exist or be a gt_new_file's, and removes it after a failure. */
int gt_export_tape(struct gt_source *source, const char *path, struct gt_error *err);

#endif
