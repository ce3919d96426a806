/* Turns one element of "traceEvents" into events. */
#include "base/hash.h"
#include "import/chrome/chrome.h"
#include "import/io/decimal.h"
#include "import/own_args.h"
#include "stream/group.h"
#include "stream/operator.h"
#include "stream/sorter.h"

#define FLOW_ID_BITS 48
#define SORTER_BUDGET (8 << 20)

static struct gt_json_value field(const struct gt_chrome_record *record, enum gt_chrome_field which)
{
	return gt_chrome_field(record, which);
}

static struct gt_category category_of(struct gt_chrome *chrome,
				      const struct gt_chrome_record *record)
{
	struct gt_json_value list = field(record, GT_CHROME_CATEGORY);
	struct gt_chrome_recent *recent = &(struct gt_chrome_recent){0};
	size_t half = GT_MIN(list.text.size, sizeof(uint64_t));
	struct gt_category category;

	if (list.text.size <= 2 * sizeof(uint64_t))
		recent = gt_chrome_recent(chrome->recent_categories,
					  (struct gt_text){list.text.bytes, half},
					  gt_span_after(list.text, half));
	if (GT_UNLIKELY(!recent->value)) {
		category =
			gt_conventions_category(&chrome->conventions, gt_chrome_name(chrome, list));
		memcpy(&recent->value, &category, sizeof(category));
	}
	memcpy(&category, &recent->value, sizeof(category));
	return category;
}

static const char *const group_keys[] = GT_GROUP_KEYS;

#define FIRST_GROUP_KEY 2

/* Whether a query without details needs an argument: 0, 1, or FIRST_GROUP_KEY plus its index. */
static uint32_t is_needed(struct gt_text key)
{
	for (uint32_t i = 0; i < GT_COUNT_OF(group_keys); i++)
		if (gt_span_is(key, group_keys[i]))
			return FIRST_GROUP_KEY + i;
	return gt_conventions_may_lift(key) || gt_span_starts(key, "gt_") ||
	       gt_span_is(key, GT_KERNEL_OPERATOR);
}

__attribute__((noinline)) static void keep_group_arg(struct gt_chrome *chrome, uint32_t index,
						     struct gt_json_value value)
{
	gt_name *key = &chrome->group_keys[index];

	if (GT_UNLIKELY(!*key))
		*key = gt_catalog_name(chrome->import->catalog, group_keys[index]);
	struct gt_arg arg = {*key, GT_ARG_TEXT, .text = value.text};

	if (value.type == GT_JSON_WORD)
		arg = (struct gt_arg){arg.key, GT_ARG_INT, .integer = gt_json_integer(value, 0)};
	chrome->import->facts.has_groups = true;
	chrome->last_with_group = chrome->events;
	if (!chrome->import->query->details)
		gt_import_keep_arg(chrome->import, arg);
}

/* `thread` is for gt_own_arg, and NULL unless gputape wrote the file. */
static void read_args(struct gt_chrome *chrome, const struct gt_chrome_record *record,
		      struct gt_event *event, int64_t *thread)
{
	bool details = chrome->import->query->details;
	bool on_device = event->flags & GT_EVENT_ON_DEVICE;

	if (!details && !on_device && event->kind != GT_EVENT_CALL && !thread)
		return;

	struct gt_json json = gt_json_inside(field(record, GT_CHROME_ARGS), GT_JSON_OBJECT);

	struct gt_key_cache *key_cache = chrome->arg_key_caches[on_device];
	struct gt_json_member arg;
	uint32_t needed;

	for (size_t i = 0;
	     gt_json_key_cached(&json, &key_cache[i % GT_COUNT_OF(chrome->arg_key_caches[0])],
				is_needed, &arg.key, &needed) &&
	     gt_json_value(&json, &arg.value);
	     i++) {
		if (!details && !needed)
			continue;
		if (GT_UNLIKELY(needed >= FIRST_GROUP_KEY)) {
			if (event->kind == GT_EVENT_KERNEL)
				keep_group_arg(chrome, needed - FIRST_GROUP_KEY, arg.value);
			if (!details)
				continue;
		}
		if (thread && gt_span_starts(arg.key.text, "gt_") &&
		    gt_own_arg(chrome->import, event, arg.key.text,
			       gt_json_text(arg.value, &chrome->text), thread))
			continue;
		if (thread && gt_event_is_gpu_work(event) &&
		    gt_span_is(arg.key.text, GT_KERNEL_OPERATOR))
			gt_conventions_keep_operator(&chrome->conventions,
						     gt_json_text(arg.value, &chrome->text));
		else if (!gt_conventions_lift(event, arg.key.text, arg.value) && details)
			gt_conventions_json_arg(&chrome->conventions,
						gt_chrome_name(chrome, arg.key), arg.value);
	}
}

/* Where PyTorch puts work whose arguments do not say: the pid, and a tid of 7 or "stream 7". */
static void assume_device(struct gt_chrome *chrome, const struct gt_chrome_row *row,
			  struct gt_event *event)
{
	const struct gt_chrome_row_group *group = &chrome->groups.items[row->group];

	event->flags |= GT_EVENT_ON_DEVICE;
	event->device = group->is_device || group->true_pid < 0 || group->true_pid > UINT8_MAX
				? group->device
				: (int32_t)group->true_pid;
	event->stream = row->tid;
	if (GT_UNLIKELY(row->tid >= GT_INVENTED_ID)) {
		struct gt_text name = gt_catalog_text(chrome->import->catalog, row->name);

		if (gt_span_starts(name, "stream "))
			event->stream = gt_decimal_leading(gt_span_past(name, " "));
	}
}

/* Fills all but the times. `guess` is the kind of an event whose category says nothing. */
static void describe(struct gt_chrome *chrome, const struct gt_chrome_record *record,
		     struct gt_chrome_row *row, enum gt_event_kind guess, struct gt_event *event)
{
	const struct gt_chrome_row_group *group = &chrome->groups.items[row->group];
	struct gt_json_value name = field(record, GT_CHROME_NAME);
	struct gt_category category = category_of(chrome, record);
	/* PyTorch gives pid 0 and tid 0 to Python threads that began before it did. */
	bool foreign_pid = category.traits & GT_CATEGORY_PROFILER ||
			   (!row->tid && !group->true_pid && !group->is_process &&
			    category.traits & GT_CATEGORY_KNOWN);

	event->name = gt_chrome_name(chrome, name);
	event->category = category.name;
	event->kind = category.traits & GT_CATEGORY_KNOWN ? category.kind : guess;
	if (category.traits & GT_CATEGORY_ON_DEVICE)
		assume_device(chrome, row, event);
	else if (group->role && !(category.traits & GT_CATEGORY_KNOWN))
		gt_chrome_apply_role(chrome, row, record, event);

	if (GT_UNLIKELY(chrome->writer | (category.traits & GT_CHROME_UNUSUAL_TRAITS)))
		gt_chrome_apply_writer(chrome, row, record, category.traits, event);
	/* Older releases of PyTorch record the step as an operator. */
	if (event->kind == GT_EVENT_FUNCTION && gt_span_starts(name.text, "ProfilerStep#"))
		event->kind = GT_EVENT_MARKER;
	if (GT_UNLIKELY(event->flags & GT_EVENT_INSTANT) && !category.name &&
	    (gt_span_starts(name.text, "Iteration Start: ") ||
	     gt_span_is(name.text, "Record Window End"))) {
		event->kind = GT_EVENT_OTHER;
		foreign_pid = true;
	}
	int64_t true_thread = 0;

	if (record->present >> GT_CHROME_OPERATOR_ARGS & GT_CHROME_OPERATOR_BITS)
		gt_chrome_keep_operator_args(chrome, record);
	read_args(chrome, record, event, group->has_owner ? &true_thread : NULL);
	gt_conventions_apply_name(&chrome->conventions, event);
	gt_chrome_place(chrome, row, foreign_pid, event);
	if (true_thread)
		event->thread = true_thread;
}

static uint64_t id_number(struct gt_json_value id)
{
	uint64_t number;

	return gt_decimal_unsigned(id.text, &number) ? number
						     : gt_hash(id.text.bytes, id.text.size);
}

/* The id of an arrow or an asynchronous slice. */
static uint64_t id_of(const struct gt_chrome_record *record, const struct gt_chrome_row *row)
{
	struct gt_json_value scoped = field(record, GT_CHROME_SCOPED_ID);

	if (!scoped.type)
		return id_number(field(record, GT_CHROME_ID));

	struct gt_json_value global = gt_json_get(scoped, "global");
	uint64_t local[] = {id_number(gt_json_get(scoped, "local")), row->group};

	return global.type ? id_number(global) : gt_hash(local, sizeof(local));
}

/* An id is unique only within its category and its rank's part of the file. The first such scope
 * keeps its ids. */
static uint64_t arrow_of(struct gt_chrome *chrome, const struct gt_chrome_row *row,
			 gt_name category, uint64_t id)
{
	uint64_t *scope =
		gt_map_put(&chrome->flow_scopes, category, chrome->groups.items[row->group].part);

	chrome->import->catalog->failed |= !scope;
	if (scope && !*scope)
		*scope = chrome->flow_scopes.count;
	id ^= (scope ? *scope - 1 : 0) << FLOW_ID_BITS;
	return id ? id : UINT64_C(1) << (FLOW_ID_BITS - 1);
}

static int emit_on_row(struct gt_chrome *chrome, struct gt_chrome_row *row, struct gt_event *point)
{
	if (row->drawn && row->track.kind == GT_TRACK_STREAM) {
		point->flags |= GT_EVENT_ON_DEVICE;
		point->process = row->track.process;
		point->device = row->track.device;
		point->stream = row->track.id;
	} else if (row->drawn) {
		point->process = row->track.process;
		point->thread = row->track.id;
	} else {
		gt_chrome_place(chrome, row, false, point);
	}
	return gt_import_emit(chrome->import, point);
}

/* Only a row's slices show whether it is a thread or a stream, so a point waits for them. */
static int keep_early_flow(struct gt_chrome *chrome, const struct gt_chrome_row *row,
			   const struct gt_event *point)
{
	struct gt_error *err = chrome->import->err;
	struct gt_event stored = *point;

	if (!chrome->early_flows && !(chrome->early_flows = gt_sorter_create(SORTER_BUDGET, err)))
		return -1;
	return gt_sorter_add(chrome->early_flows, (struct gt_sort_key){row - chrome->rows.items, 0},
			     GT_RECORD(stored), err);
}

int gt_chrome_emit_early_flows(struct gt_chrome *chrome)
{
	struct gt_sorted record;
	int more = 0;

	while (chrome->early_flows &&
	       (more = gt_sorter_next(chrome->early_flows, &record, chrome->import->err)) > 0) {
		struct gt_event point = *(const struct gt_event *)record.bytes;

		if (emit_on_row(chrome, &chrome->rows.items[record.key.major], &point) < 0)
			return -1;
	}
	return more;
}

static int emit_flow(struct gt_chrome *chrome, const struct gt_chrome_record *record,
		     uint16_t flags)
{
	struct gt_import *import = chrome->import;
	struct gt_json_value name = field(record, GT_CHROME_NAME);
	struct gt_json_value list = field(record, GT_CHROME_CATEGORY);
	struct gt_category category = category_of(chrome, record);

	if (category.traits & GT_CATEGORY_LAUNCH_ARROW ||
	    (gt_span_is(list.text, "async") && gt_span_is(name.text, "launch")))
		return 0;

	struct gt_chrome_row *row = gt_chrome_row(chrome, record);

	if (!row)
		return gt_fail_memory(import->err);

	struct gt_event event = {.start = record->time,
				 .kind = GT_EVENT_FLOW,
				 .flags = flags,
				 .name = gt_chrome_name(chrome, name),
				 .category = category.name,
				 .correlation =
					 arrow_of(chrome, row, category.name, id_of(record, row))};

	return row->drawn ? emit_on_row(chrome, row, &event) : keep_early_flow(chrome, row, &event);
}

/* The newer way to draw an arrow, as fields of the slices that it joins. */
static int emit_bound_flow(struct gt_chrome *chrome, const struct gt_chrome_record *record,
			   const struct gt_chrome_row *row, struct gt_event point)
{
	bool in = gt_span_is(field(record, GT_CHROME_FLOW_IN).text, "true");
	bool out = gt_span_is(field(record, GT_CHROME_FLOW_OUT).text, "true");

	if (!in && !out)
		return 0;
	point.kind = GT_EVENT_FLOW;
	point.duration = 0;
	point.flags &= GT_EVENT_ON_DEVICE;
	point.flags |= !in ? GT_EVENT_FLOW_BEGIN : !out ? GT_EVENT_FLOW_END : 0;
	point.correlation = arrow_of(chrome, row, 0, id_number(field(record, GT_CHROME_BIND_ID)));
	return gt_import_emit(chrome->import, &point);
}

static int emit_counters(struct gt_chrome *chrome, const struct gt_chrome_record *record,
			 struct gt_chrome_row *row)
{
	struct gt_import *import = chrome->import;
	struct gt_json json = gt_json_inside(field(record, GT_CHROME_ARGS), GT_JSON_OBJECT);
	struct gt_text id = field(record, GT_CHROME_ID).text;
	struct gt_buffer *name = &chrome->conventions.text;
	gt_name counter = gt_chrome_name(chrome, field(record, GT_CHROME_NAME));
	struct gt_text title = gt_catalog_text(import->catalog, counter);
	struct gt_event event = {.start = record->time,
				 .kind = GT_EVENT_COUNTER,
				 .category =
					 gt_chrome_name(chrome, field(record, GT_CHROME_CATEGORY))};

	gt_chrome_place(chrome, row, false, &event);
	event.thread = 0;
	for (struct gt_json_member series; gt_json_member(&json, &series);) {
		struct gt_text key = gt_json_text(series.key, &chrome->text);

		if (!gt_decimal_double(series.value.text, &event.value))
			continue;
		name->size = 0;
		gt_buffer_append(name, title.bytes, GT_MIN(title.size, 4096));
		if (id.size)
			gt_buffer_printf(name, "[%.*s]", (int)GT_MIN(id.size, 64), id.bytes);
		if (key.size && !gt_span_is(key, "value")) {
			gt_buffer_byte(name, ' ');
			gt_buffer_append(name, key.bytes, key.size);
		}
		event.name = gt_import_name(import, (struct gt_text){name->data, name->size});
		if (gt_import_emit(import, &event) < 0)
			return -1;
	}
	return 0;
}

/* Asynchronous slices nest by category and id. The older kind, S and F, also by name. */
static uint64_t track_of(struct gt_chrome *chrome, const struct gt_chrome_record *record,
			 const struct gt_chrome_row *row, char phase)
{
	if (phase == 'B' || phase == 'E')
		return (uint64_t)(row - chrome->rows.items);

	bool by_name = phase == 'S' || phase == 'F';
	uint64_t key[] = {id_of(record, row) ^ (uint64_t)chrome->groups.items[row->group].part
						       << FLOW_ID_BITS,
			  gt_chrome_name(chrome, field(record, GT_CHROME_CATEGORY)),
			  by_name ? gt_chrome_name(chrome, field(record, GT_CHROME_NAME)) : 0};

	return gt_hash(key, sizeof(key));
}

static gt_name name_of_end(struct gt_chrome *chrome, const struct gt_chrome_record *record)
{
	struct gt_json_value name = field(record, GT_CHROME_NAME);

	return name.text.size ? gt_chrome_name(chrome, name) : 0;
}

static bool may_share_group(const struct gt_chrome *chrome, const struct gt_chrome_record *record,
			    const struct gt_event *event)
{
	if (event->kind == GT_EVENT_FUNCTION)
		return gt_span_is(field(record, GT_CHROME_NAME).text, "record_param_comms");
	return chrome->group_values.texts.count &&
	       (event->kind == GT_EVENT_KERNEL || event->flags & GT_EVENT_LAUNCHES);
}

static int read_slice(struct gt_chrome *chrome, const struct gt_chrome_record *record, char phase)
{
	struct gt_chrome_row *row = gt_chrome_row(chrome, record);
	struct gt_event event = {.start = record->time};
	int status;

	if (!row)
		return gt_fail_memory(chrome->import->err);
	switch (phase) {
	case 'X':
		event.duration = record->duration;
		describe(chrome, record, row, GT_EVENT_FUNCTION, &event);
		status = GT_UNLIKELY(may_share_group(chrome, record, &event))
				 ? gt_chrome_emit_with_group(chrome, row, record, &event)
				 : gt_import_emit(chrome->import, &event);
		break;
	case 'C':
		return emit_counters(chrome, record, row);
	case 'B':
	case 'b':
	case 'S':
		event.flags = phase == 'B' ? 0 : GT_EVENT_ASYNC;
		describe(chrome, record, row, phase == 'B' ? GT_EVENT_FUNCTION : GT_EVENT_MARKER,
			 &event);
		status = gt_slices_begin(&chrome->slices, track_of(chrome, record, row, phase),
					 &event);
		break;
	case 'E':
	case 'e':
	case 'F':
		event.kind = GT_EVENT_OTHER;
		read_args(chrome, record, &event, NULL);
		return gt_slices_end(&chrome->slices, track_of(chrome, record, row, phase),
				     event.start, name_of_end(chrome, record));
	default:
		event.flags = GT_EVENT_INSTANT;
		describe(chrome, record, row,
			 strchr("iInR", phase) ? GT_EVENT_MARKER : GT_EVENT_OTHER, &event);
		status = gt_import_emit(chrome->import, &event);
	}
	if (GT_UNLIKELY(record->present >> GT_CHROME_BIND_ID & 1) && status == 0)
		return emit_bound_flow(chrome, record, row, event);
	return status;
}

int gt_chrome_event(struct gt_chrome *chrome, const struct gt_chrome_record *record)
{
	struct gt_text phase = field(record, GT_CHROME_PHASE).text;

	/* TensorFlow and rocprof write an empty object, to be rid of a trailing comma. */
	if (!record->present)
		return 0;
	chrome->events++;
	if (GT_UNLIKELY(chrome->only_names) && phase.size && !gt_span_is(phase, "M"))
		return 0;
	switch (phase.size == 1 ? phase.bytes[0] : 0) {
	case 'M':
		return gt_chrome_metadata(chrome, record);
	case 's':
		return emit_flow(chrome, record, GT_EVENT_FLOW_BEGIN);
	case 't':
		return emit_flow(chrome, record, 0);
	case 'f':
		return emit_flow(chrome, record, GT_EVENT_FLOW_END);
	case 'X':
	case 'C':
	case 'B':
	case 'E':
	case 'b':
	case 'e':
	case 'S':
	case 'F':
	case 'i':
	case 'I':
	case 'n':
	case 'R':
	case 'T':
	case 'p':
		return read_slice(chrome, record, phase.bytes[0]);
	default:
		if (phase.size == 1 && phase.bytes[0] && strchr("PNODVvc()=", phase.bytes[0])) {
			chrome->unsupported++;
		} else {
			chrome->events--;
			chrome->non_events++;
		}
		return 0;
	}
}
