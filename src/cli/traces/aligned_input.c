#include "cli/traces/aligned_input.h"

#include "analysis/merge/merge.h"
#include "base/number.h"
#include "command/result_name.h"
#include "import/input.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static bool is_named(const char *path, const char *name)
{
	return strcmp(path, name) == 0 || gt_cli_same_file(path, name);
}

/* By any path to it, or else by the last part of its path. */
static int find_file(const struct gt_words *paths, const char *name, size_t *found,
		     struct gt_error *err)
{
	size_t matches = 0;

	for (int loosely = 0; loosely < 2 && !matches; loosely++) {
		for (size_t i = 0; i < paths->count; i++) {
			if (loosely ? strcmp(basename(paths->items[i]), name) == 0
				    : is_named(paths->items[i], name)) {
				*found = i;
				matches++;
			}
		}
	}
	if (matches == 1)
		return 0;
	return gt_fail(err, "--offset: '%s' names %s of the files given; write it as it was given",
		       name, matches ? "more than one" : "none");
}

static int parse_offset(const struct gt_words *paths, const char *word, struct gt_merge_file *files,
			struct gt_error *err)
{
	const char *equals = strrchr(word, '=');
	char name[PATH_MAX];
	size_t index = 0;
	int64_t offset;

	if (!equals || !gt_parse_duration(equals + 1, &offset))
		return gt_fail(err, "--offset takes FILE=TIME, such as rank1.json=-1.5ms, not '%s'",
			       word);
	snprintf(name, sizeof(name), "%.*s", (int)(equals - word), word);
	if (find_file(paths, name, &index, err) < 0)
		return -1;
	if (files[index].has_offset)
		return gt_fail(err, "--offset: '%s' is given two offsets; keep one", name);
	files[index].has_offset = true;
	files[index].offset = offset;
	return 0;
}

static bool is_folder(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static void explain(const char *line)
{
	gt_cli_note("%s", line);
}

static struct gt_source *open_files(const struct gt_words *paths, const struct gt_words *offsets,
				    struct gt_merge_file *files, struct gt_error *err)
{
	for (size_t i = 0; i < paths->count; i++)
		files[i].label = paths->items[i];
	for (size_t i = 0; i < offsets->count; i++)
		if (parse_offset(paths, offsets->items[i], files, err) < 0)
			return NULL;
	struct gt_source *input = gt_input_open(paths->items, paths->count, err);
	bool alone = input && paths->count == 1;
	struct gt_merge_options options = {
		.files = files,
		.catalog_only = alone && strcmp(gt_input_format(input, 0), "tape") == 0,
		.explain = explain,
	};

	/* Aligning costs a pass, and another tool's file has only one clock. */
	if (alone && !offsets->count && !options.catalog_only && !is_folder(paths->items[0]))
		return input;
	return gt_merge_open(input, &options, err);
}

struct gt_source *gt_cli_open_aligned(const struct gt_words *paths, const struct gt_words *offsets,
				      struct gt_error *err)
{
	struct gt_merge_file *files = calloc(paths->count, sizeof(*files));
	struct gt_source *source = files ? open_files(paths, offsets, files, err) : NULL;

	if (!files)
		gt_error_set(err, "out of memory");
	free(files);
	return source;
}
