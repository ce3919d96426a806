#ifndef GT_COMPAT_HOSTTRACE_PERFETTO_RELAY_H
#define GT_COMPAT_HOSTTRACE_PERFETTO_RELAY_H

#include "base/error.h"

/* Adds a file that `export` has just made of process `pid`, on this machine, to the trace that
 * Perfetto's system service is recording. */
int gt_perfetto_relay(const char *path, long pid, struct gt_error *err);

#endif
