#ifndef GT_BASE_CLOCK_H
#define GT_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define GT_NS_PER_MS INT64_C(1000000)
#define GT_NS_PER_S INT64_C(1000000000)

static inline int64_t gt_clock_read(clockid_t clock)
{
	struct timespec now = {0};

	clock_gettime(clock, &now);
	return now.tv_sec * GT_NS_PER_S + now.tv_nsec;
}

static inline int64_t gt_clock_monotonic(void)
{
	return gt_clock_read(CLOCK_MONOTONIC);
}

static inline struct timespec gt_timespec(int64_t ns)
{
	return (struct timespec){ns / GT_NS_PER_S, ns % GT_NS_PER_S};
}

/* For the timed waits of POSIX, which go by the wall clock. */
static inline struct timespec gt_deadline_in(int64_t ns)
{
	return gt_timespec(gt_clock_read(CLOCK_REALTIME) + ns);
}

#endif
