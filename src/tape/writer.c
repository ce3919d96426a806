/* Stores blocks in the file, counts what is lost, and closes the tape. Any thread may pack, with
 * one of a few packers that each have a lock; appending is serial, under `output_lock`. A live
 * writer opens its file for each append, away from the program's descriptors.
 *
 * A failure to write is not final for a live writer: the chunk stays in the pool, and is tried
 * again. Losses are counted in the pool's header, where they survive a kill. */
#include "base/clock.h"
#include "base/descriptors.h"
#include "tape/window.h"
#include "tape/writer_state.h"

#include <stdlib.h>
#include <unistd.h>

/* How long closing waits for other threads before it leaves the pool to the readers. */
#define CLOSE_TIMEOUT_NS (2 * GT_NS_PER_S)
/* The time between retries grows with the failure, from the first of these to the second. */
#define SHORTEST_RETRY_NS GT_NS_PER_MS
#define LONGEST_RETRY_NS (20 * GT_NS_PER_MS)

bool gt_tape_writer_failed(const struct gt_tape_writer *writer)
{
	return atomic_load_explicit(&writer->stopped, memory_order_relaxed);
}

void gt_writer_fail(struct gt_tape_writer *writer, int cause)
{
	if (!writer->stopped)
		writer->error = cause ? cause : EIO;
	if (!writer->live)
		writer->stopped = writer->should_report_failure = true;
}

void gt_writer_drop(struct gt_tape_writer *writer, uint64_t records, bool is_hole)
{
	struct gt_pool_header *header = writer->pool.header;

	if (!header->failure) {
		header->failure = (uint32_t)writer->error;
		writer->should_report_failure = true;
	}
	if (is_hole)
		header->has_hole = true;
	header->lost += records;
	if (header != writer->pool.header)
		gt_writer_move_early_counts(writer);
}

bool gt_writer_retry_is_due(struct gt_tape_writer *writer)
{
	int64_t now = gt_clock_monotonic(), due = writer->retry_at;

	if (now < due)
		return false;
	if (now - due > LONGEST_RETRY_NS)
		writer->failing_since = now;
	int64_t wait =
		GT_MIN(SHORTEST_RETRY_NS + (now - writer->failing_since) / 64, LONGEST_RETRY_NS);

	return atomic_compare_exchange_strong(&writer->retry_at, &due, now + wait);
}

void gt_writer_use_files(struct gt_tape_writer *writer, void (*run)(void *), void *argument)
{
	if (writer->live)
		gt_with_private_descriptors(run, argument);
	else
		run(argument);
}

static void describe_failure(const struct gt_tape_writer *writer, struct gt_error *err)
{
	int cause = writer->error;
	const char *remedy = cause == ENOSPC || cause == EDQUOT
				     ? "; free some space, or write elsewhere"
			     : cause == EFBIG ? "; raise 'ulimit -f'"
					      : "";
	struct gt_error what = writer->start_error;

	if (writer->has_files)
		gt_error_set(&what, "%s: cannot write: %s", writer->path, strerror(cause));
	gt_error_set(err, "%.800s%s%s", what.message,
		     writer->live
			     ? "; the program goes on, and records may be lost until this passes"
			     : "",
		     remedy);
}

static __attribute__((noinline)) void report_failure(struct gt_tape_writer *writer)
{
	struct gt_error err;

	if (!writer->on_failure || gt_descriptors_are_private() ||
	    atomic_exchange(&writer->failure_reported, true))
		return;
	describe_failure(writer, &err);
	writer->on_failure(err.message);
}

void gt_writer_leave(struct gt_tape_writer *writer, struct gt_caller_state caller)
{
	if (writer && GT_UNLIKELY(writer->should_report_failure && !writer->failure_reported))
		report_failure(writer);
	gt_writer_context.depth--;
	pthread_setcancelstate(caller.cancel_state, NULL);
	errno = caller.saved_errno;
	gt_signals_resume();
}

/* Whoever finds that the header has changed under it calls this again, so nothing stays behind. */
void gt_writer_move_early_counts(struct gt_tape_writer *writer)
{
	struct gt_pool_header *early = &writer->early_header, *header = writer->pool.header;

	header->lost += atomic_exchange(&early->lost, 0);
	header->pending += atomic_exchange(&early->pending, 0);
	header->has_hole |= early->has_hole;
	if (early->failure)
		header->failure = early->failure;
}

void gt_tape_writer_lose(struct gt_tape_writer *writer, uint64_t records)
{
	struct gt_pool_header *header = writer->pool.header;

	header->lost += records;
	if (header != writer->pool.header)
		gt_writer_move_early_counts(writer);
}

uint64_t gt_tape_writer_lost(const struct gt_tape_writer *writer)
{
	return writer->pool.header->lost;
}

uint64_t gt_tape_writer_pending(const struct gt_tape_writer *writer)
{
	return writer->pool.header->pending;
}

void gt_tape_writer_expect_pending(struct gt_tape_writer *writer)
{
	gt_prefetch_for_writing(&writer->pool.header->pending);
}

void gt_tape_writer_add_pending(struct gt_tape_writer *writer, int64_t change)
{
	struct gt_pool_header *header = writer->pool.header;

	header->pending += (uint64_t)change;
	if (header != writer->pool.header)
		gt_writer_move_early_counts(writer);
}

static void set_ending(struct gt_tape_writer *writer, uint32_t ending)
{
	if (!writer->has_files) {
		struct gt_caller_state caller = gt_writer_enter();

		writer->early_header.ending = ending;
		gt_writer_start(writer);
		gt_writer_leave(writer, caller);
	}
	writer->pool.header->end_time = ending ? gt_clock_monotonic() : 0;
	writer->pool.header->ending = ending;
}

void gt_tape_writer_expect_end(struct gt_tape_writer *writer, bool expected)
{
	set_ending(writer, expected ? GT_POOL_CLEAN : 0);
}

/* Its scratch space is NULL when out of memory. The caller unlocks it. */
static struct gt_writer_packer *lock_packer(struct gt_tape_writer *writer)
{
	struct gt_writer_packer *packer = NULL;

	for (size_t i = 0; i < GT_PACKERS && !packer; i++)
		if (pthread_mutex_trylock(&writer->packers[i].lock) == 0)
			packer = &writer->packers[i];
	if (!packer) {
		packer = &writer->packers[writer->packer_turn++ % GT_PACKERS];
		pthread_mutex_lock(&packer->lock);
	}
	if (!packer->scratch)
		packer->scratch = gt_packer_create();
	return packer;
}

static bool cannot_store(const struct gt_tape_writer *writer)
{
	return writer->closed || !writer->has_files || gt_tape_writer_failed(writer);
}

struct appending {
	struct gt_tape_writer *writer;
	const struct gt_chunk *chunk; /* That which the block was made from, or NULL. */
	struct gt_block *block;
	bool stored;
};

static int store_in_ring(const struct appending *task)
{
	struct gt_tape_writer *writer = task->writer;
	struct gt_tape_output *output =
		gt_tape_ring_place(&writer->ring, &writer->output, task->block);
	struct gt_thread_block name;

	writer->pool.header->newest_segment = writer->ring.newest;
	if (!output || (gt_chunk_thread_block(task->chunk, &name) &&
			gt_tape_output_append(output, &name.header, writer->process) < 0))
		return -1;
	return gt_tape_output_append(output, task->block, writer->process);
}

static void append_to_file(void *context)
{
	struct appending *task = context;
	struct gt_tape_writer *writer = task->writer;

	task->stored = (writer->ring.size && task->block->kind == GT_BLOCK_EVENTS
				? store_in_ring(task)
				: gt_tape_output_store(&writer->output, task->block,
						       writer->process)) == 0;
	if (!task->stored)
		gt_writer_fail(writer, errno);
	if (writer->live) {
		gt_tape_output_close_fd(&writer->output);
		gt_tape_output_close_fd(&writer->ring.segment);
	}
}

/* The caller holds the output's lock. A NULL block is one for which there was no memory. */
static bool append(struct gt_tape_writer *writer, const struct gt_chunk *chunk,
		   struct gt_block *block)
{
	struct appending task = {writer, chunk, block, false};

	if (!block)
		gt_writer_fail(writer, ENOMEM);
	else if (writer->window && block->kind == GT_BLOCK_OPERATIONS &&
		 gt_window_take_block(writer->window, block))
		task.stored = true;
	else if (!cannot_store(writer))
		gt_writer_use_files(writer, append_to_file, &task);
	return task.stored;
}

bool gt_writer_store_chunk(struct gt_tape_writer *writer, const struct gt_chunk *chunk, size_t used)
{
	if (cannot_store(writer))
		return false;
	struct gt_writer_packer *packer = lock_packer(writer);
	size_t packed = used;
	struct gt_block *block =
		packer->scratch ? gt_pack_chunk(packer->scratch, chunk, &packed, writer->traits)
				: NULL;

	pthread_mutex_lock(&writer->output_lock);
	bool stored = append(writer, chunk, block);

	if (stored && packed < used) /* The program has written over the chunk; a lower bound. */
		gt_tape_writer_lose(writer, 1);
	pthread_mutex_unlock(&writer->output_lock);
	pthread_mutex_unlock(&packer->lock);
	return stored;
}

struct gt_block *gt_writer_pack_chunk(struct gt_tape_writer *writer, const struct gt_chunk *chunk)
{
	struct gt_writer_packer *packer = lock_packer(writer);
	size_t packed = chunk->used;
	const struct gt_block *block =
		packer->scratch ? gt_pack_chunk(packer->scratch, chunk, &packed, writer->traits)
				: NULL;
	struct gt_block *copy =
		block && packed == chunk->used ? malloc(gt_block_size(block)) : NULL;

	if (copy)
		memcpy(copy, block, gt_block_size(block));
	pthread_mutex_unlock(&packer->lock);
	return copy;
}

bool gt_writer_store_block(struct gt_tape_writer *writer, const struct gt_chunk *chunk,
			   struct gt_block *block)
{
	pthread_mutex_lock(&writer->output_lock);
	bool stored = append(writer, chunk, block);

	pthread_mutex_unlock(&writer->output_lock);
	return stored;
}

static bool has_blob(struct gt_tape_writer *writer, struct gt_digest digest)
{
	pthread_mutex_lock(&writer->blobs_lock);
	bool known = gt_map_find(&writer->blobs, digest.low, digest.high);

	pthread_mutex_unlock(&writer->blobs_lock);
	return known;
}

static void store_blob(struct gt_tape_writer *writer, struct gt_block *blob,
		       struct gt_digest digest)
{
	pthread_mutex_lock(&writer->output_lock);
	if (has_blob(writer, digest) || append(writer, NULL, blob)) {
		pthread_mutex_lock(&writer->blobs_lock);
		gt_map_put(&writer->blobs, digest.low, digest.high);
		pthread_mutex_unlock(&writer->blobs_lock);
	} else if (!writer->closed) {
		gt_writer_drop(writer, 0, true);
	}
	pthread_mutex_unlock(&writer->output_lock);
}

struct gt_digest gt_tape_writer_blob(struct gt_tape_writer *writer, const void *bytes, size_t size)
{
	struct gt_caller_state caller = gt_writer_enter();

	size = GT_MIN(size, GT_BLOB_LIMIT);
	if (!writer->has_files && gt_writer_retry_is_due(writer))
		gt_writer_start(writer);
	struct gt_writer_packer *packer = lock_packer(writer);
	struct gt_block *blob = packer->scratch ? gt_copy_blob(packer->scratch, bytes, size) : NULL;
	struct gt_digest digest = blob ? gt_blob_digest(blob) : gt_digest_of(bytes, size);

	if (!has_blob(writer, digest))
		store_blob(writer, blob ? gt_compress_blob(packer->scratch, blob) : NULL, digest);
	pthread_mutex_unlock(&packer->lock);
	gt_writer_leave(writer, caller);
	return digest;
}

static bool is_compressed(void *writer, const void *bytes, size_t size)
{
	struct gt_caller_state caller = gt_writer_enter();
	struct gt_writer_packer *packer = lock_packer(writer);
	bool shrinks = packer->scratch && gt_is_worth_compressing(packer->scratch, bytes, size);

	pthread_mutex_unlock(&packer->lock);
	gt_writer_leave(NULL, caller);
	return shrinks;
}

static struct gt_digest add_one_blob(void *writer, const void *bytes, size_t size)
{
	return gt_tape_writer_blob(writer, bytes, size);
}

struct batch_mapping {
	struct gt_tape_output *output;
	const struct gt_blob_batch *batch;
	char *room;
};

static void map_batch(void *context)
{
	struct batch_mapping *task = context;

	task->room =
		gt_tape_output_map(task->output, task->batch->new_count, task->batch->new_size);
	gt_tape_output_close_fd(task->output);
}

/* `blobs` changes only under the output's lock. */
static void add_batch(void *owner, struct gt_blob_batch *batch)
{
	struct gt_tape_writer *writer = owner;
	struct batch_mapping task = {&writer->output, batch, NULL};
	struct gt_caller_state caller = gt_writer_enter();

	pthread_mutex_lock(&writer->output_lock);
	gt_blob_batch_choose(batch, &writer->blobs);
	if (batch->new_count && !cannot_store(writer))
		gt_writer_use_files(writer, map_batch, &task);
	if (task.room) {
		gt_blob_batch_copy(batch, task.room);
		gt_tape_output_commit(&writer->output, task.room, batch->headers, batch->new_count,
				      writer->process);
		pthread_mutex_lock(&writer->blobs_lock);
		gt_blob_batch_confirm(batch, &writer->blobs);
		pthread_mutex_unlock(&writer->blobs_lock);
	}
	pthread_mutex_unlock(&writer->output_lock);
	gt_writer_leave(writer, caller);
}

struct gt_blob_sink gt_tape_writer_sink(struct gt_tape_writer *writer)
{
	return (struct gt_blob_sink){writer, is_compressed, add_one_blob, add_batch};
}

static bool end_process(struct gt_tape_writer *writer, enum gt_stored_ending ending)
{
	struct gt_pool_header *header = writer->pool.header;
	struct gt_entry lost = {.type = GT_ENTRY_LOST,
				.field_count = 1,
				.fields = {header->lost + header->pending}};
	struct gt_entry end = {.type = GT_ENTRY_END,
			       .time = header->end_time,
			       .field_count = 1,
			       .fields = {ending}};

	gt_writer_add_failure(writer);
	if (lost.fields[0])
		gt_writer_add_entry(writer, &lost);
	if (writer->process != GT_PROCESS_RUN)
		gt_writer_add_entry(writer, &end);
	return gt_writer_flush_names(writer);
}

void gt_tape_writer_next_process(struct gt_tape_writer *writer)
{
	struct gt_caller_state caller = gt_writer_enter();

	end_process(writer, GT_END_CLEAN);
	gt_writer_free_names(writer);
	gt_writer_start_names(writer);
	gt_map_finish(&writer->blobs);
	memset(writer->slots.serials, 0, sizeof(writer->slots.serials));
	writer->pool.header->lost = 0;
	writer->process++;
	gt_writer_leave(writer, caller);
}

static bool becomes_free(pthread_mutex_t *lock, const struct timespec *deadline)
{
	return pthread_mutex_timedlock(lock, deadline) == 0 && pthread_mutex_unlock(lock) == 0;
}

/* Another thread may be stuck in the writer, on a disk that does not answer. */
static bool locks_become_free(struct gt_tape_writer *writer, const struct timespec *deadline)
{
	for (size_t i = 0; i < GT_PACKERS; i++)
		if (!becomes_free(&writer->packers[i].lock, deadline))
			return false;
	return becomes_free(&writer->names.lock, deadline) &&
	       becomes_free(&writer->output_lock, deadline) &&
	       becomes_free(&writer->slots.lock, deadline);
}

struct closing {
	struct gt_tape_writer *writer;
	enum gt_stored_ending ending;
	bool failed;
};

static void finish_file(void *context)
{
	struct closing *task = context;
	struct gt_tape_writer *writer = task->writer;
	struct timespec deadline = gt_deadline_in(CLOSE_TIMEOUT_NS);

	if (!locks_become_free(writer, &deadline))
		return;
	bool whole = gt_writer_close_slots(writer, &deadline);

	if (writer->slots.being_packed)
		return;
	whole = whole && end_process(writer, task->ending);
	pthread_mutex_lock(&writer->output_lock);
	if (whole && !cannot_store(writer) &&
	    (gt_tape_ring_announce(&writer->output, writer->ring.newest) < 0 ||
	     gt_tape_output_write_footer(&writer->output) < 0 ||
	     gt_tape_output_close_fd(&writer->output) < 0)) {
		gt_writer_fail(writer, errno);
		whole = false;
	}
	gt_tape_output_close_fd(&writer->output);
	task->failed = !whole || cannot_store(writer);
	writer->closed = true;
	pthread_mutex_unlock(&writer->output_lock);
	if (writer->pool.path && !task->failed)
		unlink(writer->pool.path);
}

/* Workers can leave pools faster than a supervisor frees them, which a ring must not allow. */
static bool finishes_without_exit_handlers(const struct gt_tape_writer *writer)
{
	return writer->ring.size && !writer->pool.header->pending && !gt_writer_context.depth &&
	       !gt_in_signal_handler();
}

int gt_tape_writer_close(struct gt_tape_writer *writer, enum gt_tape_ending ending,
			 struct gt_error *err)
{
	bool is_clean = ending == GT_ENDING_CLEAN;
	struct closing task = {writer, is_clean ? GT_END_CLEAN : GT_END_ABRUPT, false};
	bool finishes = is_clean || finishes_without_exit_handlers(writer);

	if (finishes ? atomic_exchange(&writer->close_called, true) : writer->close_called)
		return 0;
	if (writer->live) {
		set_ending(writer, is_clean ? GT_POOL_CLEAN : GT_POOL_ABRUPT);
		if (!finishes)
			return 0;
	}
	struct gt_caller_state caller = gt_writer_enter();

	gt_writer_use_files(writer, finish_file, &task);
	/* Ending a thread needs the allocator, which a signal may have interrupted. */
	if (!gt_in_signal_handler())
		gt_writer_await_thread(writer);
	if (task.failed) {
		writer->should_report_failure = true;
		describe_failure(writer, err);
	}
	gt_writer_leave(writer, caller);
	if (!writer->live)
		gt_writer_destroy(writer);
	errno = caller.saved_errno;
	return task.failed ? -1 : 0;
}
