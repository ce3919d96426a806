/* Callbacks run outside the time that the tape gives to the call. */
#include "base/sized.h"
#include "runtime/print/arguments.h"
#include "runtime/tools/loaded.h"

#include <stdio.h>

struct shown_call {
	const struct gt_tool_services *services;
	const struct gt_call *call;
};

static const struct gt_call *call_behind(const struct gputape_call *shown)
{
	return ((const struct shown_call *)shown->internal)->call;
}

static int give_argument(const struct gputape_call *shown, uint32_t index,
			 struct gputape_argument *out)
{
	if (index >= shown->argument_count)
		return ERANGE;
	struct gputape_argument argument =
		gt_call_argument(call_behind(shown), index, shown->returned);

	return gt_sized_give(out, &argument);
}

static size_t format(const struct gputape_call *shown, char *text, size_t size)
{
	struct gt_buffer whole = {0};

	gt_buffer_text(&whole, shown->name);
	gt_call_arguments_text(&whole, call_behind(shown), shown->returned, true);
	size_t length = snprintf(text, size, "%s", gt_buffer_string(&whole));

	gt_buffer_finish(&whole);
	return length;
}

static const char *status_name(const struct gputape_call *shown)
{
	return shown->returned ? gt_call_status_name(call_behind(shown)) : "unknown";
}

const struct gt_tool_services gt_tool_services = {
	sizeof(gt_tool_services), gt_tool_subscribe, give_argument, format, status_name,
};

void gt_tools_run(struct gt_call *call, struct gt_site *site)
{
	const struct gt_function *function = call->function;
	struct gt_thread *thread = call->thread;
	const struct shown_call internal = {&gt_tool_services, call};
	struct gputape_call shown = {
		.size = sizeof(shown),
		.internal = &internal,
		.api = function->api->name,
		.name = gt_function_label(function),
		.thread = thread->id,
		.correlation = site->counter ? 0 : thread->last_correlation + 1,
		.flags = function->flags,
		.argument_count = function->param_count,
	};
	uint32_t tools = site->tools & atomic_load_explicit(&gt_tools_alive, memory_order_relaxed);
	uint64_t scratch[GT_TOOL_LIMIT];
	int *error = &errno, saved_errno = *error;

	thread->unobserved++;
	for (uint32_t rest = tools; rest; rest &= rest - 1) {
		int index = __builtin_ctz(rest);
		const struct gputape_callbacks *tool = &gt_tools[index].callbacks;

		scratch[index] = 0;
		if (tool->call_entry)
			tool->call_entry(tool->context, &shown, &scratch[index]);
	}
	thread->unobserved--;
	*error = saved_errno;

	gt_call_run_traced(call, site);

	saved_errno = *error;
	shown.returned = true;
	shown.failed = gt_call_failed(call);
	shown.status = call->status;
	shown.result = call->result;
	tools &= atomic_load_explicit(&gt_tools_alive, memory_order_relaxed);
	thread->unobserved++;
	while (tools) {
		int index = 31 - __builtin_clz(tools);
		const struct gputape_callbacks *tool = &gt_tools[index].callbacks;

		tools ^= 1u << index;
		if (tool->call_exit)
			tool->call_exit(tool->context, &shown, &scratch[index]);
	}
	thread->unobserved--;
	*error = saved_errno;
}
