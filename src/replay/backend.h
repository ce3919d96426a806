/* What the replay engine needs from a vendor. The engine checks that an operation's ids and
 * ranges exist before it passes the operation on. With --multi-thread, calls that only queue work
 * or wait come from several threads at once; those that define or destroy come alone. */
#ifndef GT_REPLAY_BACKEND_H
#define GT_REPLAY_BACKEND_H

#include "tape/operation.h"

/* Besides 0 and -1, a back end returns these, with err filled. */
#define GT_REPLAY_FAULT (-2)	/* GPU work faulted, now or earlier; the device is unusable. */
#define GT_REPLAY_RELAUNCH (-3) /* A recorded address is taken; a new process may have it free. */

struct gt_range {
	uint64_t address, size;
};

/* What the whole tape will need. */
struct gt_replay_plan {
	const struct gt_op *devices; /* Its GT_OP_DEVICEs. */
	size_t device_count;
	const struct gt_range *ranges; /* Every address ever allocated, padding included; sorted. */
	size_t range_count;
	uint64_t peak_bytes;
};

struct gt_graph_node {
	bool has_work;
	struct gt_op work;
	const uint32_t *after; /* Earlier nodes. */
	size_t after_count;
};

struct gt_replay_backend {
	const char *api; /* As in GT_OP_DEVICE. */
	/* Loads the vendor's library. A missing or unfit GPU gives a message that names both sides.
	 * `device` receives "NAME (ARCHITECTURE)". */
	int (*open)(void **state, const struct gt_replay_plan *plan, struct gt_buffer *device,
		    struct gt_error *err);
	/* Releases everything, so that `open` can begin another pass. */
	void (*close)(void *state);

	/* A setting, kernel, global, object, stream, destroy, allocate, free, copy, fill, launch,
	 * record_event, wait_event, wait_value or sync. New memory is zeroed. */
	int (*run)(void *state, const struct gt_op *op, struct gt_error *err);
	/* `bytes` has a NUL after it. For --replace-kernel the format is "", to be told by content.
	 */
	int (*load_code)(void *state, const struct gt_op *op, const void *bytes,
			 struct gt_error *err);
	/* In the stream's order, with the rows packed in `bytes`. `write` may return before the
	 * copy is done, but not before `bytes` may be reused; `read` waits. */
	int (*write)(void *state, uint64_t stream, struct gt_place to, struct gt_extent extent,
		     const void *bytes, struct gt_error *err);
	int (*read)(void *state, uint64_t stream, struct gt_place from, struct gt_extent extent,
		    void *bytes, struct gt_error *err);
	/* Waits for every device. */
	int (*synchronize)(void *state, struct gt_error *err);

	/* Both NULL: the engine runs the nodes one by one. `build_graph` is called before a graph's
	 * first launch, and again when its nodes have changed. */
	int (*build_graph)(void *state, const struct gt_op *graph,
			   const struct gt_graph_node *nodes, struct gt_error *err);
	int (*launch_graph)(void *state, const struct gt_op *op, struct gt_error *err);

	/* Runs a launch, or the launch of a built graph, waits for it and gives its GPU time. */
	int (*run_timed)(void *state, const struct gt_op *op, int64_t *ns, struct gt_error *err);
};

#endif
