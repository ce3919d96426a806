/* Does nothing around every call, for bench/control.py. */
#include <gputape/tool.h>

static void do_nothing(void *context, const struct gputape_call *call, uint64_t *scratch)
{
	(void)context;
	(void)call;
	(void)scratch;
}

int gputape_tool_start(struct gputape_tool *tool)
{
	struct gputape_callbacks callbacks = {sizeof(callbacks), .call_entry = do_nothing,
					      .call_exit = do_nothing};

	return gputape_tool_subscribe(tool, &callbacks);
}
