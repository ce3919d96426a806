/* Descriptor 2 is identified when the process starts, and compared before each write. `lock`
 * keeps the lines of threads apart, and no other is taken under it. */
#include "runtime/stderr.h"

#include "base/descriptors.h"
#include "base/text.h"
#include "runtime/settings.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gt_file_id original; /* Empty if it was closed. */
static bool is_parents_file;

static void reset_in_child(void)
{
	pthread_mutex_init(&lock, NULL);
}

static void identify(void)
{
	const char *launchers = gt_settings()->stderr_file;
	struct stat status;

	original = gt_file_id(STDERR_FILENO);
	/* A launcher of ranks gives each a pipe or a terminal, and passes on what it reads. */
	is_parents_file = launchers && strcmp(launchers, original.text) != 0 &&
			  fstat(STDERR_FILENO, &status) == 0 && S_ISREG(status.st_mode);
	pthread_atfork(NULL, NULL, reset_in_child);
}

__attribute__((constructor(101))) static void identify_once(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, identify);
}

static bool is_original(void)
{
	int saved_errno = errno;

	identify_once();
	bool is_same = *original.text && strcmp(gt_file_id(STDERR_FILENO).text, original.text) == 0;

	errno = saved_errno;
	return is_same;
}

bool gt_stderr_takes_messages(void)
{
	return is_original() && !is_parents_file;
}

static bool write_whole(const char *bytes, size_t size)
{
	while (size && is_original()) {
		ssize_t wrote = write(STDERR_FILENO, bytes, size);

		if (wrote < 0 && errno == EAGAIN)
			poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, -1);
		else if (wrote < 0 && errno != EINTR)
			break;
		bytes += GT_MAX(wrote, 0);
		size -= GT_MAX(wrote, 0);
	}
	return !size;
}

/* Neither a reader that leaves, as `head` does, nor a limit on file sizes may end the program. */
bool gt_stderr_write(const char *bytes, size_t size)
{
	int saved_errno = errno, cancel_state;
	sigset_t raised, previous;

	sigemptyset(&raised);
	sigaddset(&raised, SIGPIPE);
	sigaddset(&raised, SIGXFSZ);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_sigmask(SIG_BLOCK, &raised, &previous);
	pthread_mutex_lock(&lock);
	errno = 0;
	bool shown = write_whole(bytes, size);

	if (errno == EPIPE || errno == EFBIG) {
		sigdelset(&raised, errno == EPIPE ? SIGXFSZ : SIGPIPE);
		sigtimedwait(&raised, NULL, &(struct timespec){0});
	}
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
	pthread_mutex_unlock(&lock);
	return shown;
}

bool gt_stderr_message(const char *format, ...)
{
	struct gt_buffer text = {0}, line = {0};
	va_list arguments;

	va_start(arguments, format);
	gt_buffer_vprintf(&text, format, arguments);
	va_end(arguments);
	gt_text_terminal(&line, gt_buffer_string(&text), text.size);
	gt_buffer_byte(&line, '\n');
	bool shown = gt_stderr_takes_messages() && gt_stderr_write(line.data, line.size);

	gt_buffer_finish(&text);
	gt_buffer_finish(&line);
	return shown;
}
