/* Writes the lines of tape/manifest.h. Any thread may come here, and through kill a signal handler
 * too, so nothing is allocated and no lock is awaited for long. */
#include "runtime/manifest.h"

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/file.h"
#include "base/job.h"
#include "runtime/api.h"
#include "runtime/process.h"
#include "runtime/settings.h"
#include "runtime/symbols.h"
#include "tape/format.h"
#include "tape/manifest.h"
#include "tape/relay.h"
#include "tape/run_folder.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK_LIMIT_MS 500
#define LINE_LIMIT 128

/* Appending is not atomic on NFS, so whoever changes the file locks its first byte. */
static void lock_within_limit(int fd, short type)
{
	struct flock lock = {.l_type = type, .l_len = 1};
	struct timespec pause = gt_timespec(GT_NS_PER_MS);

	for (int waited = 0;
	     waited < LOCK_LIMIT_MS && fcntl(fd, F_OFD_SETLK, &lock) < 0 && errno == EAGAIN;
	     waited++)
		nanosleep(&pause, NULL);
}

struct manifest_append {
	const char *line;
	bool is_of_process; /* So a ring's list takes it. */
	bool written;
};

static bool append_to_file(const char *path, const char *line)
{
	bool written = false;
	int attempts = 8;
	struct stat status;

	/* A supervisor replaces or removes a ring's list while it holds the lock. */
	for (bool is_gone = true; is_gone;) {
		int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOFOLLOW);

		if (fd < 0)
			return false;
		lock_within_limit(fd, F_WRLCK);
		is_gone = fstat(fd, &status) == 0 && !status.st_nlink && --attempts;
		written = !is_gone && gt_run_file_append(fd, line, strlen(line));
		/* A child that another thread has just forked would keep it locked. */
		lock_within_limit(fd, F_UNLCK);
		close(fd);
	}
	return written;
}

static void append_or_relay(void *context)
{
	struct manifest_append *task = context;
	const struct gt_settings *settings = gt_settings();
	char path[PATH_MAX];

	if (task->is_of_process && settings->ring && settings->relay_key) {
		gt_ring_list_path(path, settings->output, settings->relay_key);
		task->written = append_to_file(path, task->line);
	}
	snprintf(path, sizeof(path), "%s/" GT_TAPE_RUN_FILE, settings->output);
	task->written = task->written || append_to_file(path, task->line) ||
			(settings->relay_key &&
			 gt_relay_send(settings->relay_key, settings->output, task->line));
}

/* False without a launcher, which is what creates the file. */
static bool append(const char *line, bool is_of_process)
{
	struct manifest_append task = {line, is_of_process, false};
	int saved_errno = errno;

	if (gt_settings()->output)
		gt_with_private_descriptors(append_or_relay, &task);
	errno = saved_errno;
	return task.written;
}

static void describe_process(char line[LINE_LIMIT], const char *key, pid_t pid)
{
	char host[HOST_NAME_MAX + 1] = "";

	gethostname(host, sizeof(host) - 1);
	snprintf(line, LINE_LIMIT, "%s=%d %s\n", key, pid, host);
}

void gt_manifest_list_process(struct gt_tape_writer *tape)
{
	const char *key = gt_settings()->relay_key;
	char lines[3 * LINE_LIMIT];

	describe_process(lines, GT_MANIFEST_PROCESS, getpid());
	if (key)
		snprintf(strchr(lines, '\0'), 2 * LINE_LIMIT, GT_MANIFEST_FILE "=%s %s\n",
			 gt_launch_id_of(key).text, gt_file_name(gt_process_tape_path()));
	if (append(lines, true))
		gt_tape_writer_property(tape, GT_MANIFEST_LISTED, GT_TAPE_RUN_FILE);
}

void gt_manifest_list_state(void)
{
	char line[2 * LINE_LIMIT];

	snprintf(line, sizeof(line), GT_MANIFEST_STATE "=%d %s\n", gt_job_rank(),
		 gt_file_name(gt_process_tape_path()));
	if (gt_job_size() > 1)
		append(line, false);
}

/* The variable keeps the rank's children from listing it again. */
static void list_rank(void)
{
	const char *folder = gt_settings()->output, *listed = getenv("GPUTAPE_LISTED_RANK");
	char line[LINE_LIMIT], mark[PATH_MAX + LINE_LIMIT];
	int rank = gt_job_rank(), size = gt_job_size();

	if (!folder || size < 2)
		return;
	snprintf(line, sizeof(line), GT_MANIFEST_STARTED "=%d %d\n", rank, size);
	snprintf(mark, sizeof(mark), "%d %d %s", rank, size, folder);
	if ((!listed || strcmp(listed, mark) != 0) && append(line, false))
		setenv("GPUTAPE_LISTED_RANK", mark, 1);
}

static __typeof__(kill) *real_kill(void)
{
	static __typeof__(kill) *_Atomic real;

	if (!real)
		real = (__typeof__(kill) *)gt_dlsym_real(RTLD_NEXT, "kill");
	return real;
}

__attribute__((constructor)) static void start(void)
{
	real_kill();
	list_rank();
}

/* A pool of workers is commonly ended so. The worker's own tape cannot tell that from a crash. */
GT_EXPORT int kill(pid_t pid, int signal)
{
	int status = real_kill()(pid, signal);

	/* Of a group, only the leader is known. */
	if (status == 0 && signal == SIGTERM && (pid > 0 || pid < -1) && labs(pid) != getpid()) {
		char line[LINE_LIMIT];

		describe_process(line, GT_MANIFEST_TERMINATED, (pid_t)labs(pid));
		append(line, true);
	}
	return status;
}

GT_EXPORT int killpg(pid_t group, int signal)
{
	if (group >= 0)
		return kill(-group, signal);
	errno = EINVAL;
	return -1;
}
