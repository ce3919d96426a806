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
#define OBJECT_TYPE 8
#define STRING_LENGTH 16
#define STRING_STATE 32
#define STRING_LIMIT 1024
/* The frame that stands for a call from C into the interpreter. */
#define OWNED_BY_C_STACK 3

/* Where members lie in one minor version. */
static const struct layout {
	int minor;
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
} layouts[] = {
	{9, 24, NONE, 24, 32, 104, 1, NONE, 104, 112, NONE, 48, 72},
	{10, 24, NONE, 24, 32, 96, 2, NONE, 104, 112, NONE, 48, 72},
	{11, 56, 8, 48, 32, 56, 0, NONE, 112, 128, 184, 48, 72},
	{12, 56, 0, 8, 0, 56, 0, 70, 112, 128, 192, 40, 56},
	{13, 72, NONE, 8, 0, 56, 0, 70, 112, 128, 200, 40, 56},
};

struct interpreter {
	const struct layout *layout; /* NULL without an interpreter that can be read. */
	const void *code_type;
	const char *(*thread_state)(void);
	int (*is_initialised)(void);
	int (*line_of)(const void *code, int offset);
};

static struct interpreter python;
static atomic_int sought; /* 1 while a thread fills it in, and then 2. */

static const struct layout *layout_for(const char *version)
{
	long minor = strncmp(version, "3.", 2) == 0 ? strtol(version + 2, NULL, 10) : 0;

	for (size_t i = 0; i < GT_COUNT_OF(layouts); i++)
		if (layouts[i].minor == minor && !strstr(version, "free-threading"))
			return &layouts[i];
	gt_process_note(
		GT_NOTE_WARNING,
		"stacks lack their Python frames: this is Python %.*s, and only CPython 3.9 "
		"to 3.13 with the GIL can be read",
		(int)strcspn(version, " "), version);
	return NULL;
}

/* With no lock held: another thread may be launching from a library's constructor. */
static void find_interpreter(void)
{
	struct interpreter found = {0};
	int nobody = 0;
	/* An extension may drag in the library beside an interpreter that is linked statically. */
	void *library = gt_dlsym_real(RTLD_DEFAULT, "Py_GetVersion")
				? NULL
				: gt_library_loaded("libpython3");
	void *scope = library ? library : RTLD_DEFAULT;
	const char *(*version)(void) = gt_dlsym_real(scope, "Py_GetVersion");

	found.thread_state = gt_dlsym_real(scope, "PyGILState_GetThisThreadState");
	found.is_initialised = gt_dlsym_real(scope, "Py_IsInitialized");
	found.line_of = gt_dlsym_real(scope, "PyCode_Addr2Line");
	found.code_type = gt_dlsym_real(scope, "PyCode_Type");
	if (version && found.thread_state && found.is_initialised && found.line_of)
		found.layout = layout_for(version());
	if (atomic_compare_exchange_strong(&sought, &nobody, 1)) {
		python = found;
		sought = 2;
	}
	while (sought != 2)
		sched_yield();
}

static const char *pointer_at(const char *object, int offset)
{
	return *(const char *const *)(object + offset);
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

static void add_string(struct gt_buffer *out, const char *string)
{
	uint8_t state = (uint8_t)string[STRING_STATE];
	size_t width = state >> 2 & 7;
	bool is_compact = state >> 5 & 1, is_ascii = state >> 6 & 1;
	size_t length = GT_MIN(*(const size_t *)(string + STRING_LENGTH), STRING_LIMIT);
	const char *data =
		string + (is_ascii ? python.layout->ascii_data : python.layout->unicode_data);

	/* An instance of a subclass of str keeps a pointer where others keep the text. */
	if (!is_compact)
		data = pointer_at(string, python.layout->unicode_data);
	if (is_ascii && !memchr(data, '\n', length)) {
		gt_buffer_append(out, data, length);
		return;
	}
	for (size_t i = 0; data && width <= sizeof(uint32_t) && i < length; i++) {
		uint32_t character = 0;

		memcpy(&character, data + i * width, width);
		add_character(out, character);
	}
}

static void add_frame(struct gt_buffer *out, const char *frame, const char *code)
{
	const struct layout *layout = python.layout;
	int offset = layout->position_unit ? *(const int *)(frame + layout->frame_position) *
						     layout->position_unit
					   : (int)(pointer_at(frame, layout->frame_position) -
						   (code + layout->code_instructions));

	add_string(out, pointer_at(code, layout->code_file));
	gt_buffer_byte(out, ':');
	gt_buffer_int(out, python.line_of(code, offset));
	gt_buffer_text(out, " in ");
	add_string(out, pointer_at(code, layout->code_name));
	gt_buffer_byte(out, '\n');
}

/* Once the interpreter begins to shut down, it may free any thread's frames. */
static const char *innermost_frame(void)
{
	const struct layout *layout = python.layout;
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
	const struct layout *layout = python.layout;

	for (const char *frame = innermost_frame(); frame;
	     frame = pointer_at(frame, layout->frame_previous)) {
		if (layout->frame_owner != NONE && frame[layout->frame_owner] == OWNED_BY_C_STACK)
			continue;
		const char *code = pointer_at(frame, layout->frame_code);

		if (!code || pointer_at(code, OBJECT_TYPE) != python.code_type)
			continue;
		if (count++ == GT_STACK_FRAME_LIMIT) {
			gt_buffer_text(out, GT_STACK_CUT "\n");
			return;
		}
		add_frame(out, frame, code);
	}
}
