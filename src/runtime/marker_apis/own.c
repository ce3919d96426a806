/* What gputape/markers.h looks up. */
#include "gputape/markers.h"
#include "runtime/api.h"
#include "runtime/markers.h"

static void push(const char *name)
{
	gt_marker_push(0, name);
}

static void pop(void)
{
	gt_marker_pop(0);
}

static void mark(const char *name)
{
	gt_marker_instant(0, name);
}

static uint64_t start(const char *name)
{
	return gt_marker_start(0, name);
}

static void name_thread(const char *name)
{
	gt_marker_name_thread(0, name);
}

GT_EXPORT const struct gputape_marker_table gputape_marker_table = {
	sizeof(gputape_marker_table), push, pop, mark, start, gt_marker_end, name_thread,
};
