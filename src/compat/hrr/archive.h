/* AMD's own archives, and tapes, as hrr-playback describes and repairs them. */
#ifndef GT_COMPAT_HRR_ARCHIVE_H
#define GT_COMPAT_HRR_ARCHIVE_H

#include "compat/hrr/info.h"
#include "import/hrr/archive.h"

struct gt_hrr_archive gt_hrr_archive_of(struct gt_hrr_folder *folder);
/* A tape's operations are its events. */
struct gt_hrr_archive gt_hrr_archive_of_tape(struct gt_tape_process *process, const char *path);

/* The table of all its processes. */
int gt_hrr_print_tape_root(struct gt_tape *tape, const char *path, struct gt_error *err);
/* A root's table, or the process's summary. `process` is a pid, or NULL. */
int gt_hrr_print_info(struct gt_hrr_folders *folders, const char *path, const char *process,
		      bool with_events, struct gt_error *err);

/* Gives a process that needs it a sorted list of whole records, a trailer and a manifest. A torn
 * file is kept as events.bin.damaged. Returns 1, 0 when it needed nothing, or -1. */
int gt_hrr_repair(struct gt_hrr_folder *folder, struct gt_error *err);
/* After every process has been repaired. */
int gt_hrr_repair_root(const struct gt_hrr_folders *folders, const char *path,
		       struct gt_error *err);
/* Returns how many processes needed it, or -1. */
int gt_hrr_repair_all(struct gt_hrr_folders *folders, const char *path, uint64_t *events,
		      struct gt_error *err);

#endif
