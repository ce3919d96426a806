/* A catalog's warnings. Those that differ only in numbers and file names share one line, so that a
 * job of a thousand processes has as few as a job of one. */
#include "base/hash.h"
#include "stream/catalog.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

#define LINE_LIMIT 1000
/* Of the texts that are kept to tell a new warning from one that is repeated. */
#define BYTE_LIMIT (16u << 20)
#define EXAMPLE_LIMIT 7

/* The first word is all that precedes ": ", since that is a file's name, which may hold spaces. */
static size_t word_size(const char *text, const char *word)
{
	const char *colon = word == text ? strstr(text, ": ") : NULL;

	return colon ? (size_t)(colon - text) + 1 : strcspn(word, " ");
}

static const char *next_word(const char *text, const char *word)
{
	word += word_size(text, word);
	return word + (*word == ' ');
}

static bool is_number_or_file(const char *text, const char *word)
{
	size_t size = word_size(text, word);

	if (isdigit((unsigned char)word[strspn(word, "(-'")]) ||
	    (word == text && size && word[size - 1] == ':'))
		return true;
	for (size_t i = 0; i + 1 < size; i++)
		if ((word[i] == '/' || word[i] == '.') && isalnum((unsigned char)word[i + 1]))
			return true;
	return false;
}

/* Equal for texts that are alike. */
static uint64_t hash_wording(const char *text)
{
	uint64_t hashes[2] = {0};

	for (const char *word = text; *word; word = next_word(text, word)) {
		hashes[1] =
			is_number_or_file(text, word) ? 0 : gt_hash(word, word_size(text, word));
		hashes[0] = gt_hash(hashes, sizeof(hashes));
	}
	return hashes[0];
}

/* The first word of `text` that `first` does not have in its place, without its punctuation. */
static struct gt_text difference(const char *first, const char *text)
{
	const char *own = text, *other = first;

	while (*own && word_size(text, own) == word_size(first, other) &&
	       !memcmp(own, other, word_size(text, own))) {
		own = next_word(text, own);
		other = next_word(first, other);
	}
	size_t size = word_size(text, own);

	while (size && strchr(":;,)", own[size - 1]))
		size--;
	return (struct gt_text){own, size};
}

static gt_name keep(struct gt_catalog *catalog, struct gt_buffer *text)
{
	gt_name name = gt_catalog_name(catalog, gt_buffer_string(text));

	catalog->warning_bytes += text->size;
	catalog->failed |= text->failed;
	gt_buffer_finish(text);
	return name;
}

static gt_name remember(struct gt_catalog *catalog, const char *text)
{
	gt_name *slot = gt_array_push(&catalog->distinct_warnings);

	catalog->warning_bytes += strlen(text);
	catalog->failed |= !slot || !gt_map_put(&catalog->warned, gt_hash_string(text), 0);
	return slot ? *slot = gt_catalog_name(catalog, text) : 0;
}

static void add_example(struct gt_catalog *catalog, struct gt_warning_group *group,
			const char *text)
{
	struct gt_text word = difference(gt_catalog_text(catalog, group->first).bytes, text);
	struct gt_buffer examples = {0};

	gt_buffer_printf(&examples, "%s%s%.*s", gt_catalog_text(catalog, group->examples).bytes,
			 group->examples ? ", " : "", (int)word.size, word.bytes);
	group->examples = keep(catalog, &examples);
}

static void add_to_line(struct gt_catalog *catalog, size_t index, const char *text)
{
	struct gt_warning_group *group = &catalog->warning_groups.items[index];
	struct gt_buffer line = {0};

	if (group->overflowed)
		return;
	group->overflowed = catalog->warning_bytes > BYTE_LIMIT;
	if (!group->overflowed)
		remember(catalog, text);
	if (group->count++ <= EXAMPLE_LIMIT)
		add_example(catalog, group, text);
	gt_buffer_printf(&line, "%s (%s%zu like this: also %s%s)",
			 gt_catalog_text(catalog, group->first).bytes,
			 group->overflowed ? "at least " : "", group->count,
			 gt_catalog_text(catalog, group->examples).bytes,
			 group->count > EXAMPLE_LIMIT + 1 ? " and more" : "");
	catalog->warnings.items[index] = keep(catalog, &line);
}

static void add_line(struct gt_catalog *catalog, uint64_t wording, gt_name name)
{
	struct gt_warning_group *group = gt_array_push(&catalog->warning_groups);
	gt_name *line = group ? gt_array_push(&catalog->warnings) : NULL;

	if (line) {
		*group = (struct gt_warning_group){.first = name, .count = 1};
		*line = name;
	}
	catalog->failed |= !line || !gt_map_set(&catalog->line_by_wording, wording, 0,
						catalog->warnings.count);
}

void gt_catalog_warn(struct gt_catalog *catalog, const char *format, ...)
{
	char text[2048];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (catalog->failed || gt_map_find(&catalog->warned, gt_hash_string(text), 0))
		return;
	uint64_t wording = hash_wording(text);
	size_t line = gt_map_get(&catalog->line_by_wording, wording, 0);

	if (line)
		add_to_line(catalog, line - 1, text);
	else if (catalog->warnings.count < LINE_LIMIT)
		add_line(catalog, wording, remember(catalog, text));
	else if (catalog->warnings.count == LINE_LIMIT)
		add_line(catalog, 0, remember(catalog, "further warnings were left out"));
}
