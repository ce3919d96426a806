/* describe FOLDER: writes the man pages, the bash completion and the manual's page of options. */
#include "cli/commands.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static const struct gt_command *const commands[] = {
#define GT_COMMAND(name) &gt_command_##name,
#include "cli/commands.def"
#undef GT_COMMAND
};

static FILE *create(const char *folder, const char *prefix, const char *name, const char *suffix)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s%s%s", folder, prefix, name, suffix);
	FILE *file = fopen(path, "w");

	if (!file) {
		perror(path);
		exit(1);
	}
	return file;
}

static void finish(FILE *file)
{
	if (ferror(file) || fclose(file)) {
		perror("describe");
		exit(1);
	}
}

/* Writes text and a newline so that roff takes none of it for a request. */
static void put_line(FILE *out, const char *text)
{
	fputs("\\&", out);
	for (; *text; text++) {
		if (*text == '-' || *text == '\\' || *text == '\'' || *text == '\n')
			fputs(*text == '-'    ? "\\-"
			      : *text == '\\' ? "\\e"
			      : *text == '\'' ? "\\(aq"
					      : "\n\\&",
			      out);
		else
			fputc(*text, out);
	}
	fputc('\n', out);
}

static void put_option(FILE *out, const struct gt_option *option)
{
	if (option->type == GT_OPTION_GROUP) {
		fprintf(out, ".SS %s\n", option->help);
		return;
	}
	char line[256];
	int used = option->letter ? snprintf(line, sizeof(line), "-%c, ", option->letter) : 0;

	snprintf(line + used, sizeof(line) - used, "--%s %s", option->name,
		 option->value ? option->value : "");
	fputs(".TP\n.B ", out);
	put_line(out, line);
	put_line(out, option->help);
}

static void write_command_page(const char *folder, const struct gt_command *command)
{
	FILE *out = create(folder, "man1/gputape-", command->name, ".1");

	fputs(".TH GPUTAPE\\-", out);
	for (const char *letter = command->name; *letter; letter++)
		fputc(toupper(*letter), out);
	fprintf(out, " 1 \"\" \"gputape " GPUTAPE_VERSION "\"\n.SH NAME\ngputape\\-%s \\- ",
		command->name);
	put_line(out, command->summary);
	fprintf(out, ".SH SYNOPSIS\n.B gputape %s\n", command->name);
	put_line(out, command->usage);
	fputs(".SH OPTIONS\n", out);
	for (const struct gt_option *option = command->options; option && option->name; option++)
		if (gt_option_is_shown(option))
			put_option(out, option);
	put_option(out, &(struct gt_option){"help", 'h', .help = "list these options"});
	fputs(".SH EXAMPLE\n.EX\n", out);
	put_line(out, command->example);
	fputs(".EE\n.SH SEE ALSO\n.BR gputape (1)\n", out);
	finish(out);
}

static void write_overview_page(const char *folder)
{
	FILE *out = create(folder, "man1/", "gputape", ".1");

	fputs(".TH GPUTAPE 1 \"\" \"gputape " GPUTAPE_VERSION "\"\n"
	      ".SH NAME\ngputape \\- a flight recorder for GPU programs\n"
	      ".SH SYNOPSIS\n.B gputape\nCOMMAND [OPTIONS]\n"
	      ".SH DESCRIPTION\n"
	      "gputape traces, profiles, records and replays unmodified CUDA, HIP and OpenCL "
	      "programs,\n"
	      "and analyses its own traces and those of other tools.\n"
	      "Results go to standard output.\n"
	      "Progress, errors and doubts about the data go to standard error.\n"
	      ".SH COMMANDS\n",
	      out);
	for (size_t i = 0; i < GT_COUNT_OF(commands); i++) {
		fprintf(out, ".TP\n.BR gputape\\-%s (1)\n", commands[i]->name);
		put_line(out, commands[i]->summary);
	}
	fputs(".SH EXIT STATUS\n"
	      "0 for success and 1 for an error.\n"
	      "A command that runs a program ends as that program did.\n"
	      "A replay exits 2 when results differ, and 124 when its watchdog fires.\n"
	      ".SH FILES\n.TP\n.I share/doc/gputape/\nthe manual, below the folder that holds "
	      "bin/gputape\n"
	      ".TP\n.I lib/gputape/compat/\nstand\\-ins for other tools, to be put on the PATH\n",
	      out);
	finish(out);
}

static void put_option_words(FILE *out, const struct gt_command *command, bool with_values_only)
{
	fputc('"', out);
	for (const struct gt_option *option = command->options; option && option->name; option++) {
		if (option->type >= GT_OPTION_REFUSED ||
		    (with_values_only && option->type == GT_OPTION_FLAG))
			continue;
		fprintf(out, " --%s", option->name);
		if (with_values_only && option->letter)
			fprintf(out, " -%c", option->letter);
	}
	fputs(" \"", out);
}

static void write_completion(const char *folder)
{
	FILE *out = create(folder, "", "gputape", ".bash");

	fputs("# shellcheck shell=bash\n_gputape() {\n"
	      "\tlocal word=${COMP_WORDS[COMP_CWORD]} options valued runs='' at\n"
	      "\tCOMPREPLY=()\n"
	      "\tif ((COMP_CWORD == 1)); then\n"
	      "\t\tmapfile -t COMPREPLY < <(compgen -W '--help --version",
	      out);
	for (size_t i = 0; i < GT_COUNT_OF(commands); i++)
		fprintf(out, " %s", commands[i]->name);
	fputs("' -- \"$word\")\n\t\treturn\n\tfi\n\tcase ${COMP_WORDS[1]} in\n", out);
	for (size_t i = 0; i < GT_COUNT_OF(commands); i++) {
		fprintf(out, "\t%s) options=", commands[i]->name);
		put_option_words(out, commands[i], false);
		fputs(" valued=", out);
		put_option_words(out, commands[i], true);
		fputs(commands[i]->runs_program ? " runs=1 ;;\n" : " ;;\n", out);
	}
	/* With no reply, bash completes file names. */
	fputs("\tesac\n"
	      "\t[[ $valued == *\" ${COMP_WORDS[COMP_CWORD - 1]} \"* ]] && return\n"
	      "\tfor ((at = 2; at < COMP_CWORD; at++)); do\n"
	      "\t\t[[ ${COMP_WORDS[at]} == -- ]] || continue\n"
	      "\t\t[[ $runs && $word != */* ]] && ((at + 1 == COMP_CWORD)) &&\n"
	      "\t\t\tmapfile -t COMPREPLY < <(compgen -c -- \"$word\")\n"
	      "\t\treturn\n"
	      "\tdone\n"
	      "\t[[ $word == -* ]] && mapfile -t COMPREPLY < <(compgen -W \"$options --help\" -- "
	      "\"$word\")\n"
	      "}\ncomplete -o default -F _gputape gputape\n",
	      out);
	finish(out);
}

static void put_setting(FILE *out, unsigned use, const char *option, char letter, const char *value,
			const char *help)
{
	char variable[GT_VARIABLE_SIZE];

	fprintf(out, letter ? "| `-%c`, " : "| ", letter);
	fprintf(out, "`--%s%s%s` | `%s` | %s%s |\n", option, value ? " " : "", value ? value : "",
		gt_setting_variable(option, variable), help,
		!(use & GT_USE_RECORD)	? " (`trace` only)"
		: !(use & GT_USE_TRACE) ? " (`record` only)"
					: "");
}

/* docs/tracing/options.md is a copy, and a test keeps it so. */
static void write_settings_page(const char *folder)
{
	FILE *out = create(folder, "", "options", ".md");

	fputs("# Options of trace and record\n\n"
	      "Each can be given as a [variable](tracing.md#environment) too. This page is made "
	      "from "
	      "`src/base/settings.def`.\n",
	      out);
#define GT_GROUP(title)                                                                            \
	fputs("\n## " title "\n\n| option | variable | effect |\n| --- | --- | --- |\n", out);
#define GT_SETTING(use, field, option, letter, type, value, help)                                  \
	put_setting(out, use, option, letter, value, help);
#define GT_ALIAS GT_SETTING
#include "base/settings.def"
	finish(out);
}

int main(int argc, char **argv)
{
	if (argc != 2) {
		fputs("usage: describe FOLDER\n", stderr);
		return 1;
	}
	write_overview_page(argv[1]);
	for (size_t i = 0; i < GT_COUNT_OF(commands); i++)
		write_command_page(argv[1], commands[i]);
	write_completion(argv[1]);
	write_settings_page(argv[1]);
	return 0;
}
