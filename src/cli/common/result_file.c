#include "cli/common/result_file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char unfinished_path[PATH_MAX];

static void remove_and_die(int signal_number)
{
	unlink(unfinished_path);
	raise(signal_number);
}

static void remove_on_signals(void)
{
	static const int fatal[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM};
	struct sigaction action = {.sa_handler = remove_and_die, .sa_flags = SA_RESETHAND}, before;

	for (size_t i = 0; i < GT_COUNT_OF(fatal); i++)
		if (sigaction(fatal[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
			sigaction(fatal[i], &action, NULL);
	/* A limit on file size then gives a message, as a full disk does. */
	signal(SIGXFSZ, SIG_IGN);
}

static int fail(const struct gt_result_file *file, const char *verb, struct gt_error *err)
{
	return gt_fail(err, "%s: cannot %s: %s", file->label, verb, strerror(errno));
}

static mode_t usual_mode(void)
{
	mode_t mask = umask(0);

	umask(mask);
	return 0666 & ~mask;
}

/* It lies beside its destination, since a rename cannot leave a file system. */
static int open_temporary(struct gt_result_file *file, mode_t mode, struct gt_error *err)
{
	const char *slash = strrchr(file->destination, '/');
	int folder_length = slash ? (int)(slash - file->destination) + 1 : 0;

	/* The "./" keeps SQLite from taking a name that begins "file:" for a URI. */
	errno = ENAMETOOLONG;
	if (snprintf(unfinished_path, sizeof(unfinished_path), "%s%.*s.gputape-XXXXXX",
		     file->destination[0] == '/' ? "" : "./", folder_length,
		     file->destination) >= (int)sizeof(unfinished_path) ||
	    (file->fd = mkostemp(unfinished_path, O_CLOEXEC)) < 0)
		return fail(file, "create", err);
	remove_on_signals();
	file->temporary = unfinished_path;
	/* Some file systems have no modes, which is no reason to stop. */
	fchmod(file->fd, mode);
	return 0;
}

int gt_result_file_open(struct gt_result_file *file, const char *path, struct gt_error *err)
{
	struct stat existing;

	*file = (struct gt_result_file){.label = path, .fd = STDOUT_FILENO};
	if (strcmp(path, "-") == 0) {
		file->label = "standard output";
		return 0;
	}
	file->replaces = stat(path, &existing) == 0;
	if (!file->replaces && errno != ENOENT)
		return fail(file, "create", err);
	if (file->replaces && !S_ISREG(existing.st_mode)) {
		file->fd = open(path, O_WRONLY | O_CLOEXEC);
		return file->fd < 0 ? fail(file, "write", err) : 0;
	}
	/* A rename would get round a file's own protection, and replace a link, not its target. */
	if (file->replaces && (access(path, W_OK) < 0 || !realpath(path, file->destination)))
		return fail(file, "write", err);
	if (!file->replaces)
		snprintf(file->destination, sizeof(file->destination), "%s", path);
	return open_temporary(file, file->replaces ? existing.st_mode & 0777 : usual_mode(), err);
}

/* By name, since a format that seeks may have made the file anew. */
static int sync_path(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return -1;
	int status = fsync(fd);

	close(fd);
	return status;
}

/* A format that seeks knows only the temporary name, which means nothing to the user. */
static void name_result_in(struct gt_error *err, const struct gt_result_file *file)
{
	size_t length = strlen(file->temporary);
	struct gt_error original = *err;

	if (strncmp(original.message, file->temporary, length) == 0)
		gt_error_set(err, "%s%s", file->label, original.message + length);
}

int gt_result_file_close(struct gt_result_file *file, int status, struct gt_error *err)
{
	/* The old content goes only once the new is on disk. */
	if (!status && file->temporary && file->replaces && sync_path(file->temporary) < 0)
		status = fail(file, "write", err);
	if (file->fd != STDOUT_FILENO && close(file->fd) < 0 && !status)
		status = fail(file, "write", err);
	if (!file->temporary)
		return status;
	if (!status && rename(file->temporary, file->destination) < 0)
		status = fail(file, "create", err);
	if (status) {
		unlink(file->temporary);
		name_result_in(err, file);
	}
	return status;
}
