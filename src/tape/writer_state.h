/* What the files of the writer share. A chunk goes from `free` to a channel, to `queue`, into the
 * file and back. Locks are taken in this order: names, a packer, output, slots, the
 * window's. */
#ifndef GT_TAPE_WRITER_STATE_H
#define GT_TAPE_WRITER_STATE_H

#include "base/names.h"
#include "base/signals.h"
#include "tape/chunk.h"
#include "tape/missing.h"
#include "tape/output.h"
#include "tape/pack.h"
#include "tape/pool.h"
#include "tape/ring.h"
#include "tape/writer.h"

#include <errno.h>
#include <pthread.h>

/* How many threads can pack at once. */
#define GT_PACKERS 4

struct gt_slot {
	struct gt_chunk *chunk;
	bool discards;	 /* It is in no pool: what it is given is lost. */
	bool is_evicted; /* It is needed only while packing lags, and takes no memory otherwise. */
	struct gt_block *block; /* Of a queued chunk that its own thread has packed, or NULL. */
	struct gt_slot *next;	/* In a free list or the queue. */
	struct gt_slot *older;
};

struct gt_writer_slots {
	pthread_mutex_t lock;
	pthread_cond_t queued;
	pthread_cond_t packed;
	struct gt_slot *newest;
	struct gt_slot *free; /* The one freed last comes first: its pages are still warm. */
	struct gt_slot *free_evicted;
	struct gt_slot *free_discarding;
	struct gt_slot *queue;
	struct gt_slot *queue_end;
	size_t queue_length;
	_Atomic size_t being_packed;
	size_t own_packs_left;
	uint64_t serials[GT_STREAM_OPERATIONS + 1];
	bool has_thread;
	size_t unjoined;     /* Packers, also those that have stopped packing. */
	bool is_stalled;     /* The last chunk could not be stored, and is in the queue again. */
	atomic_bool closing; /* From then on only gt_tape_writer_close touches the pool's chunks. */
	/* For when there is not even memory. Many channels may share it, so nothing reads it. */
	struct gt_slot fallback;
};

struct gt_writer_names {
	pthread_mutex_t lock;
	struct gt_chunk *chunk;
	struct gt_buffer pending; /* Entries on their way into the chunk. */
	bool is_backed_up;	  /* The chunk is full, and could not be stored. */
	struct gt_names strings;
	size_t strings_stored;
	struct gt_map value_names;
	struct gt_map notes;
	uint32_t counted_types;
	uint32_t other_types;
	atomic_size_t threads_named;
};

struct gt_writer_packer {
	pthread_mutex_t lock;
	struct gt_packer *scratch;
};

struct gt_tape_writer {
	bool live;
	const char *folder, *pool_folder;
	void (*on_failure)(const char *message);
	uint32_t process;
	struct gt_pool pool;
	struct gt_writer_slots slots;
	struct gt_writer_names names;
	struct gt_writer_packer packers[GT_PACKERS];
	atomic_uint packer_turn;

	pthread_mutex_t output_lock;
	struct gt_tape_output output;
	struct gt_tape_ring ring;
	struct gt_window_writer *_Atomic window; /* Or NULL. */

	pthread_mutex_t blobs_lock; /* A leaf, so that a look-up does not wait for a write. */
	struct gt_map blobs;

	char *path;
	atomic_bool has_files;
	struct gt_pool_header early_header; /* The pool's, until it has a file. */
	struct gt_error start_error;	    /* Of the first attempt. */
	struct gt_missing_file missing;

	atomic_int error;			 /* The errno of the latest failure. */
	_Atomic int64_t retry_at, failing_since; /* For channels that have no chunk of the pool. */
	atomic_bool stopped;			 /* Nothing will be stored again. */
	atomic_bool should_report_failure, failure_reported;
	atomic_bool close_called;
	atomic_bool closed; /* The footer is written, or never will be. */
	uint8_t traits[GT_TYPES];
};

/* What a call into the writer must give back to the program as it was. */
struct gt_caller_state {
	int saved_errno;
	int cancel_state;
};

static inline struct gt_caller_state gt_writer_enter(void)
{
	struct gt_caller_state caller = {.saved_errno = errno};

	gt_signals_defer();
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &caller.cancel_state);
	gt_writer_context.depth++;
	return caller;
}

/* Also tells of a failure, now that no lock is held. `writer` may be NULL. */
void gt_writer_leave(struct gt_tape_writer *writer, struct gt_caller_state caller);
/* Remembers this errno. A writer that is not live stops. */
void gt_writer_fail(struct gt_tape_writer *writer, int cause);
/* Counts records that the latest failure has cost. `is_hole`: a replay needs them. */
void gt_writer_drop(struct gt_tape_writer *writer, uint64_t records, bool is_hole);
/* Whether enough time has passed since the last failure. Only one caller is told so. */
bool gt_writer_retry_is_due(struct gt_tape_writer *writer);
/* Calls `run` where it may open files. */
void gt_writer_use_files(struct gt_tape_writer *writer, void (*run)(void *), void *argument);

/* Tries to create the files, unless they are there. Call it with no lock held. */
bool gt_writer_start(struct gt_tape_writer *writer);
void gt_writer_move_early_counts(struct gt_tape_writer *writer);
void gt_writer_destroy(struct gt_tape_writer *writer);

/* These return false when the file cannot be written. */
bool gt_writer_store_chunk(struct gt_tape_writer *writer, const struct gt_chunk *chunk,
			   size_t used);
bool gt_writer_store_block(struct gt_tape_writer *writer, const struct gt_chunk *chunk,
			   struct gt_block *block);
bool gt_writer_flush_names(struct gt_tape_writer *writer);

/* A block for the caller to free, or NULL. */
struct gt_block *gt_writer_pack_chunk(struct gt_tape_writer *writer, const struct gt_chunk *chunk);

void gt_writer_start_names(struct gt_tape_writer *writer);
/* With their lock held: moves the pending entries into the chunk. False if some are left. */
bool gt_writer_commit_names(struct gt_tape_writer *writer);
void gt_writer_add_failure(struct gt_tape_writer *writer);
void gt_writer_free_names(struct gt_tape_writer *writer);
void gt_writer_add_entry(struct gt_tape_writer *writer, const struct gt_entry *entry);
void gt_writer_add_unfinished(struct gt_tape_writer *writer, const struct gt_chunk *chunk,
			      size_t used);

/* The caller of these holds the lock of the slots. */
/* Packs the oldest chunk of the queue, letting go of the lock meanwhile. False if it stays. */
bool gt_writer_pack_queued(struct gt_tape_writer *writer);
/* Has the queue packed in the background. False when no thread can be started. */
bool gt_writer_wake_thread(struct gt_tape_writer *writer);
/* After closing. A program's ThreadSanitizer fails it for a thread that ended and is not joined. */
void gt_writer_await_thread(struct gt_tape_writer *writer);

/* Packs every chunk that is in use. False when one cannot be stored, or another thread's packing
 * outlasts `deadline`. */
bool gt_writer_close_slots(struct gt_tape_writer *writer, const struct timespec *deadline);

#endif
