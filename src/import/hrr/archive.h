/* The folders of an HRR archive: a root, and one for each process. */
#ifndef GT_IMPORT_HRR_ARCHIVE_H
#define GT_IMPORT_HRR_ARCHIVE_H

#include "import/hrr/calls.h"
#include "import/io/json.h"

#define GT_HRR_EVENTS_FILE "events.bin"
#define GT_HRR_MANIFEST "manifest.json"

struct gt_hrr_folder {
	const char *path;
	const char *events_path;
	int64_t pid, parent_pid;
	struct gt_hrr_events events; /* After a reading. */
	bool was_read;
};

/* Zeroed is empty. */
struct gt_hrr_folders {
	struct gt_hrr_folder *items; /* In the order of their names. */
	size_t count, capacity;
	bool is_root;
	struct gt_arena texts;
};

/* `path` is a root, a process's folder or its events.bin. Returns 1, 0 when it is none of those,
 * or -1. Finish the list in each case. */
int gt_hrr_folders_find(struct gt_hrr_folders *folders, const char *path, struct gt_error *err);
void gt_hrr_folders_finish(struct gt_hrr_folders *folders);
/* The first process that is another's parent, or else the first. */
int64_t gt_hrr_owner(const struct gt_hrr_folders *folders);

/* In the file's order; `deliver` may be NULL. */
int gt_hrr_folder_scan(struct gt_hrr_folder *folder, gt_hrr_record_fn *deliver, void *context,
		       struct gt_error *err);
/* In the order of their sequence numbers. */
int gt_hrr_folder_read(struct gt_hrr_folder *folder, gt_hrr_record_fn *deliver, void *context,
		       struct gt_error *err);

enum gt_hrr_store {
	GT_HRR_BLOBS,
	GT_HRR_CODE_OBJECTS,
};

/* Replaces what `out` holds with a stored file. No link is followed, so the file is inside the
 * archive. Returns 1, 0 when its content does not have that hash, or -1; err is filled for both. */
int gt_hrr_load(const struct gt_hrr_folder *folder, enum gt_hrr_store store,
		struct gt_hrr_hash hash, struct gt_buffer *out, struct gt_error *err);

/* Returns how many files a store has, and tells `visit` of each unless that is NULL. */
uint64_t gt_hrr_list(const struct gt_hrr_folder *folder, enum gt_hrr_store store,
		     void (*visit)(void *context, struct gt_hrr_hash hash), void *context);

/* The folder's manifest, in `storage`; an absent value if there is none that is valid. */
struct gt_json_value gt_hrr_manifest(const char *folder, struct gt_buffer *storage);

#endif
