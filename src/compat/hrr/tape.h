/* A tape as hrr-playback would describe it: its operations are the events. */
#ifndef GT_COMPAT_HRR_TAPE_H
#define GT_COMPAT_HRR_TAPE_H

#include "compat/hrr/info.h"
#include "tape/reader.h"

struct gt_hrr_tape {
	struct gt_hrr_archive archive;
	struct gt_tape_process *process;
};

struct gt_hrr_tape gt_hrr_tape_of(struct gt_tape_process *process, const char *path);

/* The table of all its processes. */
int gt_hrr_print_tape_root(struct gt_tape *tape, const char *path, struct gt_error *err);

#endif
