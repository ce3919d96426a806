/* Only a CPU device lets SVM have its recorded addresses. Elsewhere each aligned word that points
 * into SVM is translated on its way to the device, and back again in what is read. */
#include "backends/opencl/replay/state.h"

#include <stdlib.h>

/* It outlives its memory until that is used again, as pointers into it may. */
struct relocation {
	struct gt_interval actual;
	uint64_t recorded;
};

int gt_cl_relocation_add(struct gt_cl_replay *replay, void *shared, const struct gt_op *op,
			 struct gt_error *err)
{
	struct relocation *relocation = malloc(sizeof(*relocation));
	struct gt_interval *stale;

	while ((stale = gt_interval_find(&replay->relocations, (uint64_t)shared,
					 op->allocate.size))) {
		gt_interval_remove(&replay->relocations, stale);
		free(stale);
	}
	if (relocation)
		*relocation = (struct relocation){{(uint64_t)shared, op->allocate.size},
						  op->allocate.address};
	if (!relocation || !gt_interval_add(&replay->relocations, &relocation->actual)) {
		free(relocation);
		return gt_fail_memory(err);
	}
	void **listed = gt_array_push(&replay->relocated);

	if (!listed)
		return gt_fail_memory(err);
	*listed = shared;
	return 0;
}

void gt_cl_relocation_end(struct gt_cl_replay *replay, const void *shared)
{
	for (size_t i = replay->relocated.count; i--;) {
		if (replay->relocated.items[i] == shared) {
			replay->relocated.items[i] =
				replay->relocated.items[--replay->relocated.count];
			return;
		}
	}
}

void gt_cl_relocations_finish(struct gt_cl_replay *replay)
{
	tdestroy(replay->relocations.root, free);
	free(replay->relocated.items);
}

uint64_t gt_cl_actual_address(const struct gt_cl_replay *replay, uint64_t address)
{
	const struct gt_allocation *allocation = gt_memory_find(&replay->memory, address);
	const struct gt_cl_replay_memory *memory = allocation ? allocation->user : NULL;

	return memory && memory->shared ? (uint64_t)memory->shared + (address - allocation->address)
					: address;
}

uint64_t gt_cl_recorded_address(const struct gt_cl_replay *replay, uint64_t address)
{
	const struct relocation *relocation =
		address < UINT64_MAX ? (void *)gt_interval_find(&replay->relocations, address, 1)
				     : NULL;

	return relocation ? relocation->recorded + (address - relocation->actual.address) : address;
}

void gt_cl_translate_words(const struct gt_cl_replay *replay, uint64_t address, void *bytes,
			   size_t size,
			   uint64_t (*translate)(const struct gt_cl_replay *, uint64_t))
{
	uint64_t word;

	if (!replay->relocations.root)
		return;
	for (size_t at = -address % sizeof(word); at + sizeof(word) <= size; at += sizeof(word)) {
		memcpy(&word, (char *)bytes + at, sizeof(word));
		/* These are far more often data than addresses. */
		if (word >> 32 == 0 || word >> 56)
			continue;
		word = translate(replay, word);
		memcpy((char *)bytes + at, &word, sizeof(word));
	}
}
