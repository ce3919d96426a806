/* A pattern is rewritten for regcomp, which would misread some of what people type, such as \d and
 * \<, and takes minutes over repeats inside repeats. */
#include "base/pattern.h"

#include "base/buffer.h"

#include <locale.h>
#include <stdlib.h>

#define SIZE_LIMIT 65536
#define DEPTH_LIMIT 32
#define COPY_LIMIT 1000
#define ANCHOR_LIMIT 16 /* regcomp's memory grows steeply with those that follow each other. */
#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

struct part {
	size_t items;
	bool needs_text; /* It cannot match the empty string. */
	size_t anchors;	 /* On the way through it that has the most. */
};

struct group {
	size_t items;
	bool branch_needs_text;
	bool has_empty_branch;
	size_t branch_anchors, most_anchors;
};

struct rewriting {
	const char *at;
	struct gt_buffer out;
	struct group groups[DEPTH_LIMIT + 1];
	size_t depth;
	size_t copies; /* Of items, which regcomp makes for + and {n}. */
};

static bool is_among(char byte, const char *bytes)
{
	return byte && strchr(bytes, byte);
}

static bool take(struct rewriting *work, const char *text)
{
	bool is_next = strncmp(work->at, text, strlen(text)) == 0;

	work->at += is_next ? strlen(text) : 0;
	return is_next;
}

static void copy(struct rewriting *work, size_t size)
{
	gt_buffer_append(&work->out, work->at, size);
	work->at += size;
}

/* These return what is wrong, or NULL. */

static const char *rewrite_set_item(struct rewriting *work)
{
	const char *at = work->at;

	if (at[0] == '[' && is_among(at[1], ":.=")) {
		const char *end = strstr(at + 2, (char[]){at[1], ']', '\0'});

		if (!end)
			return "a [ is not closed";
		copy(work, (size_t)(end + 2 - at));
	} else if (at[0] != '\\' || !at[1]) {
		copy(work, 1);
	} else if (take(work, "\\d")) {
		gt_buffer_text(&work->out, "[:digit:]");
	} else if (take(work, "\\w")) {
		gt_buffer_text(&work->out, "_[:alnum:]");
	} else if (take(work, "\\s")) {
		gt_buffer_text(&work->out, "[:space:]");
	} else if (is_among(at[1], LETTERS DIGITS)) {
		return "the classes inside [] are \\d, \\w and \\s";
	} else {
		gt_buffer_printf(&work->out, "[.%c.]", at[1]);
		work->at += 2;
	}
	return NULL;
}

static const char *rewrite_set(struct rewriting *work)
{
	copy(work, work->at[1] == '^' ? 2 : 1);
	do {
		const char *fault = *work->at ? rewrite_set_item(work) : "a [ is not closed";

		if (fault)
			return fault;
	} while (*work->at != ']');
	copy(work, 1);
	return NULL;
}

static const char *rewrite_escape(struct rewriting *work, struct part *part)
{
	char byte = work->at[1];

	part->needs_text = !is_among(byte, "bB");
	part->anchors = !part->needs_text;
	if (is_among(byte, "wWsSbB\\.[()*+?{|^$")) {
		copy(work, 2);
	} else if (is_among(byte, "dD")) {
		gt_buffer_text(&work->out, byte == 'd' ? "[0-9]" : "[^0-9]");
		work->at += 2;
	} else if (!byte || is_among(byte, LETTERS DIGITS)) {
		return "\\ goes before punctuation or one of d D w W s S b B";
	} else {
		work->at++;
		copy(work, 1);
	}
	return NULL;
}

static const char *rewrite_part(struct rewriting *work, struct part *part)
{
	*part = (struct part){1, !is_among(*work->at, "^$"), is_among(*work->at, "^$")};
	if (*work->at == '[')
		return rewrite_set(work);
	if (*work->at == '\\')
		return rewrite_escape(work, part);
	if (is_among(*work->at, "*+?{"))
		return "a repeat must follow a character, a set or a group";
	if (*work->at == ')') {
		if (!work->depth)
			return "a ) closes nothing";
		const struct group *group = &work->groups[work->depth--];

		*part = (struct part){group->items + 1,
				      group->branch_needs_text && !group->has_empty_branch,
				      group->most_anchors};
	}
	copy(work, 1);
	return NULL;
}

static const char *rewrite_repeat(struct rewriting *work, struct part *part)
{
	const char *at = work->at;
	size_t least = *at == '+', times = least + 1, size = 1;

	if (!is_among(*at, "*+?{"))
		return NULL;
	if (*at == '{') {
		size = strspn(at + 1, DIGITS ",") + 2;
		if (at[size - 1] != '}')
			return "a count is written {2}, {2,} or {2,5}";
		const char *comma = memchr(at, ',', size);
		size_t most = comma ? strtoul(comma + 1, NULL, 10) : 0;

		least = strtoul(at + 1, NULL, 10);
		times = GT_MIN(GT_MAX(least, most), COPY_LIMIT + 2) + (comma && !most);
	}
	if (*at != '?' && !part->needs_text)
		return "it repeats something that may match nothing";
	work->copies += part->items * (GT_MAX(times, 1) - 1);
	if (work->copies > COPY_LIMIT)
		return "written out, its repeats add over 1,000 items";
	*part = (struct part){part->items * GT_MAX(times, 1), part->needs_text && least,
			      part->anchors};
	copy(work, size);
	/* A lazy repeat matches the same names. */
	take(work, "?");
	return NULL;
}

static const char *rewrite_next(struct rewriting *work)
{
	struct group *group = &work->groups[work->depth];
	struct part part;

	if (take(work, "(?:") || take(work, "(")) {
		if (*work->at == '?')
			return "look-around, named groups and flags are not supported";
		if (work->depth == DEPTH_LIMIT)
			return "its groups nest more than 32 deep";
		work->groups[++work->depth] = (struct group){0};
		gt_buffer_byte(&work->out, '(');
		return NULL;
	}
	if (*work->at == '|') {
		group->has_empty_branch |= !group->branch_needs_text;
		group->branch_needs_text = false;
		group->branch_anchors = 0;
		copy(work, 1);
		return NULL;
	}
	const char *fault = rewrite_part(work, &part);

	if (fault || (fault = rewrite_repeat(work, &part)))
		return fault;
	group = &work->groups[work->depth];
	group->items += part.items;
	group->branch_needs_text |= part.needs_text;
	group->branch_anchors += part.anchors;
	group->most_anchors = GT_MAX(group->most_anchors, group->branch_anchors);
	return group->most_anchors > ANCHOR_LIMIT
		       ? "one match would pass over 16 of ^ $ \\b and \\B"
		       : NULL;
}

/* A traced program's locale must not change what a pattern means. Returns the one to go back to. */
static locale_t use_bytes(void)
{
	/* The C library keeps one such object for all callers. */
	return uselocale(newlocale(LC_ALL_MASK, "C", NULL));
}

int gt_pattern_compile(struct gt_pattern *pattern, const char *text, enum gt_pattern_case letters,
		       const char *place, struct gt_error *err)
{
	struct rewriting work = {.at = text};
	const char *fault = NULL;
	char cause[128];

	*pattern = (struct gt_pattern){0};
	if (strlen(text) > SIZE_LIMIT)
		return gt_fail(err, "%.600s: a pattern may have at most %d bytes", place,
			       SIZE_LIMIT);
	while (*work.at && !fault)
		fault = rewrite_next(&work);
	const char *rewritten = gt_buffer_string(&work.out);

	if (!fault && !work.out.failed) {
		locale_t before = use_bytes();
		int code = regcomp(&pattern->compiled, rewritten,
				   REG_EXTENDED | REG_NOSUB |
					   (letters == GT_ANY_CASE ? REG_ICASE : 0));

		regerror(code, &pattern->compiled, cause, sizeof(cause));
		uselocale(before);
		pattern->is_given = !code;
		fault = code ? cause : NULL;
	}
	gt_buffer_finish(&work.out);
	if (fault)
		return gt_fail(err,
			       "%.600s: '%.150s' is no regular expression: %s; write .* for any "
			       "text, and \\ before a literal ( [ { * or +",
			       place, text, fault);
	return pattern->is_given ? 0 : gt_fail_memory(err);
}

bool gt_pattern_matches(const struct gt_pattern *pattern, const char *name)
{
	if (!pattern->is_given)
		return false;
	locale_t before = use_bytes();
	bool matches = regexec(&pattern->compiled, name, 0, NULL, 0) == 0;

	uselocale(before);
	return matches;
}

void gt_pattern_finish(struct gt_pattern *pattern)
{
	if (pattern->is_given)
		regfree(&pattern->compiled);
	pattern->is_given = false;
}
