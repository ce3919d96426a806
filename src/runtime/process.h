/* The process's tape, from its first traced call to its end. */
#ifndef GT_RUNTIME_PROCESS_H
#define GT_RUNTIME_PROCESS_H

#include "tape/writer.h"

/* Creates the tape at the first call, so that a process with nothing to trace leaves no file.
 * NULL when the process is not traced or the tape could not be created. */
struct gt_tape_writer *gt_process_tape(void);

/* Once there is a tape. */
const char *gt_process_tape_path(void);

/* Adds to the count of lost records, if there is a tape. It takes no lock. */
void gt_process_lose(int64_t records);

/* A line on the program's stderr, or where that cannot be shown, a warning in the tape. */
void gt_process_warn(const char *format, ...) GT_PRINTF(1, 2);
/* Adds a note to the tape, once however often it is repeated. */
void gt_process_note(enum gt_note_kind kind, const char *format, ...) GT_PRINTF(2, 3);
/* The same for something that the user chose to leave out. */
void gt_process_note_left_out(const char *what);
/* The string's number in the tape. Accepts NULL. */
uint32_t gt_process_string(const char *text);

/* A layout that is described in the tape at its first use, in a forked child again. */
struct gt_lazy_layout {
	struct gt_layout layout;
	_Atomic bool described;
	struct gt_record_head head;
	struct gt_lazy_layout *next;
};

void gt_process_describe(struct gt_lazy_layout *lazy);

/* Only while the process has a tape. */
static inline struct gt_record_head gt_head_of(struct gt_lazy_layout *lazy)
{
	if (GT_UNLIKELY(!atomic_load_explicit(&lazy->described, memory_order_acquire)))
		gt_process_describe(lazy);
	return lazy->head;
}

/* Has `reset_in_child` called in every forked child. Repeating it changes nothing. */
void gt_process_on_fork(void (*reset_in_child)(void));

enum gt_process_stage {
	GT_STAGE_EXEC,	 /* It may fail, and the process go on. */
	GT_STAGE_ENDING, /* The tape is still open. This may run in a signal handler. */
	GT_STAGE_ENDED,	 /* The tape was closed cleanly. */
};

/* Has `handler` called at each stage of a process that has a tape. Repeating it changes nothing. */
void gt_process_on_end(void (*handler)(enum gt_process_stage stage));

/* These do nothing in the child of a vfork, which shares its parent's memory. */
void gt_process_before_exec(void);
void gt_process_exec_failed(void);
/* `exit_code` is -1 where it is not known, and gt_process_exit_code gives it to the handlers. */
void gt_process_end(enum gt_tape_ending ending, int exit_code);
int gt_process_exit_code(void);

#endif
