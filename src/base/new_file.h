/* A file that takes its name only when it is whole, and never from what another process is writing
 * or has made meanwhile.
 *
 * While it is written, NAME.gputape-part exists and is locked, which keeps other writers out, on
 * other machines too. Where the file system allows, that stays empty and the content has no name,
 * so not even SIGKILL leaves any. Other signals and exit() remove it, and so does the next writer.
 *
 * One at a time, and from one thread. */
#ifndef GT_BASE_NEW_FILE_H
#define GT_BASE_NEW_FILE_H

#include "base/error.h"

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

/* How a `path` begins, unless it is GT_NEW_FILE_NAMED. */
#define GT_DESCRIPTOR_PATH "/proc/self/fd/"

enum gt_new_file_flag {
	GT_NEW_FILE_REPLACES = 1 << 0, /* An older file that has content. */
	GT_NEW_FILE_NAMED = 1 << 1,    /* `path` must not be a descriptor's, as for SQLite. */
};

struct gt_new_file {
	const char *label; /* What messages call it. Borrowed. */
	int fd;
	char path[PATH_MAX]; /* Opens the same empty file as `fd`. */
	mode_t mode;	     /* It gets this with its name. It starts as 0600. */
	struct stat older;   /* What it replaces; zeroed for nothing. */

	char destination[PATH_MAX];
	int claim;
};

int gt_new_file_open(struct gt_new_file *file, const char *label, const char *destination,
		     unsigned flags, struct gt_error *err);
/* Gives the file its name if `status` is 0, and otherwise removes it. Returns the new status. */
int gt_new_file_close(struct gt_new_file *file, int status, struct gt_error *err);

#endif
