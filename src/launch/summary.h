#ifndef GT_LAUNCH_SUMMARY_H
#define GT_LAUNCH_SUMMARY_H

/* Prints a tape's warnings and a few lines of its report on stderr, or where that would take more
 * than 100 MB or two seconds, the command that gives them. */
void gt_print_summary(const char *path);

#endif
