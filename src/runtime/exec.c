/* Follows a program through exec and _exit. These run between vfork and exec and in signal
 * handlers, so they allocate only on the stack. */
#include "runtime/api.h"
#include "runtime/handover.h"
#include "runtime/process.h"
#include "runtime/settings.h"
#include "runtime/symbols.h"

#include <dlfcn.h>
#include <errno.h>
#include <spawn.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PRELOAD "LD_PRELOAD="

static struct {
	__typeof__(execve) *execve, *execvpe;
	__typeof__(fexecve) *fexecve;
	__typeof__(posix_spawn) *spawn, *spawnp;
} libc;

__attribute__((constructor)) static void find_libc(void)
{
	if (libc.spawnp)
		return;
	libc.execve = (__typeof__(libc.execve))gt_dlsym_real(RTLD_NEXT, "execve");
	libc.execvpe = (__typeof__(libc.execve))gt_dlsym_real(RTLD_NEXT, "execvpe");
	libc.fexecve = (__typeof__(libc.fexecve))gt_dlsym_real(RTLD_NEXT, "fexecve");
	libc.spawn = (__typeof__(libc.spawn))gt_dlsym_real(RTLD_NEXT, "posix_spawn");
	libc.spawnp = (__typeof__(libc.spawn))gt_dlsym_real(RTLD_NEXT, "posix_spawnp");
}

static size_t count_entries(char *const *list)
{
	size_t count = 0;

	while (list && list[count])
		count++;
	return count;
}

/* The index of the entry for the same variable as `entry`, or the count of entries. */
static size_t find_variable(char *const *list, const char *entry)
{
	size_t index = 0, length = strcspn(entry, "=") + 1;

	while (list && list[index] && strncmp(list[index], entry, length) != 0)
		index++;
	return index;
}

struct request {
	enum {
		EXEC,
		EXEC_ON_PATH,
		EXEC_DESCRIPTOR,
		SPAWN,
		SPAWN_ON_PATH
	} kind;
	const char *path;
	char *const *argv;
	int fd;
	pid_t *pid;
	const posix_spawn_file_actions_t *actions;
	const posix_spawnattr_t *attributes;
};

static int call_libc(const struct request *request, char *const *environment)
{
	find_libc();
	if (request->kind == SPAWN || request->kind == SPAWN_ON_PATH)
		return (request->kind == SPAWN ? libc.spawn : libc.spawnp)(
			request->pid, request->path, request->actions, request->attributes,
			request->argv, environment);
	gt_process_before_exec();
	if (request->kind == EXEC_DESCRIPTOR)
		libc.fexecve(request->fd, request->argv, environment);
	else
		(request->kind == EXEC ? libc.execve : libc.execvpe)(request->path, request->argv,
								     environment);
	gt_process_exec_failed();
	return -1;
}

/* Puts back what the child needs in order to be traced, if the program left it out. */
static int start(const struct request *request, char *const *given)
{
	const char *runtime = gt_settings()->preload;
	char *const *needed = gt_settings_inherited();
	size_t count = count_entries(given), at = find_variable(given, PRELOAD);
	const char *others = at < count ? given[at] + strlen(PRELOAD) : "";

	if (!runtime)
		return call_libc(request, given);
	char *environment[count + count_entries(needed) + 2];
	char preload[strlen(PRELOAD) + strlen(others) + strlen(runtime) + 2];

	for (size_t i = 0; i < count; i++)
		environment[i] = given[i];
	if (!strstr(others, runtime)) {
		stpcpy(stpcpy(stpcpy(stpcpy(preload, PRELOAD), runtime), *others ? ":" : ""),
		       others);
		environment[at] = preload;
		count += at == count;
	}
	/* A child with an output of its own belongs to another run. */
	if (find_variable(given, "GPUTAPE_OUTPUT=") == count_entries(given))
		for (; *needed; needed++)
			if (find_variable(given, *needed) == count_entries(given))
				environment[count++] = *needed;
	environment[count] = NULL;
	return call_libc(request, environment);
}

GT_EXPORT int execve(const char *path, char *const argv[], char *const envp[])
{
	return start(&(struct request){EXEC, .path = path, .argv = argv}, envp);
}

GT_EXPORT int execvpe(const char *file, char *const argv[], char *const envp[])
{
	return start(&(struct request){EXEC_ON_PATH, .path = file, .argv = argv}, envp);
}

GT_EXPORT int fexecve(int fd, char *const argv[], char *const envp[])
{
	return start(&(struct request){EXEC_DESCRIPTOR, .fd = fd, .argv = argv}, envp);
}

GT_EXPORT int execv(const char *path, char *const argv[])
{
	return start(&(struct request){EXEC, .path = path, .argv = argv}, environ);
}

GT_EXPORT int execvp(const char *file, char *const argv[])
{
	return start(&(struct request){EXEC_ON_PATH, .path = file, .argv = argv}, environ);
}

static int start_listed(struct request request, const char *first, va_list rest,
			bool ends_with_environment)
{
	size_t count = 0;
	va_list counted;

	va_copy(counted, rest);
	for (const char *word = first; word; word = va_arg(counted, const char *))
		count++;
	va_end(counted);
	char *argv[count + 1];

	argv[0] = (char *)first;
	for (size_t i = 1; i <= count; i++)
		argv[i] = va_arg(rest, char *);
	request.argv = argv;
	return start(&request, ends_with_environment ? va_arg(rest, char **) : environ);
}

#define DEFINE_LISTED(name, kind, ends_with_environment)                                           \
	GT_EXPORT int name(const char *path, const char *first, ...)                               \
	{                                                                                          \
		va_list rest;                                                                      \
                                                                                                   \
		va_start(rest, first);                                                             \
		int result = start_listed((struct request){kind, .path = path}, first, rest,       \
					  ends_with_environment);                                  \
		va_end(rest);                                                                      \
		return result;                                                                     \
	}

DEFINE_LISTED(execl, EXEC, false)
DEFINE_LISTED(execle, EXEC, true)
DEFINE_LISTED(execlp, EXEC_ON_PATH, false)

GT_EXPORT int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
			  const posix_spawnattr_t *attributes, char *const argv[],
			  char *const envp[])
{
	return start(&(struct request){SPAWN, path, argv, -1, pid, actions, attributes}, envp);
}

GT_EXPORT int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
			   const posix_spawnattr_t *attributes, char *const argv[],
			   char *const envp[])
{
	return start(&(struct request){SPAWN_ON_PATH, file, argv, -1, pid, actions, attributes},
		     envp);
}

/* libc ends the parent without coming through _exit. As after an exec, nothing more of it runs. */
GT_EXPORT int daemon(int stays_in_folder, int keeps_streams)
{
	__typeof__(daemon) *real = (__typeof__(daemon) *)gt_dlsym_real(RTLD_NEXT, "daemon");

	gt_process_before_exec();
	int status = real(stays_in_folder, keeps_streams);

	gt_process_exec_failed();
	return status;
}

GT_EXPORT void _exit(int status)
{
	gt_process_end(GT_ENDING_ABRUPT, (uint8_t)status);
	gt_handover(status);
	for (;;)
		syscall(SYS_exit_group, status);
}

GT_EXPORT void _Exit(int status)
{
	_exit(status);
}
