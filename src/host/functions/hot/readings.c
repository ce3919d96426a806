/* The measures of a profile, each as a figure that only grows on its thread. */
#include "base/clock.h"
#include "host/functions/hot/system_call.h"
#include "host/functions/lane.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

enum source {
	CLOCK,
	USAGE,
	IO,
	COUNTER
};

static inline bool wants(enum source source)
{
	unsigned measures = 0;

#define GT_MEASURE(name, key, heading, type, from)                                                 \
	measures |= (source == (from)) << GT_MEASURE_##key;
#include "stream/measures.def"
#undef GT_MEASURE
	return gt_function_mode.measures & measures;
}

static uint64_t nanoseconds(struct timeval time)
{
	return (uint64_t)(time.tv_sec * GT_NS_PER_S + time.tv_usec * 1000);
}

static void read_usage(uint64_t *values)
{
	struct rusage usage;

	gt_system_call(getrusage, RUSAGE_THREAD, &usage, 0, 0);
	values[GT_MEASURE_user_ns] = nanoseconds(usage.ru_utime);
	values[GT_MEASURE_system_ns] = nanoseconds(usage.ru_stime);
	values[GT_MEASURE_peak_memory_bytes] = (uint64_t)usage.ru_maxrss * 1024;
	values[GT_MEASURE_page_faults] = (uint64_t)(usage.ru_minflt + usage.ru_majflt);
	values[GT_MEASURE_context_switches] = (uint64_t)(usage.ru_nvcsw + usage.ru_nivcsw);
}

/* The file begins "rchar: N\nwchar: N\n". It is opened each time, so that no descriptor is held. */
static void read_io(struct gt_lane *lane, uint64_t *values)
{
	long fd = gt_system_call(open, "/proc/thread-self/io", O_RDONLY | O_CLOEXEC, 0, 0);
	uint64_t figures[2] = {0};
	char text[64];
	long size = fd < 0 ? 0 : gt_system_call(read, fd, text, sizeof(text), 0);

	if (fd >= 0)
		gt_system_call(close, fd, 0, 0, 0);
	for (long at = 0, line = 0; at < size && line < 2; line += text[at++] == '\n')
		if (text[at] >= '0' && text[at] <= '9')
			figures[line] = figures[line] * 10 + (uint64_t)(text[at] - '0');
	values[GT_MEASURE_read_bytes] = size > 0 ? figures[0] - lane->own_bytes_read : 0;
	values[GT_MEASURE_written_bytes] = figures[1];
	lane->own_bytes_read += (uint64_t)GT_MAX(size, 0);
}

static uint64_t read_counter(struct gt_lane *lane, const struct gt_counter *counter)
{
	uint64_t id = 0, value = 0;

	/* The program may have closed the descriptor and used its number again. */
	if (counter->id && gt_system_call(ioctl, counter->fd, PERF_EVENT_IOC_ID, &id, 0) == 0 &&
	    id == counter->id && gt_system_call(read, counter->fd, &value, sizeof(value), 0) > 0)
		lane->own_bytes_read += sizeof(value);
	return value;
}

void gt_readings_take(struct gt_lane *lane, struct gt_readings *readings)
{
	struct timespec cpu;

	if (wants(USAGE))
		read_usage(readings->values);
	if (wants(IO))
		read_io(lane, readings->values);
	for (int i = 0; wants(COUNTER) && i < GT_COUNTERS; i++)
		readings->values[GT_MEASURE_cycles + i] = read_counter(lane, &lane->counters[i]);
	if (wants(CLOCK)) {
		gt_system_call(clock_gettime, CLOCK_THREAD_CPUTIME_ID, &cpu, 0, 0);
		readings->values[GT_MEASURE_cpu_ns] =
			(uint64_t)(cpu.tv_sec * GT_NS_PER_S + cpu.tv_nsec);
	}
}
