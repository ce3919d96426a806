#include "analysis/view/sections.h"
#include "cli/cut_options.h"
#include "cli/present.h"
#include "import/input.h"

/* The other sections have columns of their own, which would make one table very wide. */
#define CSV_SECTIONS "kernels,copies,memsets,calls,markers,functions,gpus"

struct settings {
	struct gt_presentation presentation;
	struct gt_cut_options cut;
};

static const struct gt_option options[] = {
	GT_FORMAT_OPTIONS(offsetof(struct settings, presentation)),
	GT_SECTION_OPTIONS(offsetof(struct settings, presentation)),
	GT_CUT_OPTIONS(offsetof(struct settings, cut)),
	{0},
};

static int run(int argc, char **argv)
{
	struct settings settings = {.presentation.top = GT_DEFAULT_TOP};
	struct gt_words paths;
	struct gt_error err;

	gt_cli_parse(&gt_command_report, argc, argv, &settings, &paths);
	gt_cli_check_presentation(&gt_command_report, &settings.presentation);
	if (!paths.count)
		return gt_cli_usage_error(&gt_command_report, "name a tape or a trace");
	if (settings.presentation.csv && !settings.presentation.sections)
		settings.presentation.sections = CSV_SECTIONS;

	struct gt_source *whole = gt_input_open(paths.items, paths.count, &err);
	struct gt_source *source = gt_cut_open(whole, &settings.cut, &err);

	if (!source)
		return gt_cli_error("%s", err.message);
	struct gt_document document = {.catalog = source->catalog,
				       .title = gt_cli_files_title(source->catalog, &paths)};
	struct gt_report report;
	int status = gt_report_make(&report, source, GT_REPORT_EXPLAINED, &err);

	if (!status)
		status = gt_view_report(&document, &report, &err);
	gt_cli_print_warnings(source->catalog);
	if (!status)
		status = gt_cli_present(&document, &settings.presentation, &err);
	gt_document_finish(&document);
	gt_report_finish(&report);
	gt_source_destroy(source);
	return status ? gt_cli_error("%s", err.message) : 0;
}

const struct gt_command gt_command_report = {
	.name = "report",
	.usage = "[OPTIONS] FILE...",
	.summary = "say where the time went, and why the GPU was idle",
	.example = "gputape report --steps 10-20 train.tape",
	.options = options,
	.run = run,
};
