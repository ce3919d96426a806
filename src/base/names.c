#include "base/names.h"

#include "base/hash.h"

#include <stdlib.h>

static bool grow(struct gt_names *names)
{
	size_t count = names->slot_count ? names->slot_count * 2 : 64;
	gt_name *slots = calloc(count, sizeof(*slots));

	if (!slots)
		return false;
	free(names->slots);
	names->slots = slots;
	names->slot_count = count;
	for (gt_name name = 1; name <= names->texts.count; name++) {
		size_t i = names->texts.items[name - 1].hash;

		while (slots[i & (count - 1)])
			i++;
		slots[i & (count - 1)] = name;
	}
	return true;
}

/* The string's slot, or the empty one where it belongs. */
static gt_name *probe(const struct gt_names *names, const char *bytes, size_t size, uint32_t hash)
{
	for (size_t i = hash;; i++) {
		gt_name *slot = &names->slots[i & (names->slot_count - 1)];

		if (!*slot)
			return slot;
		const struct gt_named_text *text = &names->texts.items[*slot - 1];

		if (text->hash == hash && text->size == size && !memcmp(text->bytes, bytes, size))
			return slot;
	}
}

gt_name gt_names_add(struct gt_names *names, const char *bytes, size_t size)
{
	if (!size)
		return 0;
	uint32_t hash = (uint32_t)gt_hash(bytes, size);
	bool has_room = names->texts.count * 2 < names->slot_count || grow(names);
	gt_name *slot = has_room ? probe(names, bytes, size, hash) : NULL;

	if (GT_LIKELY(slot && *slot))
		return *slot;

	char *copy = slot && size <= UINT32_MAX ? gt_arena_copy(&names->arena, bytes, size) : NULL;
	struct gt_named_text *text = copy ? gt_array_push(&names->texts) : NULL;

	if (!text) {
		names->failed = true;
		return 0;
	}
	*text = (struct gt_named_text){copy, (uint32_t)size, hash};
	names->bytes += size;
	return *slot = (gt_name)names->texts.count;
}

struct gt_text gt_names_get(const struct gt_names *names, gt_name name)
{
	if (!name || name > names->texts.count)
		return (struct gt_text){"", 0};
	const struct gt_named_text *text = &names->texts.items[name - 1];

	return (struct gt_text){text->bytes, text->size};
}

void gt_names_finish(struct gt_names *names)
{
	gt_arena_finish(&names->arena);
	free(names->slots);
	free(names->texts.items);
	*names = (struct gt_names){0};
}
