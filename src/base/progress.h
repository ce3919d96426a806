/* Long work says how far it is; the command line draws that on a terminal. */
#ifndef GT_BASE_PROGRESS_H
#define GT_BASE_PROGRESS_H

#include <stdint.h>

/* `activity` is NULL when the work has ended. */
typedef void gt_progress_fn(const char *activity, const char *subject, uint64_t done,
			    uint64_t total);

/* Set it before any thread starts. NULL, the default, ignores all progress. */
void gt_progress_listen(gt_progress_fn *listener);

/* Such as ("reading", path, offset, size). `subject` may be NULL, and `total` is 0 when unknown;
 * `done` is then bytes. It costs a clock reading: call it once a block, from any thread. */
void gt_progress_report(const char *activity, const char *subject, uint64_t done, uint64_t total);

/* Takes the bar off the screen, so that results can be printed. */
void gt_progress_end(void);

#endif
