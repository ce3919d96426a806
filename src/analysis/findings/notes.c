/* Keeps the few events that say what the host was doing, until their process's turn. */
#include "analysis/findings/stretch.h"

#include "base/hash.h"
#include "import/io/span.h"
#include "stream/operator.h"
#include "stream/stack.h"

#include <limits.h>

/* Such a call is not the program's own code, whatever it is. */
#define LONG_CALL_NS (GT_LONG_GAP_NS / 5)
#define NOTE_LIMIT (1 << 17)

void gt_notes_init(struct gt_stretch *stretch)
{
	struct gt_catalog *catalog = stretch->report->catalog;

	stretch->sample_category = gt_catalog_name(catalog, GT_CATEGORY_PYTHON_SAMPLE);
	stretch->gc_category = gt_catalog_name(catalog, GT_CATEGORY_PYTHON_GC);
	stretch->overhead_category = gt_catalog_name(catalog, "overhead");
	stretch->cuda_category = gt_catalog_name(catalog, "cuda");
	stretch->operator_category = gt_catalog_name(catalog, GT_CATEGORY_OPERATOR);
	stretch->stack_key = gt_catalog_name(catalog, GT_STACK_PYTHON_KEY);
}

/* The innermost Python frame, without the place where its library is installed; or 0 if it is the
 * user's own line. */
static gt_name library_frame(struct gt_stretch *stretch, const struct gt_event *event, gt_name line)
{
	struct gt_catalog *catalog = stretch->report->catalog;
	struct gt_text stack = gt_event_text(event, stretch->stack_key);
	struct gt_text first = gt_span_split(&stack, '\n');
	char frame[PATH_MAX];

	snprintf(frame, sizeof(frame), "%.*s", (int)GT_MIN(first.size, sizeof(frame)), first.bytes);
	if (!*frame || !strcmp(frame, gt_catalog_text(catalog, line).bytes))
		return 0;
	const char *folder = strstr(frame, "-packages/");

	if (!folder && (folder = strstr(frame, "/python3")))
		folder++;
	folder = folder ? strchr(folder, '/') : NULL;
	return gt_name_printf(catalog, "%s", folder ? folder + 1 : frame);
}

static int keep(struct gt_stretch *stretch, const struct gt_event *event, enum gt_node_type type,
		unsigned fixes)
{
	struct gt_report *report = stretch->report;
	struct gt_host_note note = {
		.start = event->start,
		.end = gt_event_end(event),
		.bytes = gt_amount(event->bytes),
		.name = event->name,
		.thread = gt_work_thread(&report->work, event->process, event->thread),
		.fixes = (uint16_t)fixes,
		.type = (uint8_t)type,
		.is_upload = event->direction == GT_DIRECTION_HOST_TO_DEVICE,
		.is_call = event->kind == GT_EVENT_CALL,
	};

	/* What a slow launch queues comes before the time that it takes. */
	note.start += event->kind == GT_EVENT_CALL && event->flags & GT_EVENT_LAUNCHES;
	if (event->arg_count && type != GT_NODE_IS_COPY)
		note.line = gt_launch_line(&stretch->lines, report->catalog, event);
	if (type == GT_NODE_IS_SAMPLE && !(fixes & ~GT_FIX(WAITING))) {
		const char *function =
			strstr(gt_catalog_text(report->catalog, note.line).bytes, " in ");
		unsigned named = function ? gt_sign_of_text(GT_SIGN_RANGE, function + 4) : 0;

		note.fixes = (uint16_t)(named ? named : fixes);
	}
	if (type == GT_NODE_IS_FRAME || type == GT_NODE_IS_SAMPLE)
		note.name = library_frame(stretch, event, note.line);
	else if (event->kind == GT_EVENT_OTHER && event->category == stretch->sample_category)
		note.name = 0; /* One sample is only a piece of a detour. */
	if (type == GT_NODE_IS_FRAME && !note.name)
		return 0;
	return gt_sort_later(&stretch->notes, (struct gt_sort_key){event->process, event->start},
			     GT_RECORD(note), report->err);
}

/* Stacks are many, and their frames few. */
static unsigned sign_of_frame(struct gt_stretch *stretch, enum gt_sign_sort sort,
			      struct gt_text frame)
{
	uint64_t *known =
		gt_map_put(&stretch->fixes_by_frame, gt_hash(frame.bytes, frame.size), sort);
	char text[PATH_MAX];

	stretch->report->catalog->failed |= !known;
	if (known && !*known) {
		snprintf(text, sizeof(text), "%.*s", (int)GT_MIN(frame.size, sizeof(text)),
			 frame.bytes);
		*known = 1 + gt_sign_of_text(sort, text);
	}
	return known ? (unsigned)*known - 1 : 0;
}

static int add_sample(struct gt_stretch *stretch, const struct gt_event *sample)
{
	struct gt_text stack = gt_event_text(sample, stretch->stack_key);
	unsigned fixes = 0;

	for (struct gt_text rest = stack; !fixes && rest.size;)
		fixes = sign_of_frame(stretch, GT_SIGN_FRAME, gt_span_split(&rest, '\n'));
	if (!fixes)
		fixes = sign_of_frame(stretch, GT_SIGN_WAIT, gt_span_split(&stack, '\n'));
	return keep(stretch, sample, fixes & GT_DETOURS ? GT_NODE_IS_SPAN : GT_NODE_IS_SAMPLE,
		    fixes);
}

int gt_notes_add(struct gt_stretch *stretch, const struct gt_event *event)
{
	const struct gt_catalog *catalog = stretch->report->catalog;
	unsigned fixes;

	switch (event->kind) {
	case GT_EVENT_CALL:
		stretch->has_cuda |= event->category == stretch->cuda_category;
		fixes = gt_sign(&stretch->signs, catalog, GT_SIGN_CALL, event->name);
		if (!fixes && event->duration < LONG_CALL_NS)
			return 0;
		if (event->arg_count && keep(stretch, event, GT_NODE_IS_FRAME, 0) < 0)
			return -1;
		if (!fixes && event->flags & GT_EVENT_WAITS)
			return 0;
		return keep(stretch, event, GT_NODE_IS_SPAN, fixes);
	case GT_EVENT_COPY:
		if (event->direction != GT_DIRECTION_HOST_TO_DEVICE &&
		    event->direction != GT_DIRECTION_DEVICE_TO_HOST)
			return 0;
		return keep(stretch, event, GT_NODE_IS_COPY, 0);
	case GT_EVENT_OTHER:
		if (event->category == stretch->sample_category)
			return add_sample(stretch, event);
		if (event->category == stretch->gc_category)
			return keep(stretch, event, GT_NODE_IS_SPAN, GT_FIX(GARBAGE));
		if (event->category == stretch->overhead_category)
			return keep(stretch, event, GT_NODE_IS_SPAN, 0);
		return 0;
	default:
		stretch->has_framework |= event->category == stretch->operator_category;
		if (event->duration < LONG_CALL_NS || event->flags & GT_EVENT_ON_DEVICE)
			return 0;
		fixes = gt_sign(&stretch->signs, catalog, GT_SIGN_RANGE, event->name);
		if (!fixes && event->duration < GT_LONG_GAP_NS / 2)
			return 0;
		return keep(stretch, event, fixes ? GT_NODE_IS_SPAN : GT_NODE_IS_RANGE, fixes);
	}
}

/* It covers every pause, and so says nothing of one. */
static bool is_step_marker(const struct gt_stretch *stretch, const struct gt_host_note *note)
{
	const struct gt_step *step =
		gt_steps_latest(stretch->steps, stretch->process - 1, note->start);

	return step && step->name == note->name && !stretch->steps->guessed;
}

static void take(struct gt_stretch *stretch, const struct gt_host_note *note)
{
	if (note->type == GT_NODE_IS_SAMPLE) {
		gt_stretch_push(stretch, &stretch->samples, *note);
	} else if (note->type == GT_NODE_IS_COPY) {
		gt_stretch_push(stretch, &stretch->copies, *note);
	} else if (note->type == GT_NODE_IS_FRAME) {
		gt_stretch_push(stretch, &stretch->frames, *note);
	} else if (note->type != GT_NODE_IS_RANGE || !is_step_marker(stretch, note)) {
		struct gt_path_node *node = gt_stretch_add(stretch, note->type, note->start);

		if (!node)
			return;
		node->end = note->end;
		node->name = note->name;
		node->line = note->line;
		node->thread = note->thread;
		node->fixes = note->fixes;
		node->is_call = note->is_call;
	}
}

int gt_notes_take(struct gt_stretch *stretch)
{
	struct gt_error *err = stretch->report->err;
	size_t taken = 0;

	if (stretch->notes && !stretch->has_note)
		stretch->has_note = gt_sorter_next(stretch->notes, &stretch->note, err);
	for (; stretch->has_note > 0 && stretch->note.key.major < stretch->process;
	     stretch->has_note = gt_sorter_next(stretch->notes, &stretch->note, err)) {
		const struct gt_host_note *note = stretch->note.bytes;

		/* A copy may run long after the step that launched it. */
		if (stretch->note.key.major + 1 < stretch->process ||
		    note->end < stretch->bounds.from ||
		    (note->start >= stretch->bounds.to && note->type != GT_NODE_IS_COPY))
			continue;
		if (++taken < NOTE_LIMIT)
			take(stretch, note);
		else
			stretch->bounds.to = GT_MIN(stretch->bounds.to, note->start);
	}
	return stretch->has_note < 0 ? -1 : 0;
}
