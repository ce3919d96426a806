#ifndef GT_IMPORT_INPUT_H
#define GT_IMPORT_INPUT_H

#include "stream/source.h"

/* Opens tapes and other tools' traces, told by content, as one source that owns its catalog.
 * "-" is standard input. Times stay on each file's own clock. The paths must outlive it. */
struct gt_source *gt_input_open(char *const *paths, size_t count, struct gt_error *err);
/* The same, for a caller that means to read only some of a job's ranks. */
struct gt_source *gt_input_open_part(char *const *paths, size_t count, struct gt_error *err);

/* Call it before the first of several reads, so that each file is parsed only once. No read may
 * then be of a part, nor ask for more than `kept` does, but the first for more kinds. */
void gt_input_spool(struct gt_source *input, struct gt_query kept);

/* The format of one file of such a source, as people call it. */
const char *gt_input_format(const struct gt_source *input, size_t file);

/* The tape, when such a source reads one and nothing else; or NULL. Its processes are in the order
 * of the catalog's. */
struct gt_tape *gt_input_tape(const struct gt_source *input);

#endif
