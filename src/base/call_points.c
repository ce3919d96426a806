#include "base/call_points.h"

#include "base/order.h"

#include <errno.h>
#include <stdlib.h>

#define SEPARATORS ", \t\r\n"

static bool take_number(const char **at, int base, uint64_t *value)
{
	char *end;

	if (**at < '0' || **at > '9')
		return false;
	errno = 0;
	*value = strtoull(*at, &end, base);
	*at = end;
	return !errno && *value;
}

static bool parse_point(const char *at, const char *end, int base, struct gt_call_point *point)
{
	if (!take_number(&at, base, &point->sequence))
		return false;
	if (*at != '.')
		return at == end;
	point->thread = point->sequence;
	at++;
	return take_number(&at, base, &point->sequence) && at == end;
}

static int compare_points(const void *left, const void *right)
{
	const struct gt_call_point *a = left, *b = right;

	if (a->thread != b->thread)
		return gt_compare_unsigned(a->thread, b->thread);
	if (a->sequence != b->sequence)
		return gt_compare_unsigned(a->sequence, b->sequence);
	return b->starts - a->starts;
}

int gt_call_points_add(gt_call_points *points, const char *list, bool starts, int base,
		       struct gt_error *err)
{
	size_t before = points->count;

	while (*(list += strspn(list, SEPARATORS))) {
		size_t size = strcspn(list, SEPARATORS);
		struct gt_call_point point = {.thread = 1, .starts = starts}, *room;

		if (!parse_point(list, list + size, base, &point)) {
			points->count = before;
			return gt_fail(err,
				       "'%.*s' is not THREAD.CALL, such as 1.20; both count from 1",
				       (int)GT_MIN(size, 100), list);
		}
		if (!(room = gt_array_push(points))) {
			points->count = before;
			return gt_fail_memory(err);
		}
		*room = point;
		list += size;
	}
	if (points->count == before)
		return gt_fail(err, "the list is empty; name a call as THREAD.CALL, such as 1.20");
	gt_array_sort(points, compare_points);
	return 0;
}
