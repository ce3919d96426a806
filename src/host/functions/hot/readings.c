/* The measures of a profile, each a cumulative count for the calling thread. */
#include "base/clock.h"
#include "base/system_call.h"
#include "host/functions/shadow_stack.h"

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

/* The file is opened each time, so that no descriptor is held. */
static void read_text(struct gt_shadow_stack *shadow, const char *path)
{
	long fd = gt_system_call(open, path, O_RDONLY | O_CLOEXEC, 0, 0);
	long size =
		fd < 0 ? 0 : gt_system_call(read, fd, shadow->text, sizeof(shadow->text) - 1, 0);

	if (fd >= 0)
		gt_system_call(close, fd, 0, 0, 0);
	shadow->text[GT_MAX(size, 0)] = '\0';
	shadow->own_bytes_read += (uint64_t)GT_MAX(size, 0);
}

static uint64_t number_after(const char *text, const char *key)
{
	uint64_t number = 0;
	size_t matched = 0;

	for (; *text && key[matched]; text++)
		matched = *text == key[matched] ? matched + 1 : *text == key[0];
	while (*text == ' ' || *text == '\t')
		text++;
	for (; *text >= '0' && *text <= '9'; text++)
		number = number * 10 + (uint64_t)(*text - '0');
	return number;
}

/* getrusage's peak begins at that of whatever started the program. The true one is slow to read,
 * but this thread cannot have raised it without a page fault. */
static uint64_t read_peak(struct gt_shadow_stack *shadow, uint64_t faults)
{
	if (gt_function_mode.measures & 1u << GT_MEASURE_peak_memory_bytes &&
	    (!shadow->peak || faults != shadow->faults_at_peak)) {
		read_text(shadow, "/proc/thread-self/status");
		shadow->peak = number_after(shadow->text, "\nVmHWM:") * 1024;
		shadow->faults_at_peak = faults;
	}
	return shadow->peak;
}

static void read_usage(struct gt_shadow_stack *shadow, uint64_t *values)
{
	struct rusage usage;

	gt_system_call(getrusage, RUSAGE_THREAD, &usage, 0, 0);
	values[GT_MEASURE_user_ns] = nanoseconds(usage.ru_utime);
	values[GT_MEASURE_system_ns] = nanoseconds(usage.ru_stime);
	values[GT_MEASURE_page_faults] = (uint64_t)(usage.ru_minflt + usage.ru_majflt);
	values[GT_MEASURE_context_switches] = (uint64_t)(usage.ru_nvcsw + usage.ru_nivcsw);
	values[GT_MEASURE_peak_memory_bytes] = read_peak(shadow, values[GT_MEASURE_page_faults]);
}

static void read_io(struct gt_shadow_stack *shadow, uint64_t *values)
{
	uint64_t own = shadow->own_bytes_read;

	read_text(shadow, "/proc/thread-self/io");
	uint64_t bytes = number_after(shadow->text, "rchar:");

	values[GT_MEASURE_read_bytes] = bytes > own ? bytes - own : 0;
	values[GT_MEASURE_written_bytes] = number_after(shadow->text, "\nwchar:");
}

static uint64_t read_counter(struct gt_shadow_stack *shadow, const struct gt_counter *counter)
{
	uint64_t id = 0, value = 0;

	/* The program may have closed the descriptor and used its number again. */
	if (counter->id && gt_system_call(ioctl, counter->fd, PERF_EVENT_IOC_ID, &id, 0) == 0 &&
	    id == counter->id && gt_system_call(read, counter->fd, &value, sizeof(value), 0) > 0)
		shadow->own_bytes_read += sizeof(value);
	return value;
}

void gt_readings_take(struct gt_shadow_stack *shadow, struct gt_readings *readings)
{
	struct timespec cpu;

	if (wants(USAGE))
		read_usage(shadow, readings->values);
	if (wants(IO))
		read_io(shadow, readings->values);
	for (int i = 0; wants(COUNTER) && i < GT_COUNTERS; i++)
		readings->values[GT_MEASURE_cycles + i] =
			read_counter(shadow, &shadow->counters[i]);
	if (wants(CLOCK)) {
		gt_system_call(clock_gettime, CLOCK_THREAD_CPUTIME_ID, &cpu, 0, 0);
		readings->values[GT_MEASURE_cpu_ns] =
			(uint64_t)(cpu.tv_sec * GT_NS_PER_S + cpu.tv_nsec);
	}
}
