#include "import/hrr/archive.h"

#include "base/file.h"
#include "base/json_check.h"
#include "base/progress.h"
#include "import/io/bytes.h"
#include "stream/sorter.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define PROCESS_PREFIX "pid-"
#define SORT_BUDGET (64 << 20)
#define MANIFEST_LIMIT (16 << 20)
#define STORED_LIMIT (UINT64_C(4) << 30)
#define HASH_DIGITS 32

static const struct {
	const char *folder;
	const char *suffix;
} stores[] = {
	[GT_HRR_BLOBS] = {"blobs", ".blob"},
	[GT_HRR_CODE_OBJECTS] = {"code_objects", ".hsaco"},
};

static bool is_file(const char *path)
{
	struct stat status;

	return lstat(path, &status) == 0 && S_ISREG(status.st_mode);
}

struct gt_json_value gt_hrr_manifest(const char *folder, struct gt_buffer *storage)
{
	struct gt_json_value manifest = {0};
	struct gt_error ignored;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/" GT_HRR_MANIFEST, folder);
	if (!is_file(path) || gt_file_read(path, MANIFEST_LIMIT, storage, &ignored) < 0)
		return manifest;
	size_t size = storage->size;

	gt_buffer_append(storage, (char[GT_WINDOW_PADDING]){0}, GT_WINDOW_PADDING);
	if (!storage->failed && gt_json_is_valid(storage->data, size))
		gt_json_value(&(struct gt_json){.at = storage->data, .end = storage->data + size},
			      &manifest);
	return manifest;
}

/* Returns 0 when the folder has no events. */
static int add_process(struct gt_hrr_folders *folders, const char *path, struct gt_error *err)
{
	struct gt_buffer storage = {0};
	char events[PATH_MAX];

	if (snprintf(events, sizeof(events), "%s/" GT_HRR_EVENTS_FILE, path) >= PATH_MAX ||
	    !is_file(events))
		return 0;
	struct gt_hrr_folder *folder = gt_array_push(folders);

	if (!folder || !(folder->path = gt_arena_copy(&folders->texts, path, strlen(path))) ||
	    !(folder->events_path = gt_arena_copy(&folders->texts, events, strlen(events))))
		return gt_fail_memory(err);
	struct gt_json_value manifest = gt_hrr_manifest(path, &storage);
	const char *name = basename(path);
	bool is_named = gt_span_starts(gt_span(name), PROCESS_PREFIX);

	folder->pid =
		gt_json_integer(gt_json_get(manifest, "pid"),
				is_named ? strtoll(name + strlen(PROCESS_PREFIX), NULL, 10) : 0);
	folder->parent_pid = gt_json_integer(gt_json_get(manifest, "parent_pid"), 0);
	gt_buffer_finish(&storage);
	return 1;
}

static int is_process(const struct dirent *entry)
{
	return entry->d_type != DT_LNK && gt_span_starts(gt_span(entry->d_name), PROCESS_PREFIX);
}

int gt_hrr_folders_find(struct gt_hrr_folders *folders, const char *path, struct gt_error *err)
{
	char root[PATH_MAX], child[PATH_MAX + NAME_MAX + 1];
	struct dirent **entries;

	*folders = (struct gt_hrr_folders){0};
	snprintf(root, sizeof(root), "%s", strcmp(path, GT_HRR_EVENTS_FILE) ? path : ".");
	if (gt_span_ends(gt_span(root), "/" GT_HRR_EVENTS_FILE))
		*strrchr(root, '/') = '\0';
	for (size_t length = strlen(root); length > 1 && root[length - 1] == '/';)
		root[--length] = '\0';
	int status = add_process(folders, root, err);
	int count = status ? -1 : scandir(root, &entries, is_process, alphasort);

	if (count < 0)
		return status;
	for (int i = 0; i < count; free(entries[i++])) {
		snprintf(child, sizeof(child), "%s/%s", root, entries[i]->d_name);
		status = status < 0 ? -1 : add_process(folders, child, err);
	}
	free(entries);
	folders->is_root = true;
	return status < 0 ? -1 : folders->count > 0;
}

void gt_hrr_folders_finish(struct gt_hrr_folders *folders)
{
	free(folders->items);
	gt_arena_finish(&folders->texts);
}

int64_t gt_hrr_owner(const struct gt_hrr_folders *folders)
{
	struct gt_map parents = {0};
	size_t owner = 0;

	for (size_t i = 0; i < folders->count; i++)
		gt_map_put(&parents, (uint64_t)folders->items[i].parent_pid, 0);
	while (owner < folders->count &&
	       !gt_map_find(&parents, (uint64_t)folders->items[owner].pid, 0))
		owner++;
	gt_map_finish(&parents);
	return folders->items[owner < folders->count ? owner : 0].pid;
}

int gt_hrr_folder_scan(struct gt_hrr_folder *folder, gt_hrr_record_fn *deliver, void *context,
		       struct gt_error *err)
{
	const char *path = folder->events_path;
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct gt_window in;
	struct stat file;

	if (fd < 0)
		return gt_fail(err, "%s: cannot open: %s", path, strerror(errno));
	struct gt_file_part whole = {fd, 0, fstat(fd, &file) == 0 ? (uint64_t)file.st_size : 0,
				     path};
	int status = gt_window_init(&in, gt_bytes_of_file(whole), path, err);

	if (!status)
		status = gt_hrr_events_read(&folder->events, &in, deliver, context, err);
	folder->was_read = !status;
	gt_progress_end();
	gt_window_finish(&in);
	close(fd);
	return status;
}

static int add_to_sorter(void *context, const struct gt_hrr_record *record, struct gt_error *err)
{
	struct gt_sort_key key = {(int64_t)(record->sequence ^ UINT64_C(1) << 63), 0};

	return gt_sorter_add(context, key, record->payload.bytes - GT_HRR_RECORD_HEADER,
			     GT_HRR_RECORD_HEADER + record->payload.size, err);
}

int gt_hrr_folder_read(struct gt_hrr_folder *folder, gt_hrr_record_fn *deliver, void *context,
		       struct gt_error *err)
{
	if (!folder->was_read && gt_hrr_folder_scan(folder, NULL, NULL, err) < 0)
		return -1;
	if (!folder->events.is_unsorted)
		return gt_hrr_folder_scan(folder, deliver, context, err);
	struct gt_sorter *sorter = gt_sorter_create(SORT_BUDGET, err);
	int status = sorter ? gt_hrr_folder_scan(folder, add_to_sorter, sorter, err) : -1;
	struct gt_sorted next;

	while (status >= 0 && (status = gt_sorter_next(sorter, &next, err)) > 0) {
		struct gt_hrr_record record = gt_hrr_record_at(&folder->events, next.bytes);

		status = deliver(context, &record, err);
	}
	gt_sorter_destroy(sorter);
	return status;
}

/* Two lanes of FNV-1a, the second with the constants swapped. */
static struct gt_hrr_hash hash_of(const struct gt_buffer *content)
{
	const uint64_t basis = UINT64_C(0xcbf29ce484222325), prime = UINT64_C(0x100000001b3);
	struct gt_hrr_hash hash = {basis, prime};

	for (size_t i = 0; i < content->size; i++) {
		hash.low = (hash.low ^ (uint8_t)content->data[i]) * prime;
		hash.high = (hash.high ^ (uint8_t)content->data[i]) * basis;
	}
	return hash;
}

/* Closes `parent`, and passes a failure on. A pipe opens without waiting. */
static int descend(int parent, const char *name)
{
	if (parent < 0)
		return -1;
	int fd = openat(parent, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
	int cause = errno;

	close(parent);
	errno = cause;
	return fd;
}

static int open_store(const struct gt_hrr_folder *folder, enum gt_hrr_store store)
{
	return descend(open(folder->path, O_RDONLY | O_CLOEXEC | O_DIRECTORY),
		       stores[store].folder);
}

/* Returns what went wrong, or NULL. */
static const char *read_stored(int fd, struct gt_buffer *out)
{
	struct stat file;

	if (fd < 0 || fstat(fd, &file) < 0)
		return errno == ELOOP ? "it lies behind a link, which could lead out of the archive"
				      : strerror(errno);
	if (!S_ISREG(file.st_mode))
		return "it is not a plain file";
	if ((uint64_t)file.st_size > STORED_LIMIT)
		return "it is larger than the limit of 4 GiB";
	char *room = gt_buffer_reserve(out, (size_t)file.st_size);
	ssize_t size = room ? gt_pread_all(fd, room, (size_t)file.st_size, 0) : -1;

	out->size = (size_t)GT_MAX(size, 0);
	return size < 0 ? strerror(errno) : NULL;
}

int gt_hrr_load(const struct gt_hrr_folder *folder, enum gt_hrr_store store,
		struct gt_hrr_hash hash, struct gt_buffer *out, struct gt_error *err)
{
	char name[HASH_DIGITS + 16], group[4] = "";
	int fd = open_store(folder, store);

	snprintf(name, sizeof(name), "%016" PRIx64 "%016" PRIx64 "%s", hash.low, hash.high,
		 stores[store].suffix);
	if (store == GT_HRR_BLOBS) {
		fd = descend(fd, memcpy(group, name, 2));
		group[2] = '/';
	}
	fd = descend(fd, name);
	out->size = 0;
	const char *problem = read_stored(fd, out);

	if (fd >= 0)
		close(fd);
	struct gt_hrr_hash found = hash_of(out);

	gt_error_set(err, "%s/%s/%s%s: %s; copy the archive again", folder->path,
		     stores[store].folder, group, name,
		     problem ? problem : "its content does not match its name");
	return problem ? -1 : found.low == hash.low && found.high == hash.high;
}

struct store_listing {
	const char *suffix;
	void (*visit)(void *context, struct gt_hrr_hash hash);
	void *context;
	uint64_t count;
};

static uint64_t half_of_hash(const char *digits)
{
	char half[HASH_DIGITS / 2 + 1] = "";

	return strtoull(memcpy(half, digits, HASH_DIGITS / 2), NULL, 16);
}

/* Closes `fd`. */
static void list_folder(struct store_listing *listing, int fd, bool has_groups)
{
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);

	if (!folder && fd >= 0)
		close(fd);
	for (struct dirent *entry; folder && (entry = readdir(folder));) {
		const char *name = entry->d_name;
		size_t digits = strspn(name, "0123456789abcdef");

		if (has_groups && digits == 2 && !name[digits])
			list_folder(listing, descend(dup(fd), name), false);
		if (digits != HASH_DIGITS || strcmp(name + digits, listing->suffix) != 0)
			continue;
		listing->count++;
		if (listing->visit)
			listing->visit(listing->context,
				       (struct gt_hrr_hash){half_of_hash(name),
							    half_of_hash(name + HASH_DIGITS / 2)});
	}
	if (folder)
		closedir(folder);
}

uint64_t gt_hrr_list(const struct gt_hrr_folder *folder, enum gt_hrr_store store,
		     void (*visit)(void *context, struct gt_hrr_hash hash), void *context)
{
	struct store_listing listing = {stores[store].suffix, visit, context, 0};

	list_folder(&listing, open_store(folder, store), store == GT_HRR_BLOBS);
	return listing.count;
}
