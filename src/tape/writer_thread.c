/* Packing in the background, unseen by the program.
 *
 * The packer has a descriptor table of its own, so the files that it opens never take a number that
 * the program expects. It stops when idle, or it would keep alive a program whose own threads have
 * all ended. The last thread to end runs the exit handlers, which need the program's descriptors;
 * so a second thread, which has them, waits for the packer and outlasts it. */
#include "base/clock.h"
#include "base/descriptors.h"
#include "tape/writer_state.h"

#include <signal.h>

#define IDLE_LIMIT_NS (250 * GT_NS_PER_MS)
#define JOIN_LIMIT_NS (500 * GT_NS_PER_MS)
/* A wake-up costs the program a system call, and chunks are safe while they wait. */
#define WAKE_AT_QUEUE_LENGTH 3

static void pack_until_idle(struct gt_tape_writer *writer)
{
	struct gt_writer_slots *slots = &writer->slots;
	bool waited = false;

	pthread_mutex_lock(&slots->lock);
	while (!slots->closing && !slots->is_stalled && (slots->queue || !waited)) {
		if (slots->queue) {
			gt_writer_pack_queued(writer);
			waited = false;
		} else {
			struct timespec deadline = gt_deadline_in(IDLE_LIMIT_NS);

			waited = pthread_cond_timedwait(&slots->queued, &slots->lock, &deadline) !=
				 0;
		}
	}
	slots->has_thread = false;
	pthread_mutex_unlock(&slots->lock);
}

static void *run_packer(void *writer)
{
	gt_writer_context.depth++;
	gt_descriptors_make_private();
	pack_until_idle(writer);
	return NULL;
}

static void *run_joiner(void *context)
{
	struct gt_tape_writer *writer = context;
	struct gt_caller_state caller = gt_writer_enter();
	pthread_t packer;

	pthread_setname_np(pthread_self(), "gputape-pack");
	if (pthread_create(&packer, NULL, run_packer, writer) == 0)
		pthread_join(packer, NULL);
	else
		pack_until_idle(writer);
	pthread_mutex_lock(&writer->slots.lock);
	writer->slots.unjoined--;
	pthread_cond_broadcast(&writer->slots.packed);
	pthread_mutex_unlock(&writer->slots.lock);
	gt_writer_leave(writer, caller);
	return NULL;
}

bool gt_writer_wake_thread(struct gt_tape_writer *writer)
{
	struct gt_writer_slots *slots = &writer->slots;
	sigset_t all, previous;
	pthread_t joiner;

	if (slots->has_thread) {
		if (slots->queue_length >= WAKE_AT_QUEUE_LENGTH)
			pthread_cond_signal(&slots->queued);
		return true;
	}
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	slots->has_thread = pthread_create(&joiner, NULL, run_joiner, writer) == 0;
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	if (slots->has_thread)
		pthread_detach(joiner);
	slots->unjoined += slots->has_thread;
	return slots->has_thread;
}

void gt_writer_await_thread(struct gt_tape_writer *writer)
{
	struct gt_writer_slots *slots = &writer->slots;
	struct timespec deadline = gt_deadline_in(JOIN_LIMIT_NS);

	if (pthread_mutex_timedlock(&slots->lock, &deadline) != 0)
		return;
	while (slots->unjoined &&
	       pthread_cond_timedwait(&slots->packed, &slots->lock, &deadline) == 0)
		continue;
	pthread_mutex_unlock(&slots->lock);
}
