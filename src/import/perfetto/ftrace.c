/* What a system trace holds: context switches, CPU frequencies, markers, and the tree that
 * says which process each thread is in. */
#include "import/io/decimal.h"
#include "import/perfetto/perfetto.h"

#include <stdlib.h>

/* clang-format off */
enum { BUNDLE_CPU = 1, BUNDLE_EVENT = 2, BUNDLE_LOST = 3, BUNDLE_COMPACT = 4, BUNDLE_CLOCK = 5,
       BUNDLE_CLOCK_READING = 6, BUNDLE_BOOT_READING = 7, BUNDLE_FIELDS };
enum { KERNEL_CLOCK_RAW = 4 };
enum { SYSTEM_UNAME = 1, SYSTEM_FIELDS };
enum { UNAME_RELEASE = 3, UNAME_FIELDS };
enum { EVENT_TIMESTAMP = 1, EVENT_TID = 2, EVENT_PRINT = 3, EVENT_SWITCH = 4,
       EVENT_FREQUENCY = 11, EVENT_FIELDS };
enum { SWITCH_STATE = 4, SWITCH_NEXT_NAME = 5, SWITCH_NEXT_TID = 6, SWITCH_FIELDS };
enum { COMPACT_TIMESTAMP = 1, COMPACT_STATE = 2, COMPACT_NEXT_TID = 3, COMPACT_NAMES = 5,
       COMPACT_NEXT_NAME = 6 };
enum { FREQUENCY_KHZ = 1, FREQUENCY_CPU = 2, FREQUENCY_FIELDS };
enum { PRINT_TEXT = 2, PRINT_FIELDS };
enum { TREE_PROCESS = 1, TREE_THREAD = 2 };
enum { PROCESS_PID = 1, PROCESS_COMMAND = 3 };
enum { THREAD_TID = 1, THREAD_PID = 3, THREAD_FIELDS };
/* clang-format on */

/* The events of one CPU, with their times on one clock. */
struct bundle {
	struct gt_perfetto *perfetto;
	struct gt_sequence *sequence;
	uint32_t clock;
	int32_t cpu;
};

static int64_t time_of(const struct bundle *bundle, uint64_t timestamp)
{
	return gt_perfetto_time(bundle->perfetto, bundle->sequence, bundle->clock, timestamp);
}

/* A bit for each reason to stop; none means that the thread could have gone on. */
static gt_name state_name(struct gt_perfetto *perfetto, uint64_t state)
{
	static const char letters[] = "SDTtXZxKWPN+";
	struct gt_import *import = perfetto->import;
	char name[sizeof(letters) + 1] = "R";
	size_t size = !(state & 0x7f);

	if (state == (perfetto->has_report_states ? 0x40 : 0x200))
		return gt_catalog_name(import->catalog, "P");
	/* The bit for "preempted" has moved with the kernel's version, always above the rest. */
	if (size && state)
		return gt_catalog_name(import->catalog, state == 0x80 ? "I" : "R+");
	for (size_t bit = 0; letters[bit]; bit++)
		if (state >> bit & 1)
			name[size++] = letters[bit];
	name[size] = '\0';
	return gt_catalog_name(import->catalog, strcmp(name, "DN") ? name : "I");
}

static int read_compact(const struct bundle *bundle, struct gt_text compact)
{
	struct gt_perfetto *perfetto = bundle->perfetto;
	struct gt_import *import = perfetto->import;
	struct gt_repeated times = gt_wire_repeated(compact, COMPACT_TIMESTAMP, GT_WIRE_VARINT);
	struct gt_repeated states = gt_wire_repeated(compact, COMPACT_STATE, GT_WIRE_VARINT);
	struct gt_repeated threads = gt_wire_repeated(compact, COMPACT_NEXT_TID, GT_WIRE_VARINT);
	struct gt_repeated indexes = gt_wire_repeated(compact, COMPACT_NEXT_NAME, GT_WIRE_VARINT);
	GT_ARRAY(gt_name) names = {0};
	uint64_t time = 0;
	int status = 0;

	for (struct gt_wire_field field; status == 0 && gt_wire_field(&compact, &field);) {
		gt_name *name = field.number == COMPACT_NAMES ? gt_array_push(&names) : NULL;

		if (name)
			*name = gt_import_name(import, field.bytes);
		else if (field.number == COMPACT_NAMES)
			status = gt_fail_memory(import->err);
	}
	for (uint64_t step, state, thread, index;
	     status == 0 && gt_wire_next(&times, &step) && gt_wire_next(&states, &state) &&
	     gt_wire_next(&threads, &thread) && gt_wire_next(&indexes, &index);) {
		time += step;
		status = gt_scheduler_switch(
			&perfetto->scheduler,
			(struct gt_switch){time_of(bundle, time), bundle->cpu, (int32_t)thread,
					   index < names.count ? names.items[index] : 0,
					   state_name(perfetto, state)});
	}
	free(names.items);
	return status;
}

static int read_frequency(struct gt_perfetto *perfetto, int64_t time, struct gt_text message)
{
	struct gt_import *import = perfetto->import;
	struct gt_wire_field fields[FREQUENCY_FIELDS];

	gt_wire_fields(message, fields, FREQUENCY_FIELDS);
	perfetto->text.size = 0;
	gt_buffer_printf(&perfetto->text, "CPU %u frequency (kHz)",
			 (unsigned)fields[FREQUENCY_CPU].value);

	struct gt_event event = {
		.start = time,
		.kind = GT_EVENT_COUNTER,
		.process = gt_import_process(import, 0),
		.name = gt_catalog_name(import->catalog, gt_buffer_string(&perfetto->text)),
		.value = (double)fields[FREQUENCY_KHZ].value};

	return gt_import_emit(import, &event);
}

static int read_event(const struct bundle *bundle, struct gt_text message)
{
	struct gt_perfetto *perfetto = bundle->perfetto;
	struct gt_import *import = perfetto->import;
	struct gt_wire_field event[EVENT_FIELDS];
	struct gt_wire_field inner[SWITCH_FIELDS];

	gt_wire_fields(message, event, EVENT_FIELDS);

	int64_t time = time_of(bundle, event[EVENT_TIMESTAMP].value);

	if (event[EVENT_SWITCH].number) {
		gt_wire_fields(event[EVENT_SWITCH].bytes, inner, SWITCH_FIELDS);
		return gt_scheduler_switch(
			&perfetto->scheduler,
			(struct gt_switch){time, bundle->cpu, (int32_t)inner[SWITCH_NEXT_TID].value,
					   gt_import_name(import, inner[SWITCH_NEXT_NAME].bytes),
					   state_name(perfetto, inner[SWITCH_STATE].value)});
	}
	if (event[EVENT_PRINT].number) {
		gt_wire_fields(event[EVENT_PRINT].bytes, inner, PRINT_FIELDS);
		return gt_perfetto_atrace(perfetto, time, (int32_t)event[EVENT_TID].value,
					  inner[PRINT_TEXT].bytes);
	}
	return event[EVENT_FREQUENCY].number
		       ? read_frequency(perfetto, time, event[EVENT_FREQUENCY].bytes)
		       : 0;
}

int gt_perfetto_ftrace(struct gt_perfetto *perfetto, struct gt_sequence *sequence,
		       struct gt_text message)
{
	struct gt_wire_field fields[BUNDLE_FIELDS];

	/* Its CPUs and threads have the same numbers as this machine's. */
	if (sequence->is_remote) {
		gt_import_damage(perfetto->import,
				 "the kernel's events of other machines were left out");
		return 0;
	}
	gt_wire_fields(message, fields, BUNDLE_FIELDS);

	uint64_t kernel_clock = fields[BUNDLE_CLOCK].value;
	struct bundle bundle = {perfetto, sequence,
				!kernel_clock ? GT_PERFETTO_BOOTTIME
				: kernel_clock == KERNEL_CLOCK_RAW
					? GT_PERFETTO_MONOTONIC_RAW
					: GT_PERFETTO_FIRST_SEQUENCE_CLOCK,
				(int32_t)(fields[BUNDLE_CPU].value & INT32_MAX)};

	if (kernel_clock && fields[BUNDLE_CLOCK_READING].number &&
	    fields[BUNDLE_BOOT_READING].number)
		gt_perfetto_tie_to_boot(perfetto, sequence, bundle.clock,
					fields[BUNDLE_CLOCK_READING].value,
					fields[BUNDLE_BOOT_READING].value);
	if (fields[BUNDLE_LOST].value)
		gt_import_damage(perfetto->import, "the kernel dropped events, so some threads "
						   "seem to run for longer than they did");
	for (struct gt_wire_field field; gt_wire_field(&message, &field);)
		if (field.number == BUNDLE_EVENT && read_event(&bundle, field.bytes) < 0)
			return -1;
	return read_compact(&bundle, fields[BUNDLE_COMPACT].bytes);
}

void gt_perfetto_system_info(struct gt_perfetto *perfetto, struct gt_text info)
{
	struct gt_wire_field system[SYSTEM_FIELDS], uname[UNAME_FIELDS];
	int64_t major, minor;

	gt_wire_fields(info, system, SYSTEM_FIELDS);
	gt_wire_fields(system[SYSTEM_UNAME].bytes, uname, UNAME_FIELDS);

	struct gt_text release = uname[UNAME_RELEASE].bytes;

	if (gt_decimal_integer(gt_span_split(&release, '.'), &major) &&
	    gt_decimal_integer(gt_span_split(&release, '.'), &minor))
		perfetto->has_report_states = major > 4 || (major == 4 && minor >= 14);
}

static void read_process(struct gt_perfetto *perfetto, struct gt_text process)
{
	int64_t pid = 0;
	gt_name name = 0;

	for (struct gt_wire_field field; gt_wire_field(&process, &field);) {
		if (field.number == PROCESS_PID)
			pid = (int32_t)field.value;
		else if (field.number == PROCESS_COMMAND && !name)
			name = gt_import_name(perfetto->import, field.bytes);
	}
	gt_scheduler_process(&perfetto->scheduler, pid, name);
}

void gt_perfetto_process_tree(struct gt_perfetto *perfetto, struct gt_text tree)
{
	struct gt_wire_field thread[THREAD_FIELDS];

	for (struct gt_wire_field field; gt_wire_field(&tree, &field);) {
		if (field.number == TREE_PROCESS)
			read_process(perfetto, field.bytes);
		if (field.number == TREE_THREAD &&
		    gt_wire_fields(field.bytes, thread, THREAD_FIELDS))
			gt_scheduler_thread(&perfetto->scheduler, (int32_t)thread[THREAD_TID].value,
					    (int32_t)thread[THREAD_PID].value);
	}
}
