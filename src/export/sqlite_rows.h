/* Inserts rows into a table of SQLite, many with one statement, since most of its work for a single
 * one is to begin and end. A cell that is as in the batch before stays bound. */
#ifndef GT_EXPORT_SQLITE_ROWS_H
#define GT_EXPORT_SQLITE_ROWS_H

#include "base/buffer.h"

#include <sqlite3.h>

struct gt_sqlite_cell {
	int type; /* SQLITE_NULL and the like. */
	bool is_bound;
	int64_t value; /* A real's bits, or a text's size. */
};

struct gt_sqlite_rows {
	sqlite3 *handle;
	char *target;
	size_t columns;
	sqlite3_stmt *statement; /* For a whole batch, once there has been one. */
	struct gt_sqlite_cell *cells, *next, *end;
	struct gt_buffer texts;	 /* Those of the cells, one after the other. */
	struct gt_error problem; /* The first. Nothing is inserted after it. */
};

/* `target` is as in "table (a, b)". False when out of memory; finish them even then. */
bool gt_sqlite_rows_init(struct gt_sqlite_rows *rows, sqlite3 *handle, const char *target);
/* Inserts the rows that wait, and returns NULL or the first problem. */
const char *gt_sqlite_rows_flush(struct gt_sqlite_rows *rows);
/* Before the database is closed. */
void gt_sqlite_rows_finish(struct gt_sqlite_rows *rows);

/* These give the cells of row after row. */

static inline void gt_sqlite_put(struct gt_sqlite_rows *rows, int type, int64_t value)
{
	struct gt_sqlite_cell *cell = rows->next++;

	cell->is_bound &= (cell->type == type) & (cell->value == value) & (type != SQLITE_TEXT);
	cell->type = type;
	cell->value = value;
	if (GT_UNLIKELY(rows->next == rows->end))
		gt_sqlite_rows_flush(rows);
}

static inline void gt_sqlite_put_number(struct gt_sqlite_rows *rows, bool is_known, int64_t number)
{
	gt_sqlite_put(rows, is_known ? SQLITE_INTEGER : SQLITE_NULL, is_known ? number : 0);
}

void gt_sqlite_put_real(struct gt_sqlite_rows *rows, double real);
/* What is not UTF-8 is replaced. */
void gt_sqlite_put_text(struct gt_sqlite_rows *rows, const char *bytes, size_t size);

#endif
