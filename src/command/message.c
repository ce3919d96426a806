#include "base/colour.h"
#include "base/progress.h"
#include "base/text.h"
#include "command/command.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static void print_line(const char *prefix, const char *format, va_list arguments)
{
	struct gt_buffer line = {0};
	char text[4096];

	vsnprintf(text, sizeof(text), format, arguments);
	gt_text_terminal(&line, text, strlen(text));
	gt_progress_end();
	fflush(stdout);
	fprintf(stderr, "%s%s\n", prefix, gt_buffer_string(&line));
	gt_buffer_finish(&line);
}

#define PRINT_LINE(prefix, format)                                                                 \
	do {                                                                                       \
		va_list arguments;                                                                 \
		va_start(arguments, format);                                                       \
		print_line(prefix, format, arguments);                                             \
		va_end(arguments);                                                                 \
	} while (0)

int gt_cli_error(const char *format, ...)
{
	PRINT_LINE("gputape: error: ", format);
	return 1;
}

int gt_cli_usage_error(const struct gt_command *command, const char *format, ...)
{
	const char *program = command->is_stand_in ? "" : "gputape ";

	PRINT_LINE("gputape: error: ", format);
	fprintf(stderr, "usage: %s%s %s\n'%s%s --help' says more.\n", program, command->name,
		command->usage, program, command->name);
	return 1;
}

void gt_cli_warning(const char *format, ...)
{
	PRINT_LINE("warning: ", format);
}

void gt_cli_note(const char *format, ...)
{
	PRINT_LINE("gputape: ", format);
}

void gt_cli_print_warnings(const struct gt_catalog *catalog)
{
	for (size_t i = 0; i < catalog->warnings.count; i++)
		gt_cli_warning("%s", gt_catalog_text(catalog, catalog->warnings.items[i]).bytes);
}

bool gt_cli_colour(int fd)
{
	return gt_colour_suits(fd);
}

int gt_cli_finish(int status)
{
	gt_progress_end();
	if (fflush(stdout) != 0 || ferror(stdout))
		return gt_cli_error("cannot write to standard output: %s", strerror(errno));
	return status;
}
