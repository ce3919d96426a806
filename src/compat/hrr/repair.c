#include "base/file.h"
#include "base/new_file.h"
#include "compat/hrr/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define FLUSH_SIZE (1 << 20)

/* A file that replaces another once it is whole, and never writes through a link. */
struct replacement {
	char path[PATH_MAX];
	struct gt_new_file file;
	struct gt_buffer pending;
};

static int fail(const struct replacement *file, struct gt_error *err)
{
	return gt_fail(err, "%s: cannot write: %s; the original is unchanged", file->path,
		       strerror(errno));
}

static int begin(struct replacement *file, const char *folder, const char *name,
		 struct gt_error *err)
{
	*file = (struct replacement){0};
	snprintf(file->path, sizeof(file->path), "%s/%s", folder, name);
	if (gt_new_file_open(&file->file, file->path, file->path, GT_NEW_FILE_REPLACES, err) < 0)
		return -1;
	if (S_ISREG(file->file.older.st_mode))
		file->file.mode = file->file.older.st_mode & 0666;
	return 0;
}

static int flush(struct replacement *file, struct gt_error *err)
{
	if (file->pending.failed)
		return gt_fail_memory(err);
	if (gt_write_all(file->file.fd, file->pending.data, file->pending.size) < 0)
		return fail(file, err);
	file->pending.size = 0;
	return 0;
}

static int end(struct replacement *file, int status, struct gt_error *err)
{
	if (!status)
		status = flush(file, err);
	gt_buffer_finish(&file->pending);
	return gt_new_file_close(&file->file, status, err);
}

static void put_number(struct gt_buffer *out, uint64_t number, size_t size)
{
	gt_buffer_append(out, &number, size);
}

static int copy_record(void *context, const struct gt_hrr_record *record, struct gt_error *err)
{
	struct replacement *file = context;

	gt_buffer_append(&file->pending, record->payload.bytes - GT_HRR_RECORD_HEADER,
			 GT_HRR_RECORD_HEADER + record->payload.size);
	return file->pending.size < FLUSH_SIZE ? 0 : flush(file, err);
}

static void put_trailer(struct gt_buffer *out, const struct gt_hrr_events *events)
{
	put_number(out, GT_HRR_TRAILER_ID, 2);
	put_number(out, events->count ? events->highest_sequence + 1 : 0, 8);
	put_number(out, 0, 8);
	put_number(out, 0, 8);
	put_number(out, GT_HRR_TRAILER_SIZE, 6);
	put_number(out, events->count, 8);
	gt_buffer_text(out, GT_HRR_TRAILER_MAGIC);
}

static int rewrite_events(struct gt_hrr_folder *folder, struct gt_error *err)
{
	struct replacement file;
	char kept[PATH_MAX + 16];

	if (begin(&file, folder->path, GT_HRR_EVENTS_FILE, err) < 0)
		return -1;
	gt_buffer_text(&file.pending, GT_HRR_MAGIC);
	put_number(&file.pending, folder->events.version, 2);
	put_number(&file.pending, folder->events.flags, 2);
	int status = gt_hrr_folder_read(folder, copy_record, &file, err);

	put_trailer(&file.pending, &folder->events);
	/* One bad length in the middle looks like a torn end, and much may follow it. */
	snprintf(kept, sizeof(kept), "%s.damaged", file.path);
	if (!status && folder->events.ending == GT_HRR_TORN && link(file.path, kept) < 0)
		status = gt_fail(err, "%s: cannot keep the original under this name: %s", kept,
				 strerror(errno));
	return end(&file, status, err);
}

/* AMD's tools read a manifest by lines. */
static void put_facts(struct gt_buffer *out, const struct gt_hrr_folder *folder)
{
	gt_buffer_printf(out,
			 "{\n  \"pid\": %" PRId64 ",\n  \"parent_pid\": %" PRId64
			 ",\n  \"complete\": true,\n  \"event_count\": %" PRIu64
			 ",\n  \"blob_count\": %" PRIu64,
			 folder->pid, folder->parent_pid, folder->events.count,
			 gt_hrr_list(folder, GT_HRR_BLOBS, NULL, NULL));
}

/* Ends a manifest with those members of the old one that it lacks. */
static void put_other_members(struct gt_buffer *out, const char *folder)
{
	struct gt_buffer storage = {0};
	struct gt_json members = gt_json_inside(gt_hrr_manifest(folder, &storage), GT_JSON_OBJECT);
	struct gt_json_member member;
	char key[64];

	for (const char *first = members.at; gt_json_member(&members, &member);
	     first = members.at) {
		snprintf(key, sizeof(key), "\n  \"%.*s\":", (int)member.key.text.size,
			 member.key.text.bytes);
		first = gt_json_past_comma(first);
		if (!strstr(gt_buffer_string(out), key))
			gt_buffer_printf(out, ",\n  %.*s", (int)(members.at - first), first);
	}
	gt_buffer_text(out, "\n}\n");
	gt_buffer_finish(&storage);
}

int gt_hrr_repair(struct gt_hrr_folder *folder, struct gt_error *err)
{
	struct replacement marker, manifest;

	if (gt_hrr_folder_scan(folder, NULL, NULL, err) < 0)
		return -1;
	if (folder->events.ending == GT_HRR_CLEAN)
		return 0;
	if (begin(&marker, folder->path, GT_HRR_EVENTS_FILE GT_HRR_REPAIRED_SUFFIX, err) < 0 ||
	    end(&marker, 0, err) < 0 || rewrite_events(folder, err) < 0 ||
	    begin(&manifest, folder->path, GT_HRR_MANIFEST, err) < 0)
		return -1;
	put_facts(&manifest.pending, folder);
	put_other_members(&manifest.pending, folder->path);
	return end(&manifest, 0, err) < 0 ? -1 : 1;
}

int gt_hrr_repair_root(const struct gt_hrr_folders *folders, const char *path, struct gt_error *err)
{
	struct replacement manifest;
	struct gt_buffer *out = &manifest.pending;

	if (begin(&manifest, path, GT_HRR_MANIFEST, err) < 0)
		return -1;
	gt_buffer_printf(out,
			 "{\n  \"version\": 1,\n  \"capture_mode\": \"in-tree\",\n  \"owner_pid\": "
			 "%" PRId64 ",\n  \"processes\": [",
			 gt_hrr_owner(folders));
	for (size_t i = 0; i < folders->count; i++) {
		gt_buffer_text(out, i ? ",\n" : "\n");
		put_facts(out, &folders->items[i]);
		gt_buffer_text(out, "\n}");
	}
	gt_buffer_byte(out, ']');
	put_other_members(out, path);
	return end(&manifest, 0, err);
}
