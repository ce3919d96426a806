#include "backends/replay/relocations.h"

#include "base/order.h"

#include <stdlib.h>

/* With a `slack` of 1, a pointer just past the end counts. */
static const struct gt_relocation *find(const gt_relocation_table *table, uint64_t address,
					uint64_t slack)
{
	size_t count = gt_array_count_up_to(table, from, address);
	const struct gt_relocation *entry = count ? &table->items[count - 1] : NULL;

	return entry && address - entry->from < entry->size + slack ? entry : NULL;
}

struct gt_replay_device *gt_variable_device(const struct gt_relocations *all, uint64_t address)
{
	const struct gt_relocation *variable = find(&all->variables[GT_TO_REPLAY], address, 0);

	return variable ? variable->device : NULL;
}

static bool insert(gt_relocation_table *table, struct gt_relocation entry)
{
	size_t index = gt_array_count_up_to(table, from, entry.from + entry.size - 1);

	while (index && table->items[index - 1].from + table->items[index - 1].size > entry.from) {
		index--;
		gt_array_remove(table, &table->items[index]);
	}
	struct gt_relocation *slot = gt_array_insert(table, index);

	if (slot)
		*slot = entry;
	return slot;
}

int gt_relocations_add(struct gt_relocations *all, struct gt_relocation added, struct gt_error *err)
{
	struct gt_relocation back = {added.to, added.from, added.size, added.code, added.device};
	gt_relocation_table *tables = added.code ? all->variables : all->blocks;

	return insert(&tables[GT_TO_REPLAY], added) && insert(&tables[GT_TO_RECORDED], back)
		       ? 0
		       : gt_fail_memory(err);
}

void gt_relocations_drop_code(struct gt_relocations *all, uint64_t code)
{
	for (gt_relocation_table *table = all->variables; table < all->variables + 2; table++)
		for (size_t i = table->count; i--;)
			if (table->items[i].code == code)
				gt_array_remove(table, &table->items[i]);
}

void gt_relocations_finish(struct gt_relocations *all)
{
	for (int way = 0; way < 2; way++) {
		free(all->variables[way].items);
		free(all->blocks[way].items);
	}
}

static uint64_t translate(const struct gt_relocations *all, enum gt_relocation_way way,
			  uint64_t word, uint64_t slack)
{
	const struct gt_relocation *entry = find(&all->variables[way], word, 0);

	if (!entry)
		entry = find(&all->blocks[way], word, slack);
	return entry ? word - entry->from + entry->to : word;
}

uint64_t gt_relocate(const struct gt_relocations *all, uint64_t address)
{
	return translate(all, GT_TO_REPLAY, address, 0);
}

static void widen(const gt_relocation_table *table, uint64_t *low, uint64_t *high)
{
	if (!table->count)
		return;
	*low = GT_MIN(*low, table->items->from);
	*high = GT_MAX(*high,
		       table->items[table->count - 1].from + table->items[table->count - 1].size);
}

void gt_relocate_words(const struct gt_relocations *all, enum gt_relocation_way way,
		       uint64_t address, void *bytes, size_t size)
{
	uint64_t low = UINT64_MAX, high = 0, word;

	widen(&all->variables[way], &low, &high);
	widen(&all->blocks[way], &low, &high);
	for (size_t at = -address % sizeof(word); low <= high && at + sizeof(word) <= size;
	     at += sizeof(word)) {
		memcpy(&word, (char *)bytes + at, sizeof(word));
		if (word - low > high - low)
			continue;
		word = translate(all, way, word, 1);
		memcpy((char *)bytes + at, &word, sizeof(word));
	}
}
