/* Profile mode off the hot path: opens CPU counters, and writes call trees to the tape. It runs in
 * services, and writes a tree only under shadow_stack.c's lock. */
#include "base/clock.h"
#include "host/functions/shadow_stack.h"
#include "runtime/process.h"
#include "stream/event.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Above the descriptors that programs expect to get. */
#define LOWEST_COUNTER_FD 512

static const char *const measure_keys[GT_MEASURES] = {
#define GT_MEASURE(name, key, heading, type, source) #key,
#include "stream/measures.def"
#undef GT_MEASURE
};

#define FIELD(key) {#key, GT_ROLE_ARGUMENT, GT_FIELD_UINT, NULL},
#define COUNT(key) +1 /* NOLINT(bugprone-macro-parentheses) */
#define FIXED_FIELDS (2 GT_PROFILE_FIELDS(COUNT))

static struct gt_field fields[FIXED_FIELDS + GT_MEASURES] = {
	{"name", GT_ROLE_NAME, GT_FIELD_STRING, NULL},
	{"thread", GT_ROLE_THREAD, GT_FIELD_INT, NULL},
	GT_PROFILE_FIELDS(FIELD)};

static struct gt_lazy_layout node_layout = {.layout = {.name = GT_PROFILE_OTHER_PATHS,
						       .category = GT_PROFILE_CATEGORY,
						       .kind = GT_EVENT_OTHER,
						       .flags = GT_EVENT_INSTANT,
						       .field_count = FIXED_FIELDS,
						       .core_count = 2,
						       .fields = fields}};

static int open_counter(int index)
{
	static const uint64_t events[GT_COUNTERS] = {
		PERF_COUNT_HW_CPU_CYCLES, PERF_COUNT_HW_INSTRUCTIONS, PERF_COUNT_HW_CACHE_MISSES,
		PERF_COUNT_HW_BRANCH_MISSES};
	struct perf_event_attr event = {.type = PERF_TYPE_HARDWARE,
					.size = sizeof(event),
					.config = events[index],
					.exclude_kernel = true,
					.exclude_hv = true};

	return (int)syscall(SYS_perf_event_open, &event, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

static bool is_given(enum gt_measure measure)
{
	int fd;

	if (measure >= GT_MEASURE_cycles)
		fd = open_counter((int)measure - GT_MEASURE_cycles);
	else if (measure == GT_MEASURE_read_bytes || measure == GT_MEASURE_written_bytes)
		fd = open("/proc/thread-self/io", O_RDONLY | O_CLOEXEC);
	else
		return true;
	return fd >= 0 && close(fd) == 0;
}

unsigned gt_profile_probe(unsigned wanted)
{
	for (int measure = 0; measure < GT_MEASURES; measure++) {
		if (!(wanted >> measure & 1))
			continue;
		if (is_given(measure)) {
			fields[node_layout.layout.field_count++] = (struct gt_field){
				measure_keys[measure], GT_ROLE_ARGUMENT, GT_FIELD_UINT, NULL};
			continue;
		}
		gt_process_note(GT_NOTE_WARNING, "the profile lacks %s: %s", measure_keys[measure],
				errno == EACCES || errno == EPERM
					? "the kernel refuses it; see kernel.perf_event_paranoid"
					: "this machine does not count it");
		wanted &= ~(1u << measure);
	}
	return wanted;
}

void gt_profile_open_counters(struct gt_shadow_stack *shadow)
{
	for (int i = 0; i < GT_COUNTERS; i++) {
		struct gt_counter *counter = &shadow->counters[i];

		if (!(gt_function_mode.measures >> (GT_MEASURE_cycles + i) & 1))
			continue;
		int fd = open_counter(i);

		counter->fd = fcntl(fd, F_DUPFD_CLOEXEC, LOWEST_COUNTER_FD);
		if (counter->fd < 0 || ioctl(counter->fd, PERF_EVENT_IOC_ID, &counter->id) < 0)
			gt_process_note(
				GT_NOTE_WARNING,
				"some threads have no CPU counters; raise the limit on open files");
		if (fd >= 0)
			syscall(SYS_close, fd); /* close() is a cancellation point. */
	}
}

void gt_profile_close_counters(struct gt_shadow_stack *shadow)
{
	for (struct gt_counter *counter = shadow->counters;
	     counter < shadow->counters + GT_COUNTERS; counter++) {
		uint64_t id;

		if (counter->id && ioctl(counter->fd, PERF_EVENT_IOC_ID, &id) == 0 &&
		    id == counter->id)
			syscall(SYS_close, counter->fd);
		counter->id = 0;
	}
}

static void write_node(struct gt_shadow_stack *shadow, struct gt_channel *channel, uint32_t index,
		       int64_t now)
{
	struct gt_tree_node *node = &shadow->nodes[index];
	uint64_t tree = (uint64_t)shadow->number << 24;
	uint64_t values[GT_COUNT_OF(fields)] = {node->name,
						(uint64_t)shadow->thread,
						tree + index,
						node->parent ? tree + node->parent : 0,
						node->calls,
						node->total_ns,
						node->min_ns,
						node->max_ns,
						(uint64_t)node->squares,
						(uint64_t)(node->squares >> 64)};
	size_t count = FIXED_FIELDS;

	for (int measure = 0; measure < GT_MEASURES; measure++)
		if (gt_function_mode.measures >> measure & 1)
			values[count++] = shadow->sums[index].values[measure];
	gt_channel_write(channel, gt_head_of(&node_layout), now, now, values, NULL, 0);
	node->calls = node->total_ns = node->min_ns = node->max_ns = node->squares = 0;
	if (shadow->sums)
		shadow->sums[index] = (struct gt_readings){0};
}

void gt_profile_write(struct gt_shadow_stack *shadow, struct gt_channel *channel)
{
	int64_t now = gt_clock_monotonic();

	if (shadow->node_count > GT_TREE_NODE_LIMIT)
		gt_process_note(
			GT_NOTE_WARNING,
			"a call tree reached its limit of %u paths; calls on further paths are "
			"under '" GT_PROFILE_OTHER_PATHS "', and in their callers' self time too",
			GT_TREE_NODE_LIMIT);
	/* Children come after their parents. One that is written has its parent written too, so
	 * that each batch is a whole tree. For a parent without calls, min_ns is the mark. */
	for (uint32_t index = shadow->node_count; index-- > 1;) {
		struct gt_tree_node *node = &shadow->nodes[index],
				    *parent = &shadow->nodes[node->parent];

		if (!node->calls && !node->min_ns)
			continue;
		if (!parent->calls)
			parent->min_ns = 1;
		write_node(shadow, channel, index, now);
		/* Once more, empty, so that the tape spans the time that was profiled. */
		if (!node->parent)
			write_node(shadow, channel, index, shadow->opened_at);
	}
	/* A crash costs at most an eighth of the run, and a long run is written few times. */
	shadow->write_tree_at = now + GT_MAX(GT_NS_PER_S, (now - shadow->opened_at) / 8);
}
