/* A SQLite database. docs/analysis/exporting.md describes the schema, which is a promise. */
#include "base/progress.h"
#include "export/format.h"
#include "export/sqlite_rows.h"
#include "export/table.h"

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

enum database_table {
	EVENTS,
	NAMES,
	PROCESSES,
	TRACKS,
	WARNINGS,
	TABLES
};

struct database {
	const char *label;
	struct gt_catalog *catalog;
	sqlite3 *handle;
	struct gt_sqlite_rows tables[TABLES];
	GT_ARRAY(bool) name_added;
};

static int fail(const struct database *database, const char *problem, struct gt_error *err)
{
	return gt_fail(err, "%s: cannot write: %s", database->label, problem);
}

static int execute(struct database *database, const char *sql, struct gt_error *err)
{
	if (sqlite3_exec(database->handle, sql, NULL, NULL, NULL) != SQLITE_OK)
		return fail(database, sqlite3_errmsg(database->handle), err);
	return 0;
}

static void put_name(struct database *database, enum database_table table, gt_name name)
{
	struct gt_text text = gt_catalog_text(database->catalog, name);

	gt_sqlite_put_text(&database->tables[table], text.bytes, text.size);
}

static void add_name(struct database *database, gt_name name)
{
	bool *added = gt_array_reach(&database->name_added, name);

	database->catalog->failed |= !added;
	if (!added || *added)
		return;
	*added = true;
	gt_sqlite_put_number(&database->tables[NAMES], true, name);
	put_name(database, NAMES, name);
}

static int add_event(void *context, const struct gt_event_cell cells[GT_COLUMNS],
		     struct gt_error *err)
{
	struct database *database = context;
	struct gt_sqlite_rows *events = &database->tables[EVENTS];

	gt_sqlite_put_number(events, false,
			     0); /* SQLite copies each row whose columns leave one out. */
#pragma GCC unroll 32
	for (size_t i = 0; i < GT_COLUMNS; i++) {
		const struct gt_event_cell *cell = &cells[i];
		enum gt_event_cell_type type = gt_event_columns[i].type;

		if (cell->present && type == GT_EVENT_CELL_TEXT)
			gt_sqlite_put_text(events, cell->text.bytes, cell->text.size);
		else if (cell->present && type == GT_EVENT_CELL_REAL)
			gt_sqlite_put_real(events, cell->real);
		else
			gt_sqlite_put_number(events, cell->present, cell->number);
		if (cell->present && type == GT_EVENT_CELL_NAME)
			add_name(database, (gt_name)cell->number);
	}
	return *events->problem.message ? fail(database, events->problem.message, err) : 0;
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
	struct gt_buffer *sql = &(struct gt_buffer){0};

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
	int status =
		sql->failed ? gt_fail_memory(err) : execute(database, gt_buffer_string(sql), err);

	gt_buffer_finish(sql);
	return status;
}

static int open_tables(struct database *database, struct gt_error *err)
{
	static const char processes[] =
		"processes (process, pid, rank, name, command, host, complete,"
		" lost, duty_percent, realtime_offset_ns)";
	struct gt_buffer events = {0};

	for (size_t i = 0; i < GT_COLUMNS; i++)
		gt_buffer_printf(&events, "%s%s%s", i ? "," : "event_rows (id,",
				 gt_event_columns[i].name,
				 gt_event_columns[i].type == GT_EVENT_CELL_NAME ? "_id" : "");
	gt_buffer_byte(&events, ')');
	const char *const targets[TABLES] = {
		[EVENTS] = gt_buffer_string(&events),
		[NAMES] = "names (id, text)",
		[PROCESSES] = processes,
		[TRACKS] = "tracks (kind, process, device, id, name)",
		[WARNINGS] = "warnings (text)",
	};
	bool are_open = !events.failed;

	for (size_t i = 0; are_open && i < TABLES; i++)
		are_open = gt_sqlite_rows_init(&database->tables[i], database->handle, targets[i]);
	gt_buffer_finish(&events);
	return are_open ? 0 : gt_fail_memory(err);
}

static void add_process(struct database *database, size_t index)
{
	const struct gt_process *process = &database->catalog->processes.items[index];
	struct gt_sqlite_rows *rows = &database->tables[PROCESSES];

	gt_sqlite_put_number(rows, true, (int64_t)index);
	gt_sqlite_put_number(rows, true, process->pid);
	gt_sqlite_put_number(rows, process->rank >= 0, process->rank);
	put_name(database, PROCESSES, process->name);
	put_name(database, PROCESSES, process->command);
	put_name(database, PROCESSES, process->host);
	gt_sqlite_put_number(rows, true, !process->incomplete && !process->lost);
	gt_sqlite_put_number(rows, true, (int64_t)process->lost);
	gt_sqlite_put_number(rows, process->duty_percent, process->duty_percent);
	gt_sqlite_put_number(rows, process->has_clock[GT_CLOCK_REALTIME],
			     process->clock_offset[GT_CLOCK_REALTIME]);
}

static void add_track(struct database *database, const struct gt_track *track)
{
	static const char *const kinds[] = {[GT_TRACK_THREAD] = "thread",
					    [GT_TRACK_DEVICE] = "device",
					    [GT_TRACK_STREAM] = "stream"};
	struct gt_sqlite_rows *rows = &database->tables[TRACKS];

	gt_sqlite_put_text(rows, kinds[track->kind], strlen(kinds[track->kind]));
	gt_sqlite_put_number(rows, true, track->process);
	gt_sqlite_put_number(rows, track->kind == GT_TRACK_STREAM, track->device);
	gt_sqlite_put_number(rows, true, track->id);
	put_name(database, TRACKS, track->name);
}

static int complete_tables(struct database *database, struct gt_error *err)
{
	const struct gt_catalog *catalog = database->catalog;

	for (size_t i = 0; i < catalog->processes.count; i++)
		add_process(database, i);
	for (size_t i = 0; i < catalog->tracks.count; i++)
		add_track(database, &catalog->tracks.items[i]);
	for (size_t i = 0; i < catalog->warnings.count; i++)
		put_name(database, WARNINGS, catalog->warnings.items[i]);
	for (size_t i = 0; i < TABLES; i++) {
		const char *problem = gt_sqlite_rows_flush(&database->tables[i]);

		if (problem)
			return fail(database, problem, err);
	}
	return catalog->failed ? gt_fail_memory(err) : 0;
}

static int fill(struct database *database, const struct gt_export *export, struct gt_error *err)
{
	if (sqlite3_open_v2(export->path, &database->handle,
			    SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
			    NULL) != SQLITE_OK)
		return fail(database, sqlite3_errmsg(database->handle), err);
	if (execute(database, schema, err) < 0 || create_events(database, err) < 0 ||
	    open_tables(database, err) < 0 ||
	    gt_table_read(export->source, add_event, database, err) < 0 ||
	    complete_tables(database, err) < 0)
		return -1;
	gt_progress_report("indexing", export->label, 0, 0);
	return execute(database, views, err);
}

static int write_sqlite(const struct gt_export *export, struct gt_error *err)
{
	struct database database = {.label = export->label, .catalog = export->source->catalog};
	int status = fill(&database, export, err);

	for (size_t i = 0; i < TABLES; i++)
		gt_sqlite_rows_finish(&database.tables[i]);
	sqlite3_close(database.handle);
	free(database.name_added.items);
	return status;
}

const struct gt_export_format gt_export_format_sqlite = {
	.name = "sqlite",
	.extensions = (const char *const[]){".sqlite", ".sqlite3", ".db", NULL},
	.seeks = true,
	.binary = true,
	.write = write_sqlite,
};
