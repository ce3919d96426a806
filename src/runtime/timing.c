#include "runtime/timing.h"

#include "base/clock.h"
#include "runtime/process.h"
#include "runtime/service.h"
#include "runtime/settings.h"
#include "runtime/thread.h"

#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

#define TIMER_LIMIT 4
#define COLLECTION_PERIOD_NS (250 * GT_NS_PER_MS)
/* Long enough for a launch that began while tracing was on to reach the driver. */
#define HOLD_AFTER_NS (100 * GT_NS_PER_MS)
#define COLLECTION_LIMIT_MS 500
#define FINISH_LIMIT_MS 1500
/* Long enough that switching costs little, and no multiple of a round step time. */
#define DUTY_PERIOD_NS (997 * GT_NS_PER_MS)

atomic_bool gt_timing_paused;

static struct timing {
	pthread_mutex_t lock;
	const struct gt_timer *timers[TIMER_LIMIT];
	_Atomic size_t timer_count;
	sem_t requests;
	_Atomic unsigned rounds_begun, rounds_done;
	atomic_bool finish_wanted, finished;
	uint64_t duty_percent;
	int64_t window_start, timed_ns;
	_Atomic int64_t hold_wanted_at;
	atomic_bool held;
} timing = {.lock = PTHREAD_MUTEX_INITIALIZER};

bool gt_timing_wanted(void)
{
	return !gt_setting("CALLS_ONLY");
}

static void collect(enum gt_collection collection)
{
	for (size_t i = 0; i < timing.timer_count; i++)
		timing.timers[i]->collect(collection);
}

static void switch_timers(bool on)
{
	for (size_t i = 0; i < timing.timer_count; i++)
		if (timing.timers[i]->switch_to)
			timing.timers[i]->switch_to(on);
}

/* Without a timer to switch nothing is held, so a start never waits for a collection. */
static void follow_hold(int64_t now)
{
	int64_t wanted_at = timing.hold_wanted_at;
	bool switchable = false;

	for (size_t i = 0; i < timing.timer_count; i++)
		switchable |= timing.timers[i]->switch_to != NULL;
	if (!switchable || timing.held || !wanted_at || now - wanted_at < HOLD_AFTER_NS)
		return;
	/* Either a start that comes now sees `held`, or it is seen here. */
	timing.held = true;
	if (timing.hold_wanted_at == wanted_at)
		switch_timers(false);
	else
		timing.held = false;
}

static void account_window(int64_t now)
{
	timing.timed_ns += now - timing.window_start;
	gt_tape_writer_property(gt_process_tape(), "gpu_timed_ns", "%" PRId64, timing.timed_ns);
}

/* Opens or closes the window when that is due, and returns when it next is. */
static int64_t follow_duty(int64_t now)
{
	int64_t open_ns = DUTY_PERIOD_NS * (int64_t)timing.duty_percent / 100;
	bool on = gt_timing_on();

	if (!timing.duty_percent)
		return INT64_MAX;
	if (now >= timing.window_start + (on ? open_ns : DUTY_PERIOD_NS)) {
		if (on)
			account_window(now);
		else
			timing.window_start = now;
		on = !on;
		gt_timing_paused = !on;
		if (!timing.held)
			switch_timers(on);
	}
	return timing.window_start + (on ? open_ns : DUTY_PERIOD_NS);
}

static void round_of_collection(void)
{
	int64_t now = gt_clock_monotonic(), due = now + COLLECTION_PERIOD_NS;

	if (timing.finish_wanted)
		gt_timing_finish();
	pthread_mutex_lock(&timing.lock);
	if (!timing.finished) {
		int64_t switch_due = follow_duty(now);

		due = GT_MIN(due, switch_due);
		follow_hold(now);
		timing.rounds_begun++;
		collect(GT_COLLECT_ROUTINE);
		timing.rounds_done++;
	}
	pthread_mutex_unlock(&timing.lock);
	struct timespec until = gt_timespec(due);

	sem_clockwait(&timing.requests, CLOCK_MONOTONIC, &until);
}

static void keep_collecting(void);
static struct gt_service service = {.name = "gputape-timing", .run = keep_collecting};

static void keep_collecting(void)
{
	gt_service_repeat(&service, round_of_collection);
}

void gt_timing_keep(void)
{
	if (timing.timer_count && !gt_service_keep(&service))
		gt_process_note(
			GT_NOTE_WARNING,
			"no thread could be started, so GPU times are written only at exit");
}

static void forget(void)
{
	timing = (struct timing){.lock = PTHREAD_MUTEX_INITIALIZER};
	gt_timing_paused = false;
	service.running = false;
}

static void start(void)
{
	uint64_t percent = gt_setting_number("DUTY");

	gt_process_on_fork(forget);
	sem_init(&timing.requests, 0, 0);
	timing.window_start = gt_clock_monotonic();
	if (percent > 0 && percent < 100) {
		timing.duty_percent = percent;
		gt_tape_writer_property(gt_process_tape(), "duty_percent", "%" PRIu64, percent);
	}
}

void gt_timing_add(const struct gt_timer *timer)
{
	pthread_mutex_lock(&timing.lock);
	if (!timing.timer_count)
		start();
	if (timing.timer_count < TIMER_LIMIT) {
		timing.timers[timing.timer_count] = timer;
		timing.timer_count++;
	}
	pthread_mutex_unlock(&timing.lock);
	gt_timing_keep();
	atexit(gt_timing_finish);
}

void gt_timing_hold(bool hold)
{
	gt_process_on_fork(forget);
	timing.hold_wanted_at = hold ? gt_clock_monotonic() : 0;
	if (hold || !timing.held)
		return;
	pthread_mutex_lock(&timing.lock);
	if (atomic_exchange(&timing.held, false) && gt_timing_on())
		switch_timers(true);
	pthread_mutex_unlock(&timing.lock);
}

/* The driver may need a lock that the interrupted code holds, so another thread has to ask it. */
static void finish_from_handler(void)
{
	struct timespec pause = gt_timespec(GT_NS_PER_MS);

	if (atomic_exchange(&timing.finish_wanted, true))
		return;
	sem_post(&timing.requests);
	for (int waited = 0; waited < FINISH_LIMIT_MS && !timing.finished; waited++)
		nanosleep(&pause, NULL);
	if (!timing.finished && !gt_this_thread.faulted)
		gt_process_note(
			GT_NOTE_INCOMPLETE,
			"the last GPU times are missing: a signal handler ended the process, "
			"and the driver did not answer");
}

void gt_timing_finish(void)
{
	if (gt_in_signal_handler() && service.running) {
		finish_from_handler();
		return;
	}
	gt_unobserved_begin();
	pthread_mutex_lock(&timing.lock);
	if (timing.timer_count && !timing.finished) {
		if (timing.duty_percent && gt_timing_on())
			account_window(gt_clock_monotonic());
		collect(GT_COLLECT_FINAL);
		timing.finished = true;
		gt_timing_paused = true;
	}
	pthread_mutex_unlock(&timing.lock);
	gt_unobserved_end();
}

void gt_timing_collect_soon(void)
{
	if (timing.timer_count)
		sem_post(&timing.requests);
}

void gt_timing_collect_within_limit(void)
{
	struct timespec pause = gt_timespec(GT_NS_PER_MS);
	unsigned wanted = timing.rounds_begun + 1;

	if (!timing.timer_count || timing.finished)
		return;
	sem_post(&timing.requests);
	for (int waited = 0; waited < COLLECTION_LIMIT_MS && timing.rounds_done < wanted; waited++)
		nanosleep(&pause, NULL);
}
