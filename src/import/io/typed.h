/* The lists and settings that people type, paste and join with cat. */
#ifndef GT_IMPORT_IO_TYPED_H
#define GT_IMPORT_IO_TYPED_H

#include "base/buffer.h"
#include "base/error.h"

/* As gt_file_read_decoded, into an empty buffer. A no-break space becomes a space, and characters
 * of no width are dropped: nobody can see them in an editor or in a message. */
int gt_typed_file_read(const char *path, size_t limit, struct gt_buffer *out, struct gt_error *err);

#endif
