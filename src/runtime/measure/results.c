#include "runtime/measure/results.h"

#include "base/clock.h"
#include "base/measurements.h"
#include "base/varint.h"
#include "runtime/process.h"
#include "runtime/tools/tools.h"
#include "stream/catalog.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Timelines show results on a track of their own, beside the device's streams. */
#define RESULTS_STREAM 999999
#define REASON_LIMIT 64

static const struct gt_field slice_fields[] = {
	{"name", GT_ROLE_NAME, GT_FIELD_STRING, NULL},
	{"device", GT_ROLE_DEVICE, GT_FIELD_INT, NULL},
	{"stream", GT_ROLE_STREAM, GT_FIELD_INT, NULL},
	{"correlation", GT_ROLE_CORRELATION, GT_FIELD_UINT, NULL},
};

static const struct gt_field point_fields[] = {
	{"name", GT_ROLE_NAME, GT_FIELD_STRING, NULL},
	{"device", GT_ROLE_DEVICE, GT_FIELD_INT, NULL},
	{"value", GT_ROLE_VALUE, GT_FIELD_DOUBLE, NULL},
	{"correlation", GT_ROLE_CORRELATION, GT_FIELD_UINT, NULL},
	{"kernel", GT_ROLE_ARGUMENT, GT_FIELD_STRING, NULL},
};

#define LAYOUT(text, event_kind, event_flags, table, tail)                                         \
	{                                                                                          \
		.layout = {                                                                        \
			.name = (text),                                                            \
			.category = (text),                                                        \
			.kind = (event_kind),                                                      \
			.flags = GT_EVENT_ON_DEVICE | (event_flags),                               \
			.field_count = GT_COUNT_OF(table),                                         \
			.core_count = 4,                                                           \
			.fields = (table),                                                         \
			.tail_role = (tail)                                                        \
		}                                                                                  \
	}

static struct gt_lazy_layout launch_layout =
	LAYOUT(GT_CATEGORY_COUNTERS, GT_EVENT_OTHER, 0, slice_fields, GT_TAIL_ARGUMENTS);
static struct gt_lazy_layout point_layout =
	LAYOUT(GT_CATEGORY_COUNTERS, GT_EVENT_COUNTER, 0, point_fields, GT_TAIL_OPAQUE);
static struct gt_lazy_layout samples_layout = LAYOUT(
	GT_CATEGORY_SAMPLES, GT_EVENT_OTHER, GT_EVENT_INSTANT, slice_fields, GT_TAIL_ARGUMENTS);

struct sampled {
	gt_name function, file;
	int32_t device;
	uint32_t line;
	uint64_t offset;
	bool is_wanted, has_new_samples;
};

static struct results {
	struct gt_channel channel;
	struct gt_map named_devices;
	struct gt_buffer tail;

	struct gt_names names;
	struct gt_map functions; /* A number, by code and by device and name. */
	struct gt_map places;	 /* One past the index, by that number and the offset. */
	GT_ARRAY(struct sampled) sampled;
	struct gt_map samples; /* Not yet written, by index and reason. */
	gt_name reasons[REASON_LIMIT];
} results;

static void reset_in_child(void)
{
	results = (struct results){0};
}

static void write_record(struct gt_lazy_layout *layout, int64_t start, int64_t end,
			 const uint64_t *fields)
{
	struct gt_tape_writer *tape = gt_process_tape();
	struct gt_record_head head = gt_head_of(layout);
	uint64_t device = fields[1];

	if (!results.channel.chunk) {
		gt_process_on_fork(reset_in_child);
		gt_channel_open(&results.channel, tape, GT_STREAM_EVENTS, 0);
	}
	if (!gt_map_find(&results.named_devices, device, 0)) {
		gt_map_put(&results.named_devices, device, 0);
		gt_tape_writer_track(tape, GT_TRACK_STREAM, (int32_t)device, RESULTS_STREAM,
				     gt_sampling_wanted() ? "PC samples" : "counters");
	}
	gt_channel_write(&results.channel, head, start, end, fields, results.tail.data,
			 results.tail.size);
	results.tail.size = 0;
}

static void add_argument(const char *key, enum gt_tail_argument type, uint64_t value)
{
	gt_buffer_varint(&results.tail, (uint64_t)gt_process_string(key) * 8 + type);
	gt_buffer_varint(&results.tail, value);
}

/* The program's locale decides what printf puts before a fraction. */
static void add_real(const char *key, double value)
{
	char text[48], *to = text;

	snprintf(text, sizeof(text), "%.15g", value);
	for (const char *from = text; *from; from++) {
		if (strchr("0123456789e+-", *from))
			*to++ = *from;
		else if (to > text && to[-1] != '.')
			*to++ = '.';
	}
	add_argument(key, GT_TAIL_INLINE_JSON, (uint64_t)(to - text));
	gt_buffer_append(&results.tail, text, (size_t)(to - text));
}

static const char *title_of(const struct gt_counter_value *counter, struct gt_buffer *title)
{
	title->size = 0;
	gt_buffer_printf(title, "%s (%s)", counter->name, counter->unit);
	return gt_buffer_string(title);
}

void gt_counters_write(const struct gt_launch_choice *choice, const struct gt_gpu_work *work,
		       const struct gt_counter_value *values, size_t count)
{
	uint64_t correlation = work->origin.correlation, device = (uint64_t)work->device;
	struct gt_buffer title = {0};

	add_argument("launch", GT_TAIL_UINT, choice->launch);
	if (choice->node >= 0)
		add_argument("node", GT_TAIL_INT, (uint64_t)choice->node);
	for (size_t i = 0; i < count; i++)
		if (isfinite(values[i].value))
			add_real(title_of(&values[i], &title), values[i].value);
	write_record(&launch_layout, work->start, work->end,
		     (uint64_t[]){work->name, device, RESULTS_STREAM, correlation});

	for (const struct gt_counter_value *counter = values; counter < values + count; counter++) {
		if (!isfinite(counter->value)) {
			gt_process_note(GT_NOTE_WARNING,
					"the counter %s has no value in some launches",
					counter->name);
			continue;
		}
		write_record(&point_layout, work->start, work->start,
			     (uint64_t[]){gt_process_string(title_of(counter, &title)), device,
					  gt_word_of(&counter->value, sizeof(double)), correlation,
					  work->name});
		if (gt_tools_want_measurements())
			gt_tools_measure(
				&(struct gputape_measurement){.kind = GPUTAPE_MEASURED_COUNTER,
							      .device = work->device,
							      .correlation = correlation,
							      .kernel = choice->kernel,
							      .name = counter->name,
							      .unit = counter->unit,
							      .value = counter->value});
	}
	gt_buffer_finish(&title);
}

static gt_name name_of(const char *text)
{
	return gt_names_add(&results.names, text, strlen(text));
}

/* NULL when out of memory. */
static struct sampled *find_sampled(const struct gt_instruction *instruction, gt_locate_fn *locate)
{
	gt_name name = name_of(instruction->function);
	uint64_t *function = gt_map_put(&results.functions, instruction->code,
					(uint64_t)instruction->device << 32 | name);

	if (function && !*function)
		*function = results.functions.count;
	uint64_t *place =
		function ? gt_map_put(&results.places, *function, instruction->offset) : NULL;

	if (!place || *place)
		return place ? &results.sampled.items[*place - 1] : NULL;
	struct sampled *sampled = gt_array_push(&results.sampled);
	struct gt_buffer file = {0};

	if (!sampled)
		return NULL;
	*place = results.sampled.count;
	*sampled = (struct sampled){.function = name,
				    .device = instruction->device,
				    .offset = instruction->offset,
				    .is_wanted = gt_measuring_wants_kernel(instruction->function)};
	if (sampled->is_wanted)
		locate(instruction, &file, &sampled->line);
	sampled->file = name_of(gt_buffer_string(&file));
	gt_buffer_finish(&file);
	return sampled;
}

/* REASON_LIMIT when there is no room. */
static size_t number_reason(const char *reason)
{
	gt_name name = name_of(reason);
	size_t number = 0;

	while (number < REASON_LIMIT && results.reasons[number] && results.reasons[number] != name)
		number++;
	if (number < REASON_LIMIT)
		results.reasons[number] = name;
	return number;
}

void gt_samples_add(const struct gt_instruction *instruction, const struct gt_stall *stalls,
		    size_t count, gt_locate_fn *locate)
{
	struct sampled *sampled = find_sampled(instruction, locate);

	for (size_t i = 0; (!sampled || sampled->is_wanted) && i < count; i++) {
		size_t reason = number_reason(stalls[i].reason);
		uint64_t *sum =
			sampled && reason < REASON_LIMIT
				? gt_map_put(&results.samples,
					     (uint64_t)(sampled - results.sampled.items), reason)
				: NULL;

		if (!sum) {
			gt_tape_writer_lose(gt_process_tape(), 1);
			continue;
		}
		*sum += stalls[i].samples;
		sampled->has_new_samples = true;
	}
}

static void write_samples(size_t index, int64_t now)
{
	const struct sampled *sampled = &results.sampled.items[index];
	const char *function = gt_names_get(&results.names, sampled->function).bytes;
	const char *file = gt_names_get(&results.names, sampled->file).bytes;
	char key[GT_COUNTER_NAME_SIZE];

	add_argument("offset", GT_TAIL_UINT, sampled->offset);
	if (*file) {
		add_argument("file", GT_TAIL_STRING_TEXT, gt_process_string(file));
		add_argument("line", GT_TAIL_UINT, sampled->line);
	}
	for (size_t i = 0; i < REASON_LIMIT && results.reasons[i]; i++) {
		const char *reason = gt_names_get(&results.names, results.reasons[i]).bytes;
		uint64_t samples = gt_map_get(&results.samples, index, i);

		if (!samples)
			continue;
		snprintf(key, sizeof(key), GT_STALL_PREFIX "%s", reason);
		add_argument(key, GT_TAIL_UINT, samples);
		if (gt_tools_want_measurements())
			gt_tools_measure(
				&(struct gputape_measurement){.kind = GPUTAPE_MEASURED_SAMPLES,
							      .device = sampled->device,
							      .kernel = function,
							      .name = reason,
							      .unit = "samples",
							      .value = (double)samples,
							      .offset = sampled->offset,
							      .file = file,
							      .line = sampled->line});
	}
	write_record(&samples_layout, now, now,
		     (uint64_t[]){gt_process_string(function), (uint64_t)sampled->device,
				  RESULTS_STREAM, 0});
}

void gt_samples_write(void)
{
	int64_t now = gt_clock_monotonic();

	for (size_t i = 0; i < results.sampled.count; i++) {
		if (results.sampled.items[i].has_new_samples)
			write_samples(i, now);
		results.sampled.items[i].has_new_samples = false;
	}
	gt_map_finish(&results.samples);
	results.samples = (struct gt_map){0};
}
