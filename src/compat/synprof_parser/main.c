/* Stands in for Gaudi's offline trace parser: its flags become 'gputape steps' and 'export'. */
#include "cli/commands.h"
#include "command/progress.h"
#include "export/format.h"

#include <limits.h>
#include <stdio.h>

#define MOST_WORDS 64

static const char usage[] =
	"usage: synprof_parser FILE [OPTIONS]\n\n"
	"Lists or cuts the recipes of anything that gputape reads. A recipe is a step or a graph\n"
	"launch, counted from 0. Each option takes one dash or two.\n\n"
	"  --ls-recipes          list the recipes and their times\n"
	"  -recipe-ranges A-B    only these recipes: 100-130, or 1,4-6\n"
	"  -hltv                 write FILE_parsed.hltv, a timeline for Perfetto (the default)\n"
	"  -csv                  write FILE_parsed.csv, a row for each event\n"
	"  --system-trace FILE   put this trace on the same timeline\n"
	"  --offset FILE=TIME    add this to a file's times, where clocks do not align them\n"
	"  --outdir FOLDER       where to write (default: the current folder)\n"
	"  -gaudi2, -gaudi3      accepted; the file says what it holds\n\n"
	"Of an .hltv, only the Chrome JSON inside is read. Its raw device data has no public\n"
	"specification, and no real .hltv was available to test with.\n";

struct words {
	char *items[MOST_WORDS + 1];
	int count;
};

struct synprof_args {
	char *file;
	char *ranges;
	char *folder;
	bool list;
	bool timeline;
	bool csv;
	struct words merged; /* System traces and offsets, as export takes them. */
};

static void add(struct words *words, const char *word)
{
	words->items[words->count++] = (char *)word;
}

/* A file named "-x" would be taken for an option, so files come last. */
static void add_merged(struct words *words, const struct synprof_args *request, bool offsets)
{
	for (int i = 0; i < request->merged.count; i += 2) {
		bool is_offset = strcmp(request->merged.items[i], "offset") == 0;

		if (is_offset && offsets)
			add(words, "--offset");
		if (is_offset == offsets)
			add(words, request->merged.items[i + 1]);
	}
}

static bool is_one_of(const char *name, const char *const *names)
{
	for (; *names; names++)
		if (strcmp(name, *names) == 0)
			return true;
	return false;
}

/* Returns false when the option takes a value, or is unknown. */
static bool take_flag(struct synprof_args *request, const char *name)
{
	if (strcmp(name, "ls-recipes") == 0)
		request->list = true;
	else if (strcmp(name, "hltv") == 0)
		request->timeline = true;
	else if (strcmp(name, "csv") == 0)
		request->csv = true;
	else
		return is_one_of(name, (const char *const[]){"gaudi", "gaudi2", "gaudi3", NULL});
	return true;
}

static int take_value(struct synprof_args *request, const char *name, char *value)
{
	static const char *const of_raw_data[] = {"conf", "dbg_dir", "post_graph_dir",
						  "profile_state", NULL};
	static const char *const of_ours[] = {"recipe-ranges", "outdir", "system-trace", "offset",
					      NULL};

	if (strcmp(name, "time-ranges") == 0)
		return gt_cli_error(
			"-time-ranges is not supported; 'gputape export --time A-B' cuts "
			"by time from the first event");
	if (!is_one_of(name, of_ours) && !is_one_of(name, of_raw_data))
		return gt_cli_error("unknown option '-%s'; 'synprof_parser -h' lists them", name);
	if (!value || !*value)
		return gt_cli_error("-%s needs a value; 'synprof_parser -h' says which", name);

	if (is_one_of(name, of_raw_data)) {
		gt_cli_note("-%s is ignored: it describes raw device data, which is not read",
			    name);
	} else if (strcmp(name, "recipe-ranges") == 0) {
		request->ranges = value;
	} else if (strcmp(name, "outdir") == 0) {
		request->folder = value;
	} else if (request->merged.count >= MOST_WORDS / 2) {
		return gt_cli_error(
			"too many system traces and offsets; 'gputape merge' takes any number");
	} else {
		add(&request->merged, name);
		add(&request->merged, value);
	}
	return 0;
}

static int parse(struct synprof_args *request, char **argv)
{
	for (char *word; (word = *++argv);) {
		if (word[0] != '-' || !word[1]) {
			if (request->file)
				return gt_cli_error(
					"'%s' is a second file; put --system-trace before it",
					word);
			request->file = word;
			continue;
		}
		char *name = word + 1 + (word[1] == '-'), *value = strchr(name, '=');

		if (value)
			*value++ = '\0';
		else if (take_flag(request, name))
			continue;
		else if (argv[1])
			value = *++argv;
		if (take_value(request, name, value))
			return 1;
	}
	return request->file ? 0 : gt_cli_error("name a trace; 'synprof_parser -h' says more");
}

/* "runs/a.json.gz" gives "a_parsed" with the extension. */
static void name_output(char *path, size_t size, const struct synprof_args *request,
			const char *extension)
{
	char stem[PATH_MAX];

	snprintf(stem, sizeof(stem), "%s", strcmp(request->file, "-") ? request->file : "stdin");
	for (size_t length = strlen(stem); length > 1 && stem[length - 1] == '/';)
		stem[--length] = '\0';
	char *name = basename(stem);

	for (int suffixes = 1 + !!gt_compression_of_path(name); suffixes--;) {
		char *dot = strrchr(name, '.');

		if (dot && dot != name)
			*dot = '\0';
	}
	snprintf(path, size, "%s%s%s_parsed.%s", request->folder ? request->folder : "",
		 request->folder ? "/" : "", name, extension);
}

static struct words begin_command(const struct gt_command *command,
				  const struct synprof_args *request)
{
	struct words words = {0};

	add(&words, command->name);
	if (request->ranges) {
		add(&words, "--steps");
		add(&words, request->ranges);
	}
	return words;
}

static int list_recipes(const struct synprof_args *request)
{
	struct words words = begin_command(&gt_command_steps, request);

	add(&words, "--");
	add(&words, request->file);
	return gt_command_steps.run(words.count, words.items);
}

static int write_as(const struct synprof_args *request, const char *format, const char *extension)
{
	struct words words = begin_command(&gt_command_export, request);
	char output[2 * PATH_MAX + 16];

	name_output(output, sizeof(output), request, extension);
	add(&words, "--force");
	add(&words, "--format");
	add(&words, format);
	add(&words, "--output");
	add(&words, output);
	add_merged(&words, request, true);
	add(&words, "--");
	add(&words, request->file);
	add_merged(&words, request, false);
	int status = gt_command_export.run(words.count, words.items);

	if (!status)
		gt_cli_note("wrote %s", output);
	return status;
}

int main(int argc, char **argv)
{
	struct synprof_args request = {0};

	for (int i = 1; i < argc; i++) {
		if (is_one_of(argv[i], (const char *const[]){"-h", "-help", "--help", NULL})) {
			fputs(usage, stdout);
			return gt_cli_finish(0);
		}
	}
	int status = parse(&request, argv);

	gt_cli_show_progress();
	if (!status && request.list)
		status = list_recipes(&request);
	if (!status && (request.timeline || (!request.list && !request.csv)))
		status = write_as(&request, "json", "hltv");
	if (!status && request.csv)
		status = write_as(&request, "csv", "csv");
	return gt_cli_finish(status);
}
