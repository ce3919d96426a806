/* The folder of a run. Its file `run` says which job it belongs to and how that ended. */
#ifndef GT_TAPE_RUN_FOLDER_H
#define GT_TAPE_RUN_FOLDER_H

#include "base/buffer.h"

enum gt_claim {
	GT_CLAIM_MADE,	     /* The folder is this run's, or that of another rank of this job. */
	GT_CLAIM_TAKEN,	     /* Something else has the name. */
	GT_CLAIM_UNWRITABLE, /* err says why. */
};

/* With `replace`, another run's tape gives way; nothing else ever does. */
enum gt_claim gt_run_folder_claim(const char *path, bool replace, char *const *program,
				  struct gt_error *err);

/* Says that this rank is done. Returns whether it is the last of its job, or in no job. */
bool gt_run_folder_leave(const char *path);

void gt_run_folder_add(const char *path, const char *key, const char *format, ...) GT_PRINTF(3, 4);

#endif
