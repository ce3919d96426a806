/* Reads CPython's own structures, without the GIL.
 *
 * Frameworks release the GIL round launches, and taking it could deadlock, so nothing here
 * allocates an object or changes a reference count. A thread may read its own frames plainly: they
 * change only while it runs Python, and they keep their code objects alive. Anything else needs a
 * `peek`, and may then be wrong but cannot crash. */
#ifndef GT_HOST_STACKS_PYTHON_H
#define GT_HOST_STACKS_PYTHON_H

#include "base/buffer.h"
#include "base/mix.h"
#include "host/stacks/peek.h"

#define GT_PYTHON_NONE (-1)

/* Members that lie at one distance from the end of an object's header, in every version. */
enum gt_python_member {
	GT_PY_TYPE = -8,
	GT_PY_SIZE = 0, /* Of a string, bytes, or the instructions of a code object. */
	GT_PY_STRING_STATE = 16,
	GT_PY_BYTES_DATA = 16,
	GT_PY_TYPE_NAME = 8,
	GT_PY_TYPE_INSTANCE_SIZE = 16,
	GT_PY_TYPE_FLAGS = 152,
	GT_PY_TYPE_DICT_OFFSET = 272,
	GT_PY_DICT_KEYS = 16,
	GT_PY_DICT_VALUES = 24,
};

/* In a PyThreadState, in every version. The oldest is last. */
#define GT_PY_STATE_PREVIOUS 0
#define GT_PY_STATE_NEXT 8
#define GT_PY_STATE_SIZE 192

enum gt_python_header {
	GT_PY_WITH_GIL = 16,
	GT_PY_FREE_THREADED = 32
};

/* Where members lie in one minor version. _Py_DebugOffsets cannot stand in for a row: its own
 * layout changes with every version, and it omits the tags and the owners. */
struct gt_python_layout {
	int minor;
	enum gt_python_header header;
	int thread_frame; /* It points to the frame, or to a structure that does ... */
	int cframe_frame; /* ... at this place. */
	int frame_previous;
	int frame_code;
	int frame_position; /* An int that counts `position_unit` bytes, or else a pointer. */
	int position_unit;
	int frame_owner;
	int frame_locals;
	int code_first_line;
	int code_file; /* The plain name follows it. */
	int code_name; /* Qualified where that is kept. The table of lines follows it. */
	int code_instructions;
	int ascii_data;
	int unicode_data;
	int string_kind_bit;
};

struct gt_python {
	const struct gt_python_layout *layout; /* NULL without an interpreter that can be read. */
	void *scope;			       /* For dlsym. */
	uintptr_t code_type;
	uintptr_t (*thread_state)(void);
	int (*is_initialised)(void);
};

/* Valid once gt_python_find has returned. */
extern struct gt_python gt_python;

/* Whether there is an interpreter that can be read. The process must have a tape, which gets a note
 * if there is another. Hold no lock: the first call takes the loader's. */
bool gt_python_find(void);

/* The calling thread's PyThreadState, or 0. Once the interpreter begins to shut down, it may free
 * any thread's frames. */
static inline uintptr_t gt_python_thread(void)
{
	return gt_python.layout && gt_python.is_initialised() ? gt_python.thread_state() : 0;
}

/* python_frames.h walks them. */
struct gt_python_frame {
	uintptr_t address, code;
	int offset; /* Of the instruction, in bytes. */
	uintptr_t next;
};

/* Appends the frame's line of a stack. False, and nothing, for one that tracebacks leave out. */
bool gt_python_frame_describe(struct gt_buffer *out, struct gt_peek *peek,
			      const struct gt_python_frame *frame);
/* Appends the calling thread's frames, if it has any. */
void gt_python_stack_describe(struct gt_buffer *out);

/* These two are for the calling thread's frames. The hash is of what the code says of itself. */
uint64_t gt_python_code_hash(uintptr_t code);
bool gt_python_frame_runs(const struct gt_python_frame *frame, const char *function,
			  const char *end_of_file);

/* As UTF-8, on one line. */
void gt_python_string_describe(struct gt_buffer *out, struct gt_peek *peek, uintptr_t string);

/* The rest is in python_objects.c. */
void gt_python_class_describe(struct gt_buffer *out, struct gt_peek *peek, uintptr_t object);
/* From the object's __dict__. 0 when it has none yet, or no such attribute. */
uintptr_t gt_python_attribute(struct gt_peek *peek, uintptr_t object, const char *name);
/* 0 for anything but a tuple that has one. One in the caller's own frame needs no `peek`. */
uintptr_t gt_python_first_item(struct gt_peek *peek, uintptr_t tuple);

struct gt_python_item {
	size_t position; /* Begin with 0. */
	uintptr_t key, value;
};

bool gt_python_dict_next(struct gt_peek *peek, uintptr_t dict, struct gt_python_item *item);

#endif
