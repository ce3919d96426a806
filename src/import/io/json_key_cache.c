#include "import/io/json_key_cache.h"

bool gt_key_cache_add(struct gt_json *json, struct gt_key_cache *cache, gt_key_id_fn *id_of,
		      struct gt_json_value *key, uint32_t *id)
{
	const char *first = json->at;
	bool more = gt_json_key(json, key);

	if (more) {
		*id = id_of(key->text);
		json->at += *json->at == ' ';
	}

	size_t size = (size_t)(json->at - first);

	/* With a NUL in it, an entry could match the padding past a window's end. */
	if (json->problem || size > GT_CACHED_KEY_SIZE || (more && key->type != GT_JSON_STRING) ||
	    memchr(first, 0, size))
		return more;

	struct gt_cached_key *entry = &cache->entries[cache->added++ % GT_KEY_CACHE_WAYS];

	*entry = (struct gt_cached_key){
		.mask = (UINT64_C(1) << size) - 1, .size = (uint8_t)size, .closes = !more};
	memcpy(entry->bytes, first, size);
	if (more) {
		entry->key_offset = (uint8_t)(key->text.bytes - first);
		entry->key_size = (uint8_t)key->text.size;
		entry->id = *id;
	}
	return more;
}
