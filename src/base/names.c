#include "base/names.h"

#include "base/hash.h"

#include <stdlib.h>

gt_name gt_names_add(struct gt_names *names, const char *bytes, size_t size)
{
	if (!size)
		return 0;
	struct gt_digest digest = gt_digest_of(bytes, size);
	uint64_t *known = gt_map_put(&names->by_hash, digest.low, digest.high);

	if (GT_LIKELY(known && *known))
		return (gt_name)*known;

	char *copy = known ? gt_arena_copy(&names->arena, bytes, size) : NULL;
	struct gt_text *text = copy ? gt_array_push(&names->texts) : NULL;

	if (!text) {
		names->failed = true;
		return 0;
	}
	*text = (struct gt_text){copy, size};
	names->bytes += size;
	*known = names->texts.count;
	return (gt_name)*known;
}

struct gt_text gt_names_get(const struct gt_names *names, gt_name name)
{
	if (!name || name > names->texts.count)
		return (struct gt_text){"", 0};
	return names->texts.items[name - 1];
}

void gt_names_finish(struct gt_names *names)
{
	gt_arena_finish(&names->arena);
	gt_map_finish(&names->by_hash);
	free(names->texts.items);
	*names = (struct gt_names){0};
}
