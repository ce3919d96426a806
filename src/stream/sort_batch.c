#include "stream/sort_batch.h"

#include <string.h>

#define INSERTION_LIMIT 16

static void insertion_sort(struct gt_sort_entry *entries, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		struct gt_sort_entry moving = entries[i];
		size_t place = i;

		for (; place && gt_sort_key_less(moving.key, entries[place - 1].key); place--)
			entries[place] = entries[place - 1];
		if (place != i)
			entries[place] = moving;
	}
}

/* How many of the sorted entries do not come after `key`. */
static size_t count_up_to(const struct gt_sort_entry *entries, size_t count, struct gt_sort_key key)
{
	size_t low = 0;

	while (low < count) {
		size_t middle = low + (count - low) / 2;

		if (gt_sort_key_less(key, entries[middle].key))
			count = middle;
		else
			low = middle + 1;
	}
	return low;
}

/* Only the entries where the two halves overlap are moved. */
static void merge_halves(struct gt_sort_entry *entries, size_t half, size_t count,
			 struct gt_sort_entry *scratch)
{
	size_t settled = count_up_to(entries, half, entries[half].key);
	const struct gt_sort_entry *left = scratch, *left_end = scratch + (half - settled);
	const struct gt_sort_entry *right = entries + half, *right_end = entries + count;
	struct gt_sort_entry *out = entries + settled;

	memcpy(scratch, out, (half - settled) * sizeof(*scratch));
	while (left < left_end && right < right_end)
		*out++ = gt_sort_key_less(right->key, left->key) ? *right++ : *left++;
	memcpy(out, left, (size_t)(left_end - left) * sizeof(*left));
}

void gt_sort_batch(struct gt_sort_entry *entries, size_t count, struct gt_sort_entry *scratch)
{
	size_t half = count / 2;

	if (count <= INSERTION_LIMIT) {
		insertion_sort(entries, count);
		return;
	}
	gt_sort_batch(entries, half, scratch);
	gt_sort_batch(entries + half, count - half, scratch);
	if (gt_sort_key_less(entries[half].key, entries[half - 1].key))
		merge_halves(entries, half, count, scratch);
}
