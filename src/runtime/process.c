/* Owns the process's one tape writer. The first traced event creates it, under `lock`; it is
 * never freed, so any thread may use it, even during exit. A forked child drops its parent's
 * writer and makes its own at its first event. The child of a vfork shares this memory, so
 * whatever ends the tape checks the pid first.
 *
 * Modules register handlers for a fork and for the end. The tables only grow, and need no lock. */
#include "runtime/process.h"

#include "base/descriptors.h"
#include "runtime/control/control.h"
#include "runtime/identity.h"
#include "runtime/settings.h"
#include "runtime/site.h"
#include "runtime/stderr.h"
#include "runtime/thread.h"
#include "runtime/timing.h"
#include "tape/missing.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define HANDLER_LIMIT 64
/* A thread's calls and its markers. Each later file operation may have to wait for a core. */
#define FIRST_CHANNELS 2

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gt_tape_writer *_Atomic tape;
static atomic_bool creation_attempted;
static pid_t tape_pid;
static char path[PATH_MAX];
static struct gt_lazy_layout *described_layouts;
static void (*_Atomic fork_handlers[HANDLER_LIMIT])(void);
static void (*_Atomic stage_handlers[HANDLER_LIMIT])(enum gt_process_stage);

/* The tape has these messages in other words. */
static void print_message(const char *message)
{
	gt_stderr_message("gputape: %s", message);
}

void gt_process_warn(const char *format, ...)
{
	char text[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (!gt_stderr_message("gputape: %s", text) && tape)
		gt_tape_writer_note(tape, GT_NOTE_WARNING, text);
}

const char *gt_process_tape_path(void)
{
	return path;
}

static void create_tape(void *unused)
{
	const char *folder = gt_settings()->output;
	struct gt_tape_writer_options options = {.live = true,
						 .pool_folder = gt_settings()->pool_dir,
						 .retry_in_folder = folder,
						 .ring_bytes = gt_settings()->ring,
						 .on_failure = print_message};
	struct gt_tape_writer *writer;
	char host[HOST_NAME_MAX + 1] = "", copy[16] = "";
	struct gt_error err;
	unsigned attempt = 1;

	(void)unused;
	gt_clock_probe();
	gethostname(host, sizeof(host) - 1);
	/* A pid repeats after exec. */
	do {
		snprintf(path, sizeof(path), "%s/%s-%d%s.gtape", folder, host, getpid(), copy);
		snprintf(copy, sizeof(copy), "-%u", ++attempt);
		writer = gt_tape_writer_create(path, &options, &err);
	} while (!writer && errno == EEXIST);
	if (writer) {
		gt_identity_write(writer, host);
		gt_channels_prepare(writer, FIRST_CHANNELS);
	} else {
		gt_missing_file_write(&(struct gt_missing_file){0}, folder, errno, 0, false);
	}
	tape = writer;
}

struct gt_tape_writer *gt_process_tape(void)
{
	if (GT_LIKELY(creation_attempted))
		return tape;
	int saved_errno = errno, cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	gt_unobserved_begin();
	pthread_mutex_lock(&lock);
	if (!creation_attempted && gt_settings()->output) {
		tape_pid = getpid();
		gt_with_private_descriptors(create_tape, NULL);
		if (!tape)
			gt_process_warn("process %d runs untraced: out of memory", tape_pid);
	}
	creation_attempted = true;
	pthread_mutex_unlock(&lock);
	gt_unobserved_end();
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
	return tape;
}

void gt_process_lose(int64_t records)
{
	if (tape)
		gt_tape_writer_lose(tape, (uint64_t)records);
}

void gt_process_note(enum gt_note_kind kind, const char *format, ...)
{
	struct gt_tape_writer *writer = gt_process_tape();
	char text[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (writer && gt_tape_writer_note(writer, kind, text) && kind == GT_NOTE_UNREPLAYABLE) {
		char line[sizeof(text) + 32];

		snprintf(line, sizeof(line), "cannot be replayed: %s", text);
		print_message(line);
	}
}

void gt_process_note_left_out(const char *what)
{
	struct gt_tape_writer *writer = gt_process_tape();

	if (writer && gt_tape_writer_note(writer, GT_NOTE_WARNING, what))
		gt_tape_writer_property(writer, "selective", "1");
}

uint32_t gt_process_string(const char *text)
{
	struct gt_tape_writer *writer = text && !gt_this_thread.faulted ? gt_process_tape() : NULL;

	return writer ? gt_tape_writer_string(writer, text, strlen(text)) : 0;
}

void gt_process_describe(struct gt_lazy_layout *lazy)
{
	struct gt_tape_writer *writer = gt_process_tape();

	pthread_mutex_lock(&lock);
	if (!lazy->described) {
		lazy->head = gt_tape_writer_layout(writer, &lazy->layout);
		lazy->next = described_layouts;
		described_layouts = lazy;
		lazy->described = true;
	}
	pthread_mutex_unlock(&lock);
}

void gt_process_on_fork(void (*reset_in_child)(void))
{
	for (size_t i = 0; i < HANDLER_LIMIT; i++) {
		/* Hot paths call this, and an exchange is slow even when it fails. */
		void (*present)(void) = fork_handlers[i];

		if ((!present &&
		     atomic_compare_exchange_strong(&fork_handlers[i], &present, reset_in_child)) ||
		    present == reset_in_child)
			return;
	}
}

void gt_process_on_end(void (*handler)(enum gt_process_stage stage))
{
	for (size_t i = 0; i < GT_COUNT_OF(stage_handlers); i++) {
		void (*present)(enum gt_process_stage) = NULL;

		if (atomic_compare_exchange_strong(&stage_handlers[i], &present, handler) ||
		    present == handler)
			return;
	}
}

static void run_stage_handlers(enum gt_process_stage stage)
{
	for (size_t i = 0; i < GT_COUNT_OF(stage_handlers) && stage_handlers[i]; i++)
		stage_handlers[i](stage);
}

static void reset_in_child(void)
{
	GT_DEFER_SIGNALS;

	pthread_mutex_init(&lock, NULL);
	tape = NULL;
	creation_attempted = false;
	for (; described_layouts; described_layouts = described_layouts->next)
		described_layouts->described = false;
	gt_threads_reset_in_child();
	gt_sites_reset_in_child();
	for (size_t i = 0; i < HANDLER_LIMIT && fork_handlers[i]; i++)
		fork_handlers[i]();
}

static bool owns_tape(void)
{
	return tape && tape_pid == getpid();
}

void gt_process_before_exec(void)
{
	if (!owns_tape())
		return;
	GT_DEFER_SIGNALS;

	gt_timing_collect_within_limit();
	run_stage_handlers(GT_STAGE_EXEC);
	gt_control_before_exec();
	gt_tape_writer_expect_end(tape, true);
}

void gt_process_exec_failed(void)
{
	if (owns_tape())
		gt_tape_writer_expect_end(tape, false);
}

static int own_exit_code;

int gt_process_exit_code(void)
{
	return own_exit_code;
}

void gt_process_end(enum gt_tape_ending ending, int exit_code)
{
	static _Atomic pid_t ended;
	struct gt_error err;

	if (!owns_tape())
		return;
	GT_DEFER_SIGNALS;

	if (atomic_exchange(&ended, tape_pid) == tape_pid)
		return;
	own_exit_code = exit_code;
	if (gt_this_thread.faulted)
		ending = GT_ENDING_ABRUPT;
	if (ending == GT_ENDING_ABRUPT)
		gt_timing_finish_within_limit();
	else
		gt_timing_finish();
	run_stage_handlers(GT_STAGE_ENDING);
	gt_control_end(ending);
	/* A failure has been reported already. */
	gt_tape_writer_close(tape, ending, &err);
	if (ending == GT_ENDING_CLEAN)
		run_stage_handlers(GT_STAGE_ENDED);
}

static void end_cleanly(int status, void *unused)
{
	(void)unused;
	gt_process_end(GT_ENDING_CLEAN, (uint8_t)status);
}

static void end_quickly(void)
{
	gt_process_end(GT_ENDING_ABRUPT, -1);
}

/* A handler registered this early runs after the program's and after every library's destructor,
 * so the calls that those make are in the tape. */
__attribute__((constructor)) static void register_handlers(void)
{
	pthread_atfork(NULL, NULL, reset_in_child);
	on_exit(end_cleanly, NULL);
	at_quick_exit(end_quickly);
}
