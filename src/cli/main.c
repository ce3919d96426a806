#include "base/text.h"
#include "cli/commands.h"
#include "command/progress.h"
#include "launch/preload.h"

#include <stdio.h>
#include <unistd.h>

static const struct gt_command *const commands[] = {
#define GT_COMMAND(name) &gt_command_##name,
#include "cli/commands.def"
#undef GT_COMMAND
	NULL,
};

static void print_overview(FILE *out)
{
	fputs("gputape: a flight recorder for GPU programs\n\n"
	      "usage: gputape COMMAND [OPTIONS]\n\n",
	      out);
	for (const struct gt_command *const *command = commands; *command; command++)
		fprintf(out, "  %-12s%s\n", (*command)->name, (*command)->summary);
	fputs("\n'gputape COMMAND --help' lists a command's options.\n", out);
}

static int explain_missing_command(const char *word)
{
	char path[PATH_MAX];

	if (*word == '-')
		return gt_cli_error("a command comes before '%s'; 'gputape --help' lists them",
				    word);
	if (gt_program_find(word, path) == 0)
		return gt_cli_error("unknown command '%s'; to trace it: gputape trace -- %s", word,
				    word);
	if (access(word, F_OK) == 0)
		return gt_cli_error("unknown command '%s'; to read it: gputape report %s", word,
				    word);
	return gt_cli_error("unknown command '%s'; 'gputape --help' lists them", word);
}

static int run_command(int argc, char **argv)
{
	const char *nearest = NULL;
	unsigned best = 3;

	for (const struct gt_command *const *command = commands; *command; command++) {
		unsigned distance = gt_text_distance(argv[0], (*command)->name);

		if (strcmp(argv[0], (*command)->name) == 0)
			return (*command)->run(argc, argv);
		if (distance < best) {
			best = distance;
			nearest = (*command)->name;
		}
	}
	if (nearest)
		return gt_cli_error("unknown command '%s'; did you mean '%s'?", argv[0], nearest);
	return explain_missing_command(argv[0]);
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		print_overview(stderr);
		return 1;
	}
	if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "version")) {
		puts("gputape " GPUTAPE_VERSION);
		return gt_cli_finish(0);
	}
	if (strcmp(argv[1], "help") == 0 && argc > 2)
		return run_command(2, (char *[]){argv[2], "--help", NULL});
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
		print_overview(stdout);
		return gt_cli_finish(0);
	}
	gt_cli_show_progress();
	return gt_cli_finish(run_command(argc - 1, argv + 1));
}
