/* Turns an HRR archive into a recording, so that the one engine replays both. */
#ifndef GT_COMPAT_HRR_TRANSLATION_H
#define GT_COMPAT_HRR_TRANSLATION_H

#include "import/hrr/archive.h"
#include "replay/memory.h"

/* If `path` is an archive, returns a descriptor of a tape that has no name, with a process for each
 * of its folders. Returns 0 if it is none, or -1. */
int gt_hrr_translate(const char *path, struct gt_error *err);

/* The rest is what the parts of the translation share. */

/* The work of a graph, in an order in which it can run one piece after another. */
struct gt_hrr_graph {
	GT_ARRAY(struct gt_op) work;
	bool is_capturing;
	uint64_t device;
};

struct gt_hrr_stream {
	uint64_t id, device;
	struct gt_hrr_graph *capture;
};

struct gt_hrr_code {
	struct gt_hrr_hash hash;
	enum gt_hrr_store store;
	uint64_t loads;
	uint64_t generation; /* Each load after the last unload has new variables. */
};

enum gt_hrr_handle_kind {
	GT_HRR_DEVICE_OF_THREAD,
	GT_HRR_DEFINED_DEVICE,
	GT_HRR_STREAM_HANDLE,
	GT_HRR_DEFAULT_STREAM,
	GT_HRR_THREAD_STREAM,
	GT_HRR_EVENT_HANDLE,
	GT_HRR_CAPTURE_OF_EVENT,
	GT_HRR_GRAPH_HANDLE,
	GT_HRR_NODE_ORDER,
	GT_HRR_EXECUTABLE_HANDLE,
	GT_HRR_MODULE_HANDLE,
	GT_HRR_CODE_OF_NAME,
	GT_HRR_DEVICE_POINTER,
};

struct gt_hrr_translation {
	const struct gt_hrr_folder *folder;
	const struct gt_hrr_record *record;
	struct gt_op_writer out;
	struct gt_error *err;
	bool out_of_memory;
	uint64_t last_id;
	struct gt_map handles; /* By kind and handle. */
	struct gt_arena objects;
	struct gt_memory memory;
	GT_ARRAY(struct gt_hrr_graph *) graphs;
	struct gt_buffer file, rows, tail;

	GT_ARRAY(struct gt_hrr_code) codes;
	size_t indexed_codes;	    /* Their kernels are known by name. */
	struct gt_map code_by_hash; /* Its index plus 1. */
	struct gt_map code_ids, kernel_ids;
	struct gt_names names;
	struct gt_error code_problem; /* The first, ready to follow another message. */

	struct gt_map warnings; /* How often each reason came up for each call. */
};

/* Each of these returns -1 with the translation's `err` filled, or 0. */
typedef int gt_hrr_step(struct gt_hrr_translation *it, const struct gt_hrr_call *call);
gt_hrr_step gt_hrr_allocate, gt_hrr_find_device_pointer, gt_hrr_free, gt_hrr_copy, gt_hrr_fill;
gt_hrr_step gt_hrr_load_code, gt_hrr_unload_code, gt_hrr_launch;
gt_hrr_step gt_hrr_begin_capture, gt_hrr_end_capture, gt_hrr_create_graph, gt_hrr_add_empty_node,
	gt_hrr_add_edges, gt_hrr_instantiate, gt_hrr_launch_graph;

void gt_hrr_emit(struct gt_hrr_translation *it, struct gt_op op);
/* Counts the current call as one that a replay lacks. `reason` must last. Returns 0. */
int gt_hrr_leave_out(struct gt_hrr_translation *it, const char *reason);
/* Reads a stored file into `it->file`. */
int gt_hrr_fetch(struct gt_hrr_translation *it, enum gt_hrr_store store, struct gt_hrr_hash hash);

uint64_t gt_hrr_get(const struct gt_hrr_translation *it, enum gt_hrr_handle_kind kind,
		    uint64_t handle);
/* A value of 0 forgets the handle. */
void gt_hrr_set(struct gt_hrr_translation *it, enum gt_hrr_handle_kind kind, uint64_t handle,
		uint64_t value);

/* Both define what they return, if that is new. */
uint64_t gt_hrr_current_device(struct gt_hrr_translation *it);
struct gt_hrr_stream *gt_hrr_stream(struct gt_hrr_translation *it, uint64_t handle);

/* The graph that the call's work belongs to, or NULL when that runs now. */
struct gt_hrr_graph *gt_hrr_graph_of(struct gt_hrr_translation *it, const struct gt_hrr_call *call);
/* Emits the call's work, or adds it to its graph. */
void gt_hrr_submit(struct gt_hrr_translation *it, const struct gt_hrr_call *call,
		   struct gt_op work);

/* For gt_hrr_list, with the translation as its context. */
void gt_hrr_add_code_object(void *context, struct gt_hrr_hash hash);

/* Writes a blob to a plain range of known memory. */
int gt_hrr_restore(struct gt_hrr_translation *it, uint64_t stream, uint64_t address, uint64_t size,
		   struct gt_hrr_hash hash);

#endif
