/* Track events: slices, instants and counters, in today's form and in Chrome's legacy one. */
#include "base/hash.h"
#include "import/perfetto/perfetto.h"

#include <math.h>

/* clang-format off */
enum { EVENT_DELTA_US = 1, EVENT_CATEGORY_ID = 3, EVENT_ANNOTATION = 4, EVENT_LEGACY = 6,
       EVENT_TYPE = 9, EVENT_NAME_ID = 10, EVENT_TRACK = 11, EVENT_EXTRA_VALUE = 12,
       EVENT_ABSOLUTE_US = 16, EVENT_CATEGORY = 22, EVENT_NAME = 23, EVENT_VALUE = 30,
       EVENT_EXTRA_TRACK = 31, EVENT_OLD_FLOW = 36, EVENT_OLD_FLOW_END = 42, EVENT_DOUBLE = 44,
       EVENT_EXTRA_DOUBLE_TRACK = 45, EVENT_EXTRA_DOUBLE = 46, EVENT_FLOW = 47,
       EVENT_FLOW_END = 48 };
enum { LEGACY_NAME_ID = 1, LEGACY_PHASE = 2, LEGACY_DURATION_US = 3, LEGACY_ID = 6,
       LEGACY_ID_SCOPE = 7, LEGACY_BIND_ID = 8, LEGACY_LOCAL_ID = 10, LEGACY_GLOBAL_ID = 11,
       LEGACY_FLOW_DIRECTION = 13, LEGACY_PID = 18, LEGACY_TID = 19, LEGACY_FIELDS };
enum { FLOW_IN = 1 };
/* clang-format on */

#define NS_PER_US 1000

/* One track event, with what is known of it so far. */
struct track_event {
	struct gt_perfetto *perfetto;
	struct gt_sequence *sequence;
	struct gt_text message;
	uint64_t present; /* A bit for each field. */
	char phase;	  /* As in Chrome JSON. */
	uint64_t uuid;
	double value;
	struct gt_wire_field legacy[LEGACY_FIELDS]; /* If it is present. */
	struct gt_perfetto_track *track;	    /* NULL for the thread of an old sequence. */
	struct gt_event event;
};

static bool has(const struct track_event *reading, int field)
{
	return reading->present >> field & 1;
}

static uint64_t legacy_value(const struct track_event *reading, int field)
{
	return has(reading, EVENT_LEGACY) ? reading->legacy[field].value : 0;
}

static void scan(struct track_event *reading)
{
	static const char phases[] = {0, 'B', 'E', 'i', 'C'};
	struct gt_sequence *sequence = reading->sequence;
	struct gt_event *event = &reading->event;
	struct gt_text rest = reading->message;

	for (struct gt_wire_field field; gt_wire_field(&rest, &field);) {
		reading->present |= field.number < 64 ? UINT64_C(1) << field.number : 0;
		if (field.number == EVENT_TYPE && field.value < sizeof(phases))
			reading->phase = phases[field.value];
		else if (field.number == EVENT_TRACK)
			reading->uuid = field.value;
		else if (field.number == EVENT_NAME_ID)
			event->name =
				gt_perfetto_interned(sequence, GT_INTERNED_EVENT_NAME, field.value);
		else if (field.number == EVENT_NAME)
			event->name = gt_import_name(reading->perfetto->import, field.bytes);
		else if (field.number == EVENT_VALUE)
			reading->value = (double)(int64_t)field.value;
		else if (field.number == EVENT_DOUBLE)
			reading->value = gt_wire_double(field.value);
		else if (field.number == EVENT_DELTA_US)
			event->start = gt_perfetto_legacy_time(
				reading->perfetto, sequence->microseconds += field.value);
		else if (field.number == EVENT_ABSOLUTE_US && field.value)
			event->start = gt_perfetto_legacy_time(reading->perfetto, field.value);
		else if (field.number == EVENT_LEGACY)
			gt_wire_fields(field.bytes, reading->legacy, LEGACY_FIELDS);
	}
	if (!reading->phase)
		reading->phase = (char)legacy_value(reading, LEGACY_PHASE);
	if (!event->name && has(reading, EVENT_LEGACY))
		event->name = gt_perfetto_interned(sequence, GT_INTERNED_EVENT_NAME,
						   legacy_value(reading, LEGACY_NAME_ID));
}

static void add_category(struct gt_buffer *list, struct gt_text name)
{
	gt_buffer_append(list, ",", list->size > 0);
	gt_buffer_append(list, name.bytes, GT_MIN(name.size, list->size < 4096 ? 4096 : 0));
}

static struct gt_category category_of(struct track_event *reading)
{
	struct gt_perfetto *perfetto = reading->perfetto;
	struct gt_repeated ids =
		gt_wire_repeated(reading->message, EVENT_CATEGORY_ID, GT_WIRE_VARINT);
	struct gt_buffer *list = &perfetto->text;
	struct gt_text rest = reading->message;

	list->size = 0;
	for (uint64_t id; gt_wire_next(&ids, &id);)
		add_category(list, gt_catalog_text(perfetto->import->catalog,
						   gt_perfetto_interned(reading->sequence,
									GT_INTERNED_CATEGORY, id)));
	for (struct gt_wire_field field;
	     has(reading, EVENT_CATEGORY) && gt_wire_field(&rest, &field);)
		if (field.number == EVENT_CATEGORY)
			add_category(list, field.bytes);
	return gt_conventions_category(
		&perfetto->conventions,
		gt_import_name(perfetto->import, (struct gt_text){list->data, list->size}));
}

static void read_annotations(struct track_event *reading)
{
	struct gt_text rest = reading->message;
	int64_t thread = reading->event.thread;

	for (struct gt_wire_field field;
	     has(reading, EVENT_ANNOTATION) && gt_wire_field(&rest, &field);)
		if (field.number == EVENT_ANNOTATION)
			gt_perfetto_annotation(reading->perfetto, reading->sequence, field.bytes,
					       &reading->event, &thread);
	reading->event.thread = thread;
}

/* Sets the process and the thread. A named track that is on no thread stands for one. */
static int locate(struct track_event *reading)
{
	struct gt_perfetto *perfetto = reading->perfetto;
	struct gt_event *event = &reading->event;
	int64_t pid = (int32_t)legacy_value(reading, LEGACY_PID);
	int64_t tid = (int32_t)legacy_value(reading, LEGACY_TID);

	if (!reading->uuid && !(has(reading, EVENT_TRACK) && has(reading, EVENT_TYPE)) &&
	    reading->sequence->tid) {
		event->process = gt_import_process(perfetto->import, reading->sequence->pid);
		event->thread = reading->sequence->tid;
	} else {
		reading->track = gt_perfetto_track(perfetto, reading->uuid);
		if (!reading->track)
			return gt_fail_memory(perfetto->import->err);

		struct gt_perfetto_place place = gt_perfetto_place(perfetto, reading->track);

		event->process = place.process;
		event->thread = !place.thread && reading->track->name
					? GT_INVENTED_ID + (int64_t)place.number
					: place.thread;
	}
	if (pid)
		event->process = gt_import_process(perfetto->import, pid);
	if (tid)
		event->thread = tid;
	return 0;
}

static void name_track(struct track_event *reading)
{
	struct gt_import *import = reading->perfetto->import;
	struct gt_perfetto_track *track = reading->track;
	const struct gt_event *event = &reading->event;

	if (!track || track->named_in_catalog || track->is_thread)
		return;
	track->named_in_catalog = true;

	struct gt_track row = {GT_TRACK_STREAM, event->process, event->device, event->stream,
			       track->name};

	if (!(event->flags & GT_EVENT_ON_DEVICE) && event->thread >= GT_INVENTED_ID)
		gt_import_name_thread(import, event->process, event->thread, track->name);
	else if (event->flags & GT_EVENT_ON_DEVICE && !gt_catalog_track_name(import->catalog, row))
		gt_import_name_stream(import, event->process, event->device, event->stream,
				      track->name);
}

static void describe(struct track_event *reading)
{
	struct gt_event *event = &reading->event;
	struct gt_category category = category_of(reading);
	const struct gt_perfetto_track *track = reading->track;
	bool own_row = !track || track->is_thread || event->thread >= GT_INVENTED_ID;

	event->category = category.name;
	event->kind = category.kind;
	if (!(category.traits & GT_CATEGORY_KNOWN) && !own_row &&
	    !(event->flags & GT_EVENT_INSTANT))
		event->flags |= GT_EVENT_ASYNC;
	if (!(category.traits & GT_CATEGORY_KNOWN) &&
	    event->flags & (GT_EVENT_ASYNC | GT_EVENT_INSTANT))
		event->kind = GT_EVENT_MARKER;
	if (category.traits & GT_CATEGORY_ON_DEVICE) {
		event->flags |= GT_EVENT_ON_DEVICE;
		event->stream = track ? track - reading->perfetto->tracks.items : event->thread;
	}
	if (!event->name && track && !track->is_thread)
		event->name = track->name;
	read_annotations(reading);
	gt_conventions_apply_name(&reading->perfetto->conventions, event);
	name_track(reading);
	if (event->flags & GT_EVENT_ON_DEVICE) {
		event->thread = 0;
		if (track) {
			reading->track->on_device = true;
			reading->track->device = event->device;
			reading->track->stream = event->stream;
		}
	}
}

static int emit_counter(struct track_event *reading, uint64_t uuid, double value)
{
	struct gt_perfetto *perfetto = reading->perfetto;
	struct gt_perfetto_track *track = gt_perfetto_track(perfetto, uuid);

	if (!track)
		return gt_fail_memory(perfetto->import->err);
	if (track->is_thread_time)
		return 0;
	value *= track->unit ? track->unit : 1;
	if (track->incremental) {
		uint64_t *total = gt_map_put(&reading->sequence->counter_totals, uuid, 0);

		if (!total)
			return gt_fail_memory(perfetto->import->err);
		value += gt_wire_double(*total);
		memcpy(total, &value, sizeof(value));
	}

	struct gt_event event = {.start = reading->event.start,
				 .kind = GT_EVENT_COUNTER,
				 .process = gt_perfetto_place(perfetto, track).process,
				 .name = track->name,
				 .value = value};

	return isfinite(event.value) ? gt_import_emit(perfetto->import, &event) : 0;
}

/* Counters can come with any event; their tracks are named there, or in the sequence's defaults. */
static int emit_extra_counters(struct track_event *reading, int track_field, int value_field,
			       enum gt_wire_type type)
{
	const struct gt_buffer *defaults = &reading->sequence->event_defaults;
	struct gt_text names_tracks = has(reading, track_field)
					      ? reading->message
					      : (struct gt_text){defaults->data, defaults->size};
	struct gt_repeated tracks =
		gt_wire_repeated(names_tracks, (uint32_t)track_field, GT_WIRE_VARINT);
	struct gt_repeated values = gt_wire_repeated(reading->message, (uint32_t)value_field, type);
	uint64_t uuid;
	uint64_t value;

	while (has(reading, value_field) && gt_wire_next(&values, &value) &&
	       gt_wire_next(&tracks, &uuid))
		if (emit_counter(reading, uuid,
				 type == GT_WIRE_VARINT ? (double)(int64_t)value
							: gt_wire_double(value)) < 0)
			return -1;
	return 0;
}

static int add_flow_points(struct track_event *reading)
{
	static const struct {
		uint32_t field;
		enum gt_wire_type type;
		bool terminates;
	} lists[] = {{EVENT_FLOW, GT_WIRE_FIXED64, false},
		     {EVENT_OLD_FLOW, GT_WIRE_VARINT, false},
		     {EVENT_FLOW_END, GT_WIRE_FIXED64, true},
		     {EVENT_OLD_FLOW_END, GT_WIRE_VARINT, true}};
	uint64_t direction = legacy_value(reading, LEGACY_FLOW_DIRECTION);

	/* The arrow from a call to its GPU work is implied. */
	if (reading->event.correlation)
		return 0;
	for (size_t i = 0; i < GT_COUNT_OF(lists); i++) {
		struct gt_repeated ids =
			gt_wire_repeated(reading->message, lists[i].field, lists[i].type);

		for (uint64_t id; has(reading, (int)lists[i].field) && gt_wire_next(&ids, &id);)
			if (gt_perfetto_flow_point(reading->perfetto, reading->event, id,
						   lists[i].terminates) < 0)
				return -1;
	}
	if (!direction)
		return 0;
	return gt_perfetto_flow_point(reading->perfetto, reading->event,
				      legacy_value(reading, LEGACY_BIND_ID), direction == FLOW_IN);
}

/* A legacy arrow or asynchronous slice is known by its id, within its category and scope. */
static uint64_t legacy_key(struct track_event *reading)
{
	const struct gt_wire_field *local = &reading->legacy[LEGACY_LOCAL_ID];
	struct gt_text scope = reading->legacy[LEGACY_ID_SCOPE].bytes;
	bool by_name = reading->phase == 'S' || reading->phase == 'F';
	uint64_t key[] = {local->value | legacy_value(reading, LEGACY_ID) |
				  legacy_value(reading, LEGACY_GLOBAL_ID),
			  local->number ? reading->event.process + 1 : 0, category_of(reading).name,
			  by_name ? reading->event.name : 0,
			  scope.size ? gt_hash(scope.bytes, scope.size) : 0};

	return gt_hash(key, sizeof(key));
}

/* What a slice nests in. */
static uint64_t stack_of(struct track_event *reading)
{
	if (reading->phase != 'B' && reading->phase != 'E')
		return legacy_key(reading);
	if (reading->track && !legacy_value(reading, LEGACY_TID))
		return (uint64_t)(reading->track - reading->perfetto->tracks.items);

	uint64_t key[] = {reading->event.process, (uint64_t)reading->event.thread};

	return gt_hash(key, sizeof(key));
}

/* For what marks a slice without being one. */
static void follow_track(struct track_event *reading)
{
	if (!reading->track || !reading->track->on_device)
		return;
	reading->event.flags |= GT_EVENT_ON_DEVICE;
	reading->event.device = reading->track->device;
	reading->event.stream = reading->track->stream;
	reading->event.thread = 0;
}

static int emit_legacy_flow(struct track_event *reading)
{
	struct gt_event *event = &reading->event;

	event->kind = GT_EVENT_FLOW;
	event->flags = reading->phase == 's'   ? GT_EVENT_FLOW_BEGIN
		       : reading->phase == 'f' ? GT_EVENT_FLOW_END
					       : 0;
	event->correlation = legacy_key(reading) >> 1 | 1;

	struct gt_category category = category_of(reading);

	event->category = category.name;
	follow_track(reading);
	return category.traits & GT_CATEGORY_LAUNCH_ARROW
		       ? 0
		       : gt_import_emit(reading->perfetto->import, event);
}

static int emit_slice(struct track_event *reading)
{
	struct gt_perfetto *perfetto = reading->perfetto;
	struct gt_event *event = &reading->event;
	char phase = reading->phase;
	uint64_t stack = strchr("BbSEeF", phase) ? stack_of(reading) : 0;
	int status;

	if (strchr("EeF", phase)) {
		event->kind = GT_EVENT_OTHER;
		read_annotations(reading);
		follow_track(reading);
		status = gt_slices_end(&perfetto->slices, stack, event->start, 0);
	} else if (strchr("BbS", phase)) {
		event->flags = phase == 'B' ? 0 : GT_EVENT_ASYNC;
		describe(reading);
		status = gt_slices_begin(&perfetto->slices, stack, event);
	} else {
		event->flags = phase == 'X' ? 0 : GT_EVENT_INSTANT;
		if (__builtin_mul_overflow((int64_t)legacy_value(reading, LEGACY_DURATION_US),
					   NS_PER_US, &event->duration))
			event->duration = -1;
		describe(reading);
		status = gt_import_emit(perfetto->import, event);
	}
	return status < 0 ? -1 : add_flow_points(reading);
}

int gt_perfetto_track_event(struct gt_perfetto *perfetto, struct gt_sequence *sequence,
			    int64_t time, struct gt_text event)
{
	/* Left uninitialised: `legacy` is large, and read only if it is present. */
	struct track_event reading;

	reading.perfetto = perfetto;
	reading.sequence = sequence;
	reading.message = event;
	reading.present = 0;
	reading.phase = 0;
	reading.uuid = sequence->default_track;
	reading.value = 0;
	reading.track = NULL;
	reading.event = (struct gt_event){.start = time};
	scan(&reading);
	if (has(&reading, EVENT_DELTA_US) && !sequence->has_microseconds) {
		perfetto->without_state++;
		return 0;
	}
	if (emit_extra_counters(&reading, EVENT_EXTRA_TRACK, EVENT_EXTRA_VALUE, GT_WIRE_VARINT) <
		    0 ||
	    emit_extra_counters(&reading, EVENT_EXTRA_DOUBLE_TRACK, EVENT_EXTRA_DOUBLE,
				GT_WIRE_FIXED64) < 0)
		return -1;
	if (reading.phase == 'C' && has(&reading, EVENT_TYPE))
		return emit_counter(&reading, reading.uuid, reading.value);
	if (reading.phase == 'M')
		return 0;
	if (!reading.phase || !strchr("BbSEeFXiInRTpstf", reading.phase)) {
		perfetto->unread++;
		return 0;
	}
	if (locate(&reading) < 0)
		return -1;
	return strchr("stf", reading.phase) ? emit_legacy_flow(&reading) : emit_slice(&reading);
}
