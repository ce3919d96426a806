/* A trace's events come from a few format strings, so the bytes between one value and the next
 * (a comma, spaces, the key, its colon) keep recurring. Comparing them whole with what followed
 * the same place before costs a fraction of scanning them. */
#ifndef GT_IMPORT_IO_JSON_KEY_CACHE_H
#define GT_IMPORT_IO_JSON_KEY_CACHE_H

#include "import/io/json.h"

#define GT_GLUE_SIZE 48
#define GT_GLUE_CHOICES 4

struct gt_glue {
	char bytes[GT_GLUE_SIZE];
	uint64_t mask; /* A bit for each byte; 0 matches nothing. */
	uint8_t size;
	uint8_t key_offset;
	uint8_t key_size;
	bool closes; /* It ends the object, and has no key. */
	uint32_t meaning;
};

/* What has followed one place. Zeroed is empty. */
struct gt_glue_choices {
	struct gt_glue choices[GT_GLUE_CHOICES];
	unsigned learned;
};

/* The caller's number for a key; it is remembered with the glue. */
typedef uint32_t gt_key_meaning_fn(struct gt_text key);

bool gt_glue_learn(struct gt_json *json, struct gt_glue_choices *place, gt_key_meaning_fn *mean,
		   struct gt_json_value *key, uint32_t *meaning);

static inline bool gt_glue_fits(const struct gt_glue *glue, const char *at)
{
#ifdef __SSE2__
	/* Most glue is short, and most that does not fit differs early. */
	uint64_t wanted = glue->mask;

	for (int i = 0; wanted; i += 16) {
		__m128i same = _mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)(at + i)),
					      _mm_loadu_si128((const __m128i *)(glue->bytes + i)));

		if (~(uint64_t)_mm_movemask_epi8(same) & wanted & 0xffff)
			return false;
		if (!(wanted >>= 16))
			return true;
	}
	return false;
#else
	return glue->mask && !memcmp(at, glue->bytes, glue->size);
#endif
}

/* As gt_json_key, and also gives the key's meaning. */
static inline bool gt_glue_key(struct gt_json *json, struct gt_glue_choices *place,
			       gt_key_meaning_fn *mean, struct gt_json_value *key,
			       uint32_t *meaning)
{
	for (int i = 0; i < GT_GLUE_CHOICES && !json->problem; i++) {
		const struct gt_glue *glue = &place->choices[i];

		if (gt_glue_fits(glue, json->at)) {
			*key = (struct gt_json_value){{json->at + glue->key_offset, glue->key_size},
						      GT_JSON_STRING};
			*meaning = glue->meaning;
			json->at += glue->size;
			return !glue->closes;
		}
	}

	/* Copies, so that the caller's variables can stay in registers. */
	struct gt_json cursor = *json;
	struct gt_json_value found = {{"", 0}, GT_JSON_ABSENT};
	uint32_t learned = 0;
	bool more = gt_glue_learn(&cursor, place, mean, &found, &learned);

	*json = cursor;
	*key = found;
	*meaning = learned;
	return more;
}

#endif
