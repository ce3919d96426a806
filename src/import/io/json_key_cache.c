#include "import/io/json_key_cache.h"

bool gt_glue_learn(struct gt_json *json, struct gt_glue_choices *place, gt_key_meaning_fn *mean,
		   struct gt_json_value *key, uint32_t *meaning)
{
	const char *first = json->at;
	bool more = gt_json_key(json, key);

	if (more) {
		*meaning = mean(key->text);
		json->at += *json->at == ' ';
	}

	size_t size = (size_t)(json->at - first);

	/* With a NUL in it, glue could match the padding past a window's end. */
	if (json->problem || size > GT_GLUE_SIZE || (more && key->type != GT_JSON_STRING) ||
	    memchr(first, 0, size))
		return more;

	struct gt_glue *glue = &place->choices[place->learned++ % GT_GLUE_CHOICES];

	*glue = (struct gt_glue){
		.mask = (UINT64_C(1) << size) - 1, .size = (uint8_t)size, .closes = !more};
	memcpy(glue->bytes, first, size);
	if (more) {
		glue->key_offset = (uint8_t)(key->text.bytes - first);
		glue->key_size = (uint8_t)key->text.size;
		glue->meaning = *meaning;
	}
	return more;
}
