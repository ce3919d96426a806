/* Events, waits and stream memory operations. */
#include "backends/cuda/record/record.h"

static void sync_context(struct gt_call *call)
{
	CUcontext context = (CUcontext)gt_call_word(call, "ctx");

	if (gt_call_proceed(call))
		gt_record_sync(GT_OBJECT_DEVICE,
			       context ? gt_cuda_device_of(context) : gt_cuda_own_device());
}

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

	if (waits || writes)
		gt_record_value(stream, address, size, value,
				waits ? &(uint64_t){operation->waitValue.flags} : NULL);
	else if (type != CU_STREAM_MEM_OP_BARRIER && type != CU_STREAM_MEM_OP_FLUSH_REMOTE_WRITES)
		gt_note_unreplayable("a stream runs a memory operation of type %d", type);
}

/* Added after the call, because a long batch could not be taken back. */
static void run_memory_operations(struct gt_call *call, const CUstreamBatchMemOpParams *operations,
				  size_t count)
{
	struct gt_stream stream = gt_cuda_stream(call, (CUstream)call->args[0]);

	gt_record_work_begin();
	if (gt_call_proceed(call) && stream.id)
		for (size_t i = 0; i < count; i++)
			add_memory_operation(stream.id, &operations[i]);
	gt_record_work_end(true);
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
	{"cuEventRecord", gt_hook_record_event},
	{"cuEventRecordWithFlags", gt_hook_record_event},
	{"cuStreamWaitEvent", gt_hook_wait_event},
	BOTH_VERSIONS("cuEventDestroy", gt_hook_destroy_event),
	{"cuEventSynchronize", gt_hook_sync_event},
	{"cuEventQuery", gt_hook_sync_event},
	{"cuStreamSynchronize", gt_hook_sync_stream},
	{"cuStreamQuery", gt_hook_sync_stream},
	BOTH_VERSIONS("cuCtxSynchronize", sync_context),
	BOTH_VERSIONS("cuStreamWaitValue32", operate_on_value),
	BOTH_VERSIONS("cuStreamWaitValue64", operate_on_value),
	BOTH_VERSIONS("cuStreamWriteValue32", operate_on_value),
	BOTH_VERSIONS("cuStreamWriteValue64", operate_on_value),
	BOTH_VERSIONS("cuStreamBatchMemOp", operate_in_batch),
	{NULL, NULL},
};
