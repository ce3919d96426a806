/* The lines of `run` in which the traced processes say what the tape should hold. A reader compares
 * them with what it finds. src/runtime/manifest.c writes them. */
#ifndef GT_TAPE_MANIFEST_H
#define GT_TAPE_MANIFEST_H

#include "base/names.h"

#include <limits.h>

#define GT_MANIFEST_PROCESS "process"	    /* "PID HOST" made a file. */
#define GT_MANIFEST_TERMINATED "terminated" /* "PID HOST" was sent SIGTERM by the program. */
#define GT_MANIFEST_EXITED "exited"	    /* "PID HOST" was not killed, as the launcher saw. */
#define GT_MANIFEST_STARTED "started"	    /* "RANK SIZE" ran, with or without a traced call. */
/* "PROCESSES INCOMPLETE LOST": a ring has dropped so many that had ended, of which so many were
 * incomplete, and had lost so many records. */
#define GT_MANIFEST_DROPPED "dropped"
/* The property of a process that has its line. */
#define GT_MANIFEST_LISTED "listed_in"

/* "LAUNCH NAME" follows each `process`, so that a rank finds its files without looking at those of
 * the others. LAUNCH is from gt_launch_id_of. */
#define GT_MANIFEST_FILE "file"
/* "RANK NAME": the process of that file keeps the rank's state, so `status` misses it if it is
 * gone.
 */
#define GT_MANIFEST_STATE "state"
/* While a rank with a ring runs, its processes put their lines in LAUNCH.gtape-list, which its
 * supervisor shortens (ring_keeper.h). */
#define GT_RING_LIST_SUFFIX ".gtape-list"

struct gt_launch_id {
	char text[17];
};

/* `key` is that of the rank's relay, which stays a secret. */
struct gt_launch_id gt_launch_id_of(const char *key);
void gt_ring_list_path(char path[PATH_MAX], const char *folder, const char *key);
/* The name in a `file` line of that launch, or NULL. */
const char *gt_manifest_file_name(const char *line, struct gt_launch_id launch);

struct gt_tape;

/* Keeps a line of `run` if it is one of these, and says whether it is. */
bool gt_manifest_add(struct gt_tape *tape, struct gt_text key, struct gt_text value);
/* Gives the latest such line the name in the `file` line that follows it. */
void gt_manifest_name_file(struct gt_tape *tape, struct gt_text value);
/* Once every file is loaded: marks the terminated processes, and notes those that are absent. */
void gt_manifest_check(struct gt_tape *tape, bool lacks_run_file);
/* Walks the ranks that started, from `*position` = 0. False past the last. */
bool gt_manifest_next_rank(const struct gt_tape *tape, size_t *position, uint32_t *rank,
			   uint32_t *size);

#endif
