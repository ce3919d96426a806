/* Events, waits and stream memory operations. */
#include "backends/cuda/record/record.h"

/* The events that the host has seen done, and that nothing has recorded since: a loop that keeps
 * asking adds one operation. */
static struct gt_map seen_done;

uint64_t gt_cuda_event_recorded(CUevent event)
{
	gt_record_lock();
	gt_map_remove(&seen_done, (uint64_t)event, 0);
	gt_record_unlock();
	return (uint64_t)event;
}

void gt_cuda_events_may_change(void)
{
	gt_record_lock();
	gt_map_finish(&seen_done);
	seen_done = (struct gt_map){0};
	gt_record_unlock();
}

static void record_event(struct gt_call *call)
{
	struct cuEventRecord_args *args = GT_ARGS(cuEventRecord, call);
	uint64_t stream = gt_cuda_stream(call, args->hStream).id;

	if (stream && args->hEvent)
		gt_record_work(call,
			       &(struct gt_op){GT_OP_RECORD_EVENT,
					       .record_event = {stream, gt_cuda_event_recorded(
										args->hEvent)}});
	else
		gt_call_proceed(call);
}

static void wait_event(struct gt_call *call)
{
	struct cuStreamWaitEvent_args *args = GT_ARGS(cuStreamWaitEvent, call);

	gt_record_work_begin();
	/* Afterwards, because waiting for a captured event draws the stream into the capture. */
	uint64_t stream = gt_call_proceed(call) ? gt_cuda_stream(call, args->hStream).id : 0;

	if (stream)
		gt_record(&(struct gt_op){GT_OP_WAIT_EVENT,
					  .wait_event = {stream, (uint64_t)args->hEvent}});
	gt_record_work_end(true);
}

static void destroy_event(struct gt_call *call)
{
	gt_record(&(struct gt_op){
		GT_OP_DESTROY,
		.destroy = {GT_OBJECT_EVENT, gt_cuda_event_recorded((CUevent)call->args[0])}});
	gt_call_proceed(call);
}

static void add_sync(enum gt_object_kind kind, uint64_t id)
{
	gt_record(&(struct gt_op){GT_OP_SYNC, .sync = {kind, id}});
	gt_cuda_read_backs_poll();
}

static void sync_event(struct gt_call *call)
{
	if (!gt_call_proceed(call))
		return;
	gt_record_lock();
	bool is_news = !gt_map_find(&seen_done, call->args[0], 0);

	gt_map_put(&seen_done, call->args[0], 0);
	gt_record_unlock();
	if (is_news)
		add_sync(GT_OBJECT_EVENT, call->args[0]);
}

static void sync_stream(struct gt_call *call)
{
	uint64_t stream =
		gt_call_proceed(call) ? gt_cuda_stream(call, (CUstream)call->args[0]).id : 0;

	if (stream)
		add_sync(GT_OBJECT_STREAM, stream);
}

static void sync_context(struct gt_call *call)
{
	CUcontext context = (CUcontext)gt_cuda_argument(call, "ctx");
	CUdevice device = 0;

	if (!gt_call_proceed(call))
		return;
	if (context)
		GT_CUDA(cuCtxGetDevice_v2)(&device, context);
	add_sync(GT_OBJECT_DEVICE, context ? gt_cuda_device(device) : gt_cuda_own_device());
}

/* A replay makes the host's writes and reads in the order of the tape, so a flag that is shared
 * with the host has no part in it. */
static void add_memory_operation(uint64_t stream, const CUstreamBatchMemOpParams *operation)
{
	CUstreamBatchMemOpType type = operation->operation;
	bool waits =
		type == CU_STREAM_MEM_OP_WAIT_VALUE_32 || type == CU_STREAM_MEM_OP_WAIT_VALUE_64;
	bool writes =
		type == CU_STREAM_MEM_OP_WRITE_VALUE_32 || type == CU_STREAM_MEM_OP_WRITE_VALUE_64;
	uint64_t size =
		type == CU_STREAM_MEM_OP_WAIT_VALUE_64 || type == CU_STREAM_MEM_OP_WRITE_VALUE_64
			? 8
			: 4;
	uint64_t address = operation->waitValue.address,
		 value = gt_word_of(&operation->waitValue.value64, size);

	if ((waits || writes) && gt_record_is_host_memory(address)) {
		gt_cuda_cannot("a stream and the host signal each other through memory, which a "
			       "replay leaves out");
		return;
	}
	if (waits)
		gt_record(&(struct gt_op){
			GT_OP_WAIT_VALUE,
			.wait_value = {stream, address, size, value, operation->waitValue.flags}});
	if (writes)
		gt_record(&(struct gt_op){GT_OP_FILL, .tail = {(const char *)&value, size},
					  .fill = {stream, {.address = address}, {size, 1, 1}}});
}

static void run_memory_operations(struct gt_call *call, const CUstreamBatchMemOpParams *operations,
				  size_t count)
{
	struct gt_cuda_stream stream = gt_cuda_stream(call, (CUstream)call->args[0]);

	gt_record_work_begin();
	for (size_t i = 0; stream.id && operations && i < count; i++)
		add_memory_operation(stream.id, &operations[i]);
	gt_record_work_end(gt_call_proceed(call));
}

static void operate_in_batch(struct gt_call *call)
{
	struct cuStreamBatchMemOp_args *args = GT_ARGS(cuStreamBatchMemOp, call);

	run_memory_operations(call, args->paramArray, args->count);
}

static void operate_on_value(struct gt_call *call)
{
	bool waits = strstr(call->function->name, "Wait"),
	     wide = strstr(call->function->name, "64");
	CUstreamBatchMemOpType narrow_type =
		waits ? CU_STREAM_MEM_OP_WAIT_VALUE_32 : CU_STREAM_MEM_OP_WRITE_VALUE_32;
	CUstreamBatchMemOpType wide_type =
		waits ? CU_STREAM_MEM_OP_WAIT_VALUE_64 : CU_STREAM_MEM_OP_WRITE_VALUE_64;
	CUstreamBatchMemOpParams operation = {
		.waitValue = {.operation = wide ? wide_type : narrow_type,
			      .address = call->args[1],
			      .value64 = call->args[2],
			      .flags = call->args[3]}};

	run_memory_operations(call, &operation, 1);
}

#define BOTH_VERSIONS(name, hook)                                                                  \
	{name, hook},                                                                              \
	{                                                                                          \
		name "_v2", hook                                                                   \
	}

const struct gt_hook gt_cuda_sync_hooks[] = {
	{"cuEventRecord", record_event},
	{"cuEventRecordWithFlags", record_event},
	{"cuStreamWaitEvent", wait_event},
	BOTH_VERSIONS("cuEventDestroy", destroy_event),
	{"cuEventSynchronize", sync_event},
	{"cuEventQuery", sync_event},
	{"cuStreamSynchronize", sync_stream},
	{"cuStreamQuery", sync_stream},
	BOTH_VERSIONS("cuCtxSynchronize", sync_context),
	BOTH_VERSIONS("cuStreamWaitValue32", operate_on_value),
	BOTH_VERSIONS("cuStreamWaitValue64", operate_on_value),
	BOTH_VERSIONS("cuStreamWriteValue32", operate_on_value),
	BOTH_VERSIONS("cuStreamWriteValue64", operate_on_value),
	BOTH_VERSIONS("cuStreamBatchMemOp", operate_in_batch),
	{NULL, NULL},
};
