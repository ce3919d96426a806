/* The only way to descriptor 2 from inside a program, which may have closed it and put a file of
 * its own there. Any thread may call these. They raise no signal, and leave errno alone. */
#ifndef GT_RUNTIME_STDERR_H
#define GT_RUNTIME_STDERR_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

/* Whether it is still what the process started with, and no file that a traced parent chose. */
bool gt_stderr_takes_messages(void);
/* Writes a line, with control characters escaped. Returns whether it was shown. */
bool gt_stderr_message(const char *format, ...) GT_PRINTF(1, 2);
/* For output that the user asked for, which follows a parent's redirection. */
bool gt_stderr_write(const char *bytes, size_t size);

#endif
