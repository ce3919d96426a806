#ifndef GT_BASE_HASH_H
#define GT_BASE_HASH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* XXH3 of some content. Tapes store both sizes, so the algorithm is part of the format. */
struct gt_digest {
	uint64_t low;
	uint64_t high;
};

uint64_t gt_hash(const void *bytes, size_t size);
struct gt_digest gt_digest_of(const void *bytes, size_t size);

static inline uint64_t gt_hash_string(const char *text)
{
	return gt_hash(text, strlen(text));
}

static inline bool gt_digest_equal(struct gt_digest a, struct gt_digest b)
{
	return a.low == b.low && a.high == b.high;
}

#endif
