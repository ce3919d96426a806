/* Markers that programs write to the kernel's trace_marker, as "PHASE|pid|...". */
#include "base/hash.h"
#include "import/io/decimal.h"
#include "import/perfetto/perfetto.h"

/* Keeps the stacks of threads apart from those of tracks. */
#define THREAD_STACKS (UINT64_C(1) << 40)

/* An asynchronous slice is known by its process, its name or track, and the number at the end. */
static uint64_t async_stack(int64_t pid, struct gt_text label, struct gt_text rest)
{
	int64_t cookie = 0;

	while (rest.size)
		gt_decimal_integer(gt_span_split(&rest, '|'), &cookie);

	uint64_t key[] = {(uint64_t)pid, gt_hash(label.bytes, label.size), (uint64_t)cookie};

	return gt_hash(key, sizeof(key));
}

int gt_perfetto_atrace(struct gt_perfetto *perfetto, int64_t time, int64_t thread,
		       struct gt_text text)
{
	struct gt_import *import = perfetto->import;
	struct gt_text rest =
		gt_span_trim((struct gt_text){text.bytes, strnlen(text.bytes, text.size)});
	struct gt_text first = gt_span_split(&rest, '|');
	int phase = first.size == 1 ? *first.bytes : '?';
	int64_t pid;

	if (phase == 'E')
		return gt_slices_end(&perfetto->slices, THREAD_STACKS + (uint64_t)thread, time, 0);
	if (!strchr("BCSFGHIN", phase) || !gt_decimal_integer(gt_span_split(&rest, '|'), &pid))
		return 0;

	struct gt_text label = phase == 'B' ? rest : gt_span_split(&rest, '|');

	if (phase == 'F' || phase == 'H')
		return gt_slices_end(&perfetto->slices, async_stack(pid, label, rest), time, 0);

	/* These two name a track first. */
	struct gt_text name = phase == 'G' || phase == 'N' ? gt_span_split(&rest, '|') : label;
	struct gt_event event = {.start = time,
				 .kind = GT_EVENT_MARKER,
				 .process = gt_import_process(import, pid),
				 .name = gt_import_name(import, name),
				 .thread = phase == 'C' ? 0 : thread};

	switch (phase) {
	case 'B':
		return gt_slices_begin(&perfetto->slices, THREAD_STACKS + (uint64_t)thread, &event);
	case 'S':
	case 'G':
		event.flags = GT_EVENT_ASYNC;
		return gt_slices_begin(&perfetto->slices, async_stack(pid, label, rest), &event);
	case 'C':
		event.kind = GT_EVENT_COUNTER;
		return gt_decimal_double(gt_span_split(&rest, '|'), &event.value)
			       ? gt_import_emit(import, &event)
			       : 0;
	default:
		event.flags = GT_EVENT_INSTANT;
		return gt_import_emit(import, &event);
	}
}
