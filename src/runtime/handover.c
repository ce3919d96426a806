/* Whoever started the program must not go on before the supervisor has finished the tape and
 * printed the summary. So instead of ending, the process that gputape became turns into
 * gputape-exit, which waits for that. Like an exit, the exec ends the other threads and frees the
 * memory and the GPU. */
#include "runtime/handover.h"

#include "runtime/settings.h"
#include "tape/supervisor_socket.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

static pid_t supervised;
static char id[GT_SUPERVISOR_ID_SIZE + 1];
static const char *exit_program;
static int seccomp_mode;
static FILE *last_stream;
static int exit_status;

/* An exec that runs out of memory cannot return, and kills the process. */
static bool has_room_for_exec(void)
{
	static const int kinds[] = {RLIMIT_AS, RLIMIT_DATA, RLIMIT_STACK};
	struct rlimit limit;

	for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++)
		if (getrlimit(kinds[i], &limit) == 0 &&
		    limit.rlim_cur < (kinds[i] == RLIMIT_STACK ? 64u << 10 : 4u << 20))
			return false;
	return true;
}

void gt_handover(int status)
{
	unsigned code = (unsigned char)status;
	char digits[] = {(char)('0' + code / 100), (char)('0' + code / 10 % 10),
			 (char)('0' + code % 10), '\0'};
	sigset_t all;

	/* A program that has sandboxed itself may be killed for an exec. */
	if (getpid() != supervised || prctl(PR_GET_SECCOMP) != seccomp_mode || !has_room_for_exec())
		return;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, NULL);
	syscall(SYS_execve, exit_program, (char *[]){GT_EXIT_PROGRAM, id, digits, NULL},
		(char *[]){NULL});
}

static ssize_t write_last_stream(void *unused, const char *bytes, size_t size)
{
	static bool is_flushing;

	(void)unused;
	(void)bytes;
	if (!is_flushing) {
		is_flushing = true;
		fcloseall();
		gt_handover(exit_status);
	}
	return (ssize_t)size;
}

/* Other exit handlers may follow this one. Only the flushing of streams is sure to come last. */
static void await_last_flush(int status, void *unused)
{
	(void)unused;
	exit_status = status;
	if (getpid() == supervised)
		fputc_unlocked(0, last_stream);
}

/* GPUTAPE_SUPERVISOR is PID:ID:PATH. This runs first, so that the tape is closed before. */
__attribute__((constructor(101))) static void find_supervisor(void)
{
	static char buffer[256];
	const char *setting = gt_settings()->supervisor;
	char *rest;

	if (!setting || strtol(setting, &rest, 10) != getpid() || strlen(rest) <= sizeof(id) + 1)
		return;
	/* Valgrind reports when its program exits, and would take the exec for the end of its work.
	 */
	if (getenv("LD_PRELOAD") && strstr(getenv("LD_PRELOAD"), "vgpreload"))
		return;
	supervised = getpid();
	memcpy(id, rest + 1, GT_SUPERVISOR_ID_SIZE);
	exit_program = rest + 1 + sizeof(id);
	seccomp_mode = prctl(PR_GET_SECCOMP);
	last_stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_last_stream});
	if (last_stream && setvbuf(last_stream, buffer, _IOFBF, sizeof(buffer)) == 0)
		on_exit(await_last_flush, NULL);
}
