#include "import/sqlite/database.h"

#include "import/io/span.h"
#include "import/sqlite/descriptor_vfs.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>

#define MAGIC "SQLite format 3"
/* No row takes fewer; a table that yields more has pages that are linked twice. */
#define SMALLEST_ROW 4

struct gt_database {
	struct gt_descriptor_vfs vfs;
	sqlite3 *handle;
	struct gt_arena names;
	GT_ARRAY(const char *) tables;
};

bool gt_database_recognise(struct gt_text head)
{
	return gt_span_starts(head, MAGIC);
}

static int list_tables(struct gt_database *database)
{
	sqlite3_stmt *row;
	int status = sqlite3_prepare_v2(
		database->handle,
		"SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0 LIMIT 100000",
		-1, &row, NULL);

	while (status == SQLITE_OK && sqlite3_step(row) == SQLITE_ROW) {
		const char *name = (const char *)sqlite3_column_text(row, 0);
		char *copy = name ? gt_arena_copy(&database->names, name, strlen(name)) : NULL;
		const char **slot = copy ? gt_array_push(&database->tables) : NULL;

		if (slot)
			*slot = copy;
		else
			status = SQLITE_NOMEM;
	}
	return sqlite3_finalize(row) | status;
}

struct gt_database *gt_database_open(struct gt_file_part file, struct gt_error *err)
{
	struct gt_database *database = calloc(1, sizeof(*database));

	if (!database || !gt_descriptor_vfs_register(&database->vfs, file)) {
		gt_error_set(err, "out of memory");
		free(database);
		return NULL;
	}

	int status =
		sqlite3_open_v2("trace", &database->handle,
				SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX, database->vfs.name);
	sqlite3 *handle = database->handle;

	if (status == SQLITE_OK) {
		sqlite3_db_config(handle, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
		sqlite3_db_config(handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
		sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
		sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
		sqlite3_drop_modules(handle, NULL);
		sqlite3_limit(handle, SQLITE_LIMIT_LENGTH, (int)GT_RECORD_LIMIT);
		status = sqlite3_exec(handle, "PRAGMA cell_size_check = ON", NULL, NULL, NULL);
	}
	if (status == SQLITE_OK && list_tables(database) == SQLITE_OK)
		return database;
	gt_error_set(err, "%s: cannot read its list of tables: %s; copy or export it again",
		     file.label,
		     database->vfs.claimed_size > file.size ? "the file is cut off"
							    : sqlite3_errmsg(handle));
	gt_database_close(database);
	return NULL;
}

void gt_database_close(struct gt_database *database)
{
	if (!database)
		return;
	sqlite3_close(database->handle);
	sqlite3_vfs_unregister(&database->vfs.vfs);
	gt_arena_finish(&database->names);
	free(database->tables.items);
	free(database);
}

const char *gt_database_table(const struct gt_database *database, const char *pattern, size_t index)
{
	for (size_t i = 0; i < database->tables.count; i++)
		if (!fnmatch(pattern, database->tables.items[i], FNM_CASEFOLD) && !index--)
			return database->tables.items[i];
	return NULL;
}

static bool is_table(const struct gt_database *database, const char *name)
{
	for (size_t i = 0; name && i < database->tables.count; i++)
		if (!strcasecmp(name, database->tables.items[i]))
			return true;
	return false;
}

static int fail(struct gt_sql_table *table, int status)
{
	struct gt_import *import = table->import;
	const struct gt_descriptor_vfs *vfs = &import->database->vfs;

	if (status == SQLITE_TOOBIG)
		return gt_fail(import->err,
			       "%s: table %s: a value is longer than the limit of %d MiB; delete "
			       "that row",
			       import->label, table->name, GT_RECORD_LIMIT_MIB);
	if (status != SQLITE_CORRUPT)
		return gt_fail(import->err, "%s: table %s: cannot read: %s; export it again",
			       import->label, table->name, sqlite3_errstr(status));
	if (vfs->claimed_size > vfs->file.size)
		gt_import_damage(import,
				 "offset %" PRIu64 ": the file is cut off; the rows before that "
				 "were read",
				 vfs->file.size);
	else
		gt_import_damage(import, "table %s is damaged; the rows before that were read",
				 table->name);
	return 0;
}

/* Takes over `sql`. */
static int prepare(struct gt_sql_table *table, char *sql, sqlite3_stmt **statement)
{
	int status =
		sql ? sqlite3_prepare_v2(table->import->database->handle, sql, -1, statement, NULL)
		    : SQLITE_NOMEM;

	sqlite3_free(sql);
	return status == SQLITE_OK ? 0 : fail(table, status);
}

/* Selects the wanted columns, then whatever `also` adds. table_info leaves out generated columns,
 * so those read as missing. */
static int select_columns(struct gt_sql_table *table, const char *also, const char *condition)
{
	sqlite3_stmt *info = NULL;
	uint64_t present = 0;

	if (prepare(table, sqlite3_mprintf("PRAGMA table_info(%Q)", table->name), &info) < 0)
		return -1;
	while (info && sqlite3_step(info) == SQLITE_ROW)
		for (int i = 0; table->columns[i]; i++)
			if (!sqlite3_stricmp(table->columns[i],
					     (const char *)sqlite3_column_text(info, 1)))
				present |= UINT64_C(1) << i;
	sqlite3_finalize(info);

	sqlite3_str *sql = sqlite3_str_new(NULL);

	for (int i = 0; table->columns[i]; i++) {
		sqlite3_str_appendall(sql, i ? ", " : "SELECT ");
		sqlite3_str_appendf(sql, present >> i & 1 ? "\"%w\"" : "NULL", table->columns[i]);
	}
	sqlite3_str_appendf(sql, "%s FROM \"%w\" NOT INDEXED %s", also, table->name, condition);
	return prepare(table, sqlite3_str_finish(sql), &table->row);
}

int gt_sql_table_start(struct gt_sql_table *table, struct gt_import *import, const char *name,
		       const char *const *columns)
{
	const struct gt_descriptor_vfs *vfs = &import->database->vfs;

	*table = (struct gt_sql_table){import, name, columns, .row = NULL};
	if (vfs->claimed_size > vfs->file.size)
		fail(table, SQLITE_CORRUPT);
	return is_table(import->database, name) ? select_columns(table, "", "") : 0;
}

int gt_sql_table_next(struct gt_sql_table *table)
{
	if (!table->row)
		return 0;

	bool plausible = table->rows_read++ < table->import->database->vfs.file.size / SMALLEST_ROW;
	int status = plausible ? sqlite3_step(table->row) : SQLITE_CORRUPT;

	if (status == SQLITE_ROW)
		return 1;
	sqlite3_finalize(table->row);
	table->row = NULL;
	return status == SQLITE_DONE ? 0 : fail(table, status);
}

static int visit_rows(struct gt_sql_table *table, int status, gt_sql_row_fn *visit, void *context)
{
	while (status == 0 && (status = gt_sql_table_next(table)) > 0)
		status = visit(context, table) < 0 ? -1 : 0;
	gt_sql_table_close(table);
	return status;
}

int gt_sql_table_each(struct gt_import *import, const char *name, const char *const *columns,
		      gt_sql_row_fn *visit, void *context)
{
	struct gt_sql_table table;

	return visit_rows(&table, gt_sql_table_start(&table, import, name, columns), visit,
			  context);
}

static int note_rowid(void *context, struct gt_sql_table *keys)
{
	struct gt_sql_table *table = context;
	uint64_t key = (uint64_t)gt_sql_table_int(keys, 0);
	uint64_t rowid = (uint64_t)gt_sql_table_int(keys, 1);

	if (key != rowid && !gt_map_set(&table->rowid_of_key, key, 0, rowid))
		return gt_fail_memory(table->import->err);
	return 0;
}

/* A file that was trimmed or copied table by table has no indexes, and only a rowid is sure to be
 * quick. In a whole file the key is the rowid, and nothing needs remembering. */
int gt_sql_table_open(struct gt_sql_table *table, struct gt_import *import, const char *name,
		      const char *const *columns)
{
	struct gt_sql_table keys = {import, name, (const char *const[]){columns[0], NULL},
				    .row = NULL};

	*table = (struct gt_sql_table){import, name, columns, .row = NULL};
	if (!is_table(import->database, name))
		return 0;
	if (visit_rows(&keys, select_columns(&keys, ", _rowid_", ""), note_rowid, table) < 0)
		return -1;
	return select_columns(table, "", "WHERE _rowid_ = ?");
}

bool gt_sql_table_find(struct gt_sql_table *table, int64_t key)
{
	if (!table->row)
		return false;

	const uint64_t *rowid = gt_map_find(&table->rowid_of_key, (uint64_t)key, 0);

	sqlite3_reset(table->row);
	sqlite3_bind_int64(table->row, 1, rowid ? (int64_t)*rowid : key);
	int status = sqlite3_step(table->row);

	if (status != SQLITE_ROW && status != SQLITE_DONE)
		gt_import_damage(table->import,
				 "some rows of table %s cannot be read, so some events lack names "
				 "or details",
				 table->name);
	return status == SQLITE_ROW && gt_sql_table_int(table, 0) == key;
}

gt_name gt_sql_table_find_name(struct gt_sql_table *table, int64_t key)
{
	const uint64_t *known = gt_map_find(&table->names, (uint64_t)key, 0);

	if (known)
		return (gt_name)*known;

	gt_name name = gt_sql_table_find(table, key) ? gt_sql_table_name(table, 1) : 0;

	if (name)
		gt_map_set(&table->names, (uint64_t)key, 0, name);
	return name;
}

void gt_sql_table_close(struct gt_sql_table *table)
{
	sqlite3_finalize(table->row);
	gt_map_finish(&table->rowid_of_key);
	gt_map_finish(&table->names);
	*table = (struct gt_sql_table){0};
}

struct gt_text gt_sql_table_text(struct gt_sql_table *table, int column)
{
	const char *text = (const char *)sqlite3_column_text(table->row, column);

	return (struct gt_text){text ? text : "",
				text ? (size_t)sqlite3_column_bytes(table->row, column) : 0};
}

void gt_sql_table_args(struct gt_sql_table *table, int first)
{
	struct gt_import *import = table->import;

	for (int i = first; import->query->details && table->columns[i]; i++) {
		if (sqlite3_column_type(table->row, i) == SQLITE_INTEGER)
			gt_import_int_arg(import, table->columns[i], gt_sql_table_int(table, i));
		else
			gt_import_text_arg(import, table->columns[i], gt_sql_table_text(table, i));
	}
}
