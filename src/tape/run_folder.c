#include "tape/run_folder.h"

#include "base/file.h"
#include "base/job.h"
#include "base/text.h"
#include "tape/format.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define COMMAND_LIMIT 4096

static bool is_tape_member(const char *name)
{
	return strcmp(name, "run") == 0 || fnmatch("*.gtape*", name, 0) == 0;
}

/* Counts what belongs to a tape, apart from `run`, and removes it if asked to. -1 when the folder
 * holds anything else. */
static int sweep(const char *path, bool remove)
{
	DIR *folder = opendir(path);
	int count = folder ? 0 : -1;

	for (struct dirent *entry; count >= 0 && (entry = readdir(folder));) {
		const char *name = entry->d_name;

		if (!strcmp(name, ".") || !strcmp(name, "..") || !strcmp(name, "run"))
			continue;
		if (is_tape_member(name) && (!remove || unlinkat(dirfd(folder), name, 0) == 0))
			count++;
		else
			count = -1;
	}
	if (folder)
		closedir(folder);
	return count;
}

static enum gt_claim unwritable(const char *path, struct gt_error *err)
{
	gt_error_set(err, "cannot write %s: %s", path, strerror(errno));
	return GT_CLAIM_UNWRITABLE;
}

static enum gt_claim taken(const char *path, bool is_tape, struct gt_error *err)
{
	gt_error_set(err,
		     is_tape ? "%s holds another run's tape; add --force to replace it, or choose "
			       "another name with -o"
			     : "%s exists and is not a tape; choose another name with -o",
		     path);
	return GT_CLAIM_TAKEN;
}

static bool is_tape_file(const char *path)
{
	char head[sizeof(GT_TAPE_MAGIC) - 1];
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	ssize_t size = fd < 0 ? -1 : gt_pread_all(fd, head, sizeof(head), 0);

	if (fd >= 0)
		close(fd);
	return size > 0 && memcmp(head, GT_TAPE_MAGIC, (size_t)size) == 0;
}

/* How many lines of the file begin so. */
static int count_lines(int run, const char *beginning)
{
	struct stat status;
	char *text = fstat(run, &status) == 0 ? calloc(1, (size_t)status.st_size + 1) : NULL;
	int count = 0;

	if (text && gt_pread_all(run, text, (size_t)status.st_size, 0) > 0)
		for (const char *at = text; (at = strstr(at, beginning)); at++)
			count += at == text || at[-1] == '\n';
	free(text);
	return count;
}

/* With `run` locked, since the ranks of a job all arrive at once. */
static enum gt_claim claim_locked(const char *path, int run, bool replace, char *const *program,
				  struct gt_error *err)
{
	struct gt_buffer text = {0};
	enum gt_claim claim = GT_CLAIM_MADE;
	char present[64] = "", joined[32] = "";

	gt_buffer_text(&text, "job=");
	gt_job_identity(&text);
	gt_buffer_byte(&text, '\n');
	size_t job_size = text.size;

	gt_buffer_text(&text, "command=");
	for (char *const *word = program; *word && text.size < COMMAND_LIMIT; word++) {
		gt_text_terminal(&text, *word, strnlen(*word, COMMAND_LIMIT));
		gt_buffer_text(&text, word[1] ? " " : "");
	}
	gt_buffer_byte(&text, '\n');
	gt_pread_all(run, present, sizeof(present) - 1, 0);
	if (gt_job_rank() >= 0)
		snprintf(joined, sizeof(joined), "joined=%d\n", gt_job_rank());
	/* A rank that comes twice is in a later run, of a script that the launcher started. */
	if (strncmp(present, gt_buffer_string(&text), job_size) == 0 &&
	    !(*joined && count_lines(run, joined)))
		claim = GT_CLAIM_MADE;
	else if (!replace && (*present || sweep(path, false)))
		claim = taken(path, true, err);
	else if (sweep(path, true) < 0 || ftruncate(run, 0) < 0 ||
		 gt_write_all(run, text.data, text.size) < 0)
		claim = unwritable(path, err);
	if (claim == GT_CLAIM_MADE)
		gt_write_all(run, joined, strlen(joined));
	gt_buffer_finish(&text);
	return claim;
}

static int open_run(const char *path)
{
	char name[PATH_MAX + 8];

	snprintf(name, sizeof(name), "%s/run", path);
	return open(name, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0600);
}

/* A user's own file may be called `run` too. */
static bool has_foreign_run(const char *path)
{
	char name[PATH_MAX + 8], head[5] = "";

	snprintf(name, sizeof(name), "%s/run", path);
	int fd = open(name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	if (fd < 0)
		return false;
	ssize_t size = gt_pread_all(fd, head, sizeof(head) - 1, 0);

	close(fd);
	return size != 0 && strcmp(head, "job=") != 0;
}

enum gt_claim gt_run_folder_claim(const char *path, bool replace, char *const *program,
				  struct gt_error *err)
{
	struct stat status;

	if (stat(path, &status) == 0 && !S_ISDIR(status.st_mode)) {
		if (!replace || !is_tape_file(path))
			return taken(path, is_tape_file(path), err);
		unlink(path);
	}
	if ((mkdir(path, 0700) < 0 && errno != EEXIST) || access(path, R_OK | W_OK | X_OK) < 0)
		return unwritable(path, err);
	if (sweep(path, false) < 0 || has_foreign_run(path))
		return taken(path, false, err);
	int run = open_run(path);

	if (run < 0)
		return unwritable(path, err);
	flock(run, LOCK_EX);
	enum gt_claim claim = claim_locked(path, run, replace, program, err);

	close(run);
	return claim;
}

bool gt_run_folder_leave(const char *path)
{
	int run = gt_job_size() > 1 ? open_run(path) : -1;

	if (run < 0)
		return gt_job_rank() <= 0;
	flock(run, LOCK_EX);
	dprintf(run, "left=%d\n", gt_job_rank());
	bool is_last = count_lines(run, "left=") == gt_job_size();

	close(run);
	return is_last;
}

void gt_run_folder_add(const char *path, const char *key, const char *format, ...)
{
	struct gt_buffer line = {0};
	char value[1024];
	va_list arguments;
	int run = open_run(path);

	if (run < 0)
		return;
	va_start(arguments, format);
	vsnprintf(value, sizeof(value), format, arguments);
	va_end(arguments);
	gt_buffer_printf(&line, "%s=", key);
	gt_text_terminal(&line, value, strlen(value));
	gt_buffer_byte(&line, '\n');
	gt_write_all(run, line.data, line.size);
	gt_buffer_finish(&line);
	close(run);
}
