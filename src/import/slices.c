#include "import/slices.h"

#include "stream/sorter.h"

#include <inttypes.h>
#include <stdlib.h>

#define SORTER_BUDGET (32 << 20)
/* Past this, the older half of what is open on a track is taken as never ending. */
#define MOST_OPEN_BYTES (32 << 20)
/* Ends whose names match nothing must not cost the whole depth each. */
#define DEEPEST_CROSSING 256

#define END_SIZE (1 + sizeof(gt_name))

enum slice_edge {
	EDGE_BEGIN,
	EDGE_END
};

/* A record is its edge, then the event of a begin or the name of an end, then packed arguments. */
struct pairing {
	struct gt_import *import;
	struct gt_buffer open;	 /* Begins, innermost last. */
	GT_ARRAY(size_t) starts; /* Of each in `open`. */
	uint64_t unfinished;
	uint64_t unbegun;
};

static int add(struct gt_slices *slices, uint64_t track, const struct gt_event *event,
	       enum slice_edge edge)
{
	struct gt_import *import = slices->import;
	struct gt_buffer *record = &slices->record;

	if (!slices->sorter)
		slices->sorter = gt_sorter_create(SORTER_BUDGET, import->err);
	if (!slices->sorter)
		return -1;
	record->size = 0;

	size_t size = edge == EDGE_BEGIN ? sizeof(*event) : sizeof(event->name);
	char *room = gt_buffer_reserve(record, 1 + sizeof(*event));

	if (!room)
		return gt_fail_memory(import->err);
	*room = (char)edge;
	if (edge == EDGE_BEGIN)
		memcpy(room + 1, event, sizeof(*event));
	else
		memcpy(room + 1, &event->name, sizeof(event->name));
	record->size = 1 + size;
	if (import->packed_args.size)
		gt_buffer_append(record, import->packed_args.data, import->packed_args.size);
	import->packed_args.size = 0;
	if (record->failed || import->packed_args.failed)
		return gt_fail_memory(import->err);
	return gt_sorter_add(slices->sorter, (struct gt_sort_key){(int64_t)track, event->start},
			     record->data, record->size, import->err);
}

int gt_slices_begin(struct gt_slices *slices, uint64_t track, struct gt_event *event)
{
	event->duration = 0;
	if (!gt_import_check_times(slices->import, event))
		return 0;
	return add(slices, track, event, EDGE_BEGIN);
}

int gt_slices_end(struct gt_slices *slices, uint64_t track, int64_t time, gt_name name)
{
	struct gt_event end = {.start = time, .name = name};

	return gt_import_check_times(slices->import, &end) ? add(slices, track, &end, EDGE_END) : 0;
}

/* `end` is NULL for a slice that never ended. */
static int emit(struct pairing *pairing, size_t index, const struct gt_sorted *end)
{
	struct gt_import *import = pairing->import;
	size_t first = pairing->starts.items[index];
	size_t past = index + 1 < pairing->starts.count ? pairing->starts.items[index + 1]
							: pairing->open.size;
	struct gt_event event;

	memcpy(&event, pairing->open.data + first, sizeof(event));
	first += sizeof(event);
	if (past > first)
		gt_buffer_append(&import->packed_args, pairing->open.data + first, past - first);
	if (end && end->size > END_SIZE) {
		gt_buffer_append(&import->packed_args, (const char *)end->bytes + END_SIZE,
				 end->size - END_SIZE);
	} else if (!end) {
		event.flags |= GT_EVENT_UNFINISHED;
		pairing->unfinished++;
	}
	gt_import_set_times(&event, event.start, end ? end->key.minor : import->last_time);
	return gt_import_emit(import, &event);
}

static void forget(struct pairing *pairing, size_t index, size_t count)
{
	size_t *starts = pairing->starts.items;
	size_t first = starts[index];

	pairing->starts.count -= count;
	if (GT_LIKELY(index == pairing->starts.count)) {
		pairing->open.size = first;
		return;
	}

	size_t freed = starts[index + count] - first;

	pairing->open.size -= freed;
	memmove(pairing->open.data + first, pairing->open.data + first + freed,
		pairing->open.size - first);
	for (size_t i = index; i < pairing->starts.count; i++)
		starts[i] = starts[i + count] - freed;
}

static int abandon_oldest(struct pairing *pairing, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (emit(pairing, i, NULL) < 0)
			return -1;
	if (count)
		forget(pairing, 0, count);
	return 0;
}

static size_t closed_by(const struct pairing *pairing, const char *end)
{
	size_t count = pairing->starts.count;
	gt_name name;

	memcpy(&name, end + 1, sizeof(name));
	for (size_t i = count; name && i-- > 0 && count - i <= DEEPEST_CROSSING;)
		if (!memcmp(pairing->open.data + pairing->starts.items[i] +
				    offsetof(struct gt_event, name),
			    &name, sizeof(name)))
			return i;
	return count - 1;
}

static int take(struct pairing *pairing, const struct gt_sorted *record)
{
	const char *bytes = record->bytes;

	if (*bytes == EDGE_BEGIN) {
		if (pairing->open.size > MOST_OPEN_BYTES &&
		    abandon_oldest(pairing, pairing->starts.count / 2) < 0)
			return -1;

		size_t *start = gt_array_push(&pairing->starts);

		if (start)
			*start = pairing->open.size;
		gt_buffer_append(&pairing->open, bytes + 1, record->size - 1);
		return start && !pairing->open.failed ? 0 : gt_fail_memory(pairing->import->err);
	}
	if (!pairing->starts.count) {
		pairing->unbegun++;
		return 0;
	}

	size_t index = closed_by(pairing, bytes);
	int status = emit(pairing, index, record);

	forget(pairing, index, 1);
	return status;
}

static int pair_all(struct pairing *pairing, struct gt_sorter *sorter)
{
	struct gt_import *import = pairing->import;
	struct gt_sorted record;
	int64_t track = 0;
	int more;

	import->packed_args.size = 0;
	while ((more = gt_sorter_next(sorter, &record, import->err)) > 0) {
		if (record.key.major != track && abandon_oldest(pairing, pairing->starts.count) < 0)
			return -1;
		track = record.key.major;
		if (take(pairing, &record) < 0)
			return -1;
	}
	if (more < 0 || abandon_oldest(pairing, pairing->starts.count) < 0)
		return -1;
	if (pairing->unfinished)
		gt_import_warn(import,
			       "slices that never end, marked unfinished and drawn to the end of "
			       "the trace: %" PRIu64,
			       pairing->unfinished);
	if (pairing->unbegun)
		gt_import_warn(import, "ends of slices that have no beginning, left out: %" PRIu64,
			       pairing->unbegun);
	return 0;
}

int gt_slices_finish(struct gt_slices *slices, int status)
{
	struct pairing pairing = {.import = slices->import};

	if (status == 0 && slices->sorter)
		status = pair_all(&pairing, slices->sorter);
	gt_buffer_finish(&pairing.open);
	free(pairing.starts.items);
	gt_sorter_destroy(slices->sorter);
	gt_buffer_finish(&slices->record);
	return status;
}
