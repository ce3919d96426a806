#include "replay/source_types.h"

#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>

#define WORD_LIMIT 64
#define NESTING_LIMIT 16
#define QUESTION_LIMIT 64 /* Each compiles the whole source. */
#define FIRST_FLOAT 9
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

const char *const gt_source_scalars[] = {"void", "char", "uchar", "short", "ushort", "int",
					 "uint", "long", "ulong", "float", "double", "half"};

struct source_reader {
	struct gt_source_types *types;
	const char *at;
	char word[WORD_LIMIT]; /* Or one other character. Empty at the end. */
};

static void next_token(struct source_reader *it)
{
	const char *at = it->at;

	while (*(at += strspn(at, " \t\r\n")) == '/' && (at[1] == '/' || at[1] == '*')) {
		bool is_block = at[1] == '*';

		for (at += 2; *at && (is_block ? at[0] != '*' || at[1] != '/' : *at != '\n');)
			at++;
		at += is_block && *at ? 2 : 0;
	}
	size_t length = strspn(at, LETTERS) ?: *at != '\0';

	*(char *)mempcpy(it->word, at, GT_MIN(length, WORD_LIMIT - 1)) = '\0';
	it->at = at + length;
}

static bool is_at(const struct source_reader *it, const char *word)
{
	return !strcmp(it->word, word);
}

/* Passes over what does not change a type. */
static void next_word(struct source_reader *it)
{
	for (next_token(it);
	     is_at(it, "__attribute__") || is_at(it, "const") || is_at(it, "volatile");
	     next_token(it))
		for (long depth = 0; is_at(it, "__attribute__") || (*it->word && depth > 0);) {
			next_token(it);
			depth += (*it->word == '(') - (*it->word == ')');
		}
}

static gt_name add_name(struct gt_source_types *types, const char *text)
{
	gt_name name = gt_names_add(&types->names, text, strlen(text));
	const struct gt_source_type *type = gt_array_reach(&types->types, name);

	types->failed |= types->names.failed || !type;
	return name;
}

static void add_part(struct gt_source_types *types, gt_name whole, gt_name type)
{
	struct gt_source_part *part = gt_array_push(&types->parts);

	if ((types->failed |= !part))
		return;
	*part = (struct gt_source_part){type, types->types.items[whole].last_part};
	types->types.items[whole].last_part = types->parts.count;
}

/* Takes a word, or "struct" and its tag. A struct without one is named by its place. */
static gt_name take_type(struct source_reader *it)
{
	char text[2 * WORD_LIMIT];

	if (is_at(it, "struct")) {
		next_word(it);
		if (!strspn(it->word, LETTERS)) {
			snprintf(text, sizeof(text), "struct %p", (const void *)it->at);
			return add_name(it->types, text);
		}
		snprintf(text, sizeof(text), "struct %s", it->word);
	} else {
		snprintf(text, sizeof(text), "%s", strspn(it->word, LETTERS) ? it->word : "void");
	}
	next_word(it);
	return add_name(it->types, text);
}

/* From its opening brace to after the closing one. A pointer, a macro's call, a directive or an
 * inner body adds "void". */
static void take_members(struct source_reader *it, gt_name whole)
{
	long braces = 0, brackets = 0;

	do {
		char mark = *it->word;

		braces += (mark == '{') - (mark == '}');
		brackets += (mark == '[') - (mark == ']');
		if (braces > 1 || (!brackets && strchr("*(#", mark)))
			add_part(it->types, whole, add_name(it->types, "void"));
		next_word(it);
		if (braces == 1 && (mark == '{' || mark == ';') && !strchr("{};", *it->word))
			add_part(it->types, whole, take_type(it));
	} while (braces && *it->word);
}

void gt_source_types_read(struct gt_source_types *types, const char *source)
{
	struct source_reader it = {types, .at = source};

	for (next_word(&it); *it.word;) {
		bool is_typedef = is_at(&it, "typedef");

		if (!is_at(&it, "struct"))
			next_word(&it);
		bool is_struct = is_at(&it, "struct");

		if (!is_typedef && !is_struct)
			continue;
		gt_name type = take_type(&it);

		if (is_struct && *it.word == '{')
			take_members(&it, type);
		if (!is_typedef || !strspn(it.word, LETTERS))
			continue;
		gt_name alias = take_type(&it);

		if (*it.word == ';')
			add_part(types, alias, type);
	}
}

/* Of a scalar or a vector. GT_SOURCE_SCALARS for any other name. */
static size_t built_in(const char *name)
{
	size_t length = strcspn(name, "0123456789"), index = 0;

	while (index < GT_SOURCE_SCALARS && (strlen(gt_source_scalars[index]) != length ||
					     !gt_starts_with(name, gt_source_scalars[index])))
		index++;
	return name[length + strspn(name + length, "0123456789")] ? GT_SOURCE_SCALARS : index;
}

static size_t meaning_of(struct gt_source_types *types, gt_name name, int depth,
			 gt_ask_compiler_fn *ask, void *context)
{
	struct gt_source_type *type = &types->types.items[name];
	const char *text = gt_names_get(&types->names, name).bytes;
	bool is_struct = gt_starts_with(text, "struct "), is_open = !type->last_part;
	size_t common = built_in(text);

	if (common < GT_SOURCE_SCALARS)
		return common;
	if (type->meaning || depth == NESTING_LIMIT)
		return type->meaning ? type->meaning - 1 : 0;
	type->meaning = 1; /* Should it contain itself. */
	for (size_t at = type->last_part; at && !is_open;
	     at = types->parts.items[at - 1].previous) {
		size_t own =
			meaning_of(types, types->parts.items[at - 1].type, depth + 1, ask, context);

		is_open = (at != type->last_part && own != common) ||
			  (is_struct && own < FIRST_FLOAT);
		common = own;
	}
	if (is_open)
		common = is_struct || types->questions++ >= QUESTION_LIMIT ? 0 : ask(context, text);
	type->meaning = common + 1;
	return common;
}

size_t gt_source_types_find(struct gt_source_types *types, const char *name,
			    gt_ask_compiler_fn *ask, void *context)
{
	gt_name number = add_name(types, name);

	return number && !types->failed ? meaning_of(types, number, 0, ask, context) : 0;
}

void gt_source_types_finish(struct gt_source_types *types)
{
	gt_names_finish(&types->names);
	free(types->types.items);
	free(types->parts.items);
}
