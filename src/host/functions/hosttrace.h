/* The part of hosttrace that lives in the program: its variables, its API and its files at exit. */
#ifndef GT_HOST_FUNCTIONS_HOSTTRACE_H
#define GT_HOST_FUNCTIONS_HOSTTRACE_H

#include <limits.h>

/* Turns HOSTTRACE_ variables into settings, and says where the tape goes if none is named. */
void gt_hosttrace_start(char usual_tape[PATH_MAX]);

#endif
