/* The small form in which events wait in a sorter, which decides how much disk that needs. */
#ifndef GT_STREAM_PACKED_H
#define GT_STREAM_PACKED_H

#include "stream/event.h"

/* Zeroed is empty; free `args.items`. */
struct gt_unpacked_args {
	struct gt_text packed;
	GT_ARRAY(struct gt_arg) args;
};

/* Up to 32 numbers, most of them 0. Returns what follows them. */
void gt_pack_numbers(struct gt_buffer *out, const uint64_t *numbers, size_t count);
struct gt_text gt_unpack_numbers(struct gt_text record, uint64_t *numbers, size_t count);

/* An event is a head followed by arguments, so that a new head can go on old arguments. */
void gt_pack_head(struct gt_buffer *out, const struct gt_event *event);
void gt_pack_args(struct gt_buffer *out, const struct gt_event *event);

/* These trust the record, and point into it. The second is false when out of memory. */
void gt_unpack_head(struct gt_text record, struct gt_event *event, struct gt_unpacked_args *rest);
bool gt_unpack_args(struct gt_event *event, struct gt_unpacked_args *rest);

#endif
