#include "import/folder.h"

#include "import/io/span.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

/* TensorBoard's LOGS/RUN/train/plugins/profile/DATE/FILE is 5 deep already. */
#define DEEPEST_FOLDER 32
#define MOST_FILES 100000

enum producer {
	NO_WRITER,
	ROCPROF,
	XLA,
	XLA_FOLDER, /* JAX's copy for Perfetto bears no host's name. */
	ASCEND
};

/* A file adds nothing to one of the same run that has a lower `order`. The run is what precedes the
 * suffix, or else the `folder`, in a path. */
static const struct file_form {
	const char *suffix;
	enum producer writer;
	unsigned order;
	const char *folder;
} forms[] = {
	{"results.db", ROCPROF, 0, NULL},
	{"results.json", ROCPROF, 1, NULL},
	{"kernel_trace.csv", ROCPROF, 2, NULL},
	{"memory_copy_trace.csv", ROCPROF, 2, NULL},
	{"memory_allocation_trace.csv", ROCPROF, 2, NULL},
	{"scratch_memory_trace.csv", ROCPROF, 2, NULL},
	{"hip_api_trace.csv", ROCPROF, 2, NULL},
	{"hsa_api_trace.csv", ROCPROF, 2, NULL},
	{"rccl_api_trace.csv", ROCPROF, 2, NULL},
	{"marker_api_trace.csv", ROCPROF, 2, NULL},
	{"results.pftrace", ROCPROF, 3, NULL},
	{"counter_collection.csv", ROCPROF, 2, NULL},
	{".xplane.pb", XLA, 0, NULL},
	{".pt.trace.json", NO_WRITER, 0, NULL}, /* PyTorch's. */
	{".trace.json", XLA, 1, NULL},
	{"perfetto_trace.json", XLA_FOLDER, 1, NULL},
	{"ASCEND_PROFILER_OUTPUT/trace_view.json", ASCEND, 0, NULL},
	{".json", ASCEND, 1, "PROF_"},
};

static struct gt_text without_compression(const char *path)
{
	struct gt_text name = gt_span(path);

	name.size -= gt_span_ends(name, ".gz") ? 3 : gt_span_ends(name, ".zst") ? 4 : 0;
	return name;
}

static struct gt_text run_of(const char *path, struct file_form *form)
{
	struct gt_text name = without_compression(path);

	for (size_t i = 0; i < GT_COUNT_OF(forms); i++) {
		const char *end = !gt_span_ends(name, forms[i].suffix) ? NULL
				  : forms[i].folder ? strstr(path, forms[i].folder)
						    : path + name.size - strlen(forms[i].suffix);

		if (end) {
			*form = forms[i];
			return gt_span_between(path, end);
		}
	}
	*form = (struct file_form){0};
	return (struct gt_text){0};
}

struct gt_text gt_rocprof_csv_run(const char *path)
{
	struct file_form form;
	struct gt_text run = run_of(path, &form);

	return run.bytes && gt_span_ends(without_compression(path), ".csv") ? run
									    : (struct gt_text){0};
}

static bool may_be_trace(const char *path)
{
	static const char *const suffixes[] = {
		".json", ".pftrace", ".perfetto-trace", ".proto",    ".sqlite", ".db",
		".rpd",	 ".atp",     ".hltv",		".xplane.pb"};
	struct gt_text name = without_compression(path);

	for (size_t i = 0; i < GT_COUNT_OF(suffixes); i++)
		if (gt_span_ends(name, suffixes[i]))
			return true;
	return gt_rocprof_csv_run(path).bytes;
}

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

static int walk(const char *folder, int depth, struct gt_arena *arena, struct gt_paths *paths,
		struct gt_error *err)
{
	struct dirent **entries;
	struct gt_buffer path = {0};
	int count = scandir(folder, &entries, is_visible, versionsort);
	int result = 0;

	if (count < 0)
		return gt_fail(err, "%s: cannot open the directory: %s", folder, strerror(errno));
	for (int i = 0; i < count; free(entries[i++])) {
		struct stat status;

		path.size = 0;
		gt_buffer_printf(&path, "%s%s%s", folder,
				 gt_span_ends(gt_span(folder), "/") ? "" : "/", entries[i]->d_name);
		if (result < 0 || stat(gt_buffer_string(&path), &status) < 0)
			continue;
		if (S_ISDIR(status.st_mode) && entries[i]->d_type != DT_LNK &&
		    depth < DEEPEST_FOLDER)
			result = walk(path.data, depth + 1, arena, paths, err);
		if (!S_ISREG(status.st_mode) || !may_be_trace(path.data))
			continue;

		const char *copy = gt_arena_copy(arena, path.data, path.size);
		const char **slot = copy ? gt_array_push(paths) : NULL;

		if (!slot)
			result = gt_fail_memory(err);
		else if (*slot = copy, paths->count > MOST_FILES)
			result = gt_fail(err,
					 "%s: more than the limit of %d files; name the traces "
					 "themselves",
					 folder, MOST_FILES);
	}
	free(entries);
	gt_buffer_finish(&path);
	return result;
}

int gt_folder_list(const char *folder, struct gt_arena *arena, struct gt_paths *paths,
		   struct gt_error *err)
{
	return walk(folder, 0, arena, paths, err);
}

/* One more than the least order of a run; NULL when out of memory. */
static uint64_t *least_order(struct gt_runs *runs, struct gt_text run, enum producer writer)
{
	uint64_t *least = gt_map_put(&runs->least_order,
				     gt_names_add(&runs->names, run.bytes, run.size), writer);

	return runs->names.failed ? NULL : least;
}

static bool add_form(struct gt_runs *runs, struct gt_text run, enum producer writer, unsigned order)
{
	uint64_t *least = least_order(runs, run, writer);

	if (least && (!*least || order + 1 < *least))
		*least = order + 1;
	return least;
}

int gt_runs_add(struct gt_runs *runs, const char *path, struct gt_error *err)
{
	struct file_form form;
	struct gt_text run = run_of(path, &form);
	const char *slash = strrchr(path, '/');

	if (!add_form(runs, run, form.writer, form.order) ||
	    (form.writer == XLA &&
	     !add_form(runs, gt_span_between(path, slash ? slash + 1 : path), XLA_FOLDER, 0)))
		return gt_fail_memory(err);
	return 0;
}

bool gt_runs_supersede(struct gt_runs *runs, const char *path)
{
	struct file_form form;
	struct gt_text run = run_of(path, &form);
	const uint64_t *least = least_order(runs, run, form.writer);

	return least && *least && *least <= form.order;
}

void gt_runs_finish(struct gt_runs *runs)
{
	gt_names_finish(&runs->names);
	gt_map_finish(&runs->least_order);
}
