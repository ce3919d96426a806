/* A trace's events come from a few format strings, so the bytes between one value and the next
 * (a comma, spaces, the key, its colon) keep recurring. Comparing them whole with what was at
 * the same position before costs a fraction of scanning them. */
#ifndef GT_IMPORT_IO_JSON_KEY_CACHE_H
#define GT_IMPORT_IO_JSON_KEY_CACHE_H

#include "import/io/json.h"

#define GT_CACHED_KEY_SIZE 48
#define GT_KEY_CACHE_WAYS 4

struct gt_cached_key {
	char bytes[GT_CACHED_KEY_SIZE];
	uint64_t mask; /* A bit for each byte; 0 matches nothing. */
	uint8_t size;
	uint8_t key_offset;
	uint8_t key_size;
	bool closes; /* It ends the object, and has no key. */
	uint32_t id;
};

/* The keys that were seen at one position of an object. Zeroed is empty. */
struct gt_key_cache {
	struct gt_cached_key entries[GT_KEY_CACHE_WAYS];
	unsigned added;
};

/* The caller's number for a key; it is cached with it. */
typedef uint32_t gt_key_id_fn(struct gt_text key);

bool gt_key_cache_add(struct gt_json *json, struct gt_key_cache *cache, gt_key_id_fn *id_of,
		      struct gt_json_value *key, uint32_t *id);

static inline bool gt_cached_key_matches(const struct gt_cached_key *entry, const char *at)
{
#ifdef __SSE2__
	/* Most entries are short, and most that do not match differ early. */
	uint64_t wanted = entry->mask;

	for (int i = 0; wanted; i += 16) {
		__m128i same = _mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)(at + i)),
					      _mm_loadu_si128((const __m128i *)(entry->bytes + i)));

		if (~(uint64_t)_mm_movemask_epi8(same) & wanted & 0xffff)
			return false;
		if (!(wanted >>= 16))
			return true;
	}
	return false;
#else
	return entry->mask && !memcmp(at, entry->bytes, entry->size);
#endif
}

/* As gt_json_key, and also gives the key's id. */
static inline bool gt_json_key_cached(struct gt_json *json, struct gt_key_cache *cache,
				      gt_key_id_fn *id_of, struct gt_json_value *key, uint32_t *id)
{
	for (int i = 0; i < GT_KEY_CACHE_WAYS && !json->problem; i++) {
		const struct gt_cached_key *entry = &cache->entries[i];

		if (gt_cached_key_matches(entry, json->at)) {
			*key = (struct gt_json_value){
				{json->at + entry->key_offset, entry->key_size}, GT_JSON_STRING};
			*id = entry->id;
			json->at += entry->size;
			return !entry->closes;
		}
	}

	/* Copies, so that the caller's variables can stay in registers. */
	struct gt_json cursor = *json;
	struct gt_json_value found = {{"", 0}, GT_JSON_ABSENT};
	uint32_t found_id = 0;
	bool more = gt_key_cache_add(&cursor, cache, id_of, &found, &found_id);

	*json = cursor;
	*key = found;
	*id = found_id;
	return more;
}

#endif
