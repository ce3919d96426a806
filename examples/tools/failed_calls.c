/* Callbacks around calls: prints each call that fails, with its arguments.
 *
 *   gputape trace --tool ./libfailed_calls.so -- ./program
 */
#include <gputape/tool.h>
#include <stdatomic.h>
#include <stdio.h>

static atomic_ulong calls, failures;

static void check(void *context, const struct gputape_call *call, uint64_t *scratch)
{
	char text[1024];

	(void)context;
	(void)scratch;
	calls++;
	if (!call->failed)
		return;
	failures++;
	gputape_call_format(call, text, sizeof(text));
	fprintf(stderr, "failed_calls: %s returned %s\n", text, gputape_call_status_name(call));
}

static void summarise(void *context, uint64_t lost)
{
	(void)context;
	(void)lost;
	fprintf(stderr, "failed_calls: %lu of %lu calls failed\n", failures, calls);
}

int gputape_tool_start(struct gputape_tool *tool)
{
	struct gputape_callbacks callbacks = {
		.size = sizeof(callbacks), .call_exit = check, .finish = summarise};

	/* A forked child starts the tool again, and should not count its parent's calls. */
	calls = failures = 0;
	return gputape_tool_subscribe(tool, &callbacks);
}
