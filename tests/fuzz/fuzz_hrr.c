/* An HRR archive's events.bin through every reader: the log, the importer, the translation for a
 * replay, and repair, which must keep every event and leave a clean file. An input that
 * begins with '{' has the manifest of the root and of the process in front, up to a NUL. */
#include "base/file.h"
#include "cli/replay_settings.h"
#include "compat/hrr/archive.h"
#include "import/input.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static void read_details(void *context, const struct gt_hrr_event *event)
{
	*(size_t *)context += strlen(event->details);
}

static int accept_event(void *context, const struct gt_event *event, struct gt_error *err)
{
	(void)context, (void)err;
	if (event->direction >= GT_DIRECTIONS)
		abort();
	return 0;
}

static bool has_manifest(const char *folder)
{
	struct gt_buffer storage = {0};
	bool is_valid = gt_hrr_manifest(folder, &storage).type == GT_JSON_OBJECT;

	gt_buffer_finish(&storage);
	return is_valid;
}

static void exercise(struct gt_hrr_folders *folders, const char *root)
{
	struct gt_hrr_folder *folder = folders->items;
	struct gt_hrr_archive native = gt_hrr_archive_of(folder);
	struct gt_recording recording;
	struct gt_error err;

	if (native.read(&native, true, read_details, &(size_t){0}, &err) < 0)
		return;
	struct gt_source *source = gt_input_open((char *const *)&folder->path, 1, &err);
	uint64_t count = folder->events.count;

	if (source)
		gt_source_read(source, &(struct gt_query){.details = true}, accept_event, NULL,
			       &err);
	gt_source_destroy(source);
	gt_cli_open_recording(&recording, folder->path, &err);
	gt_recording_close(&recording);
	int repaired = gt_hrr_repair(folder, &err);

	if (repaired < 0 || gt_hrr_folder_scan(folder, NULL, NULL, &err) < 0 ||
	    folder->events.ending != GT_HRR_CLEAN || folder->events.count != count)
		abort();
	if (repaired && (gt_hrr_repair_root(folders, root, &err) < 0 || !has_manifest(root) ||
			 !has_manifest(folder->path)))
		abort();
}

static void put_file(const char *root, const char *name, const uint8_t *data, size_t size)
{
	char path[PATH_MAX + 32];

	snprintf(path, sizeof(path), "%s/%s", root, name);
	int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	if (gt_write_all(fd, data, size) < 0 || close(fd) < 0)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	size_t manifest = size && *data == '{' ? strnlen((const char *)data, size) : 0;
	size_t skipped = manifest ? GT_MIN(manifest + 1, size) : 0;
	char root[PATH_MAX], path[PATH_MAX + 16];
	struct gt_hrr_folders folders;
	struct gt_error err;

	if (gt_temp_folder_make(root, &err) < 0)
		abort();
	snprintf(path, sizeof(path), "%s/pid-1", root);
	mkdir(path, 0700);
	put_file(path, GT_HRR_EVENTS_FILE, data + skipped, size - skipped);
	if (manifest) {
		put_file(root, GT_HRR_MANIFEST, data, manifest);
		put_file(path, GT_HRR_MANIFEST, data, manifest);
	}
	if (gt_hrr_folders_find(&folders, root, &err) <= 0)
		abort();
	exercise(&folders, root);
	gt_hrr_folders_finish(&folders);
	gt_temp_folder_remove(root);
	return 0;
}
