#ifndef GT_BASE_NAMES_H
#define GT_BASE_NAMES_H

#include "base/arena.h"
#include "base/buffer.h"
#include "base/map.h"

/* A small, dense number for a string. 0 is the empty string. */
typedef uint32_t gt_name;

struct gt_text {
	const char *bytes;
	size_t size;
};

struct gt_named_text {
	const char *bytes;
	uint32_t size;
	uint32_t hash;
};

/* Gives each distinct string one number; zeroed is empty. */
struct gt_names {
	struct gt_arena arena;
	GT_ARRAY(struct gt_named_text) texts;
	/* A hash table of bare numbers, since a trace may have millions of names. */
	gt_name *slots;
	size_t slot_count;
	uint64_t bytes; /* Of all the strings. */
	bool failed;	/* An allocation failed, and that string became 0. */
};

gt_name gt_names_add(struct gt_names *names, const char *bytes, size_t size);
/* The bytes have a NUL after them and last as long as the table. */
struct gt_text gt_names_get(const struct gt_names *names, gt_name name);
void gt_names_finish(struct gt_names *names);

#endif
