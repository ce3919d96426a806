/* Reads the calling thread's frames out of CPython's own structures.
 *
 * Frameworks release the GIL around launches, and taking it could deadlock, so nothing here
 * allocates an object or changes a reference count. That is safe because a thread's frames change
 * only while the thread itself runs Python, and they keep their code objects alive. */
#include "host/stacks/stacks.h"
#include "runtime/process.h"
#include "runtime/symbols.h"
#include "stream/stack.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdlib.h>

#define NONE (-1)
#define STRING_LIMIT 1024
/* Frames with this owner or a higher one stand for a call from C into the interpreter. */
#define OWNED_BY_INTERPRETER 3
/* From 3.14 on, a frame's reference to its code has flags in these bits. */
#define REFERENCE_TAGS 3

/* Members that lie at one distance from the end of an object's header, in every version. */
enum {
	OBJECT_TYPE = -8,
	STRING_LENGTH = 0,
	STRING_STATE = 16,
	BYTES_SIZE = 0,
	BYTES_DATA = 16,
	TYPE_INSTANCE_SIZE = 16,
};

/* The same, in the free-threaded builds. */
enum {
	CODE_FIRST_LINE = 52,
	CODE_LINE_TABLE = 120
};

enum header {
	WITH_GIL = 16,
	FREE_THREADED = 32
};

/* Where members lie in one minor version. _Py_DebugOffsets cannot stand in for a row: its own
 * layout changes with every version, and it omits the tags and the owners. */
static const struct python_layout {
	int minor;
	enum header header;
	int thread_frame; /* It points to the frame, or to a structure that does ... */
	int cframe_frame; /* ... at this place. */
	int frame_previous;
	int frame_code;
	int frame_position; /* An int that counts `position_unit` bytes, or else a pointer. */
	int position_unit;
	int frame_owner;
	int code_file;
	int code_name;
	int code_instructions;
	int ascii_data;
	int unicode_data;
	int string_kind_bit;
} layouts[] = {
	{9, WITH_GIL, 24, NONE, 24, 32, 104, 1, NONE, 104, 112, NONE, 48, 72, 2},
	{10, WITH_GIL, 24, NONE, 24, 32, 96, 2, NONE, 104, 112, NONE, 48, 72, 2},
	{11, WITH_GIL, 56, 8, 48, 32, 56, 0, NONE, 112, 128, 184, 48, 72, 2},
	{12, WITH_GIL, 56, 0, 8, 0, 56, 0, 70, 112, 128, 192, 40, 56, 2},
	{13, WITH_GIL, 72, NONE, 8, 0, 56, 0, 70, 112, 128, 200, 40, 56, 2},
	{13, FREE_THREADED, 72, NONE, 8, 0, 56, 0, 70, 128, 144, 216, 56, 72, 2},
	{14, WITH_GIL, 72, NONE, 8, 0, 56, 0, 74, 112, 128, 208, 40, 56, 2},
	{14, FREE_THREADED, 72, NONE, 8, 0, 56, 0, 78, 128, 144, 232, 56, 72, 8},
	{15, WITH_GIL, 72, NONE, 8, 0, 56, 0, 74, 112, 128, 208, 40, 56, 2},
};

struct interpreter {
	const struct python_layout *layout; /* NULL without an interpreter that can be read. */
	const void *code_type;
	const char *(*thread_state)(void);
	int (*is_initialised)(void);
	int (*line_of)(const void *code, int offset);
	int (*offset_in_code)(const void *frame);
};

static struct interpreter python;
static atomic_int sought; /* 1 while a thread fills it in, and then 2. */

static const char *pointer_at(const char *object, int offset)
{
	return *(const char *const *)(object + offset);
}

/* A build with other options, such as reference tracing, has other sizes. */
static bool fits(const struct python_layout *layout, void *scope)
{
	const char *code = gt_dlsym_real(scope, "PyCode_Type");
	int header = (int)layout->header;

	return code &&
	       pointer_at(code, header + OBJECT_TYPE) == gt_dlsym_real(scope, "PyType_Type") &&
	       (layout->code_instructions == NONE ||
		(intptr_t)pointer_at(code, header + TYPE_INSTANCE_SIZE) ==
			layout->code_instructions);
}

static const struct python_layout *layout_for(const char *version, void *scope)
{
	long minor = strncmp(version, "3.", 2) == 0 ? strtol(version + 2, NULL, 10) : 0;
	int size = (int)strcspn(version, " ");
	/* Layouts still change in alphas and betas. */
	bool is_release = strcspn(version, "ab") >= (size_t)size;

	for (size_t i = 0; is_release && i < GT_COUNT_OF(layouts); i++)
		if (layouts[i].minor == minor && fits(&layouts[i], scope))
			return &layouts[i];
	gt_process_note(GT_NOTE_WARNING,
			"stacks lack their Python frames: this build of Python %.*s is not known; "
			"CPython 3.9 to 3.15 can be read, and free-threaded 3.13 and 3.14",
			size, version);
	return NULL;
}

/* With no lock held: another thread may be launching from a library's constructor. */
static void find_interpreter(void)
{
	struct interpreter found = {0};
	int nobody = 0;
	/* An extension may load the library beside an interpreter that is linked statically. */
	void *library = gt_dlsym_real(RTLD_DEFAULT, "Py_GetVersion")
				? NULL
				: gt_library_loaded("libpython3");
	void *scope = library ? library : RTLD_DEFAULT;
	const char *(*version)(void) = gt_dlsym_real(scope, "Py_GetVersion");

	found.thread_state = gt_dlsym_real(scope, "PyGILState_GetThisThreadState");
	found.is_initialised = gt_dlsym_real(scope, "Py_IsInitialized");
	found.line_of = gt_dlsym_real(scope, "PyCode_Addr2Line");
	found.code_type = gt_dlsym_real(scope, "PyCode_Type");
	found.offset_in_code = gt_dlsym_real(scope, "PyUnstable_InterpreterFrame_GetLasti");
	if (version && found.thread_state && found.is_initialised)
		found.layout = layout_for(version(), scope);
	if (atomic_compare_exchange_strong(&sought, &nobody, 1)) {
		python = found;
		sought = 2;
	}
	while (sought != 2)
		sched_yield();
}

/* As UTF-8; a byte that a file name could not decode becomes itself again. */
static void add_character(struct gt_buffer *out, uint32_t character)
{
	static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
	int following = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);

	if (character >= 0xdc80 && character <= 0xdcff) {
		gt_buffer_byte(out, (char)character);
		return;
	}
	gt_buffer_byte(
		out,
		(char)(character == '\n' ? ' ' : leads[following] | character >> 6 * following));
	while (following--)
		gt_buffer_byte(out, (char)(0x80 | (character >> 6 * following & 0x3f)));
}

static __attribute__((noinline)) void add_characters(struct gt_buffer *out, const char *data,
						     size_t length, size_t width)
{
	for (size_t i = 0; data && width <= sizeof(uint32_t) && i < length; i++) {
		uint32_t character = 0;

		memcpy(&character, data + i * width, width);
		add_character(out, character);
	}
}

static inline __attribute__((always_inline)) void add_string(struct gt_buffer *out,
							     const char *string)
{
	const char *body = string + python.layout->header;
	unsigned state = *(const unsigned *)(body + STRING_STATE) >> python.layout->string_kind_bit;
	size_t width = state & 7;
	bool is_compact = state >> 3 & 1, is_ascii = state >> 4 & 1;
	size_t length = GT_MIN(*(const size_t *)(body + STRING_LENGTH), STRING_LIMIT);
	const char *data =
		string + (is_ascii ? python.layout->ascii_data : python.layout->unicode_data);

	/* An instance of a subclass of str keeps a pointer where others keep the text. */
	if (!is_compact)
		data = pointer_at(string, python.layout->unicode_data);
	if (is_ascii && !memchr(data, '\n', length))
		gt_buffer_append(out, data, length);
	else
		add_characters(out, data, length, width);
}

/* The change of line in an entry of a location table, whose format is that of Python 3.11. */
static int line_change(const uint8_t *entry)
{
	int form = *entry >> 3 & 15;
	unsigned number = 0, shift = 0;

	if (form <= 12 || form == 15)
		return form == 11 || form == 12 ? form - 10 : 0;
	do {
		number |= (*++entry & 63u) << shift;
		shift += 6;
	} while (*entry & 64 && shift < 32);
	return number & 1 ? -(int)(number >> 1) : (int)(number >> 1);
}

/* In some free-threaded releases PyCode_Addr2Line takes a lock, which only an attached thread may.
 */
static __attribute__((noinline)) int line_in_table(const char *code, int offset)
{
	const char *table = pointer_at(code, FREE_THREADED + CODE_LINE_TABLE) + FREE_THREADED;
	const uint8_t *byte = (const uint8_t *)table + BYTES_DATA;
	int line = *(const int *)(code + FREE_THREADED + CODE_FIRST_LINE);

	/* Only an entry's first byte has the top bit set. It covers 1 to 8 units of two bytes. */
	for (const uint8_t *end = byte + *(const size_t *)(table + BYTES_SIZE); byte < end;
	     byte++) {
		if (!(*byte & 0x80))
			continue;
		line += line_change(byte);
		offset -= 2 * ((*byte & 7) + 1);
		if (offset < 0)
			return (*byte >> 3 & 15) == 15 ? NONE : line;
	}
	return NONE;
}

static inline __attribute__((always_inline)) int line_of(const char *frame, const char *code)
{
	const struct python_layout *layout = python.layout;

	/* There each thread may run a copy of the instructions. */
	if (layout->header == FREE_THREADED)
		return line_in_table(code, python.offset_in_code(frame));
	return python.line_of(code, layout->position_unit
					    ? *(const int *)(frame + layout->frame_position) *
						      layout->position_unit
					    : (int)(pointer_at(frame, layout->frame_position) -
						    (code + layout->code_instructions)));
}

/* Once it has specialised a call of a class, the interpreter puts a frame of its own under
 * __init__. That one is named as its file is, and has no lines. */
static bool is_shim(const char *frame, const char *code)
{
	return pointer_at(code, python.layout->code_file) ==
		       pointer_at(code, python.layout->code_name) &&
	       line_of(frame, code) <= 0;
}

static void add_frame(struct gt_buffer *out, const char *frame, const char *code)
{
	const struct python_layout *layout = python.layout;

	add_string(out, pointer_at(code, layout->code_file));
	gt_buffer_byte(out, ':');
	gt_buffer_int(out, line_of(frame, code));
	gt_buffer_text(out, " in ");
	add_string(out, pointer_at(code, layout->code_name));
	gt_buffer_byte(out, '\n');
}

/* Once the interpreter begins to shut down, it may free any thread's frames. */
static const char *innermost_frame(void)
{
	const struct python_layout *layout = python.layout;
	const char *thread = layout && python.is_initialised() ? python.thread_state() : NULL;
	const char *frame = thread ? pointer_at(thread, layout->thread_frame) : NULL;

	return frame && layout->cframe_frame != NONE ? pointer_at(frame, layout->cframe_frame)
						     : frame;
}

void gt_python_stack_describe(struct gt_buffer *out)
{
	size_t count = 0;

	if (sought != 2)
		find_interpreter();
	const struct python_layout *layout = python.layout;

	for (const char *frame = innermost_frame(); frame;
	     frame = pointer_at(frame, layout->frame_previous)) {
		if (layout->frame_owner != NONE &&
		    frame[layout->frame_owner] >= OWNED_BY_INTERPRETER)
			continue;
		const char *code = (const char *)((uintptr_t)pointer_at(frame, layout->frame_code) &
						  ~(uintptr_t)REFERENCE_TAGS);

		if (!code ||
		    pointer_at(code, (int)layout->header + OBJECT_TYPE) != python.code_type ||
		    is_shim(frame, code))
			continue;
		if (count++ == GT_STACK_FRAME_LIMIT) {
			gt_buffer_text(out, GT_STACK_CUT "\n");
			return;
		}
		add_frame(out, frame, code);
	}
}
