#include "base/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t gt_hash(const void *bytes, size_t size)
{
	return XXH3_64bits(bytes, size);
}

struct gt_digest gt_digest_of(const void *bytes, size_t size)
{
	XXH128_hash_t hash = XXH3_128bits(bytes, size);

	return (struct gt_digest){hash.low64, hash.high64};
}
