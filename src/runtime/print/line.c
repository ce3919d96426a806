#include "runtime/print/line.h"

#include "runtime/process.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

/* With its colour and its end, a line fits PIPE_BUF, so those of processes do not mix either. */
#define TEXT_LIMIT (PIPE_BUF - 16)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void forget(void)
{
	pthread_mutex_init(&lock, NULL);
}

enum gt_colour gt_line_colour(const char *variable, const char *chosen)
{
	enum gt_colour colour = chosen && *chosen ? gt_colour_parse(chosen) : GT_COLOUR_UNKNOWN;

	gt_process_on_fork(forget);
	if (colour != GT_COLOUR_UNKNOWN)
		return colour;
	if (chosen && *chosen)
		gt_process_complain("%s is ignored: it takes " GT_COLOUR_NAMES ", not '%.40s'",
				    variable, chosen);
	return gt_colour_suits(STDERR_FILENO) ? GT_COLOUR_GREEN : GT_COLOUR_NONE;
}

/* Returns false when the reader has gone. */
static bool write_whole(const char *bytes, size_t size)
{
	while (size) {
		ssize_t wrote = write(STDERR_FILENO, bytes, size);

		if (wrote < 0 && errno == EAGAIN)
			poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, -1);
		else if (wrote < 0 && errno != EINTR)
			return errno != EPIPE;
		bytes += GT_MAX(wrote, 0);
		size -= GT_MAX(wrote, 0);
	}
	return true;
}

/* A reader that leaves, as `head` does, must not take the program with it. */
static void write_unsignalled(const char *bytes, size_t size)
{
	sigset_t broken_pipe, previous;
	int cancel_state;

	sigemptyset(&broken_pipe);
	sigaddset(&broken_pipe, SIGPIPE);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_sigmask(SIG_BLOCK, &broken_pipe, &previous);
	pthread_mutex_lock(&lock);
	if (!write_whole(bytes, size))
		sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
	pthread_mutex_unlock(&lock);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	pthread_setcancelstate(cancel_state, NULL);
}

void gt_line_write(struct gt_buffer *text, enum gt_colour colour)
{
	const char *bytes = gt_buffer_string(text);
	size_t size = GT_MIN(text->size, TEXT_LIMIT), indent = strspn(bytes, " ");
	struct gt_buffer line = {0};

	while (size > indent && (bytes[size] & 0xc0) == 0x80)
		size--;
	gt_buffer_append(&line, bytes, indent);
	if (colour)
		gt_buffer_printf(&line, "\033[3%dm", colour);
	gt_buffer_append(&line, bytes + indent, size - indent);
	gt_buffer_text(&line, size < text->size ? "..." : "");
	gt_buffer_text(&line, colour ? "\033[0m\n" : "\n");
	write_unsignalled(line.data, line.size);
	gt_buffer_finish(&line);
	gt_buffer_finish(text);
}
