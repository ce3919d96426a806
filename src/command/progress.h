#ifndef GT_COMMAND_PROGRESS_H
#define GT_COMMAND_PROGRESS_H

/* From a second after this call, draws what base/progress.h hears, if stderr is a terminal. */
void gt_cli_show_progress(void);

#endif
