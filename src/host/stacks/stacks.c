/* `--stacks`: each launch names two strings of the tape, so a stack is stored once. */
#include "host/stacks/stacks.h"

#include "runtime/call.h"
#include "runtime/process.h"
#include "runtime/settings.h"
#include "runtime/site.h"
#include "stream/event.h"
#include "stream/stack.h"

#include <pthread.h>

uint32_t gt_stack_store(struct gt_buffer *text)
{
	/* Without the last line's end. */
	uint32_t string =
		text->size && !text->failed
			? gt_tape_writer_string(gt_process_tape(), text->data, text->size - 1)
			: 0;

	gt_buffer_finish(text);
	return string;
}

static void take_stacks(struct gt_call *call)
{
	struct gt_buffer text = {0};
	int cancel_state;

	if (!call->switched_off) {
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
		gt_unobserved_begin();
		call->extras[0] = gt_native_stack();
		gt_python_stack_describe(&text);
		call->extras[1] = gt_stack_store(&text);
		gt_unobserved_end();
		pthread_setcancelstate(cancel_state, NULL);
	}
	gt_call_proceed(call);
}

const struct gt_extras *gt_stack_extras(const struct gt_function *function)
{
	static const struct gt_extras stacks = {
		take_stacks,
		{{GT_STACK_NATIVE_KEY, GT_ROLE_ARGUMENT, GT_FIELD_STRING, NULL},
		 {GT_STACK_PYTHON_KEY, GT_ROLE_ARGUMENT, GT_FIELD_STRING, NULL}}};

	if (!(function->flags & GT_EVENT_LAUNCHES) || !gt_settings()->stacks)
		return NULL;
	gt_process_on_fork(gt_native_stacks_forget);
	gt_tape_writer_property(gt_process_tape(), "stacks", "1");
	return &stacks;
}
