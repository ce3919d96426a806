#include "runtime/print/line.h"

#include "runtime/process.h"
#include "runtime/stderr.h"

#include <limits.h>
#include <unistd.h>

/* With its colour and its end, a line fits PIPE_BUF, so those of processes do not mix either. */
#define TEXT_LIMIT (PIPE_BUF - 16)

enum gt_colour gt_line_colour(const char *variable, const char *chosen)
{
	enum gt_colour colour = chosen && *chosen ? gt_colour_parse(chosen) : GT_COLOUR_UNKNOWN;

	if (colour != GT_COLOUR_UNKNOWN)
		return colour;
	if (chosen && *chosen)
		gt_process_warn("%s is ignored: it takes " GT_COLOUR_NAMES ", not '%.40s'",
				variable, chosen);
	return gt_colour_suits(STDERR_FILENO) ? GT_COLOUR_GREEN : GT_COLOUR_NONE;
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
	if (!gt_stderr_write(line.data, line.size) && !gt_stderr_takes_messages())
		gt_process_note(
			GT_NOTE_WARNING,
			"some calls were not printed, because the program closed or replaced "
			"its stderr; 'gputape info --events' lists them");
	gt_buffer_finish(&line);
	gt_buffer_finish(text);
}
