#include "base/clock.h"
#include "tape/writer_state.h"

#include <stdlib.h>
#include <unistd.h>

/* How long closing waits for other threads before it leaves the pool to the readers. */
#define CLOSE_PATIENCE_NS (2 * GT_NS_PER_S)

bool gt_tape_writer_failed(const struct gt_tape_writer *writer)
{
	return atomic_load_explicit(&writer->pool.header->failure, memory_order_relaxed);
}

void gt_writer_fail(struct gt_tape_writer *writer, int cause)
{
	uint32_t none = 0;

	atomic_compare_exchange_strong(&writer->pool.header->failure, &none, cause ? cause : EIO);
}

static void describe_failure(const struct gt_tape_writer *writer, struct gt_error *err)
{
	int cause = (int)writer->pool.header->failure;
	const char *remedy = cause == ENOSPC || cause == EDQUOT
				     ? "; free some space, or write elsewhere"
			     : cause == EFBIG ? "; raise 'ulimit -f'"
					      : "";

	gt_error_set(err, "%s: cannot write: %s%s%s", writer->path, strerror(cause),
		     writer->live ? "; recording has stopped and the program goes on" : "", remedy);
}

void gt_writer_leave(struct gt_tape_writer *writer, struct gt_visit visit)
{
	if (GT_UNLIKELY(gt_tape_writer_failed(writer)) && writer->on_failure &&
	    !atomic_exchange(&writer->failure_told, true)) {
		struct gt_error err;

		describe_failure(writer, &err);
		writer->on_failure(err.message);
	}
	gt_writer_guest.depth--;
	pthread_setcancelstate(visit.cancel_state, NULL);
	errno = visit.saved_errno;
	gt_signals_resume();
}

void gt_tape_writer_lose(struct gt_tape_writer *writer, uint64_t records)
{
	writer->pool.header->lost += records;
}

void gt_tape_writer_expect_end(struct gt_tape_writer *writer, bool expected)
{
	writer->pool.header->end_time = expected ? gt_clock_monotonic() : 0;
	writer->pool.header->ending = expected ? GT_POOL_CLEAN : 0;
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

static bool has_stopped(const struct gt_tape_writer *writer)
{
	return writer->closed || gt_tape_writer_failed(writer);
}

/* The caller holds the output's lock. A NULL block is one for which there was no memory. */
static bool append(struct gt_tape_writer *writer, struct gt_block *block)
{
	struct gt_tape_output *output = &writer->output;

	if (has_stopped(writer))
		return false;
	bool stored = block && gt_tape_output_store(output, block, writer->process) == 0;

	if (!stored)
		gt_writer_fail(writer, block ? errno : ENOMEM);
	if (writer->live && gt_tape_output_rest(output) < 0) {
		gt_writer_fail(writer, errno);
		stored = false;
	}
	if (stored && writer->ring_bytes && output->event_bytes > writer->ring_bytes &&
	    gt_tape_output_drop_old_events(output, writer->ring_bytes / 3 * 2) < 0)
		gt_writer_fail(writer, errno);
	return stored;
}

bool gt_writer_store_chunk(struct gt_tape_writer *writer, const struct gt_chunk *chunk, size_t used)
{
	if (has_stopped(writer))
		return false;
	struct gt_writer_packer *packer = lock_packer(writer);
	size_t packed = used;
	struct gt_block *block =
		packer->scratch ? gt_pack_chunk(packer->scratch, chunk, &packed, writer->traits)
				: NULL;

	if (packed < used) /* The program has written over the chunk. This is a lower bound. */
		gt_tape_writer_lose(writer, 1);
	pthread_mutex_lock(&writer->output_lock);
	bool stored = append(writer, block);

	pthread_mutex_unlock(&writer->output_lock);
	pthread_mutex_unlock(&packer->lock);
	return stored;
}

static struct gt_digest store_blob(struct gt_tape_writer *writer, const void *bytes, size_t size,
				   struct gt_digest digest)
{
	struct gt_writer_packer *packer = lock_packer(writer);
	struct gt_block *block =
		packer->scratch ? gt_pack_blob(packer->scratch, bytes, size) : NULL;

	if (block)
		digest = (struct gt_digest){(uint64_t)block->first, (uint64_t)block->last};
	pthread_mutex_lock(&writer->output_lock);
	if (!gt_map_find(&writer->blobs, digest.low, digest.high) && append(writer, block))
		gt_map_put(&writer->blobs, digest.low, digest.high);
	pthread_mutex_unlock(&writer->output_lock);
	pthread_mutex_unlock(&packer->lock);
	return digest;
}

struct gt_digest gt_tape_writer_blob(struct gt_tape_writer *writer, const void *bytes, size_t size)
{
	struct gt_visit visit = gt_writer_enter();

	size = GT_MIN(size, GT_BLOB_LIMIT);
	struct gt_digest digest = gt_digest_of(bytes, size);

	pthread_mutex_lock(&writer->output_lock);
	bool known = gt_map_find(&writer->blobs, digest.low, digest.high);

	pthread_mutex_unlock(&writer->output_lock);
	if (!known && !has_stopped(writer))
		digest = store_blob(writer, bytes, size, digest);
	gt_writer_leave(writer, visit);
	return digest;
}

static void destroy(struct gt_tape_writer *writer)
{
	for (struct gt_slot *slot = writer->slots.newest, *older; slot; slot = older) {
		older = slot->older;
		gt_pool_unmap_chunk(slot->chunk);
		free(slot);
	}
	if (writer->slots.last_resort.chunk)
		gt_pool_unmap_chunk(writer->slots.last_resort.chunk);
	if (writer->names.chunk)
		gt_pool_unmap_chunk(writer->names.chunk);
	for (size_t i = 0; i < GT_PACKERS; i++)
		gt_packer_destroy(writer->packers[i].scratch);
	gt_writer_forget_names(writer);
	gt_pool_finish(&writer->pool);
	gt_tape_output_finish(&writer->output);
	gt_map_finish(&writer->blobs);
	free(writer->path);
	free(writer);
}

static int create_pool(struct gt_tape_writer *writer, const char *folder)
{
	struct gt_uuid uuid = writer->output.uuid;
	char *path = writer->live ? gt_pool_path(writer->output.path, folder, uuid) : NULL;

	if ((writer->live && !path) || gt_pool_create(&writer->pool, path, uuid) < 0)
		return -1;
	writer->slots.last_resort =
		(struct gt_slot){.chunk = gt_pool_memory_chunk(), .discards = true};
	writer->names.chunk = gt_pool_grow(&writer->pool);
	if (!writer->slots.last_resort.chunk || !writer->names.chunk ||
	    !gt_writer_add_free_slot(writer))
		return -1;
	gt_writer_start_names(writer);
	return 0;
}

static int name_pool_folder(struct gt_tape_writer *writer, const char *folder)
{
	struct gt_packer *packer = gt_packer_create();
	struct gt_block *block =
		packer ? gt_pack_bytes(packer, GT_BLOCK_POOL, folder, strlen(folder)) : NULL;
	int status = block ? gt_tape_output_append(&writer->output, block, GT_PROCESS_RUN) : -1;

	gt_packer_destroy(packer);
	return status;
}

/* The header comes last, so that a file that has one has a locked pool. */
static int start_files(struct gt_tape_writer *writer, const char *pool_folder, struct gt_error *err)
{
	char *folder = NULL;
	int status = 0;

	if (writer->live && !pool_folder)
		pool_folder = gt_pool_choose_folder(writer->output.path);
	if (writer->live && pool_folder && !(folder = realpath(pool_folder, NULL)))
		status = -1;
	if (status < 0 || create_pool(writer, folder) < 0)
		status = gt_fail(err, "%s: cannot create its pool%s%s: %s", writer->path,
				 pool_folder ? " in " : "", pool_folder ? pool_folder : "",
				 strerror(errno));
	else if (gt_tape_output_write_header(&writer->output) < 0 ||
		 (folder && name_pool_folder(writer, folder) < 0) ||
		 (writer->live && gt_tape_output_rest(&writer->output) < 0))
		status = gt_fail(err, "%s: cannot write: %s", writer->path, strerror(errno));
	free(folder);
	return status;
}

/* Takes the tightest of a few readings, in case the thread is preempted in one. */
static void snapshot_clock(struct gt_tape_writer *writer, const char *name, clockid_t clock)
{
	int64_t shortest = INT64_MAX, time = 0, reading = 0;

	for (int attempt = 0; attempt < 4; attempt++) {
		int64_t before = gt_clock_monotonic(), read = gt_clock_read(clock);
		int64_t took = gt_clock_monotonic() - before;

		if (took < shortest) {
			shortest = took;
			time = clock == CLOCK_MONOTONIC ? read : before + took / 2;
			reading = read;
		}
	}
	gt_tape_writer_clock(writer, name, time, reading);
}

static struct gt_tape_writer *allocate(const char *path,
				       const struct gt_tape_writer_options *options)
{
	struct gt_tape_writer *writer = calloc(1, sizeof(*writer));

	if (!writer || !(writer->path = strdup(path))) {
		free(writer);
		return NULL;
	}
	writer->live = options->live;
	writer->ring_bytes = options->ring_bytes;
	writer->on_failure = options->on_failure;
	writer->process = options->many_processes ? GT_PROCESS_RUN : 1;
	pthread_mutex_init(&writer->output_lock, NULL);
	pthread_mutex_init(&writer->names.lock, NULL);
	pthread_mutex_init(&writer->slots.lock, NULL);
	pthread_cond_init(&writer->slots.queued, NULL);
	pthread_cond_init(&writer->slots.packed, NULL);
	for (size_t i = 0; i < GT_PACKERS; i++)
		pthread_mutex_init(&writer->packers[i].lock, NULL);
	return writer;
}

struct gt_tape_writer *gt_tape_writer_create(const char *path,
					     const struct gt_tape_writer_options *options,
					     struct gt_error *err)
{
	struct gt_visit visit = gt_writer_enter();
	struct gt_tape_writer *writer = allocate(path, options);

	if (!writer || gt_tape_output_create(&writer->output, path, gt_uuid_make()) < 0) {
		visit.saved_errno = errno;
		gt_error_set(err, "%s: cannot create: %s", path, strerror(errno));
	} else if (start_files(writer, options->pool_folder, err) < 0) {
		visit.saved_errno = errno;
		unlink(writer->output.path);
		if (writer->pool.path)
			unlink(writer->pool.path);
	} else {
		if (writer->live) {
			snapshot_clock(writer, "realtime", CLOCK_REALTIME);
			snapshot_clock(writer, "monotonic", CLOCK_MONOTONIC);
			snapshot_clock(writer, "boottime", CLOCK_BOOTTIME);
		}
		gt_writer_leave(writer, visit);
		return writer;
	}
	if (writer)
		destroy(writer);
	gt_writer_guest.depth--;
	pthread_setcancelstate(visit.cancel_state, NULL);
	errno = visit.saved_errno;
	gt_signals_resume();
	return NULL;
}

static void end_process(struct gt_tape_writer *writer, enum gt_stored_ending ending)
{
	struct gt_pool_header *header = writer->pool.header;
	struct gt_entry lost = {.type = GT_ENTRY_LOST, .field_count = 1, .fields = {header->lost}};
	struct gt_entry end = {.type = GT_ENTRY_END,
			       .time = header->end_time,
			       .field_count = 1,
			       .fields = {ending}};

	if (lost.fields[0])
		gt_writer_add_entry(writer, &lost);
	if (writer->process != GT_PROCESS_RUN)
		gt_writer_add_entry(writer, &end);
	gt_writer_flush_names(writer);
}

void gt_tape_writer_next_process(struct gt_tape_writer *writer)
{
	struct gt_visit visit = gt_writer_enter();

	end_process(writer, GT_END_CLEAN);
	gt_writer_forget_names(writer);
	gt_writer_start_names(writer);
	gt_map_finish(&writer->blobs);
	memset(writer->slots.serials, 0, sizeof(writer->slots.serials));
	writer->pool.header->lost = 0;
	writer->process++;
	gt_writer_leave(writer, visit);
}

static bool becomes_free(pthread_mutex_t *lock, const struct timespec *deadline)
{
	return pthread_mutex_timedlock(lock, deadline) == 0 && pthread_mutex_unlock(lock) == 0;
}

/* A signal handler that calls exit may have interrupted this very thread inside the writer. */
static bool locks_become_free(struct gt_tape_writer *writer, const struct timespec *deadline)
{
	for (size_t i = 0; i < GT_PACKERS; i++)
		if (!becomes_free(&writer->packers[i].lock, deadline))
			return false;
	return becomes_free(&writer->names.lock, deadline) &&
	       becomes_free(&writer->output_lock, deadline) &&
	       becomes_free(&writer->slots.lock, deadline);
}

static void finish_file(struct gt_tape_writer *writer, enum gt_stored_ending ending)
{
	struct timespec deadline = gt_timespec(gt_clock_read(CLOCK_REALTIME) + CLOSE_PATIENCE_NS);

	if (!locks_become_free(writer, &deadline) || !gt_writer_close_slots(writer, &deadline))
		return;
	end_process(writer, ending);
	pthread_mutex_lock(&writer->output_lock);
	if (!has_stopped(writer) &&
	    (gt_tape_output_seal(&writer->output) < 0 || gt_tape_output_rest(&writer->output) < 0))
		gt_writer_fail(writer, errno);
	gt_tape_output_rest(&writer->output);
	writer->closed = true;
	pthread_mutex_unlock(&writer->output_lock);
	if (writer->pool.path && !gt_tape_writer_failed(writer))
		unlink(writer->pool.path);
}

int gt_tape_writer_close(struct gt_tape_writer *writer, enum gt_tape_ending ending,
			 struct gt_error *err)
{
	bool is_clean = ending == GT_ENDING_CLEAN;

	if (is_clean ? atomic_exchange(&writer->close_called, true) : writer->close_called)
		return 0;
	if (writer->live) {
		writer->pool.header->end_time = gt_clock_monotonic();
		writer->pool.header->ending = is_clean ? GT_POOL_CLEAN : GT_POOL_ABRUPT;
		if (!is_clean)
			return 0;
	}
	struct gt_visit visit = gt_writer_enter();

	finish_file(writer, is_clean ? GT_END_CLEAN : GT_END_ABRUPT);
	bool failed = gt_tape_writer_failed(writer);

	if (failed)
		describe_failure(writer, err);
	gt_writer_leave(writer, visit);
	if (!writer->live)
		destroy(writer);
	errno = visit.saved_errno;
	return failed ? -1 : 0;
}
