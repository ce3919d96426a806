/* Each stream, each event and the host has a clock: for every stream, the last step that it is
 * known to come after. The waits are those that a replay makes, so a read-back is one. A graph
 * counts as work of the stream that launches it. */
#include "replay/stream_race.h"

#include <stdlib.h>

#define STREAM_LIMIT 16	    /* Any further ones count as the last. */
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

static void add_step(struct gt_pass *pass, struct stream_clocks *it, const struct gt_op *op)
{
	uint64_t id = pass->graph_node ? it->graph_stream : gt_op_stream(op);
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
		add_step(pass, it, op);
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

int gt_stream_race_find(struct gt_pass *pass, uint64_t place, struct gt_journal *journal,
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
