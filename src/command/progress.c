#include "command/progress.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/progress.h"
#include "base/text.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define QUIET_NS GT_NS_PER_S
#define REDRAW_NS (100 * GT_NS_PER_MS)
#define BAR_WIDTH 24
#define ERASE_TO_END "\x1b[K"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int64_t next_draw;
static bool on_screen;

static size_t terminal_width(void)
{
	struct winsize size;

	return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

/* A background job would write over whatever its owner is doing. */
static bool in_background(void)
{
	pid_t foreground = tcgetpgrp(STDERR_FILENO);

	return foreground > 0 && foreground != getpgrp();
}

static void describe(struct gt_buffer *line, const char *activity, const char *subject,
		     uint64_t done, uint64_t total)
{
	if (total) {
		unsigned percent = (unsigned)((unsigned __int128)GT_MIN(done, total) * 100 / total);

		gt_buffer_byte(line, '[');
		for (unsigned cell = 0; cell < BAR_WIDTH; cell++)
			gt_buffer_byte(line, cell < percent * BAR_WIDTH / 100 ? '#' : '-');
		gt_buffer_printf(line, "] %3u%% ", percent);
	} else if (done) {
		gt_buffer_printf(line, "%s ", gt_label_bytes(done).text);
	}
	gt_buffer_text(line, activity);
	if (subject) {
		gt_buffer_byte(line, ' ');
		gt_text_terminal(line, subject, strlen(subject));
	}
}

static void draw(const char *activity, const char *subject, uint64_t done, uint64_t total)
{
	struct gt_buffer line = {0};
	size_t room = terminal_width() - 1;

	describe(&line, activity, subject, done, total);
	/* No character is wider than its bytes, so the line cannot wrap. */
	if (line.size > room)
		for (line.size = room; line.size && (line.data[line.size] & 0xc0) == 0x80;)
			line.size--;
	gt_buffer_text(&line, ERASE_TO_END "\r");
	gt_write_all(STDERR_FILENO, line.data, line.size);
	gt_buffer_finish(&line);
}

static void hear(const char *activity, const char *subject, uint64_t done, uint64_t total)
{
	int64_t now = gt_clock_monotonic();

	pthread_mutex_lock(&lock);
	if (!activity && on_screen) {
		gt_write_all(STDERR_FILENO, ERASE_TO_END, strlen(ERASE_TO_END));
		on_screen = false;
	} else if (activity && now >= next_draw) {
		next_draw = now + REDRAW_NS;
		if (!in_background()) {
			draw(activity, subject, done, total);
			on_screen = true;
		}
	}
	pthread_mutex_unlock(&lock);
}

void gt_cli_show_progress(void)
{
	const char *terminal = getenv("TERM");

	if (!isatty(STDERR_FILENO) || (terminal && strcmp(terminal, "dumb") == 0))
		return;
	next_draw = gt_clock_monotonic() + QUIET_NS;
	gt_progress_listen(hear);
}
