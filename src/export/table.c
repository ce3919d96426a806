#include "export/table.h"

#include "export/ordered.h"
#include "export/values.h"

#include <math.h>

struct event_row {
	struct gt_event_cell cells[GT_COLUMNS];
	struct gt_buffer flags;
	struct gt_buffer args;
};

/* Cells are set in place. A copy of one that was just written has to wait for those stores. */
static void set_number(struct gt_event_cell *cell, bool present, int64_t number)
{
	cell->present = present;
	cell->number = number;
}

static void set_text(struct gt_event_cell *cell, const char *bytes, size_t size)
{
	cell->present = size;
	cell->text.bytes = bytes;
	cell->text.size = size;
}

static void set_word(struct gt_event_cell *cell, const char *word)
{
	set_text(cell, word, strlen(word));
}

static void fill_place(struct gt_event_cell *cells, const struct gt_process *process,
		       const struct gt_event *event)
{
	bool on_device = gt_event_is_gpu_work(event) || event->flags & GT_EVENT_ON_DEVICE;
	bool launched = event->flags & GT_EVENT_HAS_LAUNCH;

	set_number(&cells[GT_COLUMN_process], true, event->process);
	set_number(&cells[GT_COLUMN_pid], true, process->pid);
	set_number(&cells[GT_COLUMN_rank], process->rank >= 0, process->rank);
	set_number(&cells[GT_COLUMN_thread], !on_device || launched, event->thread);
	set_number(&cells[GT_COLUMN_device], on_device || event->kind == GT_EVENT_SCHEDULED,
		   event->device);
	set_number(&cells[GT_COLUMN_stream], on_device, event->stream);
	set_number(&cells[GT_COLUMN_correlation], event->correlation, (int64_t)event->correlation);
	set_number(&cells[GT_COLUMN_launch_start_ns], launched, event->launch_start);
}

static void fill_row(struct event_row *row, struct gt_catalog *catalog,
		     const struct gt_event *event)
{
	bool counts = event->kind == GT_EVENT_CALL_COUNT || event->kind == GT_EVENT_ALLOCATION ||
		      (gt_event_is_gpu_work(event) && event->count);
	struct gt_event_cell *cells = row->cells;

	set_word(&cells[GT_COLUMN_kind], gt_event_kind_name(event->kind));
	set_number(&cells[GT_COLUMN_name], true, gt_catalog_demangle(catalog, event->name));
	set_number(&cells[GT_COLUMN_category], event->category, event->category);
	set_number(&cells[GT_COLUMN_start_ns], true, event->start);
	set_number(&cells[GT_COLUMN_duration_ns], true, event->duration);
	fill_place(cells, &catalog->processes.items[event->process], event);
	set_number(&cells[GT_COLUMN_bytes], event->bytes, (int64_t)event->bytes);
	set_word(&cells[GT_COLUMN_direction],
		 event->direction ? gt_direction_name(event->direction) : "");
	set_number(&cells[GT_COLUMN_count], counts, (int64_t)event->count);
	cells[GT_COLUMN_value].present = event->kind == GT_EVENT_COUNTER && isfinite(event->value);
	cells[GT_COLUMN_value].real = event->value;
	for (int axis = 0; axis < 3; axis++) {
		set_number(&cells[GT_COLUMN_grid_x + axis], event->grid[0], event->grid[axis]);
		set_number(&cells[GT_COLUMN_block_x + axis], event->block[0], event->block[axis]);
	}

	row->flags.size = row->args.size = 0;
	gt_event_flags_text(&row->flags,
			    event->flags & ~(GT_EVENT_ON_DEVICE | GT_EVENT_HAS_LAUNCH));
	set_text(&cells[GT_COLUMN_flags], row->flags.data, row->flags.size);
	if (event->arg_count) {
		gt_buffer_byte(&row->args, '{');
		gt_export_json_members(&row->args, catalog, event->args, event->arg_count);
		gt_buffer_byte(&row->args, '}');
	}
	set_text(&cells[GT_COLUMN_args], row->args.data, row->args.size);
}

int gt_table_read(struct gt_source *source, gt_event_row_fn *deliver, void *context,
		  struct gt_error *err)
{
	struct gt_ordered *ordered = gt_ordered_create(source, err);
	struct gt_linked_event *linked;
	struct event_row row = {0};
	int status = ordered ? 0 : -1;

	while (!status && (status = gt_ordered_next(ordered, &linked, err)) > 0) {
		fill_row(&row, source->catalog, &linked->event);
		status = row.flags.failed || row.args.failed ? gt_fail_memory(err)
							     : deliver(context, row.cells, err);
	}
	gt_buffer_finish(&row.flags);
	gt_buffer_finish(&row.args);
	gt_ordered_destroy(ordered);
	return status;
}
