/* Each stream, each event and the host has a clock: for every stream, the last step that it is
 * known to come after. The waits are those that a replay makes, so a read-back is one. A graph
 * counts as work of the stream that launches it. */
#include "replay/stream_race.h"

#include <stdlib.h>

#define STREAM_LIMIT 16	    /* Any further ones count as the last. */
#define SUSPECT_LIMIT 16    /* Read-backs. */
#define DISTANCE_LIMIT 1024 /* Steps. */

/* Steps count from 1 here. */
struct step_clock {
	uint32_t after[STREAM_LIMIT];
};

struct clocked_step {
	struct step_clock clock;
	uint32_t stream;
	bool leads_there;
};

struct stream_clocks {
	const struct gt_journal *journal;
	struct gt_map slots; /* Of streams, plus 1, by id. */
	uint64_t flags[STREAM_LIMIT];
	struct step_clock streams[STREAM_LIMIT], host;
	struct gt_map event_by_id;
	GT_ARRAY(struct step_clock) events;
	GT_ARRAY(struct clocked_step) steps;
	uint64_t graph_stream;
	bool failed; /* Out of memory. */
};

static void join(struct step_clock *clock, const struct step_clock *other)
{
	for (size_t i = 0; i < STREAM_LIMIT; i++)
		clock->after[i] = GT_MAX(clock->after[i], other->after[i]);
}

/* Brings a stream's clock up to the work that it is about to be given, and returns its slot. */
static uint32_t enter(struct gt_pass *pass, struct stream_clocks *it, uint64_t id)
{
	const struct gt_object *stream = gt_walk_object(&pass->walk, GT_OBJECT_STREAM, id);
	uint64_t slot = gt_map_get(&it->slots, id, 0) ?: GT_MIN(it->slots.count + 1, STREAM_LIMIT);
	uint64_t flags = stream ? stream->op.stream.flags : 0;

	it->failed |= !gt_map_set(&it->slots, id, 0, slot--);
	it->flags[slot] = flags;
	join(&it->streams[slot], &it->host);
	for (size_t i = 0; i < STREAM_LIMIT; i++)
		if ((flags & GT_STREAM_DEFAULT && it->flags[i] & GT_STREAM_BLOCKING) ||
		    (flags & GT_STREAM_BLOCKING && it->flags[i] & GT_STREAM_DEFAULT))
			join(&it->streams[slot], &it->streams[i]);
	return slot;
}

static struct step_clock *event_of(struct stream_clocks *it, uint64_t id)
{
	struct step_clock *clock = gt_map_row(&it->event_by_id, id, 0, &it->events, 0);

	it->failed |= !clock;
	return clock ?: &it->host;
}

static void add_step(struct gt_pass *pass, struct stream_clocks *it, const struct gt_op *op,
		     uint64_t id)
{
	struct clocked_step *step = gt_array_reach(&it->steps, it->journal->steps.count);
	uint32_t slot = enter(pass, it, id);

	it->streams[slot].after[slot] = it->journal->steps.count + 1;
	it->failed |= !step;
	if (step)
		*step = (struct clocked_step){it->streams[slot], .stream = slot};
	if (id == GT_STREAM_HOST || op->code == GT_OP_READBACK)
		join(&it->host, &it->streams[slot]);
}

static void wait_for_all(struct stream_clocks *it, struct step_clock *clock)
{
	for (size_t i = 0; i < STREAM_LIMIT; i++)
		join(clock, &it->streams[i]);
}

static int follow(struct gt_pass *pass, const struct gt_op *op)
{
	struct stream_clocks *it = pass->inspection;
	uint64_t id = pass->graph_node ? it->graph_stream : gt_op_stream(op);

	/* A journal may make its round twice. */
	if (!it->journal->steps.count) {
		memset(it->streams, 0, sizeof(it->streams));
		it->host = *it->streams;
		for (size_t i = 0; i < it->events.count; i++)
			it->events.items[i] = it->host;
	}
	if (gt_op_uses_memory(op))
		add_step(pass, it, op, id);
	else if (op->code == GT_OP_GRAPH_LAUNCH)
		it->graph_stream = id;
	else if (op->code == GT_OP_RECORD_EVENT)
		*event_of(it, op->record_event.event) = it->streams[enter(pass, it, id)];
	else if (op->code == GT_OP_WAIT_EVENT)
		join(&it->streams[enter(pass, it, id)], event_of(it, op->wait_event.event));
	else if (op->code == GT_OP_WAIT_VALUE)
		wait_for_all(it, &it->streams[enter(pass, it, id)]);
	else if (op->code == GT_OP_SYNC && op->sync.kind == GT_OBJECT_EVENT)
		join(&it->host, event_of(it, op->sync.id));
	else if (op->code == GT_OP_SYNC && op->sync.kind == GT_OBJECT_STREAM)
		join(&it->host, &it->streams[enter(pass, it, op->sync.id)]);
	else if (op->code == GT_OP_SYNC || (op->code == GT_OP_FREE && !op->free.stream))
		wait_for_all(it, &it->host);
	return it->failed ? gt_fail_memory(pass->err) : 0;
}

static bool conflict(const struct gt_journal *journal, size_t first, size_t second)
{
	for (size_t i = 0; i < journal->steps.items[first].use_count; i++) {
		for (size_t k = 0; k < journal->steps.items[second].use_count; k++) {
			const struct gt_use *a = gt_step_use(journal, first, i);
			const struct gt_use *b = gt_step_use(journal, second, k);

			if (gt_regions_overlap(&a->region, &b->region) &&
			    (a->before != a->after || a->is_overwritten || b->before != b->after ||
			     b->is_overwritten))
				return true;
		}
	}
	return false;
}

static void find_pair(const struct stream_clocks *it, size_t pair[2])
{
	const struct clocked_step *steps = it->steps.items;

	for (size_t later = 0; later < it->journal->steps.count; later++) {
		for (size_t step = later; step-- && later - step <= DISTANCE_LIMIT;) {
			if (step < steps[later].clock.after[steps[step].stream] ||
			    !(steps[step].leads_there || steps[later].leads_there) ||
			    !conflict(it->journal, step, later))
				continue;
			pair[0] = step;
			pair[1] = later;
			return;
		}
	}
}

/* Makes a round, and gives the first such pair of which one writes, and one leads to the read-back
 * at this place: the earlier step and the later, or GT_NO_STEP. Two that use different parts of a
 * tensor count too, so this alone proves nothing. */
static int find_unordered(struct gt_pass *pass, uint64_t place, struct gt_journal *journal,
			  size_t pair[2])
{
	struct stream_clocks it = {.journal = journal};
	struct gt_data_slice slice = {0};
	int status = gt_journal_round(
		pass, journal,
		&(struct gt_journal_hooks){follow, .context = &it, .hashes_only = true});
	size_t readback = status < 0 ? GT_NO_STEP : gt_journal_readback(journal, place);

	pair[0] = pair[1] = GT_NO_STEP;
	if (readback != GT_NO_STEP &&
	    !gt_journal_trace(journal, readback, gt_is_any, NULL, &slice)) {
		status = gt_fail_memory(pass->err);
	} else if (readback != GT_NO_STEP) {
		it.steps.items[readback].leads_there = true;
		for (size_t i = 0; i < slice.count; i++)
			it.steps.items[slice.items[i].step].leads_there = true;
		find_pair(&it, pair);
	}
	gt_map_finish(&it.slots);
	gt_map_finish(&it.event_by_id);
	free(it.events.items);
	free(it.steps.items);
	free(slice.items);
	return status;
}

static bool depends_on_order(const struct gt_noise_study *study,
			     const struct gt_observations *in_order, size_t number)
{
	if (number >= in_order->count || !in_order->items[number].was_compared)
		return false;
	const struct gt_contents *got = &in_order->items[number].got;

	for (size_t round = 0; round < study->round_count; round++) {
		const struct gt_observation *seen = gt_noise_seen(study, round, number);

		if (seen && seen->got.hash != got->hash &&
		    !gt_noise_only_rounds(seen, gt_contents_distance(got, &seen->got)))
			return true;
	}
	return false;
}

static void name_pair(struct gt_pass *pass, const struct gt_journal *journal, const size_t pair[2],
		      bool is_race)
{
	struct gt_replay_result *result = &pass->progress->result;
	const struct gt_journal_step *later = &journal->steps.items[pair[1]];

	result->noise.is_race = is_race;
	result->has_culprit = result->culprit_is_exact = is_race && later->code == GT_OP_LAUNCH;
	result->culprit = later->position;
	if (!result->has_culprit)
		gt_journal_mention(pass, journal,
				   is_race ? "a wait is missing before"
					   : "a wait may be missing before",
				   pair[1]);
	gt_journal_mention(pass, journal, "on another stream, that memory is used by", pair[0]);
}

int gt_stream_race_explain(struct gt_pass *pass, const struct gt_noise_study *study,
			   struct gt_difference place)
{
	struct gt_observations in_order = {0};
	struct gt_journal journal = {0};
	size_t pair[2];

	pass->observations = &in_order;
	int status = find_unordered(pass, place.index, &journal, pair);

	pass->observations = NULL;
	if (pair[0] != GT_NO_STEP)
		name_pair(pass, &journal, pair, depends_on_order(study, &in_order, place.number));
	gt_journal_finish(&journal);
	free(in_order.items);
	return status;
}

/* The hash of the name of the kernel that was blamed for rounding, or 0. */
static uint64_t culprit_kernel(const struct gt_pass *pass, const struct gt_journal *journal)
{
	struct gt_position culprit = pass->progress->result.culprit;

	for (size_t i = 0; i < journal->steps.count; i++) {
		const struct gt_journal_step *step = &journal->steps.items[i];

		if (step->code == GT_OP_LAUNCH && step->position.launch == culprit.launch &&
		    step->position.node == culprit.node)
			return step->kernel;
	}
	return 0;
}

/* Returns whether nothing that leads to the read-back at this place differs between two rounds, or
 * is a launch of the kernel that rounds, with which they may agree by chance. */
static int is_steady(struct gt_pass *pass, const struct gt_journal *a, const struct gt_journal *b,
		     uint64_t place)
{
	size_t readback = gt_journal_readback(a, place), use;
	uint64_t rounds = culprit_kernel(pass, a);
	struct gt_data_slice slice = {0};

	if (!rounds || readback == GT_NO_STEP || gt_journal_step_differs(a, b, readback, &use))
		return false;
	int status = gt_journal_trace(a, readback, gt_is_any, NULL, &slice)
			     ? 1
			     : gt_fail_memory(pass->err);

	for (size_t i = 0; status > 0 && i < slice.count; i++)
		status = a->steps.items[slice.items[i].step].kernel != rounds &&
			 !gt_journal_step_differs(a, b, slice.items[i].step, &use);
	free(slice.items);
	return status;
}

int gt_stream_race_look_further(struct gt_pass *pass, const struct gt_noise_study *study)
{
	static const struct gt_journal_hooks hooks = {.hashes_only = true};
	struct gt_observations in_order = {0};
	struct gt_journal a = {0}, b = {0};
	size_t pair[2] = {GT_NO_STEP}, suspects = 0;
	uint64_t place = 0;

	pass->observations = &in_order;
	int status = gt_journal_round(pass, &a, &hooks);

	pass->observations = NULL;
	for (size_t i = 0; status == 0 && i < in_order.count && suspects < SUSPECT_LIMIT; i++) {
		if (!depends_on_order(study, &in_order, i))
			continue;
		place = in_order.items[i].place.index;
		status = suspects++ ? 0 : gt_journal_round(pass, &b, &hooks);
		status = status ?: is_steady(pass, &a, &b, place);
	}
	if (status > 0)
		status = find_unordered(pass, place, &b, pair);
	if (pair[0] != GT_NO_STEP)
		name_pair(pass, &b, pair, true);
	gt_journal_finish(&a);
	gt_journal_finish(&b);
	free(in_order.items);
	return status;
}
