/* What the files of the writer share. A chunk goes from `free` to a channel, to `queue`, into the
 * file and back. Locks are taken in this order: names, a packer, output, slots. */
#ifndef GT_TAPE_WRITER_STATE_H
#define GT_TAPE_WRITER_STATE_H

#include "base/names.h"
#include "base/signals.h"
#include "tape/chunk.h"
#include "tape/output.h"
#include "tape/pack.h"
#include "tape/pool.h"
#include "tape/writer.h"

#include <errno.h>
#include <pthread.h>

/* How many threads can pack at once. */
#define GT_PACKERS 4

struct gt_slot {
	struct gt_chunk *chunk;
	bool discards;	 /* It is in no pool: what it is given is lost. */
	bool is_shelved; /* It is needed only while packing lags, and takes no memory otherwise. */
	struct gt_slot *next; /* In a free list or the queue. */
	struct gt_slot *older;
};

struct gt_writer_slots {
	pthread_mutex_t lock;
	pthread_cond_t queued;
	pthread_cond_t packed;
	struct gt_slot *newest;
	struct gt_slot *free; /* The one freed last comes first: its pages are still warm. */
	struct gt_slot *free_shelved;
	struct gt_slot *free_discarding;
	struct gt_slot *queue;
	struct gt_slot *queue_end;
	size_t queue_length;
	size_t being_packed;
	size_t own_packs_left;
	uint64_t serials[GT_STREAM_OPERATIONS + 1];
	bool has_thread;
	bool closing; /* From then on only gt_tape_writer_close touches the pool's chunks. */
	/* For when there is not even memory. Many channels may share it, so nothing reads it. */
	struct gt_slot last_resort;
};

struct gt_writer_names {
	pthread_mutex_t lock;
	struct gt_chunk *chunk;
	struct gt_buffer pending; /* Entries on their way into the chunk. */
	struct gt_names strings;
	size_t strings_stored;
	struct gt_map value_names;
	struct gt_map notes;
	uint32_t counted_types;
	uint32_t other_types;
};

struct gt_writer_packer {
	pthread_mutex_t lock;
	struct gt_packer *scratch;
};

struct gt_tape_writer {
	bool live;
	uint64_t ring_bytes;
	void (*on_failure)(const char *message);
	uint32_t process;
	struct gt_pool pool;
	struct gt_writer_slots slots;
	struct gt_writer_names names;
	struct gt_writer_packer packers[GT_PACKERS];
	atomic_uint packer_turn;

	pthread_mutex_t output_lock;
	struct gt_tape_output output;
	struct gt_map blobs;

	char *path; /* For messages. */
	atomic_bool failure_told;
	atomic_bool close_called;
	atomic_bool closed; /* The footer is written, or never will be. */
	uint8_t traits[GT_TYPES];
};

/* What a call into the writer must give back to the program as it was. */
struct gt_visit {
	int saved_errno;
	int cancel_state;
};

static inline struct gt_visit gt_writer_enter(void)
{
	struct gt_visit visit = {.saved_errno = errno};

	gt_signals_defer();
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &visit.cancel_state);
	gt_writer_guest.depth++;
	return visit;
}

/* Also tells of a failure, now that no lock is held. */
void gt_writer_leave(struct gt_tape_writer *writer, struct gt_visit visit);
/* Stops the recording because of this errno. */
void gt_writer_fail(struct gt_tape_writer *writer, int cause);

/* These return false when the recording has stopped. */
bool gt_writer_store_chunk(struct gt_tape_writer *writer, const struct gt_chunk *chunk,
			   size_t used);
bool gt_writer_flush_names(struct gt_tape_writer *writer);

void gt_writer_start_names(struct gt_tape_writer *writer);
void gt_writer_forget_names(struct gt_tape_writer *writer);
void gt_writer_add_entry(struct gt_tape_writer *writer, const struct gt_entry *entry);
void gt_writer_add_unfinished(struct gt_tape_writer *writer, const struct gt_chunk *chunk);

/* The caller of these holds the lock of the slots. */
bool gt_writer_add_free_slot(struct gt_tape_writer *writer);
/* Packs the oldest chunk of the queue, letting go of the lock meanwhile. */
void gt_writer_pack_queued(struct gt_tape_writer *writer);
/* Has the queue packed in the background. False when no thread can be started. */
bool gt_writer_wake_thread(struct gt_tape_writer *writer);

/* Packs every chunk that is in use. False when another thread's packing outlasts `deadline`. */
bool gt_writer_close_slots(struct gt_tape_writer *writer, const struct timespec *deadline);

#endif
