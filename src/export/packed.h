/* The small form in which events wait in a sorter, which decides how much disk an export needs. */
#ifndef GT_EXPORT_PACKED_H
#define GT_EXPORT_PACKED_H

#include "export/ordered.h"

/* Zeroed is empty. */
struct gt_unpacked {
	struct gt_linked_event linked;
	struct gt_text packed_args;
	GT_ARRAY(struct gt_arg) args;
};

/* A record is a head followed by arguments, so that a new head can go on old arguments. */
void gt_pack_head(struct gt_buffer *out, const struct gt_event *event,
		  const struct gt_links *links);
void gt_pack_args(struct gt_buffer *out, const struct gt_event *event);

/* These trust the record, and point into it. */
void gt_unpack_head(struct gt_unpacked *unpacked, const void *record, size_t size);
/* False when out of memory. */
bool gt_unpack_args(struct gt_unpacked *unpacked);

#endif
