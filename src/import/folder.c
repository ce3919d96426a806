#include "import/folder.h"

#include "import/io/span.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

/* Deep enough for OUT/pmc_1/HOST/FILE and for LOGS/plugins/profile/DATE/FILE. */
#define DEEPEST_FOLDER 3
#define MOST_FILES 100000

/* A file adds nothing to one of the same run that is less poor. */
static const struct {
	const char *suffix;
	unsigned poverty;
} rocprof_files[] = {
	{"results.db", 0},
	{"results.json", 1},
	{"kernel_trace.csv", 2},
	{"memory_copy_trace.csv", 2},
	{"memory_allocation_trace.csv", 2},
	{"scratch_memory_trace.csv", 2},
	{"hip_api_trace.csv", 2},
	{"hsa_api_trace.csv", 2},
	{"rccl_api_trace.csv", 2},
	{"marker_api_trace.csv", 2},
	{"results.pftrace", 3},
	{"counter_collection.csv", 2},
};

static struct gt_text without_compression(const char *path)
{
	struct gt_text name = gt_span(path);

	name.size -= gt_span_ends(name, ".gz") ? 3 : gt_span_ends(name, ".zst") ? 4 : 0;
	return name;
}

static struct gt_text run_of(const char *path, unsigned *poverty)
{
	struct gt_text name = without_compression(path);

	for (size_t i = 0; i < GT_COUNT_OF(rocprof_files); i++) {
		if (gt_span_ends(name, rocprof_files[i].suffix)) {
			*poverty = rocprof_files[i].poverty;
			return (struct gt_text){path, name.size - strlen(rocprof_files[i].suffix)};
		}
	}
	return (struct gt_text){0};
}

struct gt_text gt_rocprof_csv_run(const char *path)
{
	unsigned poverty;
	struct gt_text run = run_of(path, &poverty);

	return run.bytes && gt_span_ends(without_compression(path), ".csv") ? run
									    : (struct gt_text){0};
}

static bool may_be_trace(const char *path)
{
	static const char *const suffixes[] = {".json",	 ".pftrace", ".perfetto-trace",
					       ".proto", ".sqlite",  ".db",
					       ".rpd",	 ".atp",     ".hltv"};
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
	struct gt_names runs = {0};
	struct gt_map richest = {0}; /* One more than the least poverty of each run. */
	int status = walk(folder, 0, arena, paths, err);
	size_t kept = 0;

	for (int pass = 0; pass < 2 && status == 0; pass++) {
		for (size_t i = 0; i < paths->count; i++) {
			unsigned poverty = 0;
			struct gt_text run = run_of(paths->items[i], &poverty);
			uint64_t *least =
				gt_map_put(&richest, gt_names_add(&runs, run.bytes, run.size), 0);

			if (!least || runs.failed)
				status = gt_fail_memory(err);
			else if (pass == 0 && (!*least || poverty + 1 < *least))
				*least = poverty + 1;
			else if (pass == 1 && poverty + 1 == *least)
				paths->items[kept++] = paths->items[i];
		}
	}
	paths->count = kept;
	gt_names_finish(&runs);
	gt_map_finish(&richest);
	return status;
}
