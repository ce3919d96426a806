#include "analysis/view/short_names.h"

#include "base/order.h"
#include "base/text.h"

#include <ctype.h>
#include <stdio.h>

#define ELLIPSIS "..."
#define ANONYMOUS "(anonymous namespace)"
/* How much of a long word comes before the place where it differs. */
#define LEAD_IN 8

static bool starts_character(char byte)
{
	return (byte & 0xc0) != 0x80;
}

size_t gt_text_width(const char *text)
{
	size_t width = 0;

	for (; *text; text++)
		width += starts_character(*text);
	return width;
}

/* The length of the namespace that `text` begins with, or 0. A capital suggests a class. */
static size_t namespace_length(const char *text)
{
	size_t length = gt_starts_with(text, ANONYMOUS)
				? strlen(ANONYMOUS)
				: strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_");

	return length && gt_starts_with(text + length, "::") ? length + 2 : 0;
}

/* A framework's kernels share their namespaces, which would fill the room for what differs. */
static const char *without_namespaces(struct gt_buffer *out, const char *text)
{
	bool in_word = false;

	out->size = 0;
	while (*text) {
		size_t skipped = in_word ? 0 : namespace_length(text);

		text += skipped;
		if (skipped)
			continue;
		in_word = isalnum((unsigned char)*text) || *text == '_';
		gt_buffer_byte(out, *text++);
	}
	return gt_buffer_string(out);
}

static const char *keep(struct gt_short_names *set, const char *text)
{
	set->texts.failed |= set->room.failed;
	return gt_names_get(&set->texts, gt_names_add(&set->texts, text, strlen(text))).bytes;
}

void gt_short_names_add(struct gt_short_names *set, size_t row, const char *name, size_t width,
			bool drops_namespaces)
{
	struct gt_short_name *added = gt_array_push(&set->names);
	const char *text = drops_namespaces ? without_namespaces(&set->room, name) : name;

	if (gt_text_width(text) > width && gt_starts_with(text, "void "))
		text += strlen("void ");
	if (added)
		*added = (struct gt_short_name){row, width, keep(set, name), keep(set, text)};
	set->texts.failed |= !added;
}

/* The bytes of its first `width` characters. */
static size_t size_of_first(const char *text, size_t width)
{
	size_t size = 0;

	for (; text[size] && (width || !starts_character(text[size])); size++)
		width -= starts_character(text[size]);
	return size;
}

static void append_cut(struct gt_buffer *out, const char *text, size_t width)
{
	bool fits = !text[size_of_first(text, width)];

	gt_buffer_append(out, text, size_of_first(text, fits ? width : width - strlen(ELLIPSIS)));
	gt_buffer_text(out, fits ? "" : ELLIPSIS);
}

/* Its beginning; and if that does not reach the byte `difference`, the word there too. */
static const char *shorten(struct gt_short_names *set, const struct gt_short_name *name,
			   size_t difference)
{
	const char *text = name->text;
	size_t head = name->width / 2, from = difference;

	set->room.size = 0;
	if (difference < size_of_first(text, name->width - strlen(ELLIPSIS)) ||
	    gt_text_width(text) <= name->width) {
		append_cut(&set->room, text, name->width);
	} else {
		while (!starts_character(text[from]) ||
		       (difference - from < LEAD_IN && isalnum((unsigned char)text[from - 1])))
			from--;
		append_cut(&set->room, text, head);
		append_cut(&set->room, text + from, name->width - head);
	}
	return keep(set, gt_buffer_string(&set->room));
}

/* Where two texts first differ; 0 if they do not. */
static size_t difference_of(const char *a, const char *b)
{
	size_t at = 0;

	while (a != b && a[at] && a[at] == b[at])
		at++;
	return at;
}

static int by_text(const void *left, const void *right)
{
	const struct gt_short_name *a = left, *b = right;
	int order = strcmp(a->text, b->text);

	return order ? order : strcmp(a->whole, b->whole);
}

static int by_row(const void *left, const void *right)
{
	return gt_compare_unsigned(((const struct gt_short_name *)left)->row,
				   ((const struct gt_short_name *)right)->row);
}

/* Of names in order of text. Equal texts are one pointer. */
static size_t end_of_equals(const struct gt_short_names *set, size_t first)
{
	size_t end = first;

	while (end < set->names.count && set->names.items[end].text == set->names.items[first].text)
		end++;
	return end;
}

static void restore(struct gt_short_names *set, struct gt_short_name *name)
{
	(void)set;
	name->text = name->whole;
}

static void add_row_number(struct gt_short_names *set, struct gt_short_name *name)
{
	char number[24];
	int length = snprintf(number, sizeof(number), " #%zu", name->row + 1);

	set->room.size = 0;
	append_cut(&set->room, name->text, name->width - (size_t)length);
	gt_buffer_text(&set->room, number);
	name->text = keep(set, gt_buffer_string(&set->room));
}

/* Applies a remedy to the names that look alike and are not. */
static void separate(struct gt_short_names *set,
		     void (*remedy)(struct gt_short_names *set, struct gt_short_name *name))
{
	struct gt_short_name *names = set->names.items;

	gt_array_sort(&set->names, by_text);
	for (size_t first = 0, end; first < set->names.count; first = end) {
		end = end_of_equals(set, first);
		for (size_t i = first; i < end && names[first].whole != names[end - 1].whole; i++)
			remedy(set, &names[i]);
	}
}

void gt_short_names_close(struct gt_short_names *set)
{
	struct gt_short_name *names = set->names.items;
	size_t from_previous = 0;

	separate(set, restore);
	gt_array_sort(&set->names, by_text);
	for (size_t first = 0, end; first < set->names.count; first = end) {
		end = end_of_equals(set, first);
		size_t from_next = end < set->names.count
					   ? difference_of(names[first].text, names[end].text)
					   : 0;

		for (size_t i = first; i < end; i++)
			names[i].text = shorten(set, &names[i], GT_MAX(from_previous, from_next));
		from_previous = from_next;
	}
	separate(set, add_row_number);
	gt_array_sort(&set->names, by_row);
}

void gt_short_names_finish(struct gt_short_names *set)
{
	free(set->names.items);
	gt_names_finish(&set->texts);
	gt_buffer_finish(&set->room);
	*set = (struct gt_short_names){0};
}
