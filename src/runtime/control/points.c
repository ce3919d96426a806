/* The lists are made once, before any call is traced. After that each thread advances only its
 * own, and the exiting thread reads them all. */
#include "runtime/control/points.h"

#include "runtime/control/switch.h"
#include "runtime/process.h"
#include "runtime/settings.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* The points of one thread. */
struct thread_points {
	uint64_t thread;
	const struct gt_call_point *_Atomic next, *end;
	struct gt_trace_window *window; /* Only with both a start and a stop. */
};

static gt_call_points points;
static GT_ARRAY(struct thread_points) by_thread;
static _Atomic uint32_t threads_numbered;
static bool prints_switches;

/* HIP's variables count only where the options are not given. */
static void load(const char *own, const char *variable, bool starts)
{
	const char *list = own ? own : getenv(variable);
	struct gt_error err;

	if (!list || !*list)
		return;
	if (gt_call_points_add(&points, list, starts, own ? 10 : 0, &err) < 0)
		gt_process_warn("%s%s is ignored: %.800s", own ? "GPUTAPE_" : "",
				!own	 ? variable
				: starts ? "START_AT"
					 : "STOP_AT",
				err.message);
	else
		prints_switches |= !own;
}

static void add_thread(const struct gt_call_point *first, const struct gt_call_point *end)
{
	struct thread_points *own = gt_array_push(&by_thread);
	bool has_both = false;

	for (const struct gt_call_point *point = first; point < end; point++)
		has_both |= point->starts != first->starts;
	if (own)
		*own = (struct thread_points){first->thread, first, end,
					      has_both ? gt_switch_new_window(!first->starts)
						       : NULL};
}

bool gt_points_start(bool *start_off)
{
	points.count = by_thread.count = 0;
	threads_numbered = 0;
	load(gt_settings()->start_at, "HIP_DB_START_API", true);
	load(gt_settings()->stop_at, "HIP_DB_STOP_API", false);
	for (size_t first = 0, end = 0; first < points.count; first = end) {
		while (end < points.count && points.items[end].thread == points.items[first].thread)
			end++;
		add_thread(&points.items[first], &points.items[end]);
		*start_off |= points.items[first].starts;
	}
	return points.count;
}

static struct thread_points *points_of(const struct gt_thread *thread)
{
	for (size_t i = 0; i < by_thread.count; i++)
		if (by_thread.items[i].thread == thread->number)
			return &by_thread.items[i];
	return NULL;
}

void gt_points_number_thread(struct gt_thread *thread)
{
	thread->number = ++threads_numbered;
	const struct thread_points *own = points_of(thread);

	if (own) {
		thread->next_point = own->next->sequence;
		thread->window = own->window;
	}
}

void gt_points_reached(struct gt_thread *thread)
{
	struct thread_points *own = points_of(thread);

	for (; own->next < own->end && own->next->sequence == thread->sequence; own->next++) {
		if (prints_switches)
			printf("info: %s profiling at %" PRIu64 "\n",
			       own->next->starts ? "resume" : "stop", thread->sequence);
		gt_switch_window(own->window, own->next->starts);
	}
	thread->next_point = own->next < own->end ? own->next->sequence : 0;
}

void gt_points_finish(void)
{
	for (size_t i = 0; i < by_thread.count; i++) {
		const struct gt_call_point *point = by_thread.items[i].next;

		if (point < by_thread.items[i].end)
			gt_process_note(GT_NOTE_WARNING,
					"the %s point %" PRIu64 ".%" PRIu64
					" was never reached; --print shows the calls' numbers",
					point->starts ? "start" : "stop", point->thread,
					point->sequence);
	}
}
