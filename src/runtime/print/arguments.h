/* A live call's arguments, for the call log and for tools. */
#ifndef GT_RUNTIME_PRINT_ARGUMENTS_H
#define GT_RUNTIME_PRINT_ARGUMENTS_H

#include "base/buffer.h"
#include "gputape/event.h"
#include "runtime/call.h"

/* Once the call has `returned` with success, an output is what the call stored. */
struct gputape_argument gt_call_argument(const struct gt_call *call, size_t index, bool returned);
/* Of a function whose `result_type` is not -1. */
struct gputape_argument gt_call_result(const struct gt_call *call);

/* These append one line's worth of text that is safe for a terminal. */
void gt_argument_text(struct gt_buffer *out, const struct gputape_argument *argument);
/* "(a=1, b=0x10)", or without the names. */
void gt_call_arguments_text(struct gt_buffer *out, const struct gt_call *call, bool returned,
			    bool with_names);
void gt_quoted_text(struct gt_buffer *out, const char *text, char quote);

/* False unless the call is about to launch a kernel that its back end can describe. */
bool gt_call_launch_shape(const struct gt_call *call, struct gt_launch_shape *shape);

/* "unknown" when the status has no name. */
const char *gt_call_status_name(const struct gt_call *call);

static inline bool gt_call_failed(const struct gt_call *call)
{
	return call->status && call->status != call->function->api->status_not_ready;
}

#endif
