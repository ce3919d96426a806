/* Integers of 1 to 9 bytes. The first byte's trailing zeros say how many follow, so that reading or
 * writing one takes no loop. Both touch up to 9 bytes, whatever the value. */
#ifndef GT_TAPE_PREFIXED_H
#define GT_TAPE_PREFIXED_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define GT_PREFIXED_LIMIT 9

#ifdef __x86_64__
/* Loops over these integers are compiled twice, the second time with quicker shifts and counts. */
#define GT_WITH_AVX2 __attribute__((target("avx2,bmi,bmi2,lzcnt")))

static inline bool gt_has_avx2(void)
{
	__builtin_cpu_init(); /* The runtime may get here before any constructor has run. */
	return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
}
#endif

static inline uint64_t gt_low_bits(unsigned count)
{
	return count ? UINT64_MAX >> (64 - count) : 0;
}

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

/* Two, with one test for both being small. */
static inline uint8_t *gt_prefixed_put_pair(uint8_t *at, uint64_t first, uint64_t second)
{
	if ((first | second) >= 128)
		return gt_prefixed_put(gt_prefixed_put(at, first), second);
	uint16_t both = (uint16_t)((second << 8 | first) * 2 + 0x101);

	memcpy(at, &both, sizeof(both));
	return at + 2;
}

#endif
