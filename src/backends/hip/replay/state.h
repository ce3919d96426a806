/* What the files of the HIP replay back end share.
 *
 * Memory gets its recorded address where HIP grants that; pointers to any other are translated. The
 * state owns every runtime object. Threads may call as replay/backend.h says. */
#ifndef GT_BACKENDS_HIP_REPLAY_STATE_H
#define GT_BACKENDS_HIP_REPLAY_STATE_H

#include "backends/hip/arrays.h"
#include "backends/hip/replay/library.h"
#include "backends/replay/relocations.h"

/* Whole pages around recorded addresses that touch. */
struct gt_hip_block {
	uint64_t address, size;
	bool is_reserved; /* HIP has granted its recorded address, and it has mappings. */
	void *elsewhere;  /* Otherwise, all of it is here from its first allocation on. */
	struct gt_replay_device *device; /* Of that. */
};

/* An allocation lies in one of these, since HIP refuses some copies and fills that cross two. */
struct gt_hip_mapping {
	uint64_t address, size;
	size_t users;
	hipMemGenericAllocationHandle_t backing;
	struct gt_replay_device *device;
	bool is_borrowed; /* Its backing stands for one of the program's, and outlives it. */
};

struct gt_hip_replay_array {
	struct gt_hip_array array;
	uint64_t size;
	struct gt_replay_device *device;
};

struct gt_hip_replay {
	struct gt_replay_streams streams;
	struct gt_hip_properties properties[GT_REPLAY_DEVICE_LIMIT]; /* By the device's ordinal. */
	struct gt_map codes, kernels;

	uint64_t page_size;
	GT_ARRAY(struct gt_hip_block) blocks;	     /* Sorted. */
	GT_ARRAY(struct gt_hip_mapping) mappings;    /* Sorted. */
	GT_ARRAY(struct gt_hip_replay_array) arrays; /* Sorted. */
	struct gt_map views, backings, backed_ranges;
	bool warned_of_moves, warned_of_aliases;
	struct gt_relocations relocations;
};

typedef int gt_hip_op_fn(struct gt_hip_replay *replay, const struct gt_op *op,
			 struct gt_error *err);

/* backend.c */
gt_submit_fn gt_hip_submit;

/* devices.c */
int gt_hip_devices_start(struct gt_hip_replay *replay, struct gt_buffer *description,
			 struct gt_error *err);
void gt_hip_devices_finish(struct gt_hip_replay *replay);

/* memory.c */
int gt_hip_reserve(struct gt_hip_replay *replay, struct gt_error *err);
gt_hip_op_fn gt_hip_allocate, gt_hip_free;
int gt_hip_create_pages(struct gt_hip_replay *replay, struct gt_hip_mapping *wanted, uint64_t size,
			struct gt_error *err);
struct gt_replay_device *gt_hip_device_at(void *state, uint64_t address);
void gt_hip_memory_finish(struct gt_hip_replay *replay);

/* backings.c */
/* For the allocation of a backing's bytes. With `wanted`, whose backing this sets, it will map them
 * itself; without, it has pages of its own. `is_new` is set unless its bytes must stay as they are.
 */
int gt_hip_backing_attach(struct gt_hip_replay *replay, const struct gt_op *op,
			  struct gt_hip_mapping *wanted, bool *is_new, struct gt_error *err);
/* For any allocation that is about to be freed. */
int gt_hip_backing_detach(struct gt_hip_replay *replay, uint64_t address, struct gt_error *err);
void gt_hip_backing_destroy(struct gt_hip_replay *replay, uint64_t id);
void gt_hip_backings_finish(struct gt_hip_replay *replay);

/* arrays.c */
struct gt_hip_replay_array *gt_hip_array_at(const struct gt_hip_replay *replay, uint64_t address);
gt_hip_op_fn gt_hip_array_create, gt_hip_view_create;
void gt_hip_array_destroy(struct gt_hip_replay *replay, struct gt_hip_replay_array *array);
void gt_hip_view_destroy(struct gt_hip_replay *replay, uint64_t id);
/* For a copy with an array at one end or both. It has taken the host's bytes when it returns. */
int gt_hip_copy_arrays(const struct gt_hip_replay *replay, struct gt_place to, struct gt_place from,
		       struct gt_extent extent, hipMemcpyKind kind, hipStream_t stream,
		       struct gt_error *err);

/* transfers.c */
gt_hip_op_fn gt_hip_copy, gt_hip_fill;
gt_write_memory_fn gt_hip_write;
gt_read_memory_fn gt_hip_read;

/* kernels.c */
gt_load_code_fn gt_hip_load_code;
void gt_hip_code_destroy(struct gt_hip_replay *replay, uint64_t id);
gt_hip_op_fn gt_hip_define_kernel, gt_hip_define_global;
gt_submit_fn gt_hip_launch;

#endif
