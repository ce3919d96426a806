/* Decides what becomes of each call: the switch, the filters, the call log and the tools. */
#ifndef GT_RUNTIME_CONTROL_CONTROL_H
#define GT_RUNTIME_CONTROL_CONTROL_H

#include "runtime/call.h"
#include "tape/writer.h"

/* Whenever a thread begins to be traced. The first in a process starts everything. */
void gt_control_add_thread(void);

/* For what is traced without a thread's channel, as host functions are: if the options say when to
 * trace, the calling thread is added now. */
void gt_control_start_if_scheduled(void);

/* Fills in whether the function is filtered out, and which tools want it. */
void gt_control_describe(const struct gt_function *function, struct gt_site *site);
enum gt_route gt_control_route(const struct gt_function *function, const struct gt_site *site);

/* Makes a call of GT_ROUTE_WATCHED. */
uint64_t gt_control_watch(const struct gt_function *function, struct gt_site *site, uint64_t *args);

void gt_control_before_exec(void);
void gt_control_end(enum gt_tape_ending ending);

#endif
