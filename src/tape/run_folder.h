/* The folder of a run. Its file `run` says which job it belongs to and how that ended. */
#ifndef GT_TAPE_RUN_FOLDER_H
#define GT_TAPE_RUN_FOLDER_H

#include "base/buffer.h"

#include <limits.h>

struct gt_run_folder {
	char name[PATH_MAX]; /* As the user would type it. */
	char path[PATH_MAX]; /* Absolute. Empty unless the claim was made. */
	int run;	     /* While any process has it open, the tape counts as being written. */
	char head[2 * PATH_MAX + 64]; /* The first lines of `run`. */
};

enum gt_claim {
	GT_CLAIM_MADE,	     /* The folder is this run's, or that of another rank of this job. */
	GT_CLAIM_TAKEN,	     /* Something else has the name. */
	GT_CLAIM_UNWRITABLE, /* err says why. */
};

enum gt_claim_option {
	GT_CLAIM_REPLACE = 1, /* A tape that no one is writing gives way. Nothing else ever does. */
	GT_CLAIM_ANY_NAME = 2, /* When NAME.tape is taken, NAME-2.tape will do, and so on. */
};

/* A restarted job takes the next name whatever the options, so that it runs and the tape of its
 * crash stays. */
enum gt_claim gt_run_folder_claim(struct gt_run_folder *folder, const char *wanted,
				  unsigned options, char *const *program, struct gt_error *err);

/* On a full disk the claim is made with an empty `run` or none, since the program's files can start
 * late. This begins it, if there is room now. */
void gt_run_folder_catch_up(struct gt_run_folder *folder);

/* Says how this rank ended. Returns whether it is the last of its job, or in no job. */
bool gt_run_folder_leave(const struct gt_run_folder *folder, const char *ending);

/* How many traced processes are still writing there. */
int gt_run_folder_writers(const char *path);
/* Whether a supervisor or a traced process is still writing there. Call gt_supervisors_await first.
 */
bool gt_run_folder_in_use(const char *path);

/* So that no ring drops a process under a reader. Each returns a descriptor, or -1, and the lock
 * lasts until that is closed. A reader waits a moment for the dropping that has begun. */
int gt_run_folder_lock_reading(const char *path);
int gt_run_folder_lock_dropping(const char *path, bool *has_readers);

/* Appends whole lines or nothing, and nothing before the first lines. The caller has locked the
 * first byte. */
bool gt_run_file_append(int run, const char *lines, size_t size);
/* These take that lock. */
bool gt_run_folder_append(const char *path, const char *lines, size_t size);
bool gt_run_folder_add(const char *path, const char *key, const char *format, ...) GT_PRINTF(3, 4);

#endif
