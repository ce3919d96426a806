#include "command/result_file.h"

#include "command/result_mode.h"
#include "tape/contents.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int fail(const struct gt_result_file *result, const char *verb, struct gt_error *err)
{
	return gt_fail(err, "%s: cannot %s: %s", result->label, verb, strerror(errno));
}

static mode_t usual_mode(void)
{
	mode_t mask = umask(0);

	umask(mask);
	return 0666 & ~mask;
}

int gt_result_file_open(struct gt_result_file *result, const char *path,
			const struct gt_words *inputs, unsigned flags, struct gt_error *err)
{
	char target[PATH_MAX];
	struct stat existing;

	*result = (struct gt_result_file){.label = path, .fd = STDOUT_FILENO};
	if (strcmp(path, "-") == 0) {
		result->label = "standard output";
		return 0;
	}
	bool exists = stat(path, &existing) == 0;

	if (!exists && errno != ENOENT)
		return fail(result, "create", err);
	if (exists && !S_ISREG(existing.st_mode)) {
		result->fd = open(path, O_WRONLY | O_CLOEXEC);
		return result->fd < 0 ? fail(result, "write", err) : 0;
	}
	/* A rename would get round a file's own protection, and replace a link, not its target. */
	if (exists && (access(path, W_OK) < 0 || !realpath(path, target)))
		return fail(result, "write", err);
	/* A tape's writer keeps its file closed most of the time. */
	if (exists && gt_tape_pool_state(target) == GT_POOL_LIVE)
		return gt_fail(err,
			       "%s: is a tape that is still being written; choose another name",
			       path);
	if (gt_new_file_open(&result->file, path, exists ? target : path, flags, err) < 0)
		return -1;
	result->fd = result->file.fd;
	result->temporary = result->file.path;
	if (inputs)
		result->file.mode = (exists ? existing.st_mode & 0777 : usual_mode()) &
				    gt_result_mode_limit(&result->file, inputs);
	return 0;
}

FILE *gt_result_file_stream(struct gt_result_file *result, struct gt_error *err)
{
	if (!(result->stream = fdopen(dup(result->fd), "w")))
		fail(result, "write", err);
	return result->stream;
}

int gt_result_file_close(struct gt_result_file *result, int status, struct gt_error *err)
{
	bool failed = result->stream && ferror(result->stream);

	if (result->stream && (fclose(result->stream) != 0 || failed) && !status)
		status = fail(result, "write", err);
	if (result->temporary)
		return gt_new_file_close(&result->file, status, err);
	if (result->fd != STDOUT_FILENO && close(result->fd) < 0 && !status)
		return fail(result, "write", err);
	return status;
}
