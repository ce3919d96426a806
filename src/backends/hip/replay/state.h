/* What the files of the HIP replay back end share.
 *
 * Memory gets its recorded address where HIP grants that; pointers to any other are translated. The
 * state owns every runtime object. Threads may call as replay/backend.h says. */
#ifndef GT_BACKENDS_HIP_REPLAY_STATE_H
#define GT_BACKENDS_HIP_REPLAY_STATE_H

#include "backends/hip/replay/library.h"
#include "backends/replay/streams.h"

/* Whole pages around recorded addresses that touch. It is backed while it has allocations. */
struct gt_hip_block {
	uint64_t address, size;
	bool is_reserved; /* HIP has granted its recorded address. */
	uint64_t actual;  /* 0 while it is not backed. */
	hipMemGenericAllocationHandle_t backing;
	struct gt_replay_device *device;
	size_t allocation_count;
};

/* Memory that is not where it was recorded: a variable, or a block that HIP placed elsewhere. */
struct gt_hip_move {
	uint64_t from, to, size;
	uint64_t code; /* Of a variable. */
	struct gt_replay_device *device;
};

/* Sorted by `from`. */
typedef GT_ARRAY(struct gt_hip_move) gt_hip_moves;

struct gt_hip_replay {
	struct gt_replay_streams streams;
	struct gt_hip_properties properties[GT_REPLAY_DEVICE_LIMIT]; /* By the device's ordinal. */
	struct gt_map codes, kernels;

	GT_ARRAY(struct gt_hip_block) blocks; /* Sorted. */
	struct gt_map mapped_backings;
	bool warned_of_moves, warned_of_aliases;
	/* Each both ways. Variables come first, since one may lie in the slack of a block. */
	gt_hip_moves variables[2], moved_blocks[2];
};

/* backend.c */

int gt_hip_submit(void *state, const struct gt_op *op, struct gt_replay_stream stream, bool timed,
		  struct gt_error *err);

/* devices.c */

int gt_hip_devices_start(struct gt_hip_replay *replay, struct gt_buffer *description,
			 struct gt_error *err);
void gt_hip_devices_finish(struct gt_hip_replay *replay);

/* memory.c */

int gt_hip_reserve(struct gt_hip_replay *replay, struct gt_error *err);
int gt_hip_allocate(struct gt_hip_replay *replay, const struct gt_op *op, struct gt_error *err);
int gt_hip_free(struct gt_hip_replay *replay, const struct gt_op *op, struct gt_error *err);
struct gt_replay_device *gt_hip_device_at(void *state, uint64_t address);
void gt_hip_memory_finish(struct gt_hip_replay *replay);

/* moves.c */

enum gt_hip_way {
	GT_HIP_TO_REPLAY,
	GT_HIP_TO_RECORDED
};

/* It replaces any that it overlaps. */
int gt_hip_move_add(gt_hip_moves moves[2], struct gt_hip_move move, struct gt_error *err);
void gt_hip_moves_drop_code(gt_hip_moves moves[2], uint64_t code);
/* The move that holds the address, or NULL. */
const struct gt_hip_move *gt_hip_move_at(const gt_hip_moves *moves, uint64_t address);
/* Where a recorded address is now. */
void *gt_hip_actual(const struct gt_hip_replay *replay, uint64_t address);
bool gt_hip_has_moves(const struct gt_hip_replay *replay);
/* Translates each word that points into moved memory. `address` says which bytes are aligned. */
void gt_hip_translate(const struct gt_hip_replay *replay, enum gt_hip_way way, uint64_t address,
		      void *bytes, size_t size);

/* transfers.c */

int gt_hip_copy(struct gt_hip_replay *replay, const struct gt_op *op, struct gt_error *err);
int gt_hip_fill(struct gt_hip_replay *replay, const struct gt_op *op, struct gt_error *err);
int gt_hip_write(void *state, uint64_t stream, struct gt_place to, struct gt_extent extent,
		 const void *bytes, struct gt_error *err);
int gt_hip_read(void *state, uint64_t stream, struct gt_place from, struct gt_extent extent,
		void *bytes, struct gt_error *err);

/* kernels.c */

int gt_hip_load_code(void *state, const struct gt_op *op, const void *bytes, struct gt_error *err);
void gt_hip_code_destroy(struct gt_hip_replay *replay, uint64_t id);
int gt_hip_define_kernel(struct gt_hip_replay *replay, const struct gt_op *op,
			 struct gt_error *err);
int gt_hip_define_global(struct gt_hip_replay *replay, const struct gt_op *op,
			 struct gt_error *err);
/* When `timed`, the device's two events take the kernel's own start and end. */
int gt_hip_launch(struct gt_hip_replay *replay, const struct gt_op *op,
		  struct gt_replay_stream stream, bool timed, struct gt_error *err);

#endif
