/* The numbers by which NCCL itself ties a communicator to its parent (2.29 and 2.30).
 *
 * When one grows, the new ranks are given only a unique id, and most old ranks only the parent.
 * NCCL derives the id's first word from the parent, so following its arithmetic lets both reach one
 * name without a message. A library that differs gives the two sides different names, and no more.
 */
#ifndef GT_BACKENDS_NCCL_LINEAGE_H
#define GT_BACKENDS_NCCL_LINEAGE_H

#include "backends/nccl/headers.h"

#include <stdint.h>

/* Zeroed is unknown, and so are its descendants until one grows with an id. */
struct gt_nccl_lineage {
	uint64_t magic, hash;
	int children; /* Splits and grows, with the one that is being made. */
};

struct gt_nccl_lineage gt_nccl_lineage_of_id(const ncclUniqueId *id);
struct gt_nccl_lineage gt_nccl_lineage_split(struct gt_nccl_lineage parent, int color);
struct gt_nccl_lineage gt_nccl_lineage_shrink(struct gt_nccl_lineage parent);
/* The id may be NULL. */
struct gt_nccl_lineage gt_nccl_lineage_grow(struct gt_nccl_lineage parent, const ncclUniqueId *id,
					    int ranks);

#endif
