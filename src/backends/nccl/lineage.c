#include "backends/nccl/lineage.h"

#include "base/error.h"

#include <string.h>

struct value {
	const void *bytes;
	size_t size;
};

#define VALUE(variable)                                                                            \
	{                                                                                          \
		&(variable), sizeof(variable)                                                      \
	}
#define HASH(...) hash((const struct value[]){__VA_ARGS__, {0}})

static uint64_t scramble(uint64_t word, int shift, uint64_t factor)
{
	return (word ^ word >> shift) * factor;
}

/* NCCL's hash, of values up to one with no bytes. */
static uint64_t hash(const struct value *value)
{
	uint64_t first = 1, second = 1;

	for (; value->bytes; value++) {
		first ^= value->size;
		for (size_t done = 0; done < value->size; done += sizeof(uint64_t)) {
			uint64_t sum = first + second, word = 0;

			memcpy(&word, (const char *)value->bytes + done,
			       GT_MIN(value->size - done, sizeof(word)));
			first = scramble(sum, 31, 0x9de62bbc8cef3ce3) + word;
			second = scramble(sum ^ second, 32, 0x485cd6311b599e79);
		}
	}
	return scramble(scramble(first, 31, 0xbac3bd562846de6b) + second, 32, 0x995a187a14e7b445);
}

struct gt_nccl_lineage gt_nccl_lineage_of_id(const ncclUniqueId *id)
{
	struct gt_nccl_lineage made = {.hash = HASH(VALUE(*id))};

	memcpy(&made.magic, id, sizeof(made.magic));
	return made;
}

struct gt_nccl_lineage gt_nccl_lineage_split(struct gt_nccl_lineage parent, int color)
{
	uint64_t own =
		parent.hash ? HASH(VALUE(parent.hash), VALUE(parent.children), VALUE(color)) : 0;

	return (struct gt_nccl_lineage){.magic = own, .hash = own};
}

struct gt_nccl_lineage gt_nccl_lineage_shrink(struct gt_nccl_lineage parent)
{
	return gt_nccl_lineage_split((struct gt_nccl_lineage){.hash = parent.hash}, 0);
}

struct gt_nccl_lineage gt_nccl_lineage_grow(struct gt_nccl_lineage parent, const ncclUniqueId *id,
					    int ranks)
{
	uint64_t birth = (uint64_t)parent.children, size = (uint64_t)ranks;

	if (!id && !parent.hash)
		return (struct gt_nccl_lineage){0};
	uint64_t magic =
		id ? gt_nccl_lineage_of_id(id).magic : HASH(VALUE(parent.magic), VALUE(birth));

	return (struct gt_nccl_lineage){.magic = magic, .hash = HASH(VALUE(magic), VALUE(size))};
}
