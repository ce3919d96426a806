/* An untrusted SQLite file. It is read in place with no side files, one plain table at a time: no
 * view, trigger or expression in it ever runs, so the work is in proportion to its size. */
#ifndef GT_IMPORT_SQLITE_DATABASE_H
#define GT_IMPORT_SQLITE_DATABASE_H

#include "import/import.h"

#include <sqlite3.h>

struct gt_database;

bool gt_database_recognise(struct gt_text head);
/* Borrows the file's descriptor, and its label, which it needs. */
struct gt_database *gt_database_open(struct gt_file_part file, struct gt_error *err);
/* Accepts NULL. */
void gt_database_close(struct gt_database *database);

/* The name of the `index`th table that matches a GLOB pattern, or NULL. Case is ignored. */
const char *gt_database_table(const struct gt_database *database, const char *pattern,
			      size_t index);

/* The columns that a reader wants of a table, by name. One that is missing reads as NULL, as a
 * missing table has no rows. Zeroed is closed. */
struct gt_sql_table {
	struct gt_import *import;
	const char *name;
	const char *const *columns;
	sqlite3_stmt *row;
	uint64_t rows_read;
	/* For gt_sql_table_find. */
	struct gt_map rowid_of_key; /* Only where the two differ. */
	struct gt_map names;
};

#define GT_SQL_COLUMNS(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef int gt_sql_row_fn(void *context, struct gt_sql_table *table);

/* `columns` ends with NULL. Damage ends the table with a warning. */
int gt_sql_table_each(struct gt_import *import, const char *name, const char *const *columns,
		      gt_sql_row_fn *visit, void *context);

/* The same, a row at a time: gt_sql_table_next returns 1 with a row, 0 at the end, or -1. */
int gt_sql_table_start(struct gt_sql_table *table, struct gt_import *import, const char *name,
		       const char *const *columns);
int gt_sql_table_next(struct gt_sql_table *table);

/* Opens a table to look rows up by the first of its columns. Close it even after a failure. */
int gt_sql_table_open(struct gt_sql_table *table, struct gt_import *import, const char *name,
		      const char *const *columns);
bool gt_sql_table_find(struct gt_sql_table *table, int64_t key);
/* The second column of that row, remembered; 0 when there is no such row. */
gt_name gt_sql_table_find_name(struct gt_sql_table *table, int64_t key);
void gt_sql_table_close(struct gt_sql_table *table);

/* These read the current row. NULL reads as 0 or as empty text. */
static inline int64_t gt_sql_table_int(struct gt_sql_table *table, int column)
{
	return sqlite3_column_int64(table->row, column);
}

static inline bool gt_sql_table_has(struct gt_sql_table *table, int column)
{
	return sqlite3_column_type(table->row, column) != SQLITE_NULL;
}

/* A missing time becomes one that gt_import_check_times rejects. */
static inline int64_t gt_sql_table_time(struct gt_sql_table *table, int column)
{
	return gt_sql_table_has(table, column) ? gt_sql_table_int(table, column) : INT64_MIN;
}

struct gt_text gt_sql_table_text(struct gt_sql_table *table, int column);

static inline gt_name gt_sql_table_name(struct gt_sql_table *table, int column)
{
	return gt_import_name(table->import, gt_sql_table_text(table, column));
}

/* Makes arguments of the columns from `first` on, under their own names. */
void gt_sql_table_args(struct gt_sql_table *table, int first);

#endif
