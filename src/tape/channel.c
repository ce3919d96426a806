#include "base/clock.h"
#include "tape/writer_state.h"

#include <stdlib.h>

/* Chunks that may wait for packing before their writers have to help. */
#define QUEUE_LIMIT 96
/* A queue this long means that the packing thread has no core. For the next few chunks each writer
 * then packs its own, which costs half as much while the chunk is still in its cache. */
#define LAGGING_QUEUE_LENGTH 6
#define CHUNKS_PACKED_AFTER_LAG 128

__thread struct gt_writer_guest gt_writer_guest __attribute__((tls_model("initial-exec")));

static void set_state(struct gt_chunk *chunk, uint64_t state)
{
	__atomic_store_n(&chunk->bookkeeping[GT_WORD_STATE], state, __ATOMIC_RELEASE);
	/* Nor may what follows come first: a kill can fall between any two stores. */
	atomic_signal_fence(memory_order_seq_cst);
}

static uint64_t now(const struct gt_tape_writer *writer)
{
	return writer->live ? (uint64_t)gt_clock_monotonic() : 0;
}

static void push(struct gt_slot **list, struct gt_slot *slot)
{
	slot->next = *list;
	*list = slot;
}

static struct gt_slot *pop(struct gt_slot **list)
{
	struct gt_slot *slot = *list;

	*list = slot->next;
	return slot;
}

static void free_slot(struct gt_writer_slots *slots, struct gt_slot *slot)
{
	set_state(slot->chunk, GT_CHUNK_FREE);
	if (slot->is_shelved) {
		gt_pool_shelve_chunk(slot->chunk);
		slot->is_shelved = false;
		push(&slots->free_shelved, slot);
	} else {
		push(slot->discards ? &slots->free_discarding : &slots->free, slot);
	}
}

static bool add_slot(struct gt_tape_writer *writer, bool discards)
{
	struct gt_slot *slot = calloc(1, sizeof(*slot));

	if (slot)
		slot->chunk = discards ? gt_pool_memory_chunk() : gt_pool_grow(&writer->pool);
	if (!slot || !slot->chunk) {
		free(slot);
		return false;
	}
	slot->discards = discards;
	slot->older = writer->slots.newest;
	writer->slots.newest = slot;
	free_slot(&writer->slots, slot);
	return true;
}

bool gt_writer_add_free_slot(struct gt_tape_writer *writer)
{
	return add_slot(writer, false);
}

/* Names go first, so that no block in the file needs one that is not. */
static bool store(struct gt_tape_writer *writer, const struct gt_chunk *chunk)
{
	size_t used = chunk->used;

	return gt_writer_flush_names(writer) && gt_writer_store_chunk(writer, chunk, used);
}

static void pack_slot(struct gt_tape_writer *writer, struct gt_slot *slot)
{
	struct gt_writer_slots *slots = &writer->slots;

	slots->being_packed++;
	pthread_mutex_unlock(&slots->lock);
	bool stored = store(writer, slot->chunk);

	pthread_mutex_lock(&slots->lock);
	if (stored) /* Or else it stays in the pool, where readers find it. */
		free_slot(slots, slot);
	slots->being_packed--;
	pthread_cond_broadcast(&slots->packed);
}

void gt_writer_pack_queued(struct gt_tape_writer *writer)
{
	writer->slots.queue_length--;
	pack_slot(writer, pop(&writer->slots.queue));
}

static struct gt_slot *take_slot(struct gt_tape_writer *writer)
{
	struct gt_writer_slots *slots = &writer->slots;

	while (!slots->closing && !gt_tape_writer_failed(writer)) {
		if (!slots->free && slots->free_shelved)
			return pop(&slots->free_shelved);
		if (slots->free || (slots->queue_length < QUEUE_LIMIT && add_slot(writer, false)))
			return pop(&slots->free);
		if (slots->queue)
			gt_writer_pack_queued(writer);
		else if (slots->being_packed)
			pthread_cond_wait(&slots->packed, &slots->lock);
		else
			gt_writer_fail(writer, errno);
	}
	if (slots->free_discarding || add_slot(writer, true))
		return pop(&slots->free_discarding);
	return &slots->last_resort;
}

/* Gives the channel an empty chunk, with the open entries of `previous` if there is one. */
static void begin_chunk(struct gt_channel *channel, uint64_t stream, uint64_t thread,
			const struct gt_chunk *previous)
{
	struct gt_tape_writer *writer = channel->writer;
	struct gt_slot *slot = take_slot(writer);
	struct gt_chunk *chunk = slot->chunk;

	if (chunk != previous) {
		memset(chunk, 0, sizeof(*chunk));
		if (previous) {
			memcpy(chunk->calls, previous->calls, sizeof(chunk->calls));
			memcpy(chunk->ranges, previous->ranges, sizeof(chunk->ranges));
		}
	}
	chunk->bookkeeping[GT_WORD_STREAM] = stream;
	chunk->bookkeeping[GT_WORD_SERIAL] = slot->discards ? 0 : ++writer->slots.serials[stream];
	chunk->bookkeeping[GT_WORD_THREAD] = thread;
	chunk->bookkeeping[GT_WORD_OPENED_AT] = now(writer);
	chunk->bookkeeping[GT_WORD_CHECKSUM] = gt_chunk_checksum(chunk);
	set_state(chunk, GT_CHUNK_OPEN);
	*channel = (struct gt_channel){.chunk = chunk, .writer = writer, .slot = slot};
}

/* Operations are stored even then, because a gap in their serial numbers means damage. */
static bool is_empty(const struct gt_chunk *chunk)
{
	return !chunk->used && chunk->bookkeeping[GT_WORD_STREAM] == GT_STREAM_EVENTS &&
	       !gt_chunk_event_count(chunk);
}

/* Not while the file is busy: a slow disk is what the queue is for. */
static bool should_pack_own(struct gt_tape_writer *writer)
{
	struct gt_writer_slots *slots = &writer->slots;

	if (slots->queue_length >= LAGGING_QUEUE_LENGTH)
		slots->own_packs_left = CHUNKS_PACKED_AFTER_LAG;
	if (!slots->own_packs_left || pthread_mutex_trylock(&writer->output_lock) != 0)
		return false;
	pthread_mutex_unlock(&writer->output_lock);
	slots->own_packs_left--;
	return true;
}

static void end_chunk(struct gt_tape_writer *writer, struct gt_slot *slot, bool may_start_thread)
{
	struct gt_writer_slots *slots = &writer->slots;

	if (slot == &slots->last_resort || (slots->closing && !slot->discards))
		return;
	if (slot->discards || is_empty(slot->chunk)) {
		if (!slots->closing)
			gt_tape_writer_lose(writer, gt_chunk_event_count(slot->chunk));
		free_slot(slots, slot);
		return;
	}
	slot->chunk->bookkeeping[GT_WORD_SEALED_AT] = now(writer);
	set_state(slot->chunk, GT_CHUNK_SEALED);
	if (!writer->live || !(may_start_thread || slots->has_thread) || should_pack_own(writer)) {
		pack_slot(writer, slot);
		return;
	}
	/* Or the longest stall of a run would set the size of the process for the rest of it. */
	slot->is_shelved = slots->queue_length >= LAGGING_QUEUE_LENGTH;
	if (slot->is_shelved)
		gt_pool_shelve_chunk(slot->chunk);
	slot->next = NULL;
	*(slots->queue ? &slots->queue_end->next : &slots->queue) = slot;
	slots->queue_end = slot;
	slots->queue_length++;
	if (!gt_tape_writer_failed(writer) && !gt_writer_wake_thread(writer))
		gt_writer_pack_queued(writer);
}

void gt_channel_open(struct gt_channel *channel, struct gt_tape_writer *writer,
		     enum gt_tape_stream stream, int64_t thread)
{
	struct gt_visit visit = gt_writer_enter();

	channel->writer = writer;
	pthread_mutex_lock(&writer->slots.lock);
	begin_chunk(channel, stream, (uint64_t)thread, NULL);
	pthread_mutex_unlock(&writer->slots.lock);
	gt_writer_leave(writer, visit);
}

void gt_channel_advance(struct gt_channel *channel)
{
	struct gt_visit visit = gt_writer_enter();
	struct gt_tape_writer *writer = channel->writer;
	struct gt_slot *full = channel->slot;
	const uint64_t *words = full->chunk->bookkeeping;

	pthread_mutex_lock(&writer->slots.lock);
	begin_chunk(channel, words[GT_WORD_STREAM], words[GT_WORD_THREAD], full->chunk);
	end_chunk(writer, full, !gt_writer_guest.starts_no_thread && !gt_in_signal_handler());
	pthread_mutex_unlock(&writer->slots.lock);
	gt_writer_leave(writer, visit);
}

void gt_channel_close(struct gt_channel *channel)
{
	if (!channel->chunk)
		return;
	struct gt_visit visit = gt_writer_enter();
	struct gt_tape_writer *writer = channel->writer;

	if (!channel->slot->discards)
		gt_writer_add_unfinished(writer, channel->chunk);
	pthread_mutex_lock(&writer->slots.lock);
	end_chunk(writer, channel->slot, false);
	pthread_mutex_unlock(&writer->slots.lock);
	*channel = (struct gt_channel){0};
	gt_writer_leave(writer, visit);
}

void gt_channel_write(struct gt_channel *channel, struct gt_record_head head, int64_t start,
		      int64_t end, const uint64_t *fields, const void *tail, size_t tail_size)
{
	head.tail_size = GT_MIN(tail_size, GT_RECORD_TAIL_LIMIT);
	size_t size = gt_record_size(head.field_count, head.tail_size);

	gt_record_fill(gt_channel_reserve(channel, size), head, start, end, fields, tail);
	gt_channel_commit(channel, size);
}

bool gt_writer_close_slots(struct gt_tape_writer *writer, const struct timespec *deadline)
{
	struct gt_writer_slots *slots = &writer->slots;

	pthread_mutex_lock(&slots->lock);
	for (struct gt_slot *slot = slots->newest; slot; slot = slot->older)
		if (slot->discards && slot->chunk->bookkeeping[GT_WORD_STATE] == GT_CHUNK_OPEN)
			gt_tape_writer_lose(writer, gt_chunk_event_count(slot->chunk));
	slots->closing = true;
	pthread_cond_broadcast(&slots->queued);
	while (slots->being_packed &&
	       pthread_cond_timedwait(&slots->packed, &slots->lock, deadline) == 0)
		continue;
	bool is_quiet = !slots->being_packed;
	struct gt_slot *newest = slots->newest;

	pthread_mutex_unlock(&slots->lock);

	for (struct gt_slot *slot = newest; slot && is_quiet; slot = slot->older) {
		uint64_t *words = slot->chunk->bookkeeping;

		if (slot->discards || words[GT_WORD_STATE] == GT_CHUNK_FREE)
			continue;
		if (words[GT_WORD_STATE] == GT_CHUNK_OPEN) {
			words[GT_WORD_SEALED_AT] = now(writer);
			gt_writer_add_unfinished(writer, slot->chunk);
		}
		if (!is_empty(slot->chunk))
			store(writer, slot->chunk);
	}
	return is_quiet;
}
