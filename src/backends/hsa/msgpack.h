/* Reads MessagePack, the form of a code object's metadata, one item at a time. */
#ifndef GT_BACKENDS_HSA_MSGPACK_H
#define GT_BACKENDS_HSA_MSGPACK_H

#include "base/names.h"

/* After a fault `failed` stays set and every item is empty, so a reader can check once. */
struct gt_msgpack {
	const unsigned char *next, *end;
	bool failed;
};

/* Each of these fails on an item of another type. The first two give the count of members. */
uint64_t gt_msgpack_map(struct gt_msgpack *in);
uint64_t gt_msgpack_array(struct gt_msgpack *in);
uint64_t gt_msgpack_unsigned(struct gt_msgpack *in);
struct gt_text gt_msgpack_string(struct gt_msgpack *in);

/* Passes over an item with all that it holds. */
void gt_msgpack_skip(struct gt_msgpack *in);

#endif
