/* What the trace hooks and the record hooks share: calling the driver, and reading arguments. */
#ifndef GT_BACKENDS_OPENCL_CALLS_H
#define GT_BACKENDS_OPENCL_CALLS_H

#include "opencl_api.h"

/* Calls the loader's own function, past the interposer. */
#define GT_CL(function, ...) GT_OPENCL(function)(__VA_ARGS__)

/* Whether the driver gave the fact: GT_CL_ASK(clGetDeviceInfo, device, CL_DEVICE_TYPE, &type). */
#define GT_CL_ASK(query, object, name, place)                                                      \
	(GT_CL(query, object, name, sizeof(*(place)), place, NULL) == CL_SUCCESS)

/* How the arguments of every enqueue since OpenCL 1.2 end, but for a map's status. */
struct __attribute__((may_alias)) gt_cl_events {
	_Alignas(8) cl_uint wait_count;
	const cl_event *wait_list;
	cl_event *event;
};

static inline struct gt_cl_events *gt_cl_events_of(const struct gt_call *call)
{
	const struct gt_function *function = call->function;
	size_t end = function->status >= 0 ? (size_t)function->status : function->param_count;

	return (struct gt_cl_events *)&call->args[end - 3];
}

/* Proceeds with an enqueue. Returns a reference to its event for the tracer to release, whether or
 * not the program asked for one, or NULL if it failed. */
static inline cl_event gt_cl_proceed_with_event(struct gt_call *call)
{
	struct gt_cl_events *events = gt_cl_events_of(call);
	cl_event own = NULL, *given = events->event;

	events->event = given ? given : &own;
	if (gt_call_proceed(call) && given)
		GT_CL(clRetainEvent, own = *given);
	events->event = given;
	return call->status ? NULL : own;
}

/* CL_COMPLETE, a later state of waiting, or a negative error. */
static inline cl_int gt_cl_event_status(cl_event event)
{
	cl_int status = CL_INVALID_EVENT;

	GT_CL(clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(status), &status,
	      NULL);
	return status;
}

/* Makes a call fail, in place of proceeding or after it. */
static inline void gt_cl_fail(struct gt_call *call, cl_int status)
{
	int8_t place = call->function->status;

	call->status = status;
	call->result = place == GT_STATUS_RETURNED ? (uint64_t)status : 0;
	if (place >= 0 && call->args[place])
		*(cl_int *)call->args[place] = status;
}

#define GT_CL_IS(call, name) ((call)->function == &gt_opencl_functions[GT_INDEX_##name])

#endif
