/* Reading a ring's segments (ring.h), which its writer or a supervisor may be dropping. */
#ifndef GT_TAPE_SEGMENTS_H
#define GT_TAPE_SEGMENTS_H

#include "tape/contents.h"

/* Opens those that are there now, in place of any before. False when the file's blocks announce
 * none. */
bool gt_segments_open(struct gt_tape_file *file);
/* Lists their blocks after the file's own, and notes what is missing or damaged. */
void gt_segments_add_blocks(struct gt_tape_file *file);
void gt_segments_close(struct gt_tape_file *file);

/* For a file whose writer has ended, before it gets its footer. -1 with errno set. */
int gt_segments_cut_torn_end(const struct gt_tape_file *file);

/* That which holds a block from `own_count` on. */
const struct gt_tape_segment *gt_segment_of(const struct gt_tape_file *file, size_t block);
/* Its number, or 0. */
uint64_t gt_segments_newest(const struct gt_tape_file *file);

#endif
