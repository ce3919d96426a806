/* Translates pointers into memory that a replay could not put where it was recorded. Nothing marks
 * a pointer inside a structure, so any aligned word with such a value is taken for one. */
#include "backends/hip/replay/state.h"
#include "base/order.h"

/* With a `slack` of 1, a pointer just past the end counts. */
static const struct gt_hip_move *find(const gt_hip_moves *moves, uint64_t address, uint64_t slack)
{
	size_t count = gt_array_count_up_to(moves, from, address);
	const struct gt_hip_move *move = count ? &moves->items[count - 1] : NULL;

	return move && address - move->from < move->size + slack ? move : NULL;
}

const struct gt_hip_move *gt_hip_move_at(const gt_hip_moves *moves, uint64_t address)
{
	return find(moves, address, 0);
}

static bool insert(gt_hip_moves *moves, struct gt_hip_move move)
{
	size_t kept = 0;

	for (size_t i = 0; i < moves->count; i++)
		if (moves->items[i].from >= move.from + move.size ||
		    move.from >= moves->items[i].from + moves->items[i].size)
			moves->items[kept++] = moves->items[i];
	moves->count = kept;
	size_t index = gt_array_count_up_to(moves, from, move.from);

	if (!gt_array_push(moves))
		return false;
	memmove(&moves->items[index + 1], &moves->items[index], (kept - index) * sizeof(move));
	moves->items[index] = move;
	return true;
}

int gt_hip_move_add(gt_hip_moves moves[2], struct gt_hip_move move, struct gt_error *err)
{
	struct gt_hip_move back = {move.to, move.from, move.size, move.code, move.device};

	return insert(&moves[GT_HIP_TO_REPLAY], move) && insert(&moves[GT_HIP_TO_RECORDED], back)
		       ? 0
		       : gt_fail_memory(err);
}

void gt_hip_moves_drop_code(gt_hip_moves moves[2], uint64_t code)
{
	for (gt_hip_moves *way = moves; way < moves + 2; way++) {
		size_t kept = 0;

		for (size_t i = 0; i < way->count; i++)
			if (way->items[i].code != code)
				way->items[kept++] = way->items[i];
		way->count = kept;
	}
}

static uint64_t moved(const struct gt_hip_replay *replay, enum gt_hip_way way, uint64_t word,
		      uint64_t slack)
{
	const struct gt_hip_move *move = find(&replay->variables[way], word, 0);

	if (!move)
		move = find(&replay->moved_blocks[way], word, slack);
	return move ? word - move->from + move->to : word;
}

void *gt_hip_actual(const struct gt_hip_replay *replay, uint64_t address)
{
	return (void *)moved(replay, GT_HIP_TO_REPLAY, address, 0);
}

bool gt_hip_has_moves(const struct gt_hip_replay *replay)
{
	return replay->variables->count || replay->moved_blocks->count;
}

static void widen(const gt_hip_moves *moves, uint64_t *low, uint64_t *high)
{
	if (!moves->count)
		return;
	*low = GT_MIN(*low, moves->items->from);
	*high = GT_MAX(*high,
		       moves->items[moves->count - 1].from + moves->items[moves->count - 1].size);
}

void gt_hip_translate(const struct gt_hip_replay *replay, enum gt_hip_way way, uint64_t address,
		      void *bytes, size_t size)
{
	uint64_t low = UINT64_MAX, high = 0, word;

	widen(&replay->variables[way], &low, &high);
	widen(&replay->moved_blocks[way], &low, &high);
	for (size_t at = -address % sizeof(word); low <= high && at + sizeof(word) <= size;
	     at += sizeof(word)) {
		memcpy(&word, (char *)bytes + at, sizeof(word));
		if (word - low > high - low)
			continue;
		word = moved(replay, way, word, 1);
		memcpy((char *)bytes + at, &word, sizeof(word));
	}
}
