/* How libgputape reaches the runtime, which exports nothing for it. A struct gputape_tool, and what
 * a call's `internal` points to, both begin with a pointer to this table. Only add to it. */
#ifndef GT_BASE_TOOL_SERVICES_H
#define GT_BASE_TOOL_SERVICES_H

#include "gputape/tool.h"

#define GT_TOOL_LIMIT 16

struct gt_tool_services {
	size_t size;
	__typeof__(gputape_tool_subscribe) *subscribe;
	__typeof__(gputape_call_argument) *argument;
	__typeof__(gputape_call_format) *format;
	__typeof__(gputape_call_status_name) *status_name;
};

#endif
