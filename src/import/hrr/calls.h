/* What the records of an HRR archive mean. */
#ifndef GT_IMPORT_HRR_CALLS_H
#define GT_IMPORT_HRR_CALLS_H

#include "import/hrr/events.h"

enum gt_hrr_action {
	GT_HRR_OTHER,
	GT_HRR_SET_DEVICE,
	GT_HRR_SYNC_DEVICE,
	GT_HRR_LOAD_CODE,
	GT_HRR_UNLOAD_CODE,
	GT_HRR_ALLOCATE,
	GT_HRR_ALLOCATE_PITCHED,
	GT_HRR_ALLOCATE_HOST,
	GT_HRR_ALLOCATE_MANAGED,
	GT_HRR_REGISTER,
	GT_HRR_FIND_DEVICE_POINTER,
	GT_HRR_FREE,
	GT_HRR_COPY,
	GT_HRR_FILL,
	GT_HRR_LAUNCH,
	GT_HRR_CREATE_STREAM,
	GT_HRR_DESTROY_STREAM,
	GT_HRR_SYNC_STREAM,
	GT_HRR_CREATE_EVENT,
	GT_HRR_DESTROY_EVENT,
	GT_HRR_SYNC_EVENT,
	GT_HRR_RECORD_EVENT,
	GT_HRR_WAIT_EVENT,
	GT_HRR_BEGIN_CAPTURE,
	GT_HRR_END_CAPTURE,
	GT_HRR_CREATE_GRAPH,
	GT_HRR_ADD_EMPTY_NODE,
	GT_HRR_ADD_EDGES,
	GT_HRR_INSTANTIATE,
	GT_HRR_LAUNCH_GRAPH,
	GT_HRR_ACTIONS
};

/* hipMemcpyKind */
enum gt_hrr_copy_kind {
	GT_HRR_HOST_TO_HOST,
	GT_HRR_HOST_TO_DEVICE,
	GT_HRR_DEVICE_TO_HOST,
	GT_HRR_DEVICE_TO_DEVICE,
	GT_HRR_BY_ADDRESS,
};

#define GT_HRR_PER_THREAD_STREAM 2

/* Names a file of the archive. Zeroed is none. */
struct gt_hrr_hash {
	uint64_t low, high;
};

struct gt_hrr_place {
	uint64_t address, row_pitch, slice_pitch;
};

struct gt_hrr_launch {
	struct gt_text name;
	uint32_t grid[3], block[3], shared_bytes;
	uint32_t argument_count, attribute_count;
	struct gt_text arguments, snapshots;
};

/* Fields that the call lacks are 0, but for `height` and `depth`, which are 1. */
struct gt_hrr_call {
	enum gt_hrr_action action;
	bool failed;
	bool has_stream;
	size_t unread; /* Bytes past those that its layout explains. */
	uint64_t stream;
	uint64_t handle; /* What it makes, ends or uses: an event, a module, a node, a device. */
	uint64_t graph;	 /* With a copy, fill or launch: that is a node of this graph. */
	struct gt_hrr_place to, from;
	uint64_t width, height, depth; /* The first is in bytes. */
	uint64_t value, value_size;
	uint64_t kind, flags;
	int64_t priority;
	struct gt_hrr_hash data, expected;
	struct gt_text edges[2]; /* Arrays of nodes: from, and to. */
	struct gt_hrr_launch launch;
};

bool gt_hrr_is_launch(enum gt_hrr_api api);

/* False when the record is shorter than its layout. */
bool gt_hrr_decode(const struct gt_hrr_events *events, const struct gt_hrr_record *record,
		   struct gt_hrr_call *call);

/* The fast path: a launch's name, and where its grid, block and shared memory lie as seven
 * 32-bit numbers. NULL when the record is too short. */
static inline const char *gt_hrr_launch_head(struct gt_text payload, struct gt_text *name)
{
	enum {
		NAME = 10,
		HASH_SIZE = 16,
		SIZES_SIZE = 28
	};
	size_t size = payload.size < NAME ? 0 : gt_hrr_number(payload.bytes + NAME - 2, 2);

	if (payload.size < NAME + size + HASH_SIZE + SIZES_SIZE)
		return NULL;
	*name = (struct gt_text){payload.bytes + NAME, size};
	return name->bytes + size + HASH_SIZE;
}

enum gt_hrr_argument_kind {
	GT_HRR_ARGUMENT_BYTES,
	GT_HRR_ARGUMENT_POINTER,
	GT_HRR_ARGUMENT_HIDDEN,
	GT_HRR_ARGUMENT_WITH_POINTERS,
};

struct gt_hrr_argument {
	enum gt_hrr_argument_kind kind;
	struct gt_text bytes;
	struct gt_text offsets; /* Of its pointers: 16 bits each. */
};

/* Pinned memory as it was at a launch. */
struct gt_hrr_snapshot {
	uint64_t address, size;
	struct gt_hrr_hash data;
	bool is_unchanged;
};

/* Each takes one off the front of `rest`, and is false when none is left. */
bool gt_hrr_next_argument(struct gt_text *rest, struct gt_hrr_argument *argument);
bool gt_hrr_next_snapshot(struct gt_text *rest, struct gt_hrr_snapshot *snapshot);

#endif
