#include "tape/folder.h"

#include "base/file.h"
#include "base/order.h"
#include "tape/format.h"
#include "tape/manifest.h"
#include "tape/missing.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static bool has_suffix(const char *name, const char *wanted)
{
	size_t size = strlen(name), suffix = strlen(wanted);

	/* Some archivers and file systems add hidden companions, such as "._NAME". */
	return name[0] != '.' && size > suffix && strcasecmp(name + size - suffix, wanted) == 0;
}

/* "HOST-7.gtape" comes before "HOST-7-1.gtape", which comes before "HOST-10.gtape". */
static int compare_paths(const void *a, const void *b)
{
	const char *first = *(const char *const *)a, *second = *(const char *const *)b;
	size_t first_stem = strlen(first) - strlen(GT_TAPE_SUFFIX);
	size_t second_stem = strlen(second) - strlen(GT_TAPE_SUFFIX);

	if (memcmp(first, second, GT_MIN(first_stem, second_stem)) == 0)
		return gt_compare_unsigned(first_stem, second_stem);
	return strverscmp(first, second);
}

static const char *join(struct gt_arena *arena, const char *folder, const char *name)
{
	size_t size = strlen(folder);
	char *path = gt_arena_alloc(arena, size + strlen(name) + 2);

	if (path)
		stpcpy(stpcpy(stpcpy(path, folder), size && folder[size - 1] == '/' ? "" : "/"),
		       name);
	return path;
}

int gt_tape_folder_list(const char *path, struct gt_tape_folder *folder, struct gt_error *err)
{
	DIR *listing = opendir(path);
	int status = 0;

	*folder = (struct gt_tape_folder){0};
	if (!listing)
		return gt_fail(err, "%s: cannot open: %s", path, strerror(errno));
	for (struct dirent *entry; status == 0 && (entry = readdir(listing));) {
		const char *name = entry->d_name, **slot;

		if (strcmp(name, GT_TAPE_RUN_FILE) == 0)
			slot = &folder->run_file;
		else if (has_suffix(name, GT_TAPE_SUFFIX))
			slot = gt_array_push(&folder->files);
		else if (has_suffix(name, GT_MISSING_SUFFIX))
			slot = gt_array_push(&folder->missing_files);
		else if (has_suffix(name, GT_RING_LIST_SUFFIX))
			slot = gt_array_push(&folder->ring_lists);
		else if (has_suffix(name, GT_TAPE_SUFFIX GT_STATE_SUFFIX))
			slot = gt_array_push(&folder->states);
		else
			continue;
		if (!slot || !(*slot = join(&folder->arena, path, name)))
			status = gt_fail_memory(err);
	}
	closedir(listing);
	if (status == 0)
		gt_array_sort(&folder->files, compare_paths);
	return status;
}

bool gt_tape_folder_read_run(const char *path, struct gt_buffer *text)
{
	char run[PATH_MAX + 8];
	struct stat status;

	snprintf(run, sizeof(run), "%s/" GT_TAPE_RUN_FILE, path);
	bool is_read = stat(run, &status) == 0 && S_ISREG(status.st_mode) &&
		       gt_file_read(run, GT_RUN_FILE_LIMIT, text, &(struct gt_error){""}) == 0;

	/* Lines end as they may for the tape's reader. */
	for (size_t i = 0; i < text->size; i++)
		text->data[i] = text->data[i] == '\r' ? '\n' : text->data[i];
	return is_read;
}

int gt_tape_folder_list_own(const char *path, const char *key, struct gt_tape_folder *folder,
			    struct gt_error *err)
{
	struct gt_buffer text = {0};
	char list[PATH_MAX];
	int status = 0;

	if (!key)
		return gt_tape_folder_list(path, folder, err);
	*folder = (struct gt_tape_folder){0};
	gt_tape_folder_read_run(path, &text);
	gt_ring_list_path(list, path, key);
	gt_file_read(list, GT_RUN_FILE_LIMIT, &text, err);
	gt_buffer_byte(&text, '\0');
	struct gt_launch_id launch = gt_launch_id_of(key);

	for (char *rest = text.failed ? NULL : text.data, *line;
	     status == 0 && (line = strsep(&rest, "\n"));) {
		const char *name = gt_manifest_file_name(line, launch);
		const char **slot = name ? gt_array_push(&folder->files) : NULL;

		if (name && (!slot || !(*slot = join(&folder->arena, path, name))))
			status = gt_fail_memory(err);
	}
	gt_buffer_finish(&text);
	return status;
}

void gt_tape_folder_finish(struct gt_tape_folder *folder)
{
	free(folder->files.items);
	free(folder->missing_files.items);
	free(folder->ring_lists.items);
	free(folder->states.items);
	gt_arena_finish(&folder->arena);
}
