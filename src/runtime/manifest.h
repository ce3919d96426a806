#ifndef GT_RUNTIME_MANIFEST_H
#define GT_RUNTIME_MANIFEST_H

#include "tape/writer.h"

/* Lists this process in the run's manifest, so that a reader misses its file if that is gone. */
void gt_manifest_list_process(struct gt_tape_writer *tape);
/* The same for the state of its rank. */
void gt_manifest_list_state(void);

#endif
