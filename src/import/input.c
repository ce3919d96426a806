#include "import/input.h"

#include "base/progress.h"
#include "import/folder.h"
#include "import/hrr/archive.h"
#include "import/io/span.h"
#include "import/spool.h"
#include "import/tape.h"
#include "import/trace_file.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/stat.h>

struct input {
	struct gt_source source;
	struct gt_catalog catalog;
	struct gt_arena paths;
	GT_ARRAY(struct gt_trace_file) traces;
	GT_ARRAY(const char *) formats; /* Of each path given. */
	struct gt_map named;		/* Those paths, by device and inode. */
	struct gt_runs runs;
	struct gt_spool spool;
	bool spools;
	bool met_empty_file; /* In a folder: most likely a rank that never wrote its trace. */
};

/* A tape divides its own processes. Files that describe one process go with the first of them. */
static bool is_wanted(const struct input *input, size_t index, const struct gt_query *query)
{
	const struct gt_trace_file *traces = input->traces.items, *first = traces;

	if (!query->parts || traces[index].tape)
		return true;
	while (first->file != traces[index].file || first->scope != traces[index].scope)
		first++;
	return gt_query_owns(query, (size_t)(first - traces), input->traces.count);
}

static int read_input(struct gt_source *source, const struct gt_query *query, gt_event_fn *deliver,
		      void *context, struct gt_error *err)
{
	struct input *input = (struct input *)source;
	struct gt_import request = {.catalog = &input->catalog,
				    .query = query,
				    .deliver = deliver,
				    .context = context,
				    .err = err};
	int status = 0;

	for (size_t i = 0; i < input->traces.count && status == 0; i++) {
		const struct gt_trace_file *trace = &input->traces.items[i];

		if (input->spools && !trace->tape)
			status = gt_spool_read(&input->spool, trace, &request);
		else if (is_wanted(input, i, query))
			status = gt_trace_file_read(trace, &request);
	}
	gt_spool_end_pass(&input->spool, status < 0);
	gt_progress_end();
	return status;
}

static void destroy_input(struct gt_source *source)
{
	struct input *input = (struct input *)source;

	for (size_t i = 0; i < input->traces.count; i++)
		gt_trace_file_close(&input->traces.items[i]);
	free(input->traces.items);
	free(input->formats.items);
	gt_map_finish(&input->named);
	gt_runs_finish(&input->runs);
	gt_sorter_destroy(input->spool.records);
	gt_arena_finish(&input->paths);
	gt_catalog_finish(&input->catalog);
	free(input);
}

/* The CSV files of one run describe the same process, even when they are named one by one. */
static int join_runs(struct input *input, struct gt_error *err)
{
	enum {
		FIRST_FILE,
		HAS_KERNELS
	};
	struct gt_names runs = {0};
	struct gt_map facts = {0};
	bool failed = false;

	for (int pass = 0; pass < 2; pass++) {
		for (size_t i = 0; i < input->traces.count; i++) {
			struct gt_trace_file *trace = &input->traces.items[i];
			struct gt_text prefix = gt_rocprof_csv_run(trace->path);
			gt_name run = gt_names_add(&runs, prefix.bytes, prefix.size);

			if (!prefix.bytes)
				continue;
			if (!gt_map_find(&facts, run, FIRST_FILE))
				failed |= !gt_map_set(&facts, run, FIRST_FILE, i);
			if (gt_span_starts(gt_span(trace->path + prefix.size), "kernel_trace"))
				failed |= !gt_map_set(&facts, run, HAS_KERNELS, true);

			const struct gt_trace_file *first =
				&input->traces.items[gt_map_get(&facts, run, FIRST_FILE)];

			trace->file = first->file;
			trace->scope = first->scope;
			trace->kernels_elsewhere = gt_map_get(&facts, run, HAS_KERNELS);
		}
	}
	failed |= runs.failed;
	gt_names_finish(&runs);
	gt_map_finish(&facts);
	return failed ? gt_fail_memory(err) : 0;
}

/* Returns as gt_trace_file_open does. `scope` is 0 outside a folder. */
static int add_trace(struct input *input, const char *path, uint32_t file, uint32_t scope,
		     struct gt_error *err)
{
	struct gt_trace_file *trace = gt_array_push(&input->traces);

	if (!trace)
		return gt_fail_memory(err);
	*trace = (struct gt_trace_file){path,
					strcmp(path, "-") ? path : "standard input",
					file,
					scope,
					.in_folder = scope,
					.copy = -1};

	int status = gt_trace_file_open(trace, &input->catalog, err);

	if (status <= 0) {
		input->met_empty_file |= trace->is_empty;
		gt_trace_file_close(trace);
		input->traces.count--;
		return status;
	}
	if (!input->formats.items[file])
		input->formats.items[file] = trace->tape ? "tape" : trace->format->name;
	return gt_runs_add(&input->runs, path, err) < 0 ? -1 : 1;
}

/* A pattern such as `*` names every form of a run, as its folder does. */
static void drop_superseded(struct input *input)
{
	size_t kept = 0;

	for (size_t i = 0; i < input->traces.count; i++) {
		struct gt_trace_file *trace = &input->traces.items[i];

		trace->incomplete |= input->met_empty_file;
		if (!gt_runs_supersede(&input->runs, trace->path)) {
			input->traces.items[kept++] = *trace;
			continue;
		}
		if (!trace->in_folder)
			gt_catalog_warn(&input->catalog,
					"%s: left out, because another file holds the same run",
					trace->label);
		gt_trace_file_close(trace);
	}
	input->traces.count = kept;
	for (size_t i = kept; i-- > 0;)
		if (input->traces.items[i].format)
			input->formats.items[input->traces.items[i].file] =
				input->traces.items[i].format->name;
}

static bool holds_tapes(const char *path)
{
	DIR *folder = opendir(path);
	bool found = false;

	if (!folder)
		return false;
	for (const struct dirent *entry; !found && (entry = readdir(folder));)
		found = gt_span_ends(gt_span(entry->d_name), ".tape");
	closedir(folder);
	return found;
}

static int add_folder(struct input *input, const char *folder, uint32_t file, struct gt_error *err)
{
	struct gt_paths found = {0};
	int status = gt_folder_list(folder, &input->paths, &found, err);

	for (size_t i = 0; i < found.count && status >= 0; i++) {
		status = add_trace(input, found.items[i], file, (uint32_t)i + 1, err);
		if (!status)
			gt_catalog_warn(&input->catalog, "left out %s", err->message);
	}
	free(found.items);
	if (input->formats.items[file] && holds_tapes(folder))
		gt_catalog_warn(&input->catalog,
				"%s: left out the tapes in it; name them to read them too", folder);
	if (status < 0 || input->formats.items[file])
		return status;
	if (holds_tapes(folder))
		return gt_fail(err, "%s: is a directory of tapes; name the ones to read", folder);
	return gt_fail(err,
		       "%s: is a directory that holds no tape and no trace; name a trace "
		       "file, or the folder that a profiler wrote",
		       folder);
}

/* Returns as gt_hrr_folders_find does. */
static int add_archive(struct input *input, const char *path, uint32_t file, struct gt_error *err)
{
	struct gt_hrr_folders folders;
	int status = gt_hrr_folders_find(&folders, path, err);

	for (size_t i = 0; i < folders.count && status > 0; i++) {
		const char *events = folders.items[i].events_path;

		if (!(events = gt_arena_copy(&input->paths, events, strlen(events))))
			status = gt_fail_memory(err);
		else if (add_trace(input, events, file, (uint32_t)i + 1, err) <= 0)
			status = -1;
	}
	gt_hrr_folders_finish(&folders);
	return status;
}

static int add_path(struct input *input, const char *path, uint32_t file, struct gt_error *err)
{
	struct stat status;

	if (!gt_array_push(&input->formats))
		return gt_fail_memory(err);
	if (strcmp(path, "-") == 0 || stat(path, &status) < 0)
		return add_trace(input, path, file, 0, err) > 0 ? 0 : -1;
	if (gt_map_find(&input->named, status.st_dev, status.st_ino))
		gt_catalog_warn(&input->catalog,
				"%s: is named more than once, and counts each time", path);
	if (!gt_map_set(&input->named, status.st_dev, status.st_ino, true))
		return gt_fail_memory(err);
	if (S_ISDIR(status.st_mode) && !gt_tape_is_folder(path)) {
		int found = add_archive(input, path, file, err);

		return found ? found : add_folder(input, path, file, err);
	}
	return add_trace(input, path, file, 0, err) > 0 ? 0 : -1;
}

struct gt_source *gt_input_open_part(char *const *paths, size_t count, struct gt_error *err)
{
	struct input *input = calloc(1, sizeof(*input));
	int status = input ? 0 : gt_fail_memory(err);

	if (!input)
		return NULL;
	input->source = (struct gt_source){&input->catalog, read_input, .destroy = destroy_input};
	for (size_t i = 0; i < count && status >= 0; i++)
		status = add_path(input, paths[i], (uint32_t)i, err);
	gt_progress_end();
	drop_superseded(input);
	if (status >= 0 && join_runs(input, err) == 0)
		return &input->source;
	destroy_input(&input->source);
	return NULL;
}

struct gt_source *gt_input_open(char *const *paths, size_t count, struct gt_error *err)
{
	struct gt_source *source = gt_input_open_part(paths, count, err);

	if (source)
		gt_catalog_check_ranks(source->catalog);
	return source;
}

void gt_input_spool(struct gt_source *source, struct gt_query kept)
{
	struct input *input = (struct input *)source;

	input->spools = true;
	input->spool.query = kept;
}

const char *gt_input_format(const struct gt_source *input, size_t file)
{
	return ((const struct input *)input)->formats.items[file];
}

struct gt_tape *gt_input_tape(const struct gt_source *source)
{
	const struct input *input = (const struct input *)source;
	const struct gt_source *tape =
		input->traces.count == 1 ? input->traces.items[0].tape : NULL;

	return tape ? gt_tape_of_source(tape) : NULL;
}
