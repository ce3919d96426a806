/* The tensors that are live at some point of a recording: the blocks that a pool has handed out of
 * its allocations, and OpenCL's sub-buffers. The walk keeps them.
 *
 * A graph also has those that were allocated while it was captured. They come and go again in each
 * of its launches that runs node by node, and an inspector sees that as operations. */
#ifndef GT_REPLAY_TENSORS_H
#define GT_REPLAY_TENSORS_H

#include "replay/memory.h"

/* As a flag: only some bytes that are to be described as one. */
#define GT_NO_TENSOR (UINT64_C(1) << 62)

/* Texts are never NULL, are empty when unknown, and last with the tape. */
struct gt_tensor {
	uint64_t address, size;
	uint64_t used;	   /* The bytes that were asked for. The rest of `size` is padding. */
	uint64_t flags;	   /* Of enum gt_tensor_flag. */
	const char *type;  /* As PyTorch names it: "float32". */
	const char *owner; /* The operator that allocated it, or the name that its pool gave it. */
	const char *stack; /* Of Python, as in stream/stack.h. */
	uint64_t ordinal;  /* How many were made before it: the same in each pass that expands. */
	uint64_t launch;   /* The number of the first launch that could use it. */
	uint64_t end_node; /* In a graph, as in its operation. */
	void *user;	   /* For an inspector: starts NULL, and is released with free(). */
};

/* In the order of their addresses; none overlaps another. */
struct gt_tensor_list {
	struct gt_tensor **items;
	size_t count, capacity;
};

/* Zeroed is empty. */
struct gt_tensors {
	struct gt_tensor_list live;
	struct gt_tensor_list in_graph; /* Of the graph that is running. They hide live ones. */
	uint64_t made;
	uint64_t flags;	       /* As an allocation's `tensor_flags`, of the whole tape so far. */
	int64_t sole_thread;   /* Of those with GT_TENSOR_OF_ONE_THREAD. */
	bool has_other_thread; /* That has used memory since, so that none of those is kept. */
};

static inline uint64_t gt_tensor_end(const struct gt_tensor *tensor)
{
	return tensor->address + tensor->size;
}

/* The index of the first tensor that ends after `address`, or their count. */
size_t gt_tensor_list_search(const struct gt_tensor_list *list, uint64_t address);
/* The first tensor that holds any of these bytes, or NULL. */
struct gt_tensor *gt_tensor_list_overlap(const struct gt_tensor_list *list, uint64_t address,
					 uint64_t size);
/* Narrows the bytes from `*first` to `*end` to those round an address that no tensor holds. */
void gt_tensor_list_narrow(const struct gt_tensor_list *list, uint64_t address, uint64_t *first,
			   uint64_t *end);
/* As gt_tensor_list_overlap, among all. */
struct gt_tensor *gt_tensors_overlap(const struct gt_tensors *tensors, uint64_t address,
				     uint64_t size);

static inline struct gt_tensor *gt_tensors_find(const struct gt_tensors *tensors, uint64_t address)
{
	return gt_tensors_overlap(tensors, address, 1);
}

static inline bool gt_tensors_in_graph(const struct gt_tensors *tensors,
				       const struct gt_tensor *tensor)
{
	return gt_tensor_list_overlap(&tensors->in_graph, tensor->address, 1) == tensor;
}

/* The line of the user's own code in a stack, or nothing. */
struct gt_text gt_tensor_line(const char *stack);
/* The operation that defines it outside any graph. */
struct gt_op gt_tensor_definition(const struct gt_tensor *tensor);
/* One that frees it, with the time and thread of `cause`. */
struct gt_op gt_tensor_removal(const struct gt_tensor *tensor, const struct gt_op *cause);
/* Appends "the float32 tensor of 512 bytes at 0x7f00, made by aten::zeros at train.py:41". */
void gt_tensor_describe(struct gt_buffer *out, const struct gt_tensor *tensor);
/* Appends `deed` and " by aten::zeros at train.py:41", or as much of that as is known. */
void gt_tensor_describe_deed(struct gt_buffer *out, const char *deed, const char *owner,
			     const char *stack);

/* The rest is for the walk and for what runs a graph. */

/* For a GT_OP_TENSOR whose range is free. False when out of memory. */
bool gt_tensors_add(struct gt_tensors *tensors, struct gt_memory *memory, const struct gt_op *op,
		    uint64_t launch);
/* For an operation that uses memory. */
void gt_tensors_note_thread(struct gt_tensors *tensors, int64_t thread);
/* Removes those that hold any of these bytes. */
void gt_tensor_list_remove(struct gt_tensor_list *list, uint64_t address, uint64_t size);
void gt_tensors_finish(struct gt_tensors *tensors);

#endif
