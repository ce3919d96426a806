/* Scans JSON that lies in a window, without copying it. It is as lenient as real traces need:
 * trailing commas, NaN, missing values, raw control characters and stray backslashes all pass.
 * The hot parts are here so that they are inlined. */
#ifndef GT_IMPORT_IO_JSON_H
#define GT_IMPORT_IO_JSON_H

#include "import/io/span.h"
#include "import/io/window.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define GT_JSON_DEPTH_LIMIT 1000

enum gt_json_type {
	GT_JSON_ABSENT,
	GT_JSON_WORD, /* A number, true, false, null, NaN or anything else that is bare. */
	GT_JSON_STRING,
	GT_JSON_ESCAPED, /* A string that holds a backslash. */
	GT_JSON_OBJECT,
	GT_JSON_ARRAY,
};

struct gt_json_value {
	struct gt_text text; /* Without its quotes, or with its brackets. */
	enum gt_json_type type;
};

struct gt_json_member {
	struct gt_json_value key;
	struct gt_json_value value;
};

enum gt_json_problem {
	GT_JSON_FINE,
	GT_JSON_MALFORMED, /* With `at` at or past `end`: more bytes might complete it. */
	GT_JSON_TOO_DEEP,
};

/* A cursor. After a problem every loop over members or items ends. */
struct gt_json {
	const char *at;
	const char *end; /* The window's padding, or more of the window, follows. */
	enum gt_json_problem problem;
};

/* Bit i says whether byte i of the 16 at `at` is `wanted`, once `ignored` bits are set in it. */
static inline uint32_t gt_json_match(const char *at, char wanted, char ignored)
{
#ifdef __SSE2__
	__m128i block = _mm_or_si128(_mm_loadu_si128((const __m128i *)at), _mm_set1_epi8(ignored));

	return (uint32_t)_mm_movemask_epi8(_mm_cmpeq_epi8(block, _mm_set1_epi8(wanted)));
#else
	uint32_t mask = 0;

	for (int i = 0; i < 16; i++)
		mask |= (uint32_t)((at[i] | ignored) == wanted) << i;
	return mask;
#endif
}

static inline const char *gt_json_past_space(const char *at)
{
	if (*at == ' ')
		at++;
	while ((unsigned char)*at <= ' ' && gt_is_space(*at))
		at += 1 + __builtin_ctz(~gt_json_match(at + 1, ' ', 0));
	return at;
}

static inline bool gt_json_fail(struct gt_json *json, const char *at)
{
	json->at = at;
	json->problem = json->problem ? json->problem : GT_JSON_MALFORMED;
	return false;
}

/* `at` follows the opening quote. */
static inline __attribute__((always_inline)) bool
gt_json_string(struct gt_json *json, const char *at, struct gt_json_value *value)
{
	value->text.bytes = at;
	value->type = GT_JSON_STRING;
	for (;;) {
		uint32_t stops = gt_json_match(at, '"', 0) | gt_json_match(at, '\\', 0);

		at += stops ? __builtin_ctz(stops) : 16;
		if (GT_UNLIKELY(at >= json->end))
			return gt_json_fail(json, json->end);
		if (GT_LIKELY(stops && *at == '"'))
			break;
		if (stops) {
			value->type = GT_JSON_ESCAPED;
			at += 2;
		}
	}
	value->text.size = (size_t)(at - value->text.bytes);
	json->at = at + 1;
	return true;
}

static inline const char *gt_json_past_word(const char *at)
{
	for (;; at += 16) {
#ifdef __SSE2__
		__m128i block = _mm_loadu_si128((const __m128i *)at);
		uint32_t stops =
			(uint32_t)_mm_movemask_epi8(_mm_cmplt_epi8(block, _mm_set1_epi8('#')));
#else
		uint32_t stops = 0;

		for (int i = 0; i < 16; i++)
			stops |= (uint32_t)((signed char)at[i] < '#') << i;
#endif
		stops |= gt_json_match(at, ',', 0) | gt_json_match(at, '}', 0x20) |
			 gt_json_match(at, '{', 0x20);
		if (stops)
			return at + __builtin_ctz(stops);
	}
}

/* Where a skip over brackets has got to, so that it can go on in the next window. */
struct gt_json_nesting {
	uint32_t depth;
	bool in_string;
	bool escaped;
};

/* Returns the place after the bracket that brings the depth to 0. Otherwise returns NULL: `end`
 * came first, or the depth is past the limit. */
const char *gt_json_past_nesting(const char *at, const char *end, struct gt_json_nesting *nesting);

/* Takes any value. What is inside an object or array is not checked. */
static inline __attribute__((always_inline)) bool gt_json_value(struct gt_json *json,
								struct gt_json_value *value)
{
	const char *at = gt_json_past_space(json->at);

	if (*at == '"')
		return gt_json_string(json, at + 1, value);
	if ((*at | 0x20) == '{') {
		struct gt_json_nesting nesting = {0};

		value->type = *at == '{' ? GT_JSON_OBJECT : GT_JSON_ARRAY;
		json->at = gt_json_past_nesting(at, json->end, &nesting);
		if (GT_UNLIKELY(!json->at)) {
			if (nesting.depth <= GT_JSON_DEPTH_LIMIT)
				return gt_json_fail(json, json->end);
			json->problem = GT_JSON_TOO_DEEP;
			return gt_json_fail(json, at);
		}
	} else {
		value->type = GT_JSON_WORD;
		json->at = gt_json_past_word(at);
	}
	value->text = gt_span_between(at, json->at);
	return true;
}

/* Takes the opening `bracket`, if that is what comes next. */
static inline bool gt_json_enter(struct gt_json *json, char bracket)
{
	json->at = gt_json_past_space(json->at);
	if (*json->at != bracket)
		return false;
	json->at++;
	return true;
}

static inline const char *gt_json_past_comma(const char *at)
{
	if (GT_LIKELY(*at == ','))
		at++;
	at = gt_json_past_space(at);
	while (GT_UNLIKELY(*at == ','))
		at = gt_json_past_space(at + 1);
	return at;
}

/* Takes the next key and its colon, or else the closing brace. */
static inline bool gt_json_key(struct gt_json *json, struct gt_json_value *key)
{
	if (GT_UNLIKELY(json->problem))
		return false;

	const char *at = gt_json_past_comma(json->at);

	if (*at != '"') {
		json->at = at + 1;
		return *at != '}' && gt_json_fail(json, at);
	}
	if (!gt_json_string(json, at + 1, key))
		return false;
	at = GT_LIKELY(*json->at == ':') ? json->at : gt_json_past_space(json->at);
	json->at = at + 1;
	return GT_LIKELY(*at == ':') || gt_json_fail(json, at);
}

static inline bool gt_json_member(struct gt_json *json, struct gt_json_member *member)
{
	return gt_json_key(json, &member->key) && gt_json_value(json, &member->value);
}

/* Takes the next item of an array, or else the closing bracket. */
bool gt_json_item(struct gt_json *json, struct gt_json_value *item);

static inline bool gt_json_is_string(struct gt_json_value value)
{
	return value.type == GT_JSON_STRING || value.type == GT_JSON_ESCAPED;
}

/* A cursor inside `value`; one that yields nothing unless the value has that type. */
struct gt_json gt_json_inside(struct gt_json_value value, enum gt_json_type type);

/* The value of `key` in an object, or an absent one. */
struct gt_json_value gt_json_get(struct gt_json_value object, const char *key);

/* The value as a whole number, even from a string; `otherwise` when it is none. */
int64_t gt_json_integer(struct gt_json_value value, int64_t otherwise);

void gt_json_unescape(struct gt_text text, struct gt_buffer *out);

/* A string's content, which may replace what `scratch` holds; any other value as it is written. */
static inline struct gt_text gt_json_text(struct gt_json_value value, struct gt_buffer *scratch)
{
	if (GT_LIKELY(value.type != GT_JSON_ESCAPED))
		return value.text;
	scratch->size = 0;
	gt_json_unescape(value.text, scratch);
	return (struct gt_text){gt_buffer_string(scratch), scratch->size};
}

/* For a name, where null means that there is none. */
static inline struct gt_text gt_json_text_or_empty(struct gt_json_value value,
						   struct gt_buffer *scratch)
{
	if (value.type == GT_JSON_WORD && value.text.size == 4 &&
	    !memcmp(value.text.bytes, "null", 4))
		value.text.size = 0;
	return gt_json_text(value, scratch);
}

/* Whether a word is a number, true, false or null by the standard's grammar. */
bool gt_json_is_strict_word(struct gt_text word);

/* Appends the value as strictly valid JSON. False when it is beyond repair. */
bool gt_json_write_strict(struct gt_json_value value, struct gt_buffer *out,
			  struct gt_buffer *scratch);

#endif
