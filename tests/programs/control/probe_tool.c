/* Prints all that a tool is told, as lines of tab-separated words. $PROBE makes it misbehave:
 * "refuse", "stall" (in its first batch), or "only:NAME". */
#include "backends/opencl/headers.h"

#include <errno.h>
#include <gputape/tool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SAY(format, ...) dprintf(STDOUT_FILENO, TOOL_NAME "\t" format "\n", __VA_ARGS__)

static const char *mode = "";
static struct gputape_tool *self;
static size_t events_seen;

static int wants_call(void *context, const char *api, const char *name)
{
	(void)context;
	return !strcmp(api, "opencl") &&
	       (strncmp(mode, "only:", 5) != 0 || !strcmp(mode + 5, name));
}

static void enter(void *context, const struct gputape_call *call, uint64_t *scratch)
{
	char text[512];

	gputape_call_format(call, text, sizeof(text));
	SAY("entry\t%s\t%lu\t%lu\t%s", call->name, call->correlation, *scratch, text);
	*scratch = (uint64_t)context;
	/* Neither of these may show. */
	clRetainSampler(NULL);
	errno = EDOM;
}

static void leave(void *context, const struct gputape_call *call, uint64_t *scratch)
{
	struct gputape_argument argument = {.size = sizeof(argument)};

	SAY("exit\t%s\t%lu\t%d\t%s\t%u", call->name, call->correlation,
	    *scratch == (uint64_t)context, gputape_call_status_name(call), call->failed);
	for (uint32_t i = 0; gputape_call_argument(call, i, &argument) == 0; i++)
		SAY("argument\t%s\t%s\t%u\t%u\t%lu\t%s", call->name, argument.name, argument.type,
		    argument.is_output, argument.bits, argument.text ? argument.text : "");
	errno = EDOM;
}

static void take_events(void *context, const struct gputape_event *const *events, size_t count)
{
	(void)context;
	if (!strcmp(mode, "stall") && !events_seen)
		usleep(2600000);
	events_seen += count;
	for (size_t i = 0; i < count && !getenv("PROBE_COUNTS"); i++)
		SAY("event\t%s\t%s\t%lu\t%ld\t%lu\t%u\t%s",
		    gputape_event_kind_name(events[i]->kind), events[i]->name,
		    events[i]->correlation, events[i]->duration, events[i]->bytes,
		    events[i]->grid[0], events[i]->category);
}

static void finish(void *context, uint64_t lost)
{
	(void)context;
	SAY("finish\t%zu\t%lu\t%d", events_seen, lost,
	    gputape_tool_subscribe(self, &(struct gputape_callbacks){0}) == EBUSY);
}

int gputape_tool_start(struct gputape_tool *tool)
{
	struct {
		struct gputape_callbacks known;
		void *from_the_future;
	} callbacks = {
		{sizeof(callbacks), &mode, wants_call, enter, leave, take_events, .finish = finish},
		tool};

	self = tool;
	events_seen = 0;
	mode = getenv("PROBE") ? getenv("PROBE") : "";
	if (!strcmp(mode, "refuse"))
		return 7;
	SAY("start\t%d\t%d", gputape_tool_subscribe(tool, &callbacks.known) == E2BIG,
	    gputape_tool_subscribe(tool, &(struct gputape_callbacks){0}) == EINVAL);
	callbacks.from_the_future = NULL;
	return gputape_tool_subscribe(tool, &callbacks.known);
}
