/* Events, waits, and values that streams wait for or write. */
#include "runtime/record/streams/streams.h"

/* The events that the host has seen done, and that nothing has recorded since: a loop that keeps
 * asking adds one operation. */
static struct gt_map seen_done;

uint64_t gt_event_recorded(void *event)
{
	gt_record_lock();
	gt_map_remove(&seen_done, (uint64_t)event, 0);
	gt_record_unlock();
	return (uint64_t)event;
}

void gt_events_may_change(void)
{
	gt_record_lock();
	gt_map_finish(&seen_done);
	seen_done = (struct gt_map){0};
	gt_record_unlock();
}

void gt_hook_record_event(struct gt_call *call)
{
	uint64_t stream = gt_streams()->stream(call, (void *)call->args[1]).id;

	if (stream && call->args[0])
		gt_record_work(
			call,
			&(struct gt_op){GT_OP_RECORD_EVENT,
					.record_event = {
						stream, gt_event_recorded((void *)call->args[0])}});
	else
		gt_call_proceed(call);
}

void gt_hook_wait_event(struct gt_call *call)
{
	gt_record_work_begin();
	/* Afterwards, because waiting for a captured event draws the stream into the capture. */
	uint64_t stream =
		gt_call_proceed(call) ? gt_streams()->stream(call, (void *)call->args[0]).id : 0;

	if (stream)
		gt_record(&(struct gt_op){GT_OP_WAIT_EVENT, .wait_event = {stream, call->args[1]}});
	gt_record_work_end(true);
}

void gt_hook_destroy_event(struct gt_call *call)
{
	gt_record(&(struct gt_op){
		GT_OP_DESTROY,
		.destroy = {GT_OBJECT_EVENT, gt_event_recorded((void *)call->args[0])}});
	gt_call_proceed(call);
}

void gt_record_sync(enum gt_object_kind kind, uint64_t id)
{
	gt_record(&(struct gt_op){GT_OP_SYNC, .sync = {kind, id}});
	gt_read_backs_poll();
}

void gt_hook_sync_event(struct gt_call *call)
{
	if (!gt_call_proceed(call))
		return;
	gt_record_lock();
	bool is_first_sync = !gt_map_find(&seen_done, call->args[0], 0);

	gt_map_put(&seen_done, call->args[0], 0);
	gt_record_unlock();
	if (is_first_sync)
		gt_record_sync(GT_OBJECT_EVENT, call->args[0]);
}

void gt_hook_sync_stream(struct gt_call *call)
{
	uint64_t stream =
		gt_call_proceed(call) ? gt_streams()->stream(call, (void *)call->args[0]).id : 0;

	if (stream)
		gt_record_sync(GT_OBJECT_STREAM, stream);
}

/* A replay makes the host's writes and reads in the order of the tape, so a flag that is shared
 * with the host has no part in it. */
void gt_record_value(uint64_t stream, uint64_t address, uint64_t size, uint64_t value,
		     const uint64_t *condition)
{
	if (gt_record_is_host_memory(address))
		gt_note_unreplayable(
			"a stream and the host signal each other through memory, which a "
			"replay leaves out");
	else if (condition)
		gt_record(&(struct gt_op){GT_OP_WAIT_VALUE, .wait_value = {stream, address, size,
									   value, *condition}});
	else
		gt_record(&(struct gt_op){GT_OP_FILL, .tail = {(const char *)&value, size},
					  .fill = {stream, {.address = address}, {size, 1, 1}}});
}
