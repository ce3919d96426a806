/* A recording is one ordered list of these operations. They are the same for every vendor: a
 * recorder reduces an API's hundreds of calls to them, and defines each object just before its
 * first use. So a snapshot or an extracted launch is only a shorter list.
 *
 * All memory has an address. What has none in its API, such as an OpenCL buffer or an image, gets
 * one from GT_ADDRESS_INVENTED up; an image is laid out there with its rows packed. Ids are never
 * 0, and defining an id again replaces its object. */
#ifndef GT_TAPE_OPERATION_H
#define GT_TAPE_OPERATION_H

#include "tape/reader.h"

#define GT_ADDRESS_INVENTED (UINT64_C(1) << 60)

/* As a stream: the host itself reads or writes the memory, at once. */
#define GT_STREAM_HOST 0

/* Tapes store operations and their fields by name, and the enumerations below by number. */
enum gt_op_code {
	GT_OP_DEVICE,
	GT_OP_SETTING,
	GT_OP_SNAPSHOT,
	GT_OP_CODE,
	GT_OP_KERNEL,
	GT_OP_GLOBAL,
	GT_OP_OBJECT,
	GT_OP_STREAM,
	GT_OP_DESTROY,
	GT_OP_ALLOCATE,
	GT_OP_FREE,
	GT_OP_UPLOAD,
	GT_OP_READBACK,
	GT_OP_EXPECT,
	GT_OP_COPY,
	GT_OP_FILL,
	GT_OP_LAUNCH,
	GT_OP_RECORD_EVENT,
	GT_OP_WAIT_EVENT,
	GT_OP_WAIT_VALUE,
	GT_OP_SYNC,
	GT_OP_GRAPH,
	GT_OP_NODE,
	GT_OP_GRAPH_LAUNCH,
	GT_OP_TENSOR,
	GT_OP_TENSOR_FREE,
	GT_OP_COMMUNICATOR,
	GT_OP_COLLECTIVE,
	GT_OP_RECEIVED,
	GT_OP_CONDITION,
	GT_OP_CODES
};

enum gt_memory_kind {
	GT_MEMORY_DEVICE,
	GT_MEMORY_HOST,	  /* Pinned, registered or mapped: kernels and the host both reach it. */
	GT_MEMORY_SHARED, /* Managed memory and SVM. */
	GT_MEMORY_IMAGE,  /* The tail describes it to the back end. */
};

enum gt_object_kind {
	GT_OBJECT_CODE, /* Its kernels and globals go with it. */
	GT_OBJECT_STREAM,
	GT_OBJECT_EVENT,
	GT_OBJECT_GRAPH,
	GT_OBJECT_OTHER,   /* Of GT_OP_OBJECT. */
	GT_OBJECT_BACKING, /* Of GT_OP_ALLOCATE. */
	GT_OBJECT_DEVICE,
	GT_OBJECT_COMMUNICATOR,
};

enum gt_stream_flag {
	GT_STREAM_DEFAULT = 1 << 0,  /* The device's legacy default stream. */
	GT_STREAM_BLOCKING = 1 << 1, /* It takes turns with that one. */
};

enum gt_tensor_flag {
	GT_TENSOR_WHOLE_POOL = 1 << 0, /* All that is in use in its allocation is a tensor. */
	GT_TENSOR_VIEW = 1 << 1,       /* Its bytes mean something before and after its life. */
	GT_TENSOR_RESTORED = 1 << 2,   /* It has its content already, as in a snapshot. */
	GT_TENSOR_CAPTURED = 1 << 3,   /* A graph may use it even after it has been freed. */
	GT_TENSOR_SHARED = 1 << 4,     /* The host may write it without a call. */
	/* What other threads do with its pool is not seen. */
	GT_TENSOR_OF_ONE_THREAD = 1 << 5,
};

enum gt_condition_kind {
	GT_CONDITION_IF,     /* The first body unless the value is 0, and then the second. */
	GT_CONDITION_WHILE,  /* The only body, until the value is 0. */
	GT_CONDITION_SWITCH, /* The body with that number, if there is one. */
};

/* A box of bytes. A plain range has a height and depth of 1, and then pitches mean nothing. */
struct gt_extent {
	uint64_t width, height, depth;
};

/* With the rows packed. */
static inline uint64_t gt_extent_size(struct gt_extent extent)
{
	return extent.width * extent.height * extent.depth;
}

struct gt_place {
	uint64_t address, row_pitch, slice_pitch;
};

/* From a box's first byte to past its last. */
static inline uint64_t gt_place_span(struct gt_place place, struct gt_extent extent)
{
	if (!extent.width || !extent.height || !extent.depth)
		return 0;
	return extent.width + (extent.height - 1) * place.row_pitch +
	       (extent.depth - 1) * place.slice_pitch;
}

struct gt_op {
	enum gt_op_code code;
	int64_t time;	/* When the program made the call, on the tape's clock. */
	int64_t thread; /* The same number as in its events. */
	struct gt_text tail;
	union {
		uint64_t fields[20];
		/* Devices are numbered as the recorded process saw them. */
		struct {
			uint64_t number, memory_bytes;
			const char *api, *name, *architecture;
		} device;
		/* State of a device that only its back end understands, such as a limit. */
		struct {
			uint64_t device;
			const char *name;
			uint64_t key, value;
		} setting;
		/* The recording begins here, and its first launch has this number. */
		struct {
			uint64_t first_launch;
		} snapshot;
		/* The tail is a payload. `format` and `options` are the back end's. `hidden`
		 * names variables that its kernels write and that no GT_OP_GLOBAL can stand for,
		 * since the host cannot reach them. */
		struct {
			uint64_t id, device, size;
			const char *format, *options, *hidden;
		} code_image;
		/* The tail holds attributes, in the form of a launch's arguments. */
		struct {
			uint64_t id, code;
			const char *name;
		} kernel;
		/* A variable in some code. A replay cannot choose its address, so the back end
		 * translates; otherwise it counts as an allocation. */
		struct {
			uint64_t code, device, address, size;
			const char *name;
		} global;
		/* A sampler, a texture or the like, which the tail describes to the back end.
		 * `address` is in the memory that it refers to, or 0. */
		struct {
			uint64_t id, device, address;
			const char *kind;
		} object;
		struct {
			uint64_t id, device, flags;
			int64_t priority;
		} stream;
		struct {
			uint64_t kind, id;
		} destroy;
		/* Allocations with the same non-zero `backing` share its bytes. With a `stream`,
		 * the memory came from a pool in that stream's order. */
		struct {
			uint64_t address, size, kind, device, stream;
			uint64_t backing, backing_size, backing_offset;
		} allocate;
		/* Without a `stream` it first waits for the device. */
		struct {
			uint64_t address, stream;
		} free;
		/* The tail is a payload of the packed rows. With a `graph`, a host node wrote this:
		 * it happens in that graph's next launch, at `node`. */
		struct {
			uint64_t stream;
			struct gt_place to;
			struct gt_extent extent;
			uint64_t graph, node;
		} upload;
		/* The GT_OP_EXPECT with the same `check` comes later, unless the tape ends first.
		 */
		struct {
			uint64_t stream;
			struct gt_place from;
			struct gt_extent extent;
			uint64_t check;
		} readback;
		/* The tail is a payload of the packed rows. Unless `has_data`, the tape may lack
		 * the blobs of its digests. */
		struct {
			uint64_t check, size, has_data;
		} expect;
		struct {
			uint64_t stream;
			struct gt_place to, from;
			struct gt_extent extent;
		} copy;
		/* The tail is the pattern. */
		struct {
			uint64_t stream;
			struct gt_place to;
			struct gt_extent extent;
		} fill;
		/* The tail holds the arguments. In OpenCL `grid` counts work-items, `block` is 0
		 * where the driver chose, and `dimensions` is not 0. */
		struct {
			uint64_t stream, kernel, grid[3], block[3], shared_bytes;
			uint64_t dimensions, offset[3];
			/* What made it, as in stream/operator.h; empty where that is unknown. */
			const char *operator_name, *input_dims, *input_types, *module,
				*python_stack;
		} launch;
		/* Recording an event defines it. To wait for one that was never recorded, as after
		 * a snapshot, does nothing. */
		struct {
			uint64_t stream, event;
		} record_event, wait_event;
		/* `condition` is the back end's. */
		struct {
			uint64_t stream, address, size, value, condition;
		} wait_value;
		/* The host waited for a device, a stream or an event, or saw that it was done. */
		struct {
			uint64_t kind, id;
		} sync;
		/* An executable graph; its nodes follow. */
		struct {
			uint64_t id, device, node_count;
		} graph;
		/* Defines or replaces a node. The tail lists, as uint32_t, the earlier nodes that
		 * it waits for. With `has_work`, the next operation is that work and is not run
		 * now: a launch, copy, fill, record_event, wait_event, wait_value, collective or
		 * condition, whose stream means nothing. */
		struct {
			uint64_t graph, index, has_work;
		} node;
		/* `receipt` is not 0 where the graph has collectives, and stands for theirs. */
		struct {
			uint64_t stream, graph, receipt;
		} graph_launch;
		/* A block that a pool hands out of its allocations, or a sub-buffer. `used` is 0
		 * where it is not known. With a `graph`, it lives only in that graph's launches,
		 * from `first_node` to just before `end_node`, which is 0 if it outlives them;
		 * these come in the order of their `first_node`. */
		struct {
			uint64_t address, size, used, flags;
			const char *type, *owner, *stack;
			uint64_t graph, first_node, end_node;
		} tensor;
		struct {
			uint64_t address, size;
			const char *owner, *stack;
		} tensor_free;
		/* One rank's end of a communicator. `identity` is the same in every rank, or 0 if
		 * unknown. One that was split off has its parent's identity, a colour and a key.
		 * `library` is the file that implemented it. In a snapshot, `done` collectives have
		 * run on it already. */
		struct {
			uint64_t id, device, identity, rank, ranks, parent;
			int64_t color, key;
			const char *library;
			uint64_t done;
		} communicator;
		/* See tape/collective.h. `count` and `peer`, which may be a root, are the call's.
		 * `rest` more follow in its group, all of which start together. `sequence` counts
		 * the communicator's collectives from 1, or else its messages of this direction
		 * and peer. In a graph it is 0, and each launch counts. What it wrote is in the
		 * GT_OP_RECEIVEDs with its `receipt`. A scaled sum's factor is the bits `scalar`,
		 * or at `scalar_address`. */
		struct {
			uint64_t stream, communicator, kind, from, to, count, type, reduction, peer;
			uint64_t rest, sequence, receipt, scalar, scalar_address, bias;
		} collective;
		/* The tail is a payload of what a collective wrote, from `offset` on. It comes any
		 * time after that collective, or never. In a graph's launch, `node` is the index of
		 * the collective's node. Unless `has_data`, only its digests are known. */
		struct {
			uint64_t receipt, node, offset, size, has_data;
		} received;
		/* Only a node's work: the uint32_t at `address` chooses among bodies, which are the
		 * nodes that follow. The tail has, as uint32_t, the index after each body's last. A
		 * node waits only for those of its own body, and to wait for this one is to wait
		 * for its bodies. With `is_reset`, each launch of the graph first stores `initial`.
		 * Kernels may know the value not by its address but by a `handle`: see struct
		 * gt_condition_table. */
		struct {
			uint64_t stream, address, kind, is_reset, initial, handle;
		} condition;
	};
};

static inline size_t gt_condition_bodies(const struct gt_op *op)
{
	return op->tail.size / sizeof(uint32_t);
}

static inline uint32_t gt_condition_body_end(const struct gt_op *op, size_t body)
{
	return ((const uint32_t *)op->tail.bytes)[body];
}

/* For the condition of the node at `index`. */
static inline size_t gt_condition_body_start(const struct gt_op *op, size_t index, size_t body)
{
	return body ? gt_condition_body_end(op, body - 1) : index + 1;
}

enum gt_argument_kind {
	GT_ARGUMENT_VALUE,     /* Bytes, in which pointers may hide. */
	GT_ARGUMENT_POINTER,   /* An address that the API knew to be one. */
	GT_ARGUMENT_BUFFER,    /* A buffer or image object: its address, then its size. */
	GT_ARGUMENT_LOCAL,     /* The size of local memory. */
	GT_ARGUMENT_OBJECT,    /* The id of a GT_OP_OBJECT. */
	GT_ARGUMENT_ATTRIBUTE, /* No argument: the back end's attribute `key`, after them all. */
	GT_ARGUMENT_TENSORS,   /* Last of all, and seen only by gt_launch_tensors. */
};

enum gt_element_type {
	GT_ELEMENT_OTHER, /* Whole numbers, booleans, and what is not known. */
	GT_ELEMENT_FLOAT16,
	GT_ELEMENT_BFLOAT16,
	GT_ELEMENT_FLOAT32, /* A complex number is two of its kind. */
	GT_ELEMENT_FLOAT64,
	GT_ELEMENT_FLOAT8_E5M2,
	GT_ELEMENT_FLOAT8_E4M3,
};

/* An input of the operator that made a launch. */
struct gt_launch_tensor {
	uint64_t address;
	uint64_t size;	  /* From its first byte to past its last. */
	uint32_t element; /* enum gt_element_type */
	uint16_t input;	  /* Its place among the operator's inputs. */
	uint16_t has_gaps;
};

/* A launch's attribute with this key says where the conditions of its graph have their values, a
 * uint32_t for each handle from 1 on. The kernel may change any of them. A driver that runs the
 * whole graph keeps them elsewhere. */
#define GT_ATTRIBUTE_CONDITIONS UINT16_MAX
#define GT_HANDLE_LIMIT 4096

struct gt_condition_table {
	uint64_t address;
	uint16_t cases[]; /* Of a switch; 0 where it only matters whether the value is 0. */
};

struct gt_argument {
	uint16_t kind;
	uint16_t key;
	uint32_t size;
	uint64_t words[]; /* `size` bytes, padded with zeros. */
};

/* Appends an argument to a tail, and returns it or NULL. */
struct gt_argument *gt_argument_add(struct gt_buffer *tail, enum gt_argument_kind kind,
				    uint16_t key, const void *bytes, size_t size);
/* Walks a tail: pass NULL for the first. NULL at the end, or where an argument does not fit. */
const struct gt_argument *gt_argument_next(struct gt_text tail, const struct gt_argument *previous);
/* Without the attributes. */
size_t gt_argument_count(struct gt_text tail);
/* Of a launch's tail without its tensors. */
size_t gt_arguments_size(struct gt_text tail);
/* Returns how many there are. They lie in the tail. */
size_t gt_launch_tensors(struct gt_text tail, const struct gt_launch_tensor **tensors);
/* The same for handles. */
size_t gt_launch_conditions(struct gt_text tail, const struct gt_condition_table **table);

/* A payload of up to GT_PAYLOAD_INLINE bytes is those bytes. A larger one is the digests of its
 * pieces, which are blobs of GT_BLOB_LIMIT bytes but for the last. */
#define GT_PAYLOAD_INLINE 256
#define GT_PAYLOAD_LIMIT (UINT64_C(4) << 30)

static inline size_t gt_payload_pieces(uint64_t size)
{
	return (size + GT_BLOB_LIMIT - 1) / GT_BLOB_LIMIT;
}

/* Appends the payload of some bytes to `tail`. Without a `writer`, no blob is stored. */
void gt_payload_add(struct gt_buffer *tail, struct gt_tape_writer *writer, const void *bytes,
		    uint64_t size);
/* Fills `bytes` with one piece of a payload of `size` bytes. Returns the piece's size, or -1. */
int64_t gt_payload_read(struct gt_tape_process *process, struct gt_text payload, uint64_t size,
			size_t piece, void *bytes, struct gt_error *err);

const char *gt_op_name(enum gt_op_code code);
/* Appends " name=value" for each field that is not 0 or empty. Texts are not escaped. */
void gt_op_describe(struct gt_buffer *out, const struct gt_op *op);
/* Points the operation's texts at copies that last as long as `store`. */
void gt_op_keep_texts(struct gt_op *op, struct gt_names *store);

/* In an operation that is only to be written, this stands for a text that is a string of the tape
 * already. No process has memory at such an address. */
static inline const char *gt_op_string(uint32_t string)
{
	return (const char *)~(uintptr_t)string;
}

#define GT_OP_API_LIMIT 4
/* Where a process has this property, a reader skips the operations of every other API. */
#define GT_OP_RECORDED_API "recorded_api"

/* For one thread at a time. Start with `writer` set and the rest zeroed. */
struct gt_op_writer {
	struct gt_tape_writer *writer;
	struct gt_channel channel;
	struct gt_buffer *records; /* Not NULL: the operations go here, for a window's snapshot. */
	/* Where several APIs write, each has layouts of its own, with its name as their category.
	 */
	const char *apis[GT_OP_API_LIMIT];
	size_t api;	  /* Whose the next operation is. */
	uint64_t written; /* Also the number of the next operation. */
	uint64_t first_in_chunk;
	uint32_t recent_offsets[64];
	struct gt_op_layout {
		struct gt_record_head head;
		uint32_t texts; /* A bit for each field of the operation that is one. */
	} layouts[GT_OP_API_LIMIT][GT_OP_CODES];
};

void gt_op_write(struct gt_op_writer *out, const struct gt_op *op);
/* Takes back a recent operation by its number. False when it is too late. */
bool gt_op_cancel(struct gt_op_writer *out, uint64_t number);
/* Begins a new block, and returns its serial number. */
uint64_t gt_op_writer_cut(struct gt_op_writer *out);
void gt_op_writer_finish(struct gt_op_writer *out);

struct gt_op_reader;

struct gt_op_reader *gt_op_reader_open(struct gt_tape_process *process, struct gt_error *err);
/* Returns 1, 0 at the end, or -1, as for an operation that this version does not know. The tail
 * lasts until the next call and is aligned to 8; texts are never NULL and last with the tape. */
int gt_op_read(struct gt_op_reader *reader, struct gt_op *op, struct gt_error *err);
/* Accepts NULL. */
void gt_op_reader_close(struct gt_op_reader *reader);

#endif
