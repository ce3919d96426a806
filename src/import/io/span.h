/* Searching and splitting text that is not NUL-terminated. */
#ifndef GT_IMPORT_IO_SPAN_H
#define GT_IMPORT_IO_SPAN_H

#include "base/names.h"

#include <strings.h>

static inline struct gt_text gt_span(const char *text)
{
	return (struct gt_text){text, strlen(text)};
}

static inline struct gt_text gt_span_between(const char *first, const char *end)
{
	return (struct gt_text){first, (size_t)(end - first)};
}

static inline struct gt_text gt_span_after(struct gt_text text, size_t skipped)
{
	return (struct gt_text){text.bytes + skipped, text.size - skipped};
}

static inline bool gt_span_starts(struct gt_text text, const char *prefix)
{
	return text.size >= strlen(prefix) && !memcmp(text.bytes, prefix, strlen(prefix));
}

/* With a literal this compiles to a few comparisons. */
static inline bool gt_span_is(struct gt_text text, const char *other)
{
	return text.size == strlen(other) && !memcmp(text.bytes, other, strlen(other));
}

static inline bool gt_span_is_any_case(struct gt_text text, const char *other)
{
	return text.size == strlen(other) && !strncasecmp(text.bytes, other, text.size);
}

static inline bool gt_span_ends(struct gt_text text, const char *suffix)
{
	return text.size >= strlen(suffix) &&
	       gt_span_is(gt_span_after(text, text.size - strlen(suffix)), suffix);
}

static inline bool gt_span_has(struct gt_text text, const char *part)
{
	return text.size && memmem(text.bytes, text.size, part, strlen(part));
}

/* In the pattern, * is any text and # is a number. */
bool gt_span_matches(struct gt_text text, const char *pattern);

/* What follows the first `part`; empty when there is none. */
static inline struct gt_text gt_span_past(struct gt_text text, const char *part)
{
	const char *found = text.size ? memmem(text.bytes, text.size, part, strlen(part)) : NULL;

	return found ? gt_span_between(found + strlen(part), text.bytes + text.size) : gt_span("");
}

/* Takes what precedes the first `separator`, or everything, off the front of `rest`. */
static inline struct gt_text gt_span_split(struct gt_text *rest, char separator)
{
	struct gt_text first = *rest;
	const char *found = rest->size ? memchr(rest->bytes, separator, rest->size) : NULL;

	if (found)
		first.size = (size_t)(found - first.bytes);
	if (rest->size)
		*rest = gt_span_after(*rest, first.size + !!found);
	return first;
}

static inline bool gt_is_space(char byte)
{
	return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

static inline struct gt_text gt_span_trim(struct gt_text text)
{
	while (text.size && gt_is_space(text.bytes[0]))
		text = gt_span_after(text, 1);
	while (text.size && gt_is_space(text.bytes[text.size - 1]))
		text.size--;
	return text;
}

#endif
