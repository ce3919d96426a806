#include "export/sqlite_rows.h"

#include "base/text.h"

#include <stdlib.h>

#define BATCH_ROWS 32
#define VALUE_LIMIT 999 /* Of a statement, in old versions. */

bool gt_sqlite_rows_init(struct gt_sqlite_rows *rows, sqlite3 *handle, const char *target)
{
	*rows = (struct gt_sqlite_rows){handle, strdup(target), .columns = 1};
	for (; (target = strchr(target, ',')); target++)
		rows->columns++;
	size_t count = GT_MIN(BATCH_ROWS, VALUE_LIMIT / rows->columns) * rows->columns;

	if (!rows->target || !(rows->cells = calloc(count, sizeof(*rows->cells))))
		return false;
	rows->next = rows->cells;
	rows->end = rows->cells + count;
	return true;
}

static sqlite3_stmt *prepare(struct gt_sqlite_rows *rows, size_t cells)
{
	struct gt_buffer sql = {0};
	sqlite3_stmt *statement = NULL;

	/* Any other way to end on a conflict would keep a journal for each statement. */
	gt_buffer_printf(&sql, "INSERT OR FAIL INTO %s VALUES (?", rows->target);
	for (size_t i = 1; i < cells; i++)
		gt_buffer_text(&sql, i % rows->columns ? ",?" : "),(?");
	gt_buffer_byte(&sql, ')');
	sqlite3_prepare_v2(rows->handle, gt_buffer_string(&sql), -1, &statement, NULL);
	gt_buffer_finish(&sql);
	for (size_t i = 0; i < cells; i++)
		rows->cells[i].is_bound = false;
	return statement;
}

static void bind(struct gt_sqlite_rows *rows, int count)
{
	const char *text = gt_buffer_string(&rows->texts);
	sqlite3_stmt *statement = rows->statement;
	double real;

	for (int position = 1; position <= count; position++) {
		struct gt_sqlite_cell *cell = &rows->cells[position - 1];

		if (cell->is_bound)
			continue;
		cell->is_bound = true;
		if (cell->type == SQLITE_INTEGER) {
			sqlite3_bind_int64(statement, position, cell->value);
		} else if (cell->type == SQLITE_TEXT) {
			sqlite3_bind_text64(statement, position, text, (uint64_t)cell->value,
					    SQLITE_STATIC, SQLITE_UTF8);
			text += cell->value;
		} else if (cell->type == SQLITE_FLOAT) {
			memcpy(&real, &cell->value, sizeof(real));
			sqlite3_bind_double(statement, position, real);
		} else {
			sqlite3_bind_null(statement, position);
		}
	}
}

static void drop_statement(struct gt_sqlite_rows *rows)
{
	sqlite3_finalize(rows->statement);
	rows->statement = NULL;
}

static void insert(struct gt_sqlite_rows *rows)
{
	size_t count = (size_t)(rows->next - rows->cells);

	if (rows->next != rows->end)
		drop_statement(rows);
	if (rows->statement || (rows->statement = prepare(rows, count)))
		bind(rows, (int)count);
	if (!rows->statement || sqlite3_step(rows->statement) != SQLITE_DONE)
		gt_error_set(&rows->problem, "%s", sqlite3_errmsg(rows->handle));
	sqlite3_reset(rows->statement);
	if (rows->next != rows->end)
		drop_statement(rows);
}

const char *gt_sqlite_rows_flush(struct gt_sqlite_rows *rows)
{
	if (rows->texts.failed)
		(void)gt_fail_memory(&rows->problem);
	if (rows->next != rows->cells && !*rows->problem.message)
		insert(rows);
	rows->next = rows->cells;
	rows->texts.size = 0;
	return *rows->problem.message ? rows->problem.message : NULL;
}

void gt_sqlite_rows_finish(struct gt_sqlite_rows *rows)
{
	drop_statement(rows);
	free(rows->target);
	free(rows->cells);
	gt_buffer_finish(&rows->texts);
}

void gt_sqlite_put_real(struct gt_sqlite_rows *rows, double real)
{
	int64_t bits;

	memcpy(&bits, &real, sizeof(bits));
	gt_sqlite_put(rows, SQLITE_FLOAT, bits);
}

void gt_sqlite_put_text(struct gt_sqlite_rows *rows, const char *bytes, size_t size)
{
	size_t first = rows->texts.size;

	gt_text_utf8(&rows->texts, bytes, size);
	gt_sqlite_put(rows, SQLITE_TEXT, (int64_t)(rows->texts.size - first));
}
