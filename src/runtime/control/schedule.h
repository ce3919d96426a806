/* What switches tracing from outside the program: --delay, --duration and `gputape control`. */
#ifndef GT_RUNTIME_CONTROL_SCHEDULE_H
#define GT_RUNTIME_CONTROL_SCHEDULE_H

#include <stdbool.h>

/* Starts the switch. `on` is its state unless one of these sets another. */
void gt_schedule_start(bool on);
/* Whenever a thread begins to be traced. */
void gt_schedule_ensure_thread(void);

#endif
