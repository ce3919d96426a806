/* Writes or reads a large tape, and prints "EVENTS CPU_NS".
 *
 *   tape_load calls|launches|functions FILE EVENTS [THREADS]
 *   tape_load blobs FILE COUNT
 *   tape_load read|details FILE
 *   tape_load clock - COUNT
 *
 * The times are made up, so what it costs is the tape's alone. They have the noise of real ones. */
#include "base/clock.h"
#include "import/tape.h"
#include "tape/writer.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define LAUNCHES_IN_STEP 500
#define NAMES 64

static struct gt_tape_writer *writer;
static uint64_t events_in_thread;
static uint64_t names[NAMES];

static inline uint64_t noise(uint64_t *seed, unsigned bits)
{
	*seed = *seed * 6364136223846793005u + 1442695040888963407u;
	return *seed >> (64 - bits);
}

static struct gt_record_head add_layout(const char *name, uint8_t kind, uint16_t flags,
					const uint8_t *roles, uint8_t core_count, uint8_t count)
{
	struct gt_field fields[GT_RECORD_FIELD_LIMIT];
	struct gt_layout layout = {name, "load", kind, flags, count, core_count, fields, 0, NULL};

	for (uint8_t i = 0; i < count; i++)
		fields[i] = (struct gt_field){"argument", .role = i < core_count ? roles[i] : 0};
	return gt_tape_writer_layout(writer, &layout);
}

#define APPEND(channel, record_head, from, to, ...)                                                \
	do {                                                                                       \
		const uint64_t values[] = {__VA_ARGS__};                                           \
		size_t size = gt_record_size(GT_COUNT_OF(values), 0);                              \
		struct gt_record *record = gt_channel_reserve(channel, size);                      \
                                                                                                   \
		record->head = record_head;                                                        \
		record->start = (int64_t)(from);                                                   \
		record->end = (int64_t)(to);                                                       \
		_Pragma("GCC unroll 16") for (size_t k = 0; k < GT_COUNT_OF(values); k++)          \
			record->fields[k] = values[k];                                             \
		gt_channel_commit(channel, size);                                                  \
	} while (0)

static const uint8_t call_roles[] = {GT_ROLE_STATUS, GT_ROLE_CORRELATION};

/* A short call in a loop. */
static void write_calls(struct gt_channel *channel, uint64_t seed)
{
	struct gt_record_head head = add_layout("set_argument", GT_EVENT_CALL, 0, call_roles, 2, 6);

	for (uint64_t i = 0, time = 1000; i < events_in_thread; i++) {
		uint64_t start = time + 15 + noise(&seed, 3);

		time = start + 20 + noise(&seed, 3);
		APPEND(channel, head, start, time, 0, i + 1, 0x55aa00001000, i % 4, 8, 0x7ffc0000);
	}
}

/* Steps of a training loop: launches, their kernels and a marker for each step. */
static void write_launches(struct gt_channel *calls, uint64_t seed)
{
	static const uint8_t kernel_roles[] = {GT_ROLE_NAME,	     GT_ROLE_CORRELATION,
					       GT_ROLE_LAUNCH_START, GT_ROLE_THREAD,
					       GT_ROLE_DEVICE,	     GT_ROLE_STREAM};
	struct gt_record_head call =
		add_layout("launch", GT_EVENT_CALL, GT_EVENT_LAUNCHES, call_roles, 2, 13);
	struct gt_record_head kernel =
		add_layout("", GT_EVENT_KERNEL, GT_EVENT_ON_DEVICE, kernel_roles, 6, 12);
	struct gt_record_head step = add_layout("step", GT_EVENT_MARKER, 0, call_roles, 0, 1);
	struct gt_channel gpu, markers;

	gt_channel_open(&gpu, writer, GT_STREAM_EVENTS, 0);
	gt_channel_open(&markers, writer, GT_STREAM_EVENTS, 1);
	for (uint64_t i = 0, time = 1000, gpu_time = 0, step_start = time; i < events_in_thread / 2;
	     i++) {
		uint64_t place = i % LAUNCHES_IN_STEP, which = place * place % 61 % NAMES;
		uint64_t start = time + 4000 + 100 * which + noise(&seed, 11),
			 grid = 8 + 24 * which;

		time = start + 3000 + noise(&seed, 10);
		APPEND(calls, call, start, time, 0, i + 1, 0x55aa00001000 + 4096 * which, grid, 1,
		       1, 128 << which % 3, 1, 1, which % 5 * 1024, 0, 0x7ffc0000 + 16 * which, 0);
		uint64_t began = GT_MAX(gpu_time, time) + 1000 + noise(&seed, 10);

		gpu_time = began + 1500 + 150 * which + 32 * noise(&seed, 4);
		APPEND(&gpu, kernel, began, gpu_time, names[which], i + 1, start, 1, 0, 7, grid, 1,
		       1, 128 << which % 3, 1, 1);
		if (place == LAUNCHES_IN_STEP - 1) {
			APPEND(&markers, step, step_start, time, i / LAUNCHES_IN_STEP);
			step_start = time;
		}
	}
	gt_channel_close(&gpu);
	gt_channel_close(&markers);
}

/* A random walk over a call tree. A record is appended when its function returns. */
static void write_functions(struct gt_channel *channel, uint64_t seed)
{
	struct gt_record_head head =
		add_layout("", GT_EVENT_FUNCTION, 0, (uint8_t[]){GT_ROLE_NAME}, 1, 1);
	uint64_t starts[16], time = 1000;

	for (uint64_t i = 0, depth = 0; i < events_in_thread;) {
		time += 20 + noise(&seed, 7);
		if (!depth || (depth < GT_COUNT_OF(starts) && noise(&seed, 1))) {
			starts[depth++] = time;
		} else {
			depth--;
			APPEND(channel, head, starts[depth], time,
			       names[depth * 4 + noise(&seed, 2)]);
			i++;
		}
	}
}

/* Half of them are like weights, which hardly compress, and half are sparse. */
static void write_blobs(struct gt_channel *channel, uint64_t seed)
{
	static float values[GT_BLOB_LIMIT / sizeof(float)];

	(void)channel;
	for (uint64_t i = 0; i < events_in_thread; i++) {
		for (size_t k = 0; k < GT_COUNT_OF(values); k++)
			values[k] = i % 2 && k % 64 ? 0 : (float)noise(&seed, 24) / 1e7f;
		gt_tape_writer_blob(writer, values, sizeof(values));
	}
}

static void (*write_records)(struct gt_channel *channel, uint64_t seed);

static void *run_thread(void *number)
{
	struct gt_channel channel;

	gt_channel_open(&channel, writer, GT_STREAM_EVENTS, (intptr_t)number);
	write_records(&channel, (uintptr_t)number);
	gt_channel_close(&channel);
	return NULL;
}

static int write_tape(const char *path, uint64_t events, size_t threads, struct gt_error *err)
{
	pthread_t handles[256];

	if (!threads || threads > GT_COUNT_OF(handles))
		return gt_fail(err, "too many threads");
	if (!(writer = gt_tape_writer_create(path, &(struct gt_tape_writer_options){.live = true},
					     err)))
		return -1;
	for (size_t i = 0; i < NAMES; i++) {
		char name[32];

		names[i] = gt_tape_writer_string(writer, name,
						 (size_t)sprintf(name, "routine_%zu", i));
	}
	events_in_thread = events / threads;
	for (size_t i = 0; i < threads; i++)
		if (pthread_create(&handles[i], NULL, run_thread, (void *)(i + 1)) != 0)
			return gt_fail(err, "cannot start a thread");
	for (size_t i = 0; i < threads; i++)
		pthread_join(handles[i], NULL);
	return gt_tape_writer_close(writer, GT_ENDING_CLEAN, err);
}

static int count_event(void *count, const struct gt_event *event, struct gt_error *err)
{
	(void)event;
	(void)err;
	++*(uint64_t *)count;
	return 0;
}

static int read_tape(const char *path, bool details, uint64_t *events, struct gt_error *err)
{
	struct gt_catalog catalog = {0};
	struct gt_source *source = gt_tape_source_open(path, path, &catalog, 0, err);
	int status = source ? gt_source_read(source, &(struct gt_query){.details = details},
					     count_event, events, err)
			    : -1;

	gt_source_destroy(source);
	gt_catalog_finish(&catalog);
	return status;
}

int main(int argc, char **argv)
{
	const char *mode = argc >= 3 ? argv[1] : "";
	uint64_t events = argc >= 4 ? strtoull(argv[3], NULL, 10) : 0;
	int64_t began = gt_clock_read(CLOCK_PROCESS_CPUTIME_ID);
	struct gt_error err = {"usage: tape_load MODE FILE [EVENTS [THREADS]]"};
	int status = -1;

	write_records = !strcmp(mode, "calls")	     ? write_calls
			: !strcmp(mode, "launches")  ? write_launches
			: !strcmp(mode, "functions") ? write_functions
			: !strcmp(mode, "blobs")     ? write_blobs
						     : NULL;
	if (write_records)
		status = write_tape(argv[2], events, argc >= 5 ? strtoull(argv[4], NULL, 10) : 1,
				    &err);
	if (!strcmp(mode, "read") || !strcmp(mode, "details"))
		status = read_tape(argv[2], !strcmp(mode, "details"), &events, &err);
	if (!strcmp(mode, "clock"))
		for (uint64_t i = status = 0; i < events; i++)
			gt_clock_monotonic();
	if (status < 0)
		return fprintf(stderr, "%s\n", err.message), 1;
	printf("%" PRIu64 " %" PRId64 "\n", events,
	       gt_clock_read(CLOCK_PROCESS_CPUTIME_ID) - began);
	return 0;
}
