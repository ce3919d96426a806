/* What the CUDA recorder's files share. */
#ifndef GT_BACKENDS_CUDA_RECORD_RECORD_H
#define GT_BACKENDS_CUDA_RECORD_RECORD_H

#include "backends/cuda/encoding.h"
#include "cuda_api.h"
#include "runtime/process.h"
#include "runtime/record/recorder.h"

extern const struct gt_record_driver gt_cuda_record_driver;
extern const struct gt_hook gt_cuda_stream_hooks[], gt_cuda_code_hooks[], gt_cuda_launch_hooks[],
	gt_cuda_memory_hooks[], gt_cuda_array_hooks[], gt_cuda_copy_hooks[], gt_cuda_sync_hooks[],
	gt_cuda_graph_hooks[], gt_cuda_callback_hooks[];

#define gt_cuda_cannot(...) gt_process_note(GT_NOTE_UNREPLAYABLE, __VA_ARGS__)

/* The argument of this name, or 0. It lets one hook serve a call's many variants. */
uint64_t gt_cuda_argument(const struct gt_call *call, const char *name);

/* Streams and devices */

/* Defines the device in the tape if need be, and returns its number. */
uint64_t gt_cuda_device(CUdevice device);
uint64_t gt_cuda_own_device(void);

struct gt_cuda_stream {
	CUstream handle; /* Never 0, so that it means the same to every variant of a call. */
	uint64_t id; /* 0 while it is being captured, and for a handle that the driver refuses. */
	uint64_t device;
};

struct gt_cuda_stream gt_cuda_stream(const struct gt_call *call, CUstream handle);
bool gt_cuda_any_capture(void);
/* The id of an event that is being recorded. */
uint64_t gt_cuda_event_recorded(CUevent event);
/* A graph that records events is being launched. */
void gt_cuda_events_may_change(void);

/* Between these the recorder's own calls are untraced, and break no other thread's capture. */
CUstreamCaptureMode gt_cuda_own_calls_begin(void);
void gt_cuda_own_calls_end(CUstreamCaptureMode previous);

/* Code */

struct gt_cuda_kernel {
	uint64_t id, code;
	size_t param_count;
	struct {
		uint32_t offset, size;
	} params[];
};

/* With the recorder's lock. Defines the kernel if need be; NULL when the handle is none. */
const struct gt_cuda_kernel *gt_cuda_kernel(CUfunction handle);

/* A launch in any of its forms, without its stream; the tail goes into `tail`. False when the
 * driver will refuse it too. */
bool gt_cuda_describe_launch(const CUlaunchConfig *config, CUfunction function, void **params,
			     void **extra, struct gt_op *op, struct gt_buffer *tail);

/* Memory */

/* The memory of a graph's allocation node, which a replay never frees. */
void gt_cuda_graph_memory(uint64_t address, uint64_t size);
/* With the recorder's lock. */
bool gt_cuda_is_graph_memory(uint64_t address);
/* An array's first byte and pitches; the address is 0 when it is not recorded. */
struct gt_place gt_cuda_array_place(CUarray array);
bool gt_cuda_array_read(uint64_t address, void *bytes);

struct gt_cuda_end {
	struct gt_place place;
	bool on_host; /* Managed memory counts, since the host can reach it. */
};

struct gt_cuda_copy {
	struct gt_cuda_end to, from;
	struct gt_extent extent;
};

struct gt_cuda_copy gt_cuda_describe_copy(const CUDA_MEMCPY3D *copy);

/* Makes an asynchronous call that copies to the host, and sees that what arrives is expected. */
bool gt_cuda_read_back_later(struct gt_call *call, struct gt_cuda_stream stream,
			     const CUDA_MEMCPY3D *copy);
/* The stream's latest work writes this host memory, and needs no check. */
void gt_cuda_host_write_queued(struct gt_cuda_stream stream, uint64_t address, uint64_t size);
/* Adds the expectations of the read-backs that have arrived. Not with the recorder's lock. */
void gt_cuda_read_backs_poll(void);
/* The same before the host memory at this address goes, with a wait for those bound for it. */
void gt_cuda_read_backs_leave(uint64_t address);
/* The same before a context goes, and forgets the rest. */
void gt_cuda_read_backs_finish(void);
/* After a context has gone. */
void gt_cuda_read_backs_abandon(void);

/* Host callbacks */

struct gt_cuda_callback;

/* The recorder's own wrapper behind a host node's parameters, or NULL. */
struct gt_cuda_callback *gt_cuda_callback_of(const CUDA_HOST_NODE_PARAMS *params);
void gt_cuda_callback_wrap(CUhostFn *function, void **data);
void gt_cuda_callback_place(struct gt_cuda_callback *callback, uint64_t graph, uint64_t node);

#endif
