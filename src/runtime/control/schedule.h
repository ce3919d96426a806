/* What switches tracing from outside the program: --delay, --duration and `gputape control`. */
#ifndef GT_RUNTIME_CONTROL_SCHEDULE_H
#define GT_RUNTIME_CONTROL_SCHEDULE_H

#include <stdbool.h>

/* Starts the switch. `on` is how it stands if nothing here has a say. */
void gt_schedule_start(bool on);
/* Whenever a thread begins to be traced. */
void gt_schedule_keep(void);

#endif
