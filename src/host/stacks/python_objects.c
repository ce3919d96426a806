/* Classes, attributes and dictionaries, which any thread may change: always through a `peek`. */
#include "host/stacks/python.h"

#define NAME_LIMIT 256
#define ENTRY_LIMIT (1u << 16)
#define HAS_MANAGED_DICT (1u << 4)
#define IS_DICT (1u << 29)
#define IS_STRING (1u << 28)
#define IS_TUPLE (1u << 26)

static uintptr_t type_body(struct gt_peek *peek, uintptr_t object)
{
	int header = (int)gt_python.layout->header;

	return gt_peek_word(peek, object + header + GT_PY_TYPE) + header;
}

static uint64_t type_flags(struct gt_peek *peek, uintptr_t object)
{
	return object ? gt_peek_word(peek, type_body(peek, object) + GT_PY_TYPE_FLAGS) : 0;
}

void gt_python_class_describe(struct gt_buffer *out, struct gt_peek *peek, uintptr_t object)
{
	uintptr_t name = gt_peek_word(peek, type_body(peek, object) + GT_PY_TYPE_NAME);

	for (size_t i = 0; i < NAME_LIMIT && GT_PEEK(char, peek, name + i); i++)
		gt_buffer_byte(out, GT_PEEK(char, peek, name + i));
}

uintptr_t gt_python_first_item(struct gt_peek *peek, uintptr_t tuple)
{
	uintptr_t body = tuple + gt_python.layout->header;

	if (!(type_flags(peek, tuple) & IS_TUPLE) || !gt_peek_word(peek, body + GT_PY_SIZE))
		return 0;
	/* From 3.14 on, its hash comes before its items. */
	return gt_peek_word(peek, body + (gt_python.layout->minor >= 14 ? 16 : 8));
}

/* A dictionary's entries follow its index, and each ends with a key and a value. */
struct entries {
	uintptr_t first;
	size_t count, size;
};

static struct entries entries_of(struct gt_peek *peek, uintptr_t keys)
{
	const struct gt_python_layout *layout = gt_python.layout;

	if (layout->minor < 11) {
		size_t slots = gt_peek_word(peek, keys + 8);
		size_t index_size = slots * (slots <= UINT8_MAX ? 1 : slots <= UINT16_MAX ? 2 : 4);

		return (struct entries){keys + 40 + index_size, gt_peek_word(peek, keys + 32), 24};
	}
	size_t index_size = (size_t)1 << (GT_PEEK(uint8_t, peek, keys + 9) & 63);
	bool has_hashes = !GT_PEEK(uint8_t, peek, keys + 10);

	return (struct entries){keys + 32 + index_size, gt_peek_word(peek, keys + 24),
				has_hashes ? 24 : 16};
}

/* Only the items whose keys are strings. */
bool gt_python_dict_next(struct gt_peek *peek, uintptr_t dict, struct gt_python_item *item)
{
	if (!(type_flags(peek, dict) & IS_DICT))
		return false;
	uintptr_t body = dict + gt_python.layout->header;
	struct entries entries = entries_of(peek, gt_peek_word(peek, body + GT_PY_DICT_KEYS));
	/* The instances of a class may share their keys, and keep only values. */
	uintptr_t values = gt_peek_word(peek, body + GT_PY_DICT_VALUES);
	bool values_have_header = values && gt_python.layout->minor >= 13;

	if (values_have_header)
		entries.count = GT_MIN(entries.count, GT_PEEK(uint8_t, peek, values));
	while (!peek->failed && item->position < GT_MIN(entries.count, ENTRY_LIMIT)) {
		size_t index = item->position++;
		uintptr_t end = entries.first + (index + 1) * entries.size;

		item->key = gt_peek_word(peek, end - 16);
		item->value = gt_peek_word(peek, values ? values + 8 * (index + values_have_header)
							: end - 8);
		if (item->value && type_flags(peek, item->key) & IS_STRING)
			return true;
	}
	return false;
}

static uintptr_t dict_of(struct gt_peek *peek, uintptr_t object)
{
	const struct gt_python_layout *layout = gt_python.layout;
	intptr_t offset = GT_PEEK(intptr_t, peek, type_body(peek, object) + GT_PY_TYPE_DICT_OFFSET);

	if (layout->minor >= 11 && type_flags(peek, object) & HAS_MANAGED_DICT)
		offset = layout->header == GT_PY_FREE_THREADED ? -8 : -24;
	else if (offset <= 0)
		return 0;
	uintptr_t dict = gt_peek_word(peek, object + (uintptr_t)offset);

	/* In 3.12, values that have no dictionary yet. */
	return dict & 1 ? 0 : dict;
}

uintptr_t gt_python_attribute(struct gt_peek *peek, uintptr_t object, const char *name)
{
	uintptr_t dict = dict_of(peek, object), found = 0;
	struct gt_python_item item = {0};
	struct gt_buffer key = {0};

	while (!found && gt_python_dict_next(peek, dict, &item)) {
		key.size = 0;
		gt_python_string_describe(&key, peek, item.key);
		if (!strcmp(gt_buffer_string(&key), name))
			found = item.value;
	}
	gt_buffer_finish(&key);
	return found;
}
