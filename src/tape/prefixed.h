/* Integers of 1 to 9 bytes. The first byte's trailing zeros say how many follow, so that reading or
 * writing one takes no loop. Both touch up to 9 bytes, whatever the value. */
#ifndef GT_TAPE_PREFIXED_H
#define GT_TAPE_PREFIXED_H

#include "base/error.h"

#include <stdint.h>
#include <string.h>

#define GT_PREFIXED_LIMIT 9

static inline uint64_t gt_zigzag(uint64_t value)
{
	return value << 1 ^ (uint64_t)((int64_t)value >> 63);
}

static inline uint64_t gt_unzigzag(uint64_t value)
{
	return value >> 1 ^ -(value & 1);
}

/* Returns the end of what it wrote. */
static inline uint8_t *gt_prefixed_put(uint8_t *at, uint64_t value)
{
	if (GT_UNLIKELY(value >> 56)) {
		*at = 0;
		memcpy(at + 1, &value, 8);
		return at + 9;
	}
	unsigned extra = (unsigned)(63 ^ __builtin_clzll(value | 1)) * 37 >> 8; /* Divides by 7. */
	uint64_t word = (value * 2 + 1) << extra;

	memcpy(at, &word, 8);
	return at + extra + 1;
}

static inline uint64_t gt_prefixed_get(const uint8_t **at)
{
	uint64_t word;

	memcpy(&word, *at, 8);
	if (GT_UNLIKELY(!(uint8_t)word)) {
		memcpy(&word, *at + 1, 8);
		*at += 9;
		return word;
	}
	unsigned size = (unsigned)__builtin_ctzll(word) + 1;

	*at += size;
	return word << (64 - 8 * size) >> (64 - 7 * size);
}

/* The same, but faster where values are mostly below 128. */
static inline uint8_t *gt_prefixed_put_small(uint8_t *at, uint64_t value)
{
	if (GT_UNLIKELY(value >= 128))
		return gt_prefixed_put(at, value);
	*at = (uint8_t)(value * 2 + 1);
	return at + 1;
}

static inline uint64_t gt_prefixed_get_small(const uint8_t **at)
{
	return GT_LIKELY(**at & 1) ? *(*at)++ >> 1 : gt_prefixed_get(at);
}

#endif
