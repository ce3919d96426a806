#ifndef GT_RUNTIME_IDENTITY_H
#define GT_RUNTIME_IDENTITY_H

#include "tape/writer.h"

/* Says in a new tape which process it belongs to. */
void gt_identity_write(struct gt_tape_writer *tape, const char *host);

#endif
