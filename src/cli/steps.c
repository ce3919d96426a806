#include "analysis/report.h"
#include "cli/commands.h"
#include "command/present.h"
#include "command/trace_options.h"

struct steps_settings {
	struct gt_presentation presentation;
	struct gt_cut_options cut;
	struct gt_words offsets;
};

static const struct gt_option options[] = {
	GT_FORMAT_OPTIONS(offsetof(struct steps_settings, presentation)),
	GT_CUT_OPTIONS(offsetof(struct steps_settings, cut)),
	GT_OFFSET_OPTION(offsetof(struct steps_settings, offsets)),
	{0},
};

static int list_steps(const struct gt_words *paths, const struct gt_selection *selection,
		      const struct steps_settings *settings, struct gt_error *err)
{
	struct gt_inputs inputs =
		gt_cli_inputs(paths, &settings->offsets, &settings->cut, GT_COMMON_CLOCK_WANTED);

	inputs.rereads = false;
	struct gt_source *source = gt_inputs_open(&inputs, err);

	if (!source)
		return -1;
	struct gt_report report = {source, selection, GT_FOR_STEPS, .err = err};
	int status = gt_report_make(&report);

	/* A trace without steps is a result, unless particular ones were asked for. */
	if (!status && gt_steps_require(&report.steps, source->catalog, err) < 0) {
		if (gt_cut_wanted(&selection->typed))
			status = -1;
		else
			gt_cli_note("%s", err->message);
	}
	gt_cli_print_warnings(source->catalog);
	report.document.title = gt_cli_title(source->catalog, paths, &settings->cut);
	if (!status)
		status = gt_cli_present(&report.document, &settings->presentation, err);
	gt_report_finish(&report);
	gt_source_destroy(source);
	return status;
}

static int run(int argc, char **argv)
{
	struct steps_settings settings = {0};
	struct gt_selection selection;
	struct gt_words paths;
	struct gt_error err;

	gt_cli_parse(&gt_command_steps, argc, argv, &settings, &paths);
	gt_cli_check_presentation(&gt_command_steps, &settings.presentation);
	if (!paths.count)
		return gt_cli_usage_error(&gt_command_steps, "name a tape or a trace");
	bool failed = gt_selection_parse(&selection, &settings.cut, &err) < 0 ||
		      list_steps(&paths, &selection, &settings, &err) < 0;

	gt_selection_finish(&selection);
	return failed ? gt_cli_error("%s", err.message) : 0;
}

const struct gt_command gt_command_steps = {
	.name = "steps",
	.usage = "[OPTIONS] FILE...",
	.summary = "list iterations or graph launches, and mark the slow ones",
	.example = "gputape steps --marker '^decode' serve.tape",
	.options = options,
	.run = run,
};
