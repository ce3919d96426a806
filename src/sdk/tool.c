/* The runtime does the work; see base/tool_services.h. */
#include "base/tool_services.h"

static const struct gt_tool_services *services_of(const void *object)
{
	return *(const struct gt_tool_services *const *)object;
}

int gputape_tool_subscribe(struct gputape_tool *tool, const struct gputape_callbacks *callbacks)
{
	return services_of(tool)->subscribe(tool, callbacks);
}

int gputape_call_argument(const struct gputape_call *call, uint32_t index,
			  struct gputape_argument *argument)
{
	return services_of(call->internal)->argument(call, index, argument);
}

size_t gputape_call_format(const struct gputape_call *call, char *text, size_t size)
{
	return services_of(call->internal)->format(call, text, size);
}

const char *gputape_call_status_name(const struct gputape_call *call)
{
	return services_of(call->internal)->status_name(call);
}
