/* A SQLite database. docs/analysis/exporting.md describes the schema, which is a promise. */
#include "base/progress.h"
#include "base/text.h"
#include "export/format.h"
#include "export/table.h"

#include <sqlite3.h>
#include <stdlib.h>

/* The file is renamed into place only when it is whole, so it needs no journal. */
static const char schema[] =
	"PRAGMA page_size = 65536;"
	"PRAGMA threads = 2;"
	"PRAGMA journal_mode = OFF;"
	"PRAGMA synchronous = OFF;"
	"PRAGMA cache_size = -16384;"
	"PRAGMA user_version = 1;"
	"BEGIN;"
	"CREATE TABLE names (id INTEGER PRIMARY KEY, text TEXT NOT NULL);"
	"CREATE TABLE processes (process INTEGER PRIMARY KEY, pid INTEGER, rank INTEGER,"
	" name TEXT, command TEXT, host TEXT, complete INTEGER, lost INTEGER,"
	" duty_percent INTEGER, realtime_offset_ns INTEGER);"
	"CREATE TABLE tracks (kind TEXT, process INTEGER, device INTEGER, id INTEGER, name TEXT);"
	"CREATE TABLE warnings (text TEXT);";

static const char views[] = "CREATE VIEW kernels AS SELECT * FROM events WHERE kind = 'kernel';"
			    "CREATE VIEW copies AS SELECT * FROM events WHERE kind = 'copy';"
			    "CREATE VIEW calls AS SELECT * FROM events WHERE kind = 'call';"
			    "CREATE VIEW markers AS SELECT * FROM events WHERE kind = 'marker';"
			    "CREATE VIEW functions AS SELECT * FROM events WHERE kind = 'function';"
			    "CREATE INDEX by_correlation ON event_rows (process, correlation)"
			    " WHERE correlation IS NOT NULL;"
			    "COMMIT;";

/* One statement inserts so many events, since most of SQLite's work for a single one is to begin
 * and end. Old versions allow 999 values. */
#define BATCH_ROWS 32

struct database {
	const char *label;
	struct gt_catalog *catalog;
	sqlite3 *handle;
	sqlite3_stmt *add_events;
	sqlite3_stmt *add_name;
	struct gt_event_cell batch[BATCH_ROWS * GT_COLUMNS];
	size_t batch_cells;
	struct gt_buffer batch_texts; /* Those of its cells, one after the other. */
	uint16_t text_cells[BATCH_ROWS * GT_COLUMNS];
	size_t text_count;
	GT_ARRAY(bool) name_added;
	struct gt_buffer scratch;
};

static int fail(const struct database *database, struct gt_error *err)
{
	return gt_fail(err, "%s: cannot write: %s", database->label,
		       sqlite3_errmsg(database->handle));
}

static int execute(struct database *database, const char *sql, struct gt_error *err)
{
	if (sqlite3_exec(database->handle, sql, NULL, NULL, NULL) != SQLITE_OK)
		return fail(database, err);
	return 0;
}

static sqlite3_stmt *prepare_insert(struct database *database, const char *table, const char *first,
				    size_t columns, size_t rows)
{
	struct gt_buffer sql = {0};
	sqlite3_stmt *insert = NULL;

	/* Any other way to end on a conflict would keep a journal for each statement. */
	gt_buffer_printf(&sql, "INSERT OR FAIL INTO %s VALUES ", table);
	while (rows--) {
		gt_buffer_printf(&sql, "(%s", first);
		for (size_t i = 1; i < columns; i++)
			gt_buffer_text(&sql, ",?");
		gt_buffer_text(&sql, rows ? ")," : ")");
	}
	sqlite3_prepare_v2(database->handle, gt_buffer_string(&sql), -1, &insert, NULL);
	gt_buffer_finish(&sql);
	return insert;
}

static int run(struct database *database, sqlite3_stmt *insert, struct gt_error *err)
{
	int status = sqlite3_step(insert) == SQLITE_DONE ? 0 : fail(database, err);

	sqlite3_reset(insert);
	return status;
}

static int insert_row(struct database *database, sqlite3_stmt *insert, struct gt_error *err)
{
	int status = run(database, insert, err);

	sqlite3_clear_bindings(insert);
	return database->scratch.failed ? gt_fail_memory(err) : status;
}

static void bind_name(struct database *database, sqlite3_stmt *insert, int position, gt_name name)
{
	struct gt_text text = gt_catalog_text(database->catalog, name);

	database->scratch.size = 0;
	gt_text_utf8(&database->scratch, text.bytes, text.size);
	sqlite3_bind_text64(insert, position, gt_buffer_string(&database->scratch),
			    database->scratch.size, SQLITE_TRANSIENT, SQLITE_UTF8);
}

static int add_name(struct database *database, gt_name name, struct gt_error *err)
{
	bool *added = gt_array_reach(&database->name_added, name);

	if (!added)
		return gt_fail_memory(err);
	if (*added)
		return 0;
	*added = true;
	sqlite3_bind_int64(database->add_name, 1, name);
	bind_name(database, database->add_name, 2, name);
	return insert_row(database, database->add_name, err);
}

static inline void bind_number(struct database *database, size_t index,
			       enum gt_event_cell_type type)
{
	const struct gt_event_cell *cell = &database->batch[index];

	if (!cell->present)
		sqlite3_bind_null(database->add_events, (int)index + 1);
	else if (type == GT_EVENT_CELL_REAL)
		sqlite3_bind_double(database->add_events, (int)index + 1, cell->real);
	else if (type != GT_EVENT_CELL_TEXT)
		sqlite3_bind_int64(database->add_events, (int)index + 1, cell->number);
}

/* Texts are bound last, when their buffer no longer moves. */
static int insert_batch(struct database *database, struct gt_error *err)
{
	const char *text = database->batch_texts.data;

	if (database->batch_texts.failed)
		return gt_fail_memory(err);
	for (size_t i = 0; i < database->text_count; i++) {
		size_t index = database->text_cells[i], size = database->batch[index].text.size;

		sqlite3_bind_text64(database->add_events, (int)index + 1, text, size, SQLITE_STATIC,
				    SQLITE_UTF8);
		text += size;
	}
	database->batch_cells = database->batch_texts.size = database->text_count = 0;
	return run(database, database->add_events, err);
}

/* Most cells are as in the batch before, and stay bound. */
static int add_event(void *context, const struct gt_event_cell cells[GT_COLUMNS],
		     struct gt_error *err)
{
	struct database *database = context;

#pragma GCC unroll 32
	for (size_t i = 0; i < GT_COLUMNS; i++) {
		const struct gt_event_cell *cell = &cells[i];
		enum gt_event_cell_type type = gt_event_columns[i].type;
		size_t index = database->batch_cells + i;
		struct gt_event_cell *kept = &database->batch[index];

		if (cell->present && type == GT_EVENT_CELL_TEXT) {
			gt_buffer_append(&database->batch_texts, cell->text.bytes, cell->text.size);
			database->text_cells[database->text_count++] = (uint16_t)index;
			kept->text.size = cell->text.size;
			kept->present = true;
			continue;
		}
		if (cell->present == kept->present &&
		    (!cell->present || cell->number == kept->number))
			continue;
		kept->present = cell->present;
		kept->number = cell->number;
		bind_number(database, index, type);
		if (cell->present && type == GT_EVENT_CELL_NAME &&
		    add_name(database, (gt_name)cell->number, err) < 0)
			return -1;
	}
	database->batch_cells += GT_COLUMNS;
	return database->batch_cells < GT_COUNT_OF(database->batch) ? 0
								    : insert_batch(database, err);
}

static int prepare_batch(struct database *database, size_t rows, struct gt_error *err)
{
	sqlite3_finalize(database->add_events);
	database->add_events = prepare_insert(database, "event_rows", "NULL", GT_COLUMNS + 1, rows);
	return database->add_events ? 0 : fail(database, err);
}

static int add_events(struct database *database, struct gt_source *source, struct gt_error *err)
{
	if (prepare_batch(database, BATCH_ROWS, err) < 0 ||
	    gt_table_read(source, add_event, database, err) < 0)
		return -1;
	if (!database->batch_cells)
		return 0;
	if (prepare_batch(database, database->batch_cells / GT_COLUMNS, err) < 0)
		return -1;
	for (size_t i = 0; i < database->batch_cells; i++)
		bind_number(database, i, gt_event_columns[i % GT_COLUMNS].type);
	return insert_batch(database, err);
}

/* The table holds the numbers of names; the view `events` puts the names back. */
static int create_events(struct database *database, struct gt_error *err)
{
	static const char *const types[] = {
		[GT_EVENT_CELL_INT] = " INTEGER",
		[GT_EVENT_CELL_UINT] = " INTEGER",
		[GT_EVENT_CELL_REAL] = " REAL",
		[GT_EVENT_CELL_NAME] = "_id INTEGER REFERENCES names",
		[GT_EVENT_CELL_TEXT] = " TEXT",
	};
	struct gt_buffer *sql = &database->scratch;

	gt_buffer_text(sql, "CREATE TABLE event_rows (id INTEGER PRIMARY KEY");
	for (size_t i = 0; i < GT_COLUMNS; i++)
		gt_buffer_printf(sql, ", %s%s", gt_event_columns[i].name,
				 types[gt_event_columns[i].type]);
	gt_buffer_text(sql, "); CREATE VIEW events AS SELECT id");
	for (const struct gt_event_column *column = gt_event_columns;
	     column < gt_event_columns + GT_COLUMNS; column++)
		if (column->type == GT_EVENT_CELL_NAME)
			gt_buffer_printf(sql, ", (SELECT text FROM names WHERE id = %s_id) AS %s",
					 column->name, column->name);
		else
			gt_buffer_printf(sql, ", %s", column->name);
	/* Rows come in its order, so it is cheaper to keep up than to make afterwards. */
	gt_buffer_text(sql, " FROM event_rows; CREATE INDEX by_start ON event_rows (start_ns);");
	if (execute(database, gt_buffer_string(sql), err) < 0)
		return -1;
	database->add_name = prepare_insert(database, "names", "?", 2, 1);
	return database->add_name ? 0 : fail(database, err);
}

static void bind_process(struct database *database, sqlite3_stmt *insert, size_t index)
{
	const struct gt_process *process = &database->catalog->processes.items[index];

	sqlite3_bind_int64(insert, 1, (int64_t)index);
	sqlite3_bind_int64(insert, 2, process->pid);
	if (process->rank >= 0)
		sqlite3_bind_int(insert, 3, process->rank);
	bind_name(database, insert, 4, process->name);
	bind_name(database, insert, 5, process->command);
	bind_name(database, insert, 6, process->host);
	sqlite3_bind_int(insert, 7, !process->incomplete && !process->lost);
	sqlite3_bind_int64(insert, 8, (int64_t)process->lost);
	if (process->duty_percent)
		sqlite3_bind_int64(insert, 9, process->duty_percent);
	if (process->has_clock[GT_CLOCK_REALTIME])
		sqlite3_bind_int64(insert, 10, process->clock_offset[GT_CLOCK_REALTIME]);
}

static void bind_track(struct database *database, sqlite3_stmt *insert, size_t index)
{
	static const char *const kinds[] = {[GT_TRACK_THREAD] = "thread",
					    [GT_TRACK_DEVICE] = "device",
					    [GT_TRACK_STREAM] = "stream"};
	const struct gt_track *track = &database->catalog->tracks.items[index];

	sqlite3_bind_text(insert, 1, kinds[track->kind], -1, SQLITE_STATIC);
	sqlite3_bind_int64(insert, 2, track->process);
	if (track->kind == GT_TRACK_STREAM)
		sqlite3_bind_int(insert, 3, track->device);
	sqlite3_bind_int64(insert, 4, track->id);
	bind_name(database, insert, 5, track->name);
}

static void bind_warning(struct database *database, sqlite3_stmt *insert, size_t index)
{
	bind_name(database, insert, 1, database->catalog->warnings.items[index]);
}

static int add_catalog(struct database *database, struct gt_error *err)
{
	const struct {
		const char *name;
		size_t columns;
		size_t rows;
		void (*bind)(struct database *database, sqlite3_stmt *insert, size_t index);
	} tables[] = {
		{"processes", 10, database->catalog->processes.count, bind_process},
		{"tracks", 5, database->catalog->tracks.count, bind_track},
		{"warnings", 1, database->catalog->warnings.count, bind_warning},
	};
	int status = 0;

	for (size_t i = 0; !status && i < GT_COUNT_OF(tables); i++) {
		sqlite3_stmt *insert =
			prepare_insert(database, tables[i].name, "?", tables[i].columns, 1);

		status = insert ? 0 : fail(database, err);
		for (size_t row = 0; !status && row < tables[i].rows; row++) {
			tables[i].bind(database, insert, row);
			status = insert_row(database, insert, err);
		}
		sqlite3_finalize(insert);
	}
	return status;
}

static int fill(struct database *database, const struct gt_export *export, struct gt_error *err)
{
	if (sqlite3_open_v2(export->path, &database->handle,
			    SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
			    NULL) != SQLITE_OK)
		return fail(database, err);
	if (execute(database, schema, err) < 0 || create_events(database, err) < 0 ||
	    add_events(database, export->source, err) < 0 || add_catalog(database, err) < 0)
		return -1;
	gt_progress_report("indexing", export->label, 0, 0);
	return execute(database, views, err);
}

static int write_sqlite(const struct gt_export *export, struct gt_error *err)
{
	struct database database = {.label = export->label, .catalog = export->source->catalog};
	int status = fill(&database, export, err);

	sqlite3_finalize(database.add_events);
	sqlite3_finalize(database.add_name);
	sqlite3_close(database.handle);
	free(database.name_added.items);
	gt_buffer_finish(&database.batch_texts);
	gt_buffer_finish(&database.scratch);
	return status;
}

const struct gt_export_format gt_export_format_sqlite = {
	.name = "sqlite",
	.extensions = (const char *const[]){".sqlite", ".sqlite3", ".db", NULL},
	.seeks = true,
	.binary = true,
	.write = write_sqlite,
};
