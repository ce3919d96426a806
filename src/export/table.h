/* An event as a row of the table that the CSV and SQLite exports share. */
#ifndef GT_EXPORT_TABLE_H
#define GT_EXPORT_TABLE_H

#include "stream/catalog.h"
#include "stream/event.h"

enum gt_event_cell_type {
	GT_EVENT_CELL_INT,
	GT_EVENT_CELL_UINT,
	GT_EVENT_CELL_REAL,
	GT_EVENT_CELL_NAME, /* `number` is a gt_name. */
	GT_EVENT_CELL_TEXT,
};

#define GT_COLUMN_LIST(COLUMN)                                                                     \
	COLUMN(kind, TEXT)                                                                         \
	COLUMN(name, NAME)                                                                         \
	COLUMN(category, NAME)                                                                     \
	COLUMN(start_ns, INT)                                                                      \
	COLUMN(duration_ns, INT)                                                                   \
	COLUMN(process, INT)                                                                       \
	COLUMN(pid, INT)                                                                           \
	COLUMN(rank, INT)                                                                          \
	COLUMN(thread, INT)                                                                        \
	COLUMN(device, INT)                                                                        \
	COLUMN(stream, INT)                                                                        \
	COLUMN(correlation, UINT)                                                                  \
	COLUMN(launch_start_ns, INT)                                                               \
	COLUMN(bytes, UINT)                                                                        \
	COLUMN(direction, TEXT)                                                                    \
	COLUMN(count, UINT)                                                                        \
	COLUMN(value, REAL)                                                                        \
	COLUMN(grid_x, INT)                                                                        \
	COLUMN(grid_y, INT)                                                                        \
	COLUMN(grid_z, INT)                                                                        \
	COLUMN(block_x, INT)                                                                       \
	COLUMN(block_y, INT)                                                                       \
	COLUMN(block_z, INT)                                                                       \
	COLUMN(flags, TEXT)                                                                        \
	COLUMN(args, TEXT)

#define GT_COLUMN_NUMBER(name, type) GT_COLUMN_##name,
enum {
	GT_COLUMN_LIST(GT_COLUMN_NUMBER) GT_COLUMNS
};

struct gt_event_column {
	const char *name;
	enum gt_event_cell_type type;
};

/* It is here so that a loop over the columns can be compiled for each. */
#define GT_DESCRIBE_COLUMN(name, type) {#name, GT_EVENT_CELL_##type},
static const struct gt_event_column gt_event_columns[] = {GT_COLUMN_LIST(GT_DESCRIBE_COLUMN)};

struct gt_event_cell {
	bool present;
	union {
		int64_t number;
		double real;
		struct gt_text text; /* UTF-8. */
	};
};

/* Returns 0 to go on, or -1. The cells last for the call. */
typedef int gt_event_row_fn(void *context, const struct gt_event_cell cells[GT_COLUMNS],
			    struct gt_error *err);

struct gt_source;

/* Delivers a row for each event, by start time. */
int gt_table_read(struct gt_source *source, gt_event_row_fn *deliver, void *context,
		  struct gt_error *err);

#endif
