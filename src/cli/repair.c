#include "cli/repair.h"

#include "base/text.h"
#include "cli/commands.h"
#include "command/result_file.h"
#include "command/result_name.h"
#include "compat/hrr/archive.h"
#include "import/tape.h"
#include "tape/repair.h"

#include <stdio.h>

struct repair_args {
	const char *output;
	bool force;
};

static const struct gt_option options[] = {
	{"output", 'o', GT_OPTION_TEXT, offsetof(struct repair_args, output), "OUT",
	 "write one file, and leave TAPE as it is"},
	GT_FORCE_OPTION(offsetof(struct repair_args, force)),
	{0},
};

static void print_result(const char *path, const char *out, const struct gt_repair_result *result)
{
	struct gt_buffer text = {0}, line = {0};

	if (result->repaired)
		gt_buffer_printf(&text, "%s: repaired %zu of %zu file%s", path, result->repaired,
				 result->files, result->files == 1 ? "" : "s");
	else
		gt_buffer_printf(&text, "%s: needs no repair", path);
	if (out)
		gt_buffer_printf(&text, "; wrote %s", out);
	if (result->originals_kept)
		gt_buffer_text(&text, "; each damaged original is kept as NAME.damaged");
	gt_text_terminal(&line, text.data, text.size);
	puts(gt_buffer_string(&line));
	gt_buffer_finish(&text);
	gt_buffer_finish(&line);
}

/* Returns as gt_hrr_folders_find does. */
static int repair_archive(const char *path, const char *out, struct gt_error *err)
{
	struct gt_hrr_folders folders;
	int status = gt_hrr_folders_find(&folders, path, err), repaired = 0;
	uint64_t events;

	if (status > 0 && out)
		status = gt_fail(
			err, "%s: an HRR archive is repaired in place; copy it, and drop -o", path);
	if (status > 0 && (repaired = gt_hrr_repair_all(&folders, path, &events, err)) < 0)
		status = -1;
	if (status > 0) {
		struct gt_repair_result result = {.files = folders.count,
						  .repaired = (size_t)repaired};

		for (size_t i = 0; i < folders.count; i++)
			result.originals_kept |= folders.items[i].events.ending == GT_HRR_TORN;
		print_result(path, NULL, &result);
	}
	gt_hrr_folders_finish(&folders);
	return status;
}

static int repair_into(const char *path, const struct repair_args *settings,
		       struct gt_repair_result *result, struct gt_error *err)
{
	struct gt_result_file file;

	if (gt_result_file_open(&file, settings->output, NULL,
				settings->force ? GT_NEW_FILE_REPLACES : 0, err) < 0)
		return -1;
	return gt_result_file_close(&file, gt_tape_repair(path, file.temporary, result, err), err);
}

static int repair(const char *path, const struct repair_args *settings, struct gt_error *err)
{
	const char *out = settings->output;
	struct gt_repair_result result;
	struct gt_catalog catalog = {0};
	int is_archive = repair_archive(path, out, err);

	if (is_archive)
		return GT_MIN(is_archive, 0);
	if ((out ? repair_into(path, settings, &result, err)
		 : gt_tape_repair(path, NULL, &result, err)) < 0)
		return -1;
	const char *repaired = out ? out : path;
	struct gt_source *source = gt_tape_source_open(repaired, repaired, &catalog, 0, err);
	int status = source ? 0 : -1;

	if (source) {
		gt_cli_print_warnings(&catalog);
		print_result(path, out, &result);
	}
	gt_source_destroy(source);
	gt_catalog_finish(&catalog);
	return status;
}

int gt_cli_repair(const char *path, struct gt_error *err)
{
	return repair(path, &(struct repair_args){0}, err);
}

static int run(int argc, char **argv)
{
	struct repair_args settings = {0};
	struct gt_words paths;
	struct gt_error err;

	gt_cli_parse(&gt_command_repair, argc, argv, &settings, &paths);
	if (paths.count != 1)
		return gt_cli_usage_error(&gt_command_repair, "name one tape");
	if (settings.output &&
	    gt_result_name_check_tape(settings.output, &paths, settings.force, &err) < 0)
		return gt_cli_error("%s", err.message);
	if (repair(paths.items[0], &settings, &err) < 0)
		return gt_cli_error("%s", err.message);
	return 0;
}

const struct gt_command gt_command_repair = {
	.name = "repair",
	.usage = "[OPTIONS] TAPE",
	.summary = "turn a tape that is cut off or damaged into a clean one",
	.example = "gputape repair crashed.tape",
	.options = options,
	.run = run,
};
