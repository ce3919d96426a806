/* Callbacks run outside the time that the tape gives to the call. */
#include "base/sized.h"
#include "runtime/print/arguments.h"
#include "runtime/tools/loaded.h"

#include <stdio.h>

struct call_context {
	const struct gt_tool_services *services;
	const struct gt_call *call;
};

static const struct gt_call *call_of(const struct gputape_call *public_call)
{
	return ((const struct call_context *)public_call->internal)->call;
}

static int get_argument(const struct gputape_call *public_call, uint32_t index,
			struct gputape_argument *out)
{
	if (index >= public_call->argument_count)
		return ERANGE;
	struct gputape_argument argument =
		gt_call_argument(call_of(public_call), index, public_call->returned);

	return gt_sized_give(out, &argument);
}

static size_t format(const struct gputape_call *public_call, char *text, size_t size)
{
	struct gt_buffer whole = {0};

	gt_buffer_text(&whole, public_call->name);
	gt_call_arguments_text(&whole, call_of(public_call), public_call->returned, true);
	size_t length = snprintf(text, size, "%s", gt_buffer_string(&whole));

	gt_buffer_finish(&whole);
	return length;
}

static const char *status_name(const struct gputape_call *public_call)
{
	return public_call->returned ? gt_call_status_name(call_of(public_call)) : "unknown";
}

const struct gt_tool_services gt_tool_services = {
	sizeof(gt_tool_services), gt_tool_subscribe, get_argument, format, status_name,
};

void gt_tools_run(struct gt_call *call, struct gt_site *site)
{
	const struct gt_function *function = call->function;
	struct gt_thread *thread = call->thread;
	const struct call_context internal = {&gt_tool_services, call};
	struct gputape_call public_call = {
		.size = sizeof(public_call),
		.internal = &internal,
		.api = function->api->name,
		.name = gt_function_label(function),
		.thread = thread->id,
		.correlation = site->counter ? 0 : thread->last_correlation + 1,
		.flags = function->flags,
		.argument_count = function->param_count,
	};
	uint32_t tools =
		site->tools & atomic_load_explicit(&gt_tools_running, memory_order_relaxed);
	uint64_t scratch[GT_TOOL_LIMIT];
	int *error = &errno, saved_errno = *error;

	thread->unobserved++;
	for (uint32_t rest = tools; rest; rest &= rest - 1) {
		int index = __builtin_ctz(rest);
		const struct gputape_callbacks *tool = &gt_tools[index].callbacks;

		scratch[index] = 0;
		if (tool->call_entry)
			tool->call_entry(tool->context, &public_call, &scratch[index]);
	}
	thread->unobserved--;
	*error = saved_errno;

	gt_call_run_traced(call, site);

	saved_errno = *error;
	public_call.returned = true;
	public_call.failed = gt_call_failed(call);
	public_call.status = call->status;
	public_call.result = call->result;
	tools &= atomic_load_explicit(&gt_tools_running, memory_order_relaxed);
	thread->unobserved++;
	while (tools) {
		int index = 31 - __builtin_clz(tools);
		const struct gputape_callbacks *tool = &gt_tools[index].callbacks;

		tools ^= 1u << index;
		if (tool->call_exit)
			tool->call_exit(tool->context, &public_call, &scratch[index]);
	}
	thread->unobserved--;
	*error = saved_errno;
}
