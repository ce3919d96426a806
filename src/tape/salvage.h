/* What a process that did not close its tape, or is still running, has in its pool. */
#ifndef GT_TAPE_SALVAGE_H
#define GT_TAPE_SALVAGE_H

#include "tape/contents.h"

struct gt_pool_copy {
	struct gt_pool_header header;
	GT_ARRAY(struct gt_chunk *)
	chunks; /* Those in use, each only as long as its `used` needs. */
	bool damaged;
};

/* Opens the file's pool and sets `file->pool`. -1 when no pool belongs to the file. */
int gt_salvage_open(struct gt_tape_file *file, struct gt_pool_header *header, bool exclusive);
/* Do this before listing the file's blocks: a chunk that is reused meanwhile is then among them. */
void gt_salvage_copy(struct gt_tape_file *file, struct gt_pool_copy *copy);
/* Adds what the file lacks as blocks in memory, and releases the copy. */
void gt_salvage_add_blocks(struct gt_tape_file *file, struct gt_pool_copy *copy,
			   struct gt_unpacker *unpacker);

#endif
