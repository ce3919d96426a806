#include "base/new_file.h"

#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <unistd.h>

#define PART_SUFFIX ".gputape-part"
#define CLAIM_ATTEMPTS 10
#define CIFS_MAGIC 0xff534d42
#define SMB2_MAGIC 0xfe534d42

static char part[PATH_MAX];
/* The process that holds it, so that a forked child leaves it alone. */
static volatile sig_atomic_t part_owner;

static void remove_part(void)
{
	if (part_owner == getpid())
		unlink(part);
	part_owner = 0;
}

static void remove_and_die(int signal_number)
{
	remove_part();
	signal(signal_number, SIG_DFL);
	raise(signal_number);
}

static void remove_at_any_end(void)
{
	static const int survived[] = {SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN,
				       SIGTTOU, SIGURG,	 SIGWINCH};
	static bool arranged;
	struct sigaction action = {.sa_handler = remove_and_die}, before;
	sigset_t fatal;

	if (arranged)
		return;
	arranged = true;
	/* A limit on file size then gives a message, as a full disk does. */
	signal(SIGXFSZ, SIG_IGN);
	sigfillset(&action.sa_mask);
	sigfillset(&fatal);
	for (size_t i = 0; i < GT_COUNT_OF(survived); i++)
		sigdelset(&fatal, survived[i]);
	for (int number = 1; number < NSIG; number++)
		if (sigismember(&fatal, number) == 1 && sigaction(number, NULL, &before) == 0 &&
		    before.sa_handler == SIG_DFL)
			sigaction(number, &action, NULL);
	atexit(remove_part);
}

static sigset_t block_signals(void)
{
	sigset_t all, before;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	return before;
}

static int fail(const struct gt_new_file *file, const char *verb, struct gt_error *err)
{
	return gt_fail(err, "%s: cannot %s: %s", file->label, verb, strerror(errno));
}

static int fail_busy(const struct gt_new_file *file, struct gt_error *err)
{
	return gt_fail(err,
		       "%s: another process is writing it; wait for that, or choose another name",
		       file->label);
}

/* One byte, which SQLite's own locks leave alone. */
static int lock(int fd)
{
	return fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK, .l_len = 1});
}

static bool is_part(int fd)
{
	struct stat opened, named;

	return fstat(fd, &opened) == 0 && lstat(part, &named) == 0 && opened.st_ino == named.st_ino;
}

/* A part that nobody has locked was left by a writer that was killed. It is not used again, since
 * others may have it open. */
static int remove_stale_part(const struct gt_new_file *file, struct gt_error *err)
{
	int fd = open(part, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK), status = 0;

	if (fd < 0 ? errno != ENOENT : lock(fd) < 0 || (is_part(fd) && unlink(part) < 0))
		status = errno == EAGAIN
				 ? fail_busy(file, err)
				 : gt_fail(err, "%s: %s; remove it if no gputape is writing %s",
					   part, strerror(errno), file->label);
	if (fd >= 0)
		close(fd);
	return status;
}

static int claim(struct gt_new_file *file, struct gt_error *err)
{
	for (int attempt = 0; attempt < CLAIM_ATTEMPTS; attempt++) {
		file->claim = open(part, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
		if (file->claim < 0 && errno != EEXIST)
			return fail(file, "create", err);
		if (file->claim < 0 && remove_stale_part(file, err) < 0)
			return -1;
		if (file->claim < 0)
			continue;
		/* Until it is locked, another may take it for stale. Without locks, none does. */
		if ((lock(file->claim) == 0 || errno != EAGAIN) && is_part(file->claim)) {
			part_owner = getpid();
			return 0;
		}
		close(file->claim);
	}
	return fail_busy(file, err);
}

/* The kernel refuses a lease on a file that any process has open for writing. */
static bool has_writer(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	struct statfs system;

	if (fd < 0)
		return false;
	/* Network file systems refuse for other reasons too. */
	bool is_local = fstatfs(fd, &system) == 0 && system.f_type != NFS_SUPER_MAGIC &&
			system.f_type != CIFS_MAGIC && system.f_type != SMB2_MAGIC;

	fcntl(fd, F_SETSIG, SIGURG); /* Should the lease be broken; SIGIO would be fatal. */
	bool refused = is_local && fcntl(fd, F_SETLEASE, F_RDLCK) < 0 && errno == EAGAIN;

	close(fd);
	return refused;
}

static int check_older(struct gt_new_file *file, unsigned flags, struct gt_error *err)
{
	if (lstat(file->destination, &file->older) < 0) {
		file->older = (struct stat){0};
		return errno == ENOENT ? 0 : fail(file, "create", err);
	}
	if (!S_ISREG(file->older.st_mode) || !file->older.st_size)
		return 0;
	if (!(flags & GT_NEW_FILE_REPLACES))
		return gt_fail(
			err,
			"%s: already exists; add --force to replace it, or choose another name",
			file->label);
	return has_writer(file->destination) ? fail_busy(file, err) : 0;
}

static void open_content(struct gt_new_file *file, unsigned flags)
{
	snprintf(file->path, sizeof(file->path), "%.*s", (int)(gt_file_name(part) - part), part);
	file->fd = flags & GT_NEW_FILE_NAMED
			   ? -1
			   : open(file->path, O_RDWR | O_TMPFILE | O_CLOEXEC, 0600);
	if (file->fd < 0)
		file->fd = file->claim;
	if (flags & GT_NEW_FILE_NAMED)
		strcpy(file->path, part);
	else
		snprintf(file->path, sizeof(file->path), GT_DESCRIPTOR_PATH "%d", file->fd);
}

int gt_new_file_open(struct gt_new_file *file, const char *label, const char *destination,
		     unsigned flags, struct gt_error *err)
{
	const char *name = gt_file_name(destination);
	size_t kept = (size_t)(name - destination) + strnlen(name, NAME_MAX - strlen(PART_SUFFIX));

	*file = (struct gt_new_file){.label = label, .mode = 0600};
	/* The "./" keeps SQLite from taking a name that begins "file:" for a URI. */
	errno = ENAMETOOLONG;
	if (strlen(destination) >= sizeof(file->destination) ||
	    snprintf(part, sizeof(part), "%s%.*s" PART_SUFFIX, *destination == '/' ? "" : "./",
		     (int)kept, destination) >= (int)sizeof(part))
		return fail(file, "create", err);
	strcpy(file->destination, destination);
	remove_at_any_end();
	sigset_t before = block_signals();
	int status = claim(file, err);

	sigprocmask(SIG_SETMASK, &before, NULL);
	if (status < 0)
		return -1;
	open_content(file, flags);
	return check_older(file, flags, err) < 0 ? gt_new_file_close(file, -1, err) : 0;
}

static int link_content(const struct gt_new_file *file, const char *name)
{
	return linkat(AT_FDCWD, file->fd == file->claim ? part : file->path, AT_FDCWD, name,
		      AT_SYMLINK_FOLLOW);
}

static bool is_unchanged(const struct gt_new_file *file)
{
	const struct stat *older = &file->older;
	struct stat now;

	return lstat(file->destination, &now) < 0 ||
	       (older->st_mode && now.st_ino == older->st_ino && now.st_size == older->st_size &&
		now.st_mtim.tv_sec == older->st_mtim.tv_sec &&
		now.st_mtim.tv_nsec == older->st_mtim.tv_nsec);
}

static int give_name(struct gt_new_file *file, struct gt_error *err)
{
	/* link() never replaces a file; rename() does, and some file systems have no links. */
	if (!file->older.st_mode && link_content(file, file->destination) == 0)
		return 0;
	if (!is_unchanged(file))
		return gt_fail(
			err,
			"%s: another process made or changed it meanwhile, so it is left as it is; "
			"choose another name",
			file->label);
	if (file->fd != file->claim) {
		lock(file->fd);
		remove_part();
		if (link_content(file, part) < 0)
			return errno == EEXIST ? fail_busy(file, err) : fail(file, "create", err);
		part_owner = getpid();
	}
	if (rename(part, file->destination) < 0)
		return fail(file, "create", err);
	part_owner = 0;
	return 0;
}

int gt_new_file_close(struct gt_new_file *file, int status, struct gt_error *err)
{
	/* The old content goes only once the new is on disk. NFS reports errors at close. */
	if (!status && (file->older.st_size ? fsync(file->fd) : close(dup(file->fd))) < 0)
		status = fail(file, "write", err);
	sigset_t before = block_signals();

	if (!status) {
		fchmod(file->fd, file->mode); /* Some file systems have no modes. */
		status = give_name(file, err);
	}
	remove_part();
	if (file->fd != file->claim)
		close(file->fd);
	close(file->claim);
	sigprocmask(SIG_SETMASK, &before, NULL);
	/* Its writer may know only the path, which means nothing to the user. */
	if (status && gt_starts_with(err->message, file->path)) {
		struct gt_error original = *err;

		gt_error_set(err, "%s%s", file->label, original.message + strlen(file->path));
	}
	return status;
}
