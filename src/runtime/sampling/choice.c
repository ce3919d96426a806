#include "runtime/sampling/choice.h"

#include "base/error.h"
#include "base/processor.h"

#include <stddef.h>

#define FIRST_TIMED 3
/* For a class whose length is not known yet. */
#define BLIND_INTERVAL 64
/* Untimed launches wait in memory for the next sample. Among kernels of a microsecond, one that
 * was delayed would otherwise space the samples out for seconds. */
#define LONGEST_INTERVAL 1024
#define CONTEXT_LIMIT 2048

#define LOAD(place) atomic_load_explicit(&(place), memory_order_relaxed)
#define STORE(place, value) atomic_store_explicit(&(place), value, memory_order_relaxed)

static inline uint64_t mix(uint64_t word)
{
	word = (word ^ word >> 32) * 0xd6e8feb86659fd93u;
	word = (word ^ word >> 32) * 0xd6e8feb86659fd93u;
	return word ^ word >> 32;
}

/* Sizes share a class within an eighth of an octave, so that dynamic shapes make few classes. */
uint64_t gt_class_key(uint64_t what, uint64_t size)
{
	int dropped = 60 - __builtin_clzll(size | 8);

	return mix(what + (size >> dropped << dropped) * 0x9e3779b97f4a7c15u) | UINT64_C(1) << 63;
}

static inline struct gt_class_slot *find(struct gt_chooser *chooser, uint64_t key)
{
	struct gt_class_slot *set = chooser->sets[key % GT_CLASS_SETS];

	for (size_t way = 0; way < GT_CLASS_WAYS; way++)
		if (LOAD(set[way].key) == key)
			return &set[way];
	return NULL;
}

static struct gt_class_slot *admit(struct gt_chooser *chooser, uint64_t key, uint64_t random)
{
	struct gt_class_slot *set = chooser->sets[key % GT_CLASS_SETS];
	struct gt_class_slot *slot = &set[random % GT_CLASS_WAYS];

	for (size_t way = GT_CLASS_WAYS; way--;)
		if (!LOAD(set[way].key))
			slot = &set[way];
	STORE(chooser->admitted, LOAD(chooser->admitted) + 1);
	STORE(slot->history, 0);
	STORE(slot->weight_ns, 0);
	STORE(slot->key, key);
	return slot;
}

/* Returns the class's launches before this one. Each class comes once in a step, and has left the
 * processor's cache by then, so the one that followed it the last time is fetched. */
static inline uint32_t count_launch(struct gt_chooser *chooser, struct gt_chooser_thread *thread,
				    struct gt_class_slot *slot, uint64_t key)
{
	struct gt_class_slot *latest = thread->latest;
	uint32_t history = LOAD(slot->history);

	gt_prefetch_for_writing(chooser->sets[history % GT_CLASS_SETS]);
	STORE(slot->history, history + (history < UINT32_MAX - GT_CLASS_SETS ? GT_CLASS_SETS : 0));
	if (latest)
		STORE(latest->history, LOAD(latest->history) / GT_CLASS_SETS * GT_CLASS_SETS +
					       (uint32_t)(key % GT_CLASS_SETS));
	thread->latest = slot;
	return history / GT_CLASS_SETS;
}

struct gt_choice gt_choose(struct gt_chooser *chooser, struct gt_chooser_thread *thread,
			   uint64_t what, uint64_t size)
{
	/* One kernel often gets the same grid for different jobs. The two before it tell which,
	 * and their rough sizes tell how large. */
	uint64_t own = gt_class_key(what, size);
	uint64_t key = mix(own + 3 * thread->before[0] + 5 * thread->before[1]) | UINT64_C(1) << 63;
	uint64_t random = mix(thread->random += 0x9e3779b97f4a7c15u);
	struct gt_class_slot *slot = find(chooser, key);

	/* A program whose order never repeats would have every launch timed. */
	if (GT_UNLIKELY(!slot) && LOAD(chooser->admitted) >= CONTEXT_LIMIT)
		slot = find(chooser, key = own);
	if (GT_UNLIKELY(!slot))
		slot = admit(chooser, key, random);
	uint32_t launches = count_launch(chooser, thread, slot, key);
	float weight = LOAD(slot->weight_ns);
	float least = LOAD(chooser->least_weight_ns);
	float spacing = LOAD(chooser->spacing_ns);
	float interval =
		weight > 0 && spacing > 0 ? spacing / GT_MAX(weight, least) : BLIND_INTERVAL;

	thread->before[1] = thread->before[0];
	thread->before[0] = what + ((uint64_t)__builtin_clzll(size | 1) << 24);
	interval = GT_MIN(interval, LONGEST_INTERVAL);
	/* A young class is not trusted to be short. */
	interval = launches < FIRST_TIMED ? 1 : GT_MAX(GT_MIN(interval, (float)launches), 1);
	return (struct gt_choice){key, interval, (float)(random >> 40) * interval < 0x1p24f};
}

void gt_chooser_weigh(struct gt_chooser *chooser, uint64_t key, float weight_ns)
{
	struct gt_class_slot *slot = find(chooser, key);

	if (slot)
		STORE(slot->weight_ns, weight_ns);
}

void gt_chooser_forget(struct gt_chooser *chooser, uint64_t key)
{
	struct gt_class_slot *slot = find(chooser, key);

	if (slot)
		STORE(slot->key, 0);
}
