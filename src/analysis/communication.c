#include "analysis/communication.h"

#include "base/text.h"

#include <ctype.h>

#define LONGEST_NAME 512

/* A function's letters and digits in lower case, and then '$'. */
struct name_words {
	char text[LONGEST_NAME + 2];
	bool begins_word[LONGEST_NAME + 2];
};

static bool begins_word(const unsigned char *at)
{
	return !isalnum(at[-1]) || (isupper(*at) && (!isupper(at[-1]) || islower(at[1])));
}

static void find_words(struct name_words *words, const char *name)
{
	size_t size = 0, depth = 0;

	for (const char *at = name; *at && size < LONGEST_NAME; at++) {
		if (*at == '(' && !depth && !gt_starts_with(at, "(anonymous"))
			break;
		depth += *at == '<';
		depth -= *at == '>' && depth;
		if (depth || !isalnum((unsigned char)*at))
			continue;
		words->begins_word[size] = !size || begins_word((const unsigned char *)at);
		words->text[size++] = (char)tolower((unsigned char)*at);
	}
	memcpy(words->text + size, "$", 2);
}

static bool has_phrase(const struct name_words *words, const char *phrase)
{
	for (const char *at = words->text; *phrase && (at = strstr(at, phrase)); at++)
		if (words->begins_word[at - words->text])
			return true;
	return !*phrase;
}

unsigned gt_communication_of(struct gt_catalog *catalog, gt_name name)
{
	static const struct {
		unsigned pattern;
		const char *phrase, *second;
	} rows[] = {
#define GT_KERNELS(...) {__VA_ARGS__},
#include "analysis/communication.def"
#undef GT_KERNELS
	};
	struct name_words words;

	find_words(&words, gt_catalog_text(catalog, gt_catalog_demangle(catalog, name)).bytes);
	for (size_t i = 0; i < GT_COUNT_OF(rows); i++)
		if (has_phrase(&words, rows[i].phrase) && has_phrase(&words, rows[i].second))
			return rows[i].pattern;
	return GT_COMPUTE;
}

unsigned gt_communication_cached(struct gt_map *cache, struct gt_catalog *catalog, gt_name name)
{
	uint64_t *known = gt_map_put(cache, name, 0);

	catalog->failed |= !known;
	if (known && !*known)
		*known = gt_communication_of(catalog, name) + 1;
	return known ? (unsigned)*known - 1 : GT_COMPUTE;
}
