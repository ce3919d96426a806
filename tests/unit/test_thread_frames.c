/* The stack of a thread that never stands still is one that it really had. */
#include "host/stacks/stacks.h"
#include "host/stacks/thread_frames.h"
#include "runtime/symbols.h"
#include "unit.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* As in a user's program. */
#define OWN __attribute__((noinline, no_sanitize("address", "undefined")))
#define DEPTH 20

static struct gt_peek peek;
static uintptr_t frames[GT_STACK_FRAME_LIMIT];
static _Atomic int32_t thread;
static atomic_bool is_over;
/* Noted by the thread itself: the return addresses of its naps, and of its loop. */
static _Atomic uintptr_t nap_callers[DEPTH + 1], loop_caller;

void *gt_dlsym_real(void *handle, const char *name)
{
	return dlsym(handle, name);
}

OWN static long nap(int depth)
{
	static const struct timespec moment = {.tv_nsec = 100000};

	nap_callers[depth] = (uintptr_t)__builtin_return_address(0);
	volatile long result = depth ? nap(depth - 1) : syscall(SYS_nanosleep, &moment, NULL);

	return result;
}

OWN static long work(int depth)
{
	volatile long result = depth ? work(depth - 1) : 0;

	for (volatile int i = 0; i < 1000; i++)
		continue;
	return result;
}

/* Between two naps in one place, it overwrites their frames. */
OWN static void *poll_for_the_end(void *unused)
{
	for (; !is_over; thread = gettid()) {
		nap(DEPTH);
		work(DEPTH);
	}
	return unused;
}

/* Much of its time is in the linker's stub for that call. */
OWN static void *spin_to_the_end(void *unused)
{
	static char text[1];

	loop_caller = (uintptr_t)__builtin_return_address(0);
	for (thread = gettid(); !is_over;)
		swab(text, text + 1, 0);
	return unused;
}

static size_t count_wrong(void *(*run)(void *), __typeof__(&gt_sleeper_frames) take, size_t samples,
			  bool (*is_right)(size_t count))
{
	size_t wrong = 0;
	pthread_t handle;

	/* qemu's /proc describes qemu itself. */
	if (getenv("GPUTAPE_EMULATED"))
		skip();
	thread = 0;
	is_over = false;
	assert_int_equal(pthread_create(&handle, NULL, run, NULL), 0);
	while (!thread)
		usleep(100);
	for (size_t count; samples; samples -= count != 0) {
		count = take(&peek, thread, frames);
		wrong += count && !is_right(count);
	}
	is_over = true;
	pthread_join(handle, NULL);
	return wrong;
}

static bool is_napping(size_t count)
{
	for (size_t i = 0; i <= DEPTH; i++)
		if (i + 2 >= count || frames[i + 2] != nap_callers[i])
			return false;
	return true;
}

static bool reaches_the_loop(size_t count)
{
	return (count > 1 && frames[1] == loop_caller) || (count > 2 && frames[2] == loop_caller);
}

TEST(a_thread_that_wakes_during_the_walk_has_the_frames_of_its_sleep)
{
	assert_int_equal(count_wrong(poll_for_the_end, gt_sleeper_frames, 1000, is_napping), 0);
}

TEST(a_running_thread_has_its_callers_wherever_it_is_interrupted)
{
	assert_int_equal(count_wrong(spin_to_the_end, gt_runner_frames, 100, reaches_the_loop), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_thread_that_wakes_during_the_walk_has_the_frames_of_its_sleep),
		cmocka_unit_test(a_running_thread_has_its_callers_wherever_it_is_interrupted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
