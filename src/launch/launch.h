/* Runs a program under the runtime: what `trace`, `record` and the stand-ins share. */
#ifndef GT_LAUNCH_LAUNCH_H
#define GT_LAUNCH_LAUNCH_H

#include "launch/settings.h"

/* This process becomes the program, which ends with NULL. Returns an exit status only where that
 * could not be. */
int gt_launch_in_place(const struct gt_launch *launch, char **program);

/* Runs it as a child. Returns its status from waitpid, or -1 after a message when it was not
 * started. `tape` receives the path of the tape, or nothing if the program ran untraced. */
int gt_launch(const struct gt_launch *launch, char **program, struct gt_buffer *tape);

/* The exit status that stands for a status from gt_launch. After a signal it raises that. */
int gt_launch_exit_status(int status);

#endif
