/* The files that hosttrace leaves after a run, made from one process's tape. */
#ifndef GT_COMPAT_HOSTTRACE_FILES_H
#define GT_COMPAT_HOSTTRACE_FILES_H

/* The runtime's arguments: the directory in which the process began, the output folder in that, the
 * tape, the pid, then "perfetto", "timemory" and "forked", or an empty word for each. Returns an
 * exit status. */
int gt_hosttrace_convert(int argc, char **argv);

#endif
