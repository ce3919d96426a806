#include "launch/call_filter.h"

#include "base/pattern.h"
#include "base/text.h"
#include "import/io/window.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#define FILE_LIMIT (1u << 20)
#define PATTERN_LIMIT 1024
#define MISSPELLING_EDITS 2
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define SEPARATORS ",; \t\r\n\"'"

static const struct call {
	const char *name;
	const char *family;
} calls[] = {
#include "names/calls.def"
	{"", ""}, /* A build may have no back end. */
};

#define CALL_COUNT (GT_COUNT_OF(calls) - 1)

struct choice {
	const struct gt_call_filter *filter;
	char place[600];
	bool in_file;
	bool chosen[GT_COUNT_OF(calls)];
};

/* The name in the program's source, where a header adds a version such as "_v2". */
static void source_name(const struct call *call, char name[PATTERN_LIMIT])
{
	snprintf(name, PATTERN_LIMIT, "%s", call->family);
	char *suffix = strrchr(name, '_');

	if (suffix && suffix[1] == 'v' && suffix[2] &&
	    !suffix[2 + strspn(suffix + 2, "0123456789")])
		*suffix = '\0';
}

static bool matches(const char *wildcards, const struct gt_pattern *expression, const char *name)
{
	return expression ? gt_pattern_matches(expression, name)
			  : fnmatch(wildcards, name, FNM_CASEFOLD) == 0;
}

static size_t mark(struct choice *choice, const char *wildcards,
		   const struct gt_pattern *expression)
{
	char name[PATTERN_LIMIT];
	size_t count = 0;

	for (size_t i = 0; i < CALL_COUNT; i++) {
		source_name(&calls[i], name);
		if (matches(wildcards, expression, calls[i].name) ||
		    (strcmp(name, calls[i].name) != 0 &&
		     (matches(wildcards, expression, calls[i].family) ||
		      matches(wildcards, expression, name)))) {
			choice->chosen[i] = true;
			count++;
		}
	}
	return count;
}

static int explain_unknown(const struct choice *choice, const char *word, struct gt_error *err)
{
	char name[PATTERN_LIMIT], nearest[PATTERN_LIMIT] = "";
	unsigned best = UINT32_MAX;
	bool is_part = false;

	for (size_t i = 0; i < CALL_COUNT; i++) {
		source_name(&calls[i], name);
		unsigned distance = gt_text_distance(word, name);

		is_part |= strcasestr(name, word) != NULL;
		if (distance < best) {
			best = distance;
			memcpy(nearest, name, sizeof(name));
		}
	}
	if (best > MISSPELLING_EDITS && choice->in_file && choice->filter->allows_unknown) {
		gt_cli_warning("%s: gputape traces no call named '%s'; the nearest is '%s'",
			       choice->place, word, nearest);
		return 0;
	}
	if (best > MISSPELLING_EDITS && is_part)
		return gt_fail(err, "%s: no call is named '%s'; for all that hold it, write '*%s*'",
			       choice->place, word, word);
	return gt_fail(err, "%s: gputape traces no call named '%.100s'; %s '%.100s'%s",
		       choice->place, word,
		       best <= MISSPELLING_EDITS ? "did you mean" : "the nearest is", nearest,
		       best <= MISSPELLING_EDITS ? "?" : "");
}

static int mark_expression(struct choice *choice, const char *word, size_t *count,
			   struct gt_error *err)
{
	struct gt_pattern expression;

	if (gt_pattern_compile(&expression, word, GT_ANY_CASE, choice->place, err) < 0)
		return -1;
	*count = mark(choice, NULL, &expression);
	gt_pattern_finish(&expression);
	return 0;
}

static int choose_one(struct choice *choice, const char *word, struct gt_error *err)
{
	size_t count;

	if (!word[strspn(word, NAME_CHARACTERS "*?")])
		count = mark(choice, word, NULL);
	else if (mark_expression(choice, word, &count, err) < 0)
		return -1;
	if (count)
		return 0;
	if (!word[strspn(word, NAME_CHARACTERS)])
		return explain_unknown(choice, word, err);
	return gt_fail(err, "%s: '%.100s' matches no call that gputape traces", choice->place,
		       word);
}

/* `list` ends at a NUL or a comment. */
static int choose(struct choice *choice, const char *list, struct gt_error *err)
{
	char word[PATTERN_LIMIT];

	while (*(list += strspn(list, SEPARATORS)) && *list != '#') {
		size_t size = strcspn(list, SEPARATORS "#");

		if (size >= sizeof(word))
			return gt_fail(err, "%s: a pattern is longer than %d bytes", choice->place,
				       PATTERN_LIMIT - 1);
		memcpy(word, list, size);
		word[size] = '\0';
		if (choose_one(choice, word, err) < 0)
			return -1;
		list += size;
	}
	return 0;
}

static int add_chosen(const struct choice *choice, struct gt_words *names, struct gt_error *err)
{
	for (size_t i = 0; i < CALL_COUNT; i++) {
		bool wanted = choice->chosen[i];

		for (size_t known = 0; wanted && known < names->count; known++)
			wanted = names->items[known] != calls[i].name;
		char **slot = wanted ? gt_array_push(names) : NULL;

		if (wanted && !slot)
			return gt_fail_memory(err);
		if (slot)
			*slot = (char *)calls[i].name;
	}
	return 0;
}

int gt_call_filter_read(const struct gt_call_filter *filter, const char *path, const char *bytes,
			size_t size, struct gt_words *names, struct gt_error *err)
{
	struct choice choice = {filter, .in_file = true};
	struct gt_window in = gt_window_of_text((struct gt_text){bytes, size}, path);
	struct gt_buffer copy = {0};
	struct gt_text line;
	int status = 0;

	for (size_t number = 1; !status && gt_window_line(&in, &line, err) > 0; number++) {
		snprintf(choice.place, sizeof(choice.place), "%.500s:%zu", path, number);
		copy.size = 0;
		gt_buffer_append(&copy, line.bytes, line.size);
		status = memchr(line.bytes, '\0', line.size)
				 ? gt_fail(err, "%s: not text; list one call on each line",
					   choice.place)
				 : choose(&choice, gt_buffer_string(&copy), err);
	}
	gt_buffer_finish(&copy);
	return status < 0 ? -1 : add_chosen(&choice, names, err);
}

int gt_call_filter_resolve(const struct gt_call_filter *filter, struct gt_words *names,
			   struct gt_error *err)
{
	struct choice choice = {.filter = filter};
	int status = 0;

	snprintf(choice.place, sizeof(choice.place), "%s", filter->option);
	for (size_t i = 0; status == 0 && i < filter->patterns.count; i++)
		status = choose(&choice, filter->patterns.items[i], err);
	if (status == 0)
		status = add_chosen(&choice, names, err);
	for (size_t i = 0; status == 0 && i < filter->files.count; i++) {
		struct gt_buffer content = {0};
		const char *path = filter->files.items[i];

		status = gt_typed_file_read(path, FILE_LIMIT, &content, err);
		if (status == 0)
			status = gt_call_filter_read(filter, path, gt_buffer_string(&content),
						     content.size, names, err);
		gt_buffer_finish(&content);
	}
	return status;
}
