/* The lines of `run` in which the traced processes say what the tape should hold. A reader compares
 * them with what it finds. src/runtime/manifest.c writes them. */
#ifndef GT_TAPE_MANIFEST_H
#define GT_TAPE_MANIFEST_H

#include "base/names.h"

#define GT_MANIFEST_PROCESS "process"	    /* "PID HOST" made a file. */
#define GT_MANIFEST_TERMINATED "terminated" /* "PID HOST" was sent SIGTERM by the program. */
#define GT_MANIFEST_EXITED "exited"	    /* "PID HOST" was not killed, as the launcher saw. */
#define GT_MANIFEST_STARTED "started"	    /* "RANK SIZE" ran, with or without a traced call. */
/* The property of a process that has its line. */
#define GT_MANIFEST_LISTED "listed_in"

struct gt_tape;

/* Keeps a line of `run` if it is one of these, and says whether it is. */
bool gt_manifest_add(struct gt_tape *tape, struct gt_text key, struct gt_text value);
/* Once every file is loaded: marks the terminated processes, and notes those that are absent. */
void gt_manifest_check(struct gt_tape *tape, bool lacks_run_file);
/* Walks the ranks that started, from `*position` = 0. False past the last. */
bool gt_manifest_next_rank(const struct gt_tape *tape, size_t *position, uint32_t *rank,
			   uint32_t *size);

#endif
