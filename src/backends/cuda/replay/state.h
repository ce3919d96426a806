/* What the files of the CUDA replay back end share. */
#ifndef GT_BACKENDS_CUDA_REPLAY_STATE_H
#define GT_BACKENDS_CUDA_REPLAY_STATE_H

#include "backends/cuda/replay/driver.h"

#include <pthread.h>

#define GT_CUDA_DEVICE_LIMIT 64

/* Indexed by the recorded number. */
struct gt_cuda_device {
	CUcontext context; /* NULL for a device that the tape does not use. */
	CUdevice device;
	CUstream own_stream; /* For the host's reads and writes; it waits for no other. */
	CUevent began, ended;
	CUfunction summarize;
	CUdeviceptr summary;
};

struct gt_cuda_queue {
	CUstream stream;
	struct gt_cuda_device *device;
};

/* Memory that is not where it was recorded: a global, or an array. */
struct gt_cuda_alias {
	uint64_t address, size;
	uint64_t code; /* Of a global. */
	CUdeviceptr actual;
	CUarray array;
	CUDA_ARRAY3D_DESCRIPTOR shape;
	struct gt_cuda_device *device;
};

struct gt_cuda_replay {
	const struct gt_replay_needs *plan;
	struct gt_cuda_device devices[GT_CUDA_DEVICE_LIMIT];
	struct gt_cuda_device *first_device;
	pthread_mutex_t
		lock; /* For what work defines as it goes: events, and kernels' functions. */
	struct gt_map queues, events, codes, replacements, kernels, views, graphs;
	struct gt_map event_contexts;

	GT_ARRAY(struct gt_range) reserved;
	struct gt_map allocations; /* By address. */
	struct gt_map pages;	   /* Their mapping, by page number. */
	struct gt_map backings;
	uint64_t freeing_stream;		/* See gt_cuda_free. */
	GT_ARRAY(struct gt_cuda_alias) aliases; /* Sorted. */
	size_t global_count;
};

/* backend.c */

/* These two also make the device current on the calling thread. For GT_STREAM_HOST, the queue is
 * the own stream of the device that holds `address`. */
int gt_cuda_use_device(struct gt_cuda_replay *replay, uint64_t number,
		       struct gt_cuda_device **device, struct gt_error *err);
int gt_cuda_use_queue(struct gt_cuda_replay *replay, uint64_t id, uint64_t address,
		      struct gt_cuda_queue *queue, struct gt_error *err);
int gt_cuda_event(struct gt_cuda_replay *replay, uint64_t id, const struct gt_cuda_device *device,
		  bool to_record, CUevent *event, struct gt_error *err);
int gt_cuda_synchronize(void *state, struct gt_error *err);

/* devices.c */

int gt_cuda_devices_match(struct gt_cuda_replay *replay, struct gt_buffer *description,
			  struct gt_error *err);
int gt_cuda_devices_start(struct gt_cuda_replay *replay, struct gt_error *err);
void gt_cuda_devices_finish(struct gt_cuda_replay *replay);

/* addresses.c */

/* Check them before the driver starts; reserve them before a context exists, which takes some. */
int gt_cuda_addresses_check(const struct gt_replay_needs *plan, struct gt_error *err);
int gt_cuda_addresses_reserve(struct gt_cuda_replay *replay, struct gt_error *err);
void gt_cuda_addresses_finish(struct gt_cuda_replay *replay);

/* memory.c */

int gt_cuda_allocate(struct gt_cuda_replay *replay, const struct gt_op *op, struct gt_error *err);
int gt_cuda_free(struct gt_cuda_replay *replay, const struct gt_op *op, struct gt_error *err);
void gt_cuda_backing_destroy(struct gt_cuda_replay *replay, uint64_t id);
struct gt_cuda_device *gt_cuda_device_at(struct gt_cuda_replay *replay, uint64_t address);
void gt_cuda_rewind(void *state);
void gt_cuda_memory_finish(struct gt_cuda_replay *replay);

/* aliases.c */

struct gt_cuda_alias *gt_cuda_alias_at(struct gt_cuda_replay *replay, uint64_t address);
int gt_cuda_alias_add(struct gt_cuda_replay *replay, struct gt_cuda_alias alias,
		      struct gt_error *err);
void gt_cuda_alias_remove(struct gt_cuda_replay *replay, struct gt_cuda_alias *alias);
/* Where a recorded address is now. */
CUdeviceptr gt_cuda_locate(struct gt_cuda_replay *replay, uint64_t address);
/* Does that for each aligned word that points into a global. */
void gt_cuda_relocate(struct gt_cuda_replay *replay, void *bytes, size_t size);
int gt_cuda_array_create(struct gt_cuda_replay *replay, const struct gt_op *op,
			 struct gt_error *err);
int gt_cuda_view_create(struct gt_cuda_replay *replay, const struct gt_op *op,
			struct gt_error *err);
void gt_cuda_view_destroy(struct gt_cuda_replay *replay, uint64_t id);

/* transfers.c */

CUDA_MEMCPY3D gt_cuda_copy_of(struct gt_cuda_replay *replay, const struct gt_op *op);
int gt_cuda_copy(struct gt_cuda_replay *replay, const struct gt_op *op, struct gt_error *err);
int gt_cuda_fill_of(struct gt_cuda_replay *replay, const struct gt_op *op,
		    CUDA_MEMSET_NODE_PARAMS *fill, struct gt_error *err);
int gt_cuda_fill(struct gt_cuda_replay *replay, const struct gt_op *op, struct gt_error *err);
int gt_cuda_write(void *state, uint64_t stream, struct gt_place to, struct gt_extent extent,
		  const void *bytes, struct gt_error *err);
int gt_cuda_read(void *state, uint64_t stream, struct gt_place from, struct gt_extent extent,
		 void *bytes, struct gt_error *err);

/* kernels.c */

#define GT_CUDA_ATTRIBUTE_LIMIT 16

/* A launch in the driver's terms. Release it with gt_cuda_launch_finish. */
struct gt_cuda_prepared_launch {
	CUfunction function;
	CUlaunchConfig config;
	CUlaunchAttribute attributes[GT_CUDA_ATTRIBUTE_LIMIT];
	void **params, **extra;
	void *packed[5];
	size_t packed_size;
	void *storage;
};

int gt_cuda_load_code(void *state, const struct gt_op *op, const void *bytes, struct gt_error *err);
void gt_cuda_code_destroy(struct gt_cuda_replay *replay, uint64_t id);
int gt_cuda_define_kernel(struct gt_cuda_replay *replay, const struct gt_op *op,
			  struct gt_error *err);
int gt_cuda_define_global(struct gt_cuda_replay *replay, const struct gt_op *op,
			  struct gt_error *err);
int gt_cuda_launch_prepare(struct gt_cuda_replay *replay, const struct gt_op *op,
			   struct gt_cuda_device *device, struct gt_cuda_prepared_launch *launch,
			   struct gt_error *err);
void gt_cuda_launch_finish(struct gt_cuda_prepared_launch *launch);

/* summary.c */

int gt_cuda_summarize(void *state, struct gt_range range, struct gt_range pointers,
		      struct gt_memory_summary *summary, struct gt_error *err);

/* graphs.c */

int gt_cuda_build_graph(void *state, const struct gt_op *op, const struct gt_graph_node *nodes,
			struct gt_error *err);
void gt_cuda_graph_destroy(struct gt_cuda_replay *replay, uint64_t id);

#endif
