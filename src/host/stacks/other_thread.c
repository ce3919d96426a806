#include "host/stacks/other_thread.h"

#include "base/clock.h"
#include "host/stacks/python_frames.h"
#include "host/stacks/stacks.h"
#include "host/stacks/thread_frames.h"
#include "runtime/symbols.h"
#include "stream/stack.h"

#define ATTEMPTS 3
#define THREAD_LIMIT 4096
/* A thread that polls is caught neither asleep nor running at every try. */
#define TRIES_LIMIT_NS (2 * GT_NS_PER_S)
#define SLEEPER_TRIES 8

/* Held while the loader's list is walked or a signal is borrowed, which a child must not inherit.
 */
static pthread_mutex_t fork_lock = PTHREAD_MUTEX_INITIALIZER;

static uintptr_t python_state_of(struct gt_peek *peek, pthread_t thread)
{
	void *(*main_interpreter)(void) = gt_dlsym_real(gt_python.scope, "PyInterpreterState_Main");
	void *(*newest_state)(void *) =
		gt_dlsym_real(gt_python.scope, "PyInterpreterState_ThreadHead");
	void *interpreter = main_interpreter && newest_state ? main_interpreter() : NULL;
	uintptr_t state = interpreter ? (uintptr_t)newest_state(interpreter) : 0;

	for (size_t i = 0; state && i < THREAD_LIMIT; i++) {
		for (size_t offset = 0; offset < GT_PY_STATE_SIZE; offset += sizeof(uintptr_t))
			if (gt_peek_word(peek, state + offset) == thread)
				return state;
		state = gt_peek_word(peek, state + GT_PY_STATE_NEXT);
	}
	return 0;
}

void gt_other_python_stack(struct gt_buffer *out, struct gt_peek *peek, pthread_t thread)
{
	size_t begin = out->size;

	for (int attempt = 0; attempt < ATTEMPTS && gt_python_find() && gt_python.is_initialised();
	     attempt++) {
		gt_peek_reset(peek);
		struct gt_python_frame frame =
			gt_python_frames(peek, python_state_of(peek, thread));

		for (size_t i = 0; i < GT_STACK_FRAME_LIMIT && gt_python_frame_next(peek, &frame);
		     i++)
			gt_python_frame_describe(out, peek, &frame);
		if (!peek->failed)
			return;
		out->size = begin;
	}
}

static void lock_forks(void)
{
	pthread_mutex_lock(&fork_lock);
}

static void unlock_forks(void)
{
	pthread_mutex_unlock(&fork_lock);
}

void gt_other_native_stack(struct gt_buffer *out, struct gt_peek *peek, int32_t thread,
			   bool interrupts, bool (*renew)(void))
{
	static bool guards_forks;
	uintptr_t frames[GT_STACK_FRAME_LIMIT];
	size_t count = 0;

	if (!guards_forks)
		guards_forks = pthread_atfork(lock_forks, unlock_forks, unlock_forks) == 0;
	int64_t deadline = gt_clock_monotonic() + (interrupts ? TRIES_LIMIT_NS : 0);

	do {
		lock_forks();
		for (int tried = 0; !count && tried < SLEEPER_TRIES; tried++)
			count = gt_sleeper_frames(peek, thread, frames);
		if (!count && interrupts)
			count = gt_runner_frames(peek, thread, frames);
		unlock_forks();
	} while (!count && gt_clock_monotonic() < deadline && renew());
	lock_forks();
	gt_native_frames_describe(out, frames, count);
	unlock_forks();
}
