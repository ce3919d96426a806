/* A rewritten program has no launcher, so the runtime does that part. */
#ifndef GT_HOST_FUNCTIONS_STANDALONE_H
#define GT_HOST_FUNCTIONS_STANDALONE_H

#include <limits.h>

/* `defaults` are NAME=VALUE strings that end with an empty one, for settings that are unset.
 * Only the first call does anything. */
void gt_standalone_start(const char *defaults);

/* The hook that src/compat defines, for a run that a stand-in asked for. It puts its settings, and
 * says where the tape goes if none is named. */
void gt_stand_in_start(char usual_tape[PATH_MAX]);

#endif
