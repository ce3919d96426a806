#include "runtime/control/points.h"

#include "runtime/control/switch.h"
#include "runtime/process.h"
#include "runtime/settings.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* The points of one thread. */
struct lane {
	uint64_t thread;
	const struct gt_call_point *_Atomic next, *end;
	struct gt_window_of_calls *window; /* Only with both a start and a stop. */
};

static gt_call_points points;
static GT_ARRAY(struct lane) lanes;
static _Atomic uint32_t threads_numbered;
static bool announced_on_stdout;

/* HIP's variables count only where the options are not given. */
static void load(const char *own, const char *variable, bool starts)
{
	const char *list = own ? own : getenv(variable);
	struct gt_error err;

	if (!list || !*list)
		return;
	if (gt_call_points_add(&points, list, starts, own ? 10 : 0, &err) < 0)
		gt_process_complain("%s%s is ignored: %.800s", own ? "GPUTAPE_" : "",
				    !own     ? variable
				    : starts ? "START_AT"
					     : "STOP_AT",
				    err.message);
	else
		announced_on_stdout |= !own;
}

static void add_lane(const struct gt_call_point *first, const struct gt_call_point *end)
{
	struct lane *lane = gt_array_push(&lanes);
	bool has_both = false;

	for (const struct gt_call_point *point = first; point < end; point++)
		has_both |= point->starts != first->starts;
	if (lane)
		*lane = (struct lane){first->thread, first, end,
				      has_both ? gt_switch_new_window(!first->starts) : NULL};
}

bool gt_points_start(bool *start_off)
{
	points.count = lanes.count = 0;
	threads_numbered = 0;
	load(gt_settings()->start_at, "HIP_DB_START_API", true);
	load(gt_settings()->stop_at, "HIP_DB_STOP_API", false);
	for (size_t first = 0, end = 0; first < points.count; first = end) {
		while (end < points.count && points.items[end].thread == points.items[first].thread)
			end++;
		add_lane(&points.items[first], &points.items[end]);
		*start_off |= points.items[first].starts;
	}
	return points.count;
}

static struct lane *lane_of(const struct gt_thread *thread)
{
	for (size_t i = 0; i < lanes.count; i++)
		if (lanes.items[i].thread == thread->number)
			return &lanes.items[i];
	return NULL;
}

void gt_points_join(struct gt_thread *thread)
{
	thread->number = ++threads_numbered;
	const struct lane *lane = lane_of(thread);

	if (lane) {
		thread->next_point = lane->next->sequence;
		thread->window = lane->window;
	}
}

void gt_points_pass(struct gt_thread *thread)
{
	struct lane *lane = lane_of(thread);

	for (; lane->next < lane->end && lane->next->sequence == thread->sequence; lane->next++) {
		if (announced_on_stdout)
			printf("info: %s profiling at %" PRIu64 "\n",
			       lane->next->starts ? "resume" : "stop", thread->sequence);
		gt_switch_window(lane->window, lane->next->starts);
	}
	thread->next_point = lane->next < lane->end ? lane->next->sequence : 0;
}

void gt_points_finish(void)
{
	for (size_t i = 0; i < lanes.count; i++) {
		const struct gt_call_point *point = lanes.items[i].next;

		if (point < lanes.items[i].end)
			gt_process_note(GT_NOTE_WARNING,
					"the %s point %" PRIu64 ".%" PRIu64
					" was never reached; --print shows the calls' numbers",
					point->starts ? "start" : "stop", point->thread,
					point->sequence);
	}
}
