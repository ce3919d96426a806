/* A gap has two parts: before the next work was launched, and after. Only the thread that launched
 * it is looked at, since another thread's wait holds nothing up.
 *
 * A sync costs more than the time in its call. It lets the queue run dry, so the GPU also waits
 * while the host gets to its next launch. Without the sync the host would have got there earlier by
 * the time that it was blocked, so that is the most that the sync is charged for it. */
#include "analysis/sections/idle_causes.h"

/* Beyond this the host is not catching up, but doing work of its own, such as loading data. */
#define CATCH_UP_LIMIT_NS 500000

/* `age` 0 is the latest. NULL past those that ended at or after `since`. */
static inline const struct gt_work *recall(const struct gt_call_history *history, size_t age,
					   int64_t since)
{
	if (age >= GT_MIN(history->count, GT_REMEMBERED_CALLS))
		return NULL;
	const struct gt_work *call =
		&history->calls[(history->count - 1 - age) % GT_REMEMBERED_CALLS];

	return call->end >= since ? call : NULL;
}

static enum gt_idle_cause cause_of(const struct gt_work *call, const struct gt_last_work *last)
{
	if (call->host_call == GT_HOST_COMMUNICATES)
		return GT_IDLE_HOST;
	if (call->host_call == GT_HOST_WAITS || (last->reads_back && last->launch == call->start))
		return GT_IDLE_SYNC;
	return GT_IDLE_COPY;
}

static void explain_before_launch(const struct gt_idle_gap *gap, int64_t launch, uint32_t thread,
				  const struct gt_call_history *history,
				  int64_t causes[GT_IDLE_CAUSES])
{
	int64_t outside_calls = launch - gap->from, cursor = launch, blocked = 0;
	const struct gt_work *call;

	/* Backwards, so that a call hides those inside it. */
	for (size_t age = 0; (call = recall(history, age, gap->from)); age++) {
		if (call->thread != thread || call->start >= cursor)
			continue;
		int64_t start = GT_MAX(call->start, gap->from);
		int64_t inside = GT_MAX(GT_MIN(call->end, cursor) - start, 0);

		causes[cause_of(call, gap->last)] += inside;
		outside_calls -= inside;
		cursor = call->start;
		if (call->host_call != GT_HOST_COMMUNICATES)
			blocked = GT_MAX(blocked, start - call->start);
	}
	int64_t catching_up = GT_MIN(GT_MIN(blocked, CATCH_UP_LIMIT_NS), outside_calls);

	causes[GT_IDLE_SYNC] += catching_up;
	causes[GT_IDLE_HOST] += outside_calls - catching_up;
}

/* Once its call has returned, a copy is queued work like any other. */
static int64_t end_of_copy_call(const struct gt_idle_gap *gap,
				const struct gt_call_history *history)
{
	const struct gt_work *copy = gap->next, *call;
	size_t age = 0;

	for (; (call = recall(history, age, copy->launch)); age++)
		if (call->start == copy->launch && call->thread == copy->thread)
			return call->end;
	/* A call that later ones have pushed out of the history returned long ago. */
	return age == GT_REMEMBERED_CALLS ? gap->from : gap->to;
}

void gt_idle_gap_explain_calls(const struct gt_idle_gap *gap, const struct gt_call_history *history,
			       int64_t causes[GT_IDLE_CAUSES])
{
	const struct gt_work *next = gap->next;

	if (next && next->launch_state != GT_LAUNCH_KNOWN) {
		causes[GT_IDLE_UNKNOWN] += gap->to - gap->from;
		return;
	}
	int64_t at = next ? GT_MIN(GT_MAX(next->launch, gap->from), gap->to) : gap->to;

	if (at > gap->from)
		explain_before_launch(gap, at, next ? next->thread : gap->last->thread, history,
				      causes);
	if (next && next->kind == GT_EVENT_COPY) {
		int64_t returned = GT_MIN(GT_MAX(end_of_copy_call(gap, history), at), gap->to);

		causes[next->reads_back ? GT_IDLE_SYNC : GT_IDLE_COPY] += returned - at;
		at = returned;
	}
	causes[GT_IDLE_LAUNCH] += gap->to - at;
}
