#include "import/trace_file.h"

#include "base/file.h"
#include "base/progress.h"
#include "import/io/span.h"
#include "import/sqlite/database.h"
#include "import/tape.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* A pipe that has given this much of no known format is not drained. */
#define PIPE_SAMPLE (1 << 20)
/* Below this a second thread costs more than it saves. */
#define SMALLEST_READ_AHEAD (32 << 10)
#define MOST_LINES_ABOVE 50
/* A small file must not fill the disk. One layer of gzip never passes this ratio. */
#define UNPACK_ALLOWANCE_MIB GT_SIZE_OR_FUZZING(64, 1)
#define UNPACK_RATIO 1100

static const struct gt_format *const formats[] = {
#define GT_FORMAT(name) &gt_format_##name,
#include "import/formats.def"
#undef GT_FORMAT
};

/* Returns a descriptor for the caller to close. */
static int open_extent(const struct gt_trace_file *trace, struct gt_file_part *extent,
		       struct gt_error *err)
{
	int fd = trace->copy >= 0 ? fcntl(trace->copy, F_DUPFD_CLOEXEC, 0)
				  : open(trace->path, O_RDONLY | O_CLOEXEC);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0) {
		gt_error_set(err, "%s: cannot open: %s", trace->label, strerror(errno));
		if (fd >= 0)
			close(fd);
		return -1;
	}
	*extent = (struct gt_file_part){fd, 0, (uint64_t)status.st_size, trace->label};
	return fd;
}

static const struct gt_format *format_of(struct gt_text head, bool in_folder)
{
	for (size_t i = 0; i < GT_COUNT_OF(formats); i++)
		if (formats[i]->recognise && formats[i]->recognise(head) &&
		    (!in_folder || !formats[i]->confirm || formats[i]->confirm(head)))
			return formats[i];
	return NULL;
}

static bool needs_plain_file(struct gt_text head)
{
	return gt_database_recognise(head) || gt_tape_recognise(head.bytes, head.size);
}

/* The line at which a trace begins below a title, a comment or a log; 0 if none does. */
static int line_of_trace(struct gt_text head, const struct gt_format **format)
{
	for (int line = 2; line <= MOST_LINES_ABOVE; line++) {
		struct gt_text above = gt_span_split(&head, '\n');

		if (!head.size || memchr(above.bytes, '\0', above.size))
			break;
		if (!gt_is_space(head.bytes[0]) && (*format = format_of(head, true)))
			return line;
	}
	return 0;
}

static int refuse(struct gt_trace_file *trace, const struct gt_window *in, struct gt_error *err)
{
	static const struct {
		const char *magic;
		const char *remedy;
	} unsupported[] = {
		{"NVIDIA Tegra Profiler Report",
		 "it is an Nsight Systems report; convert it with 'nsys export --type sqlite'"},
		{"\xfd"
		 "7zXZ",
		 "it is compressed with xz; pipe it through 'xz -dc'"},
		{"BZh", "it is compressed with bzip2; pipe it through 'bzip2 -dc'"},
		{"version https://git-lfs", "it is a Git LFS pointer; run 'git lfs pull'"},
		{"job=", "it is one of a tape's files; name the tape's folder instead"},
		{"kind,name,category,start_ns,", "gputape's own tables are not read back; name the "
						 "tape or trace that it was made from"},
	};
	struct gt_text head = gt_window_text(in);
	struct gt_buffer known = {0};

	if (in->ended && in->source->damage) {
		gt_error_set(err, "%s: %s before its first event; copy it again", trace->label,
			     in->source->damage);
		return -1;
	}
	if (in->ended && !gt_span_trim(head).size) {
		trace->is_empty = true;
		gt_error_set(err,
			     "%s: the file is empty; check that the profiler finished writing it",
			     trace->label);
		return 0;
	}
	for (size_t i = 0; i < GT_COUNT_OF(unsupported); i++) {
		if (gt_span_starts(head, unsupported[i].magic)) {
			gt_error_set(err, "%s: unknown format: %s", trace->label,
				     unsupported[i].remedy);
			return 0;
		}
	}
	if (head.size >= 4 && !head.bytes[0] != !head.bytes[1] &&
	    !head.bytes[0] == !head.bytes[2] && !head.bytes[1] == !head.bytes[3]) {
		gt_error_set(err,
			     "%s: unknown format; if it is UTF-16 with no byte order mark, save it "
			     "as UTF-8",
			     trace->label);
		return 0;
	}
	const struct gt_format *format;
	int line = line_of_trace(head, &format);

	if (line) {
		gt_error_set(err,
			     "%s: unknown format, but from line %d it looks like %s; remove the "
			     "lines above that",
			     trace->label, line, format->name);
		return 0;
	}
	for (size_t i = 0; i < GT_COUNT_OF(formats) && !trace->in_folder; i++)
		gt_buffer_printf(&known, "%s%s", i ? ", " : "; gputape reads tapes, ",
				 formats[i]->name);
	gt_error_set(err, "%s: unknown format%s", trace->label, gt_buffer_string(&known));
	gt_buffer_finish(&known);
	return 0;
}

static int fail_to_copy(const struct gt_trace_file *trace, struct gt_error *err)
{
	return gt_fail(err, "%s: cannot copy it into %s: %s; set TMPDIR to a folder with room",
		       trace->label, gt_temp_folder(), strerror(errno));
}

/* Replaces the file with its unpacked content. */
static int unpack(struct gt_trace_file *trace, struct gt_window *in, uint64_t stored_size,
		  struct gt_catalog *catalog, struct gt_error *err)
{
	uint64_t limit = ((uint64_t)UNPACK_ALLOWANCE_MIB << 20) + stored_size * UNPACK_RATIO;
	int copy = gt_file_temporary(err);
	int status = copy < 0 ? -1 : 0;

	while (status == 0 && in->at < in->end) {
		if (in->end_offset > limit)
			status = gt_fail(
				err,
				"%s: it unpacks to more than the limit of %d MiB plus %d times its "
				"size; if that is right, unpack it first",
				trace->label, UNPACK_ALLOWANCE_MIB, UNPACK_RATIO);
		else if (gt_write_all(copy, in->at, gt_window_size(in)) < 0)
			status = fail_to_copy(trace, err);
		in->at = in->end;
		if (status == 0)
			status = gt_window_fill(in, 1, err);
	}
	if (status == 0 && in->source->damage)
		gt_catalog_warn(catalog, "%s: %s", trace->label, in->source->damage);
	if (trace->copy >= 0)
		close(trace->copy);
	trace->copy = copy;
	return status;
}

static bool has_tables_of(const struct gt_database *database, const struct gt_format *format)
{
	const char *const *other = format->other_tables;

	if (!format->table || !gt_database_table(database, format->table, 0))
		return false;
	while (other && *other && !gt_database_table(database, *other, 0))
		other++;
	return !other || *other;
}

static int identify_database(struct gt_trace_file *trace, struct gt_catalog *catalog,
			     struct gt_error *err)
{
	struct gt_file_part extent;
	struct stat log;
	char log_path[PATH_MAX];

	if (open_extent(trace, &extent, err) < 0)
		return -1;

	struct gt_database *database = gt_database_open(extent, err);
	int status = database ? 0 : -1;

	for (size_t i = 0; database && !status && i < GT_COUNT_OF(formats); i++) {
		status = has_tables_of(database, formats[i]);
		trace->format = status ? formats[i] : NULL;
	}
	if (!status)
		gt_error_set(err,
			     "%s: unknown format: it is a SQLite database, but not one from Nsight "
			     "Systems, rocprofv3 or rpd",
			     trace->label);
	snprintf(log_path, sizeof(log_path), "%s-wal", trace->path);
	trace->incomplete |= stat(log_path, &log) == 0 && log.st_size;
	if (trace->incomplete)
		gt_catalog_warn(catalog,
				"%s: its latest rows may still be in %s, which is not read; open "
				"it once with sqlite3 to move them",
				trace->label, log_path);
	gt_database_close(database);
	close(extent.fd);
	return status;
}

static int open_tape(struct gt_trace_file *trace, struct gt_catalog *catalog, struct gt_error *err)
{
	char copy_path[32];

	snprintf(copy_path, sizeof(copy_path), "/proc/self/fd/%d", trace->copy);
	trace->tape = gt_tape_source_open(trace->copy >= 0 ? copy_path : trace->path, trace->label,
					  catalog, trace->file, err);
	return trace->tape ? 1 : -1;
}

/* With no catalog, it only says whether the file so far could be a trace. */
static int identify(struct gt_trace_file *trace, struct gt_catalog *catalog, struct gt_error *err)
{
	struct gt_file_part extent;
	struct gt_window in;
	bool transformed;

	if (open_extent(trace, &extent, err) < 0)
		return -1;

	int status = gt_window_init_decoded(&in, gt_bytes_of_file(extent), trace->label,
					    &transformed, err);
	struct gt_text head = gt_window_text(&in);

	if (status == 0 && !needs_plain_file(head)) {
		trace->format = format_of(head, trace->in_folder);
		status = trace->format ? 1 : refuse(trace, &in, err);
	} else if (status == 0 && !catalog) {
		status = 1;
	} else if (status == 0) {
		bool is_database = gt_database_recognise(head);

		if (transformed && unpack(trace, &in, extent.size, catalog, err) < 0)
			status = -1;
		else
			status = is_database ? identify_database(trace, catalog, err)
					     : open_tape(trace, catalog, err);
	}
	gt_window_finish(&in);
	close(extent.fd);
	return status;
}

/* Sources are read more than once, and a pipe cannot be. */
static int copy_pipe(struct gt_trace_file *trace, int pipe, struct gt_error *err)
{
	char block[1 << 16];
	uint64_t copied = 0;

	trace->copy = gt_file_temporary(err);
	if (trace->copy < 0)
		return -1;
	for (ssize_t got; (got = read(pipe, block, sizeof(block)));) {
		if (got < 0 && errno == EINTR)
			continue;
		if (got < 0)
			return gt_fail(err, "%s: cannot read: %s", trace->label, strerror(errno));
		if (gt_write_all(trace->copy, block, (size_t)got) < 0)
			return fail_to_copy(trace, err);
		copied += (uint64_t)got;
		gt_progress_report("receiving", trace->label, copied, 0);
		if (copied >= PIPE_SAMPLE && copied - (uint64_t)got < PIPE_SAMPLE &&
		    identify(trace, NULL, err) <= 0)
			return -1;
	}
	return 0;
}

static int take_standard_input(struct gt_trace_file *trace, struct gt_error *err)
{
	struct stat status;

	if (isatty(STDIN_FILENO))
		return gt_fail(err,
			       "standard input is a terminal; pipe a trace in, or name a file");
	if (fstat(STDIN_FILENO, &status) == 0 && S_ISREG(status.st_mode) &&
	    lseek(STDIN_FILENO, 0, SEEK_CUR) == 0)
		trace->copy = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
	return trace->copy >= 0 ? 0 : copy_pipe(trace, STDIN_FILENO, err);
}

/* Users often name the program instead of its tape. */
static int fail_missing(const char *path, struct gt_error *err)
{
	const char *cause = strerror(errno);
	char tape[PATH_MAX];

	if (snprintf(tape, sizeof(tape), "%s.tape", path) < (int)sizeof(tape) &&
	    access(tape, F_OK) == 0)
		return gt_fail(err, "%s: cannot open: %s; did you mean %s.tape?", path, cause,
			       path);
	return gt_fail(err, "%s: cannot open: %s", path, cause);
}

int gt_trace_file_open(struct gt_trace_file *trace, struct gt_catalog *catalog,
		       struct gt_error *err)
{
	struct stat status;

	trace->copy = -1;
	if (!strcmp(trace->path, "-"))
		return take_standard_input(trace, err) < 0 ? -1 : identify(trace, catalog, err);
	if (stat(trace->path, &status) < 0)
		return fail_missing(trace->path, err);
	if (S_ISDIR(status.st_mode))
		return open_tape(trace, catalog, err);
	if (!S_ISREG(status.st_mode)) {
		int pipe = open(trace->path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

		if (pipe < 0)
			return gt_fail(err, "%s: cannot open: %s", trace->label, strerror(errno));

		int copied = copy_pipe(trace, pipe, err);

		close(pipe);
		if (copied < 0)
			return -1;
	}
	return identify(trace, catalog, err);
}

static int read_stream(const struct gt_format *format, struct gt_import *import)
{
	struct gt_window in;
	bool transformed;
	int status = gt_window_init_decoded(&in, gt_bytes_of_file(import->stored), import->label,
					    &transformed, import->err);

	if (status == 0 && transformed && import->stored.size >= SMALLEST_READ_AHEAD && !in.ended)
		in.source = gt_bytes_read_ahead(in.source);
	import->in = &in;
	status = gt_import_finish(import, status < 0 ? -1 : format->read(import));
	import->in = NULL;
	gt_window_finish(&in);
	return status;
}

static int read_database(const struct gt_format *format, struct gt_import *import)
{
	import->database = gt_database_open(import->stored, import->err);

	int status = gt_import_finish(import, import->database ? format->read(import) : -1);

	gt_database_close(import->database);
	return status;
}

int gt_trace_file_read(const struct gt_trace_file *trace, const struct gt_import *request)
{
	struct gt_import import = *request;

	if (trace->tape)
		return gt_source_read(trace->tape, import.query, import.deliver, import.context,
				      import.err);
	import.file = trace->file;
	import.scope = trace->scope;
	import.kernels_elsewhere = trace->kernels_elsewhere;
	import.label = trace->label;
	import.facts.rank = -1;
	import.facts.incomplete = trace->incomplete;
	if (open_extent(trace, &import.stored, import.err) < 0)
		return -1;
	import.names_limit = import.catalog->names.bytes +
			     ((uint64_t)GT_NAMES_ALLOWANCE_MIB << 20) +
			     import.stored.size * GT_NAMES_PER_STORED_BYTE;

	int status = trace->format->table ? read_database(trace->format, &import)
					  : read_stream(trace->format, &import);

	close(import.stored.fd);
	if (!import.needs_details)
		return status;
	struct gt_query detailed = *request->query;
	struct gt_import again = *request;

	detailed.details = true;
	again.query = &detailed;
	again.to_skip = import.delivered;
	return gt_trace_file_read(trace, &again);
}

void gt_trace_file_close(struct gt_trace_file *trace)
{
	gt_source_destroy(trace->tape);
	if (trace->copy >= 0)
		close(trace->copy);
}
