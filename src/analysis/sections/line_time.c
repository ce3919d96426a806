#include "analysis/sections/line_time.h"

#include "analysis/labels.h"
#include "analysis/user_frame.h"
#include "base/hash.h"
#include "stream/stack.h"

/* Such as the thread on which a framework computes gradients. */
static gt_name name_library_thread(struct gt_catalog *catalog, const struct gt_event *call)
{
	struct gt_track track = {GT_TRACK_THREAD, call->process, .id = call->thread};
	const char *thread = gt_catalog_text(catalog, gt_catalog_track_name(catalog, track)).bytes;

	return gt_name_printf(catalog, "(only libraries, on thread %.100s)",
			      *thread ? thread : "without a name");
}

/* 0 for a launch without stacks. */
static gt_name line_of(struct gt_line_time *time, struct gt_catalog *catalog,
		       const struct gt_event *call)
{
	struct gt_text python = gt_event_text(call, gt_catalog_name(catalog, GT_STACK_PYTHON_KEY));
	struct gt_text native = gt_event_text(call, gt_catalog_name(catalog, GT_STACK_NATIVE_KEY));
	uint64_t *line = gt_map_put(&time->line_by_stacks, gt_hash(python.bytes, python.size),
				    gt_hash(native.bytes, native.size));

	catalog->failed |= !line;
	if (!line || (!native.size && !python.size))
		return 0;
	if (!*line) {
		struct gt_text frame = gt_user_frame(python, native);

		*line = 1 + (uint64_t)gt_names_add(&catalog->names, frame.bytes, frame.size);
	}
	return *line > 1 ? (gt_name)(*line - 1) : name_library_thread(catalog, call);
}

int gt_line_time_add(struct gt_line_time *time, struct gt_catalog *catalog,
		     const struct gt_event *event, struct gt_error *err)
{
	bool is_kernel = event->kind == GT_EVENT_KERNEL;
	/* A launch comes just before its kernels. */
	struct gt_sort_key key = {(int64_t)event->correlation,
				  (int64_t)event->process * 2 + is_kernel};

	if (is_kernel ? event->flags & GT_EVENT_UNFINISHED
		      : event->kind != GT_EVENT_CALL || !gt_call_may_launch(event))
		return 0;
	int64_t value = is_kernel ? event->duration : line_of(time, catalog, event);

	return gt_sort_later(&time->by_correlation, key, &value, sizeof(value), err);
}

int gt_line_time_join(struct gt_line_time *time, struct gt_catalog *catalog, struct gt_error *err)
{
	struct gt_sort_key launch = {0, -2};
	struct gt_sorted record;
	gt_name line = 0;
	int status = 0;

	while (time->by_correlation &&
	       (status = gt_sorter_next(time->by_correlation, &record, err)) > 0) {
		int64_t value = *(const int64_t *)record.bytes;

		if (record.key.minor % 2 == 0) {
			launch = record.key;
			line = (gt_name)value;
			continue;
		}
		bool is_known = line && launch.major == record.key.major &&
				launch.minor + 1 == record.key.minor;
		struct gt_total *row = gt_totals_row(
			&time->lines, catalog,
			is_known ? line : gt_catalog_name(catalog, "(the trace lacks the stack)"));

		if (!row)
			return gt_fail_memory(err);
		gt_total_add(row, value);
	}
	gt_sorter_destroy(time->by_correlation);
	time->by_correlation = NULL;
	return status;
}

void gt_line_time_finish(struct gt_line_time *time)
{
	gt_totals_finish(&time->lines);
	gt_sorter_destroy(time->by_correlation);
	gt_map_finish(&time->line_by_stacks);
	*time = (struct gt_line_time){0};
}
