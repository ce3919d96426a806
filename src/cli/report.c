#include "analysis/view/html.h"
#include "analysis/view/sections.h"
#include "base/job.h"
#include "cli/commands.h"
#include "cli/traces/aligned_input.h"
#include "cli/traces/cut_options.h"
#include "cli/traces/present.h"
#include "cli/traces/team.h"
#include "command/result_file.h"
#include "command/result_name.h"
#include "import/input.h"

#include <strings.h>
#include <sys/stat.h>

/* The other sections have columns of their own, which would make one table very wide. */
#define CSV_SECTIONS "kernels,copies,memsets,calls,markers,functions,gpus"

/* A page gets a flame graph unasked, unless the second pass that it takes would be long. */
#define QUICK_EVENT_LIMIT 1000000

struct settings {
	struct gt_presentation presentation;
	const char *html;
	bool force;
	bool call_tree;
	struct gt_cut_options cut;
	struct gt_words offsets;
};

/* Zeroed is empty. */
struct job {
	struct gt_selection selection;
	struct gt_source *source;
	struct gt_steps steps;
	struct gt_report report;
	struct gt_document document;
	struct gt_result_file page;
	bool has_page;
};

static const struct gt_option options[] = {
	{"html", 0, GT_OPTION_TEXT, offsetof(struct settings, html), "OUT",
	 "write one offline page, with charts and a timeline"},
	GT_FORCE_OPTION(offsetof(struct settings, force)),
	{"call-tree", 0, GT_OPTION_FLAG, offsetof(struct settings, call_tree), NULL,
	 "add each thread's call tree, which a profile always has"},
	GT_FORMAT_OPTIONS(offsetof(struct settings, presentation)),
	GT_SECTION_OPTIONS(offsetof(struct settings, presentation)),
	GT_CUT_OPTIONS(offsetof(struct settings, cut)),
	GT_OFFSET_OPTION(offsetof(struct settings, offsets)),
	GT_REFUSED_OPTION("output", 'o',
			  "redirect standard output, or write a page with --html OUT"),
	GT_REFUSED_OPTION("format", 0, "give --json, --csv or --html OUT"),
	{0},
};

/* Before the long read. "--html a.json b.json" must not cost anyone a.json. */
static int open_page(struct job *job, const struct settings *settings,
		     const struct gt_words *inputs, struct gt_error *err)
{
	const char *path = settings->html, *suffix = gt_result_extension(path);
	bool is_page = suffix && (!strcasecmp(suffix, ".html") || !strcasecmp(suffix, ".htm"));
	struct stat status;

	if (gt_team_exists() && gt_job_rank() > 0)
		return 0;
	if (strcmp(path, "-") != 0 && stat(path, &status) == 0 &&
	    (S_ISDIR(status.st_mode) || (status.st_size && !is_page)))
		return gt_fail(err,
			       "%s exists and is not a .html file; --html takes the page to write, "
			       "as in --html report.html",
			       path);
	if (suffix && !is_page)
		return gt_fail(err, "%s: a page's extension must be .html or .htm", path);
	if (gt_result_name_check(path, inputs, settings->force, err) < 0 ||
	    gt_result_file_open(&job->page, path, inputs,
				settings->force ? GT_NEW_FILE_REPLACES : 0, err) < 0)
		return -1;
	job->has_page = true;
	return 0;
}

static int write_page(struct job *job, const struct settings *settings, struct gt_error *err)
{
	const char *sections = settings->presentation.sections;

	if (sections && gt_document_select(&job->document, sections, err) < 0)
		return -1;
	FILE *file = gt_result_file_stream(&job->page, err);

	return file ? gt_write_html(file, &job->document, &job->report, &job->steps, err) : -1;
}

static int open_part(struct job *job, const struct gt_words *paths, const struct settings *settings,
		     struct gt_error *err)
{
	/* Totals need no common clock, and finding one can cost a pass. */
	if (settings->html || settings->cut.time || settings->offsets.count)
		job->source = gt_cli_open_timed(paths, &settings->offsets, settings->cut.time, err);
	else
		job->source = gt_input_open(paths->items, paths->count, err);
	if (!job->source || (settings->html &&
			     gt_steps_measure(&job->steps, job->source, &job->selection, err) < 0))
		return -1;
	job->source = gt_cut_open(job->source, &settings->cut, err);
	return job->source ? 0 : -1;
}

/* Returns whether this process has the report, or -1. Under mpirun, only one has. */
static int analyse(struct job *job, const struct gt_words *paths, const struct settings *settings,
		   struct gt_error *err)
{
	/* The rest need all processes on one clock, or all their steps. */
	bool divides =
		!settings->html && !gt_cut_wanted(&settings->cut) && !settings->offsets.count;
	bool in_team = gt_team_exists();

	if (in_team && !divides && gt_job_rank() > 0)
		return 0;
	if (open_part(job, paths, settings, err) < 0)
		return -1;
	if (in_team && divides)
		return gt_team_report(&job->report, job->source, paths->items, paths->count, err);
	enum gt_report_depth depth = settings->html ? GT_REPORT_OVERVIEW : GT_REPORT_EXPLAINED;

	return gt_report_make(&job->report, job->source, depth, err) < 0 ? -1 : 1;
}

static const char *csv_sections(const struct gt_report *report)
{
	if (report->counters.launches)
		return CSV_SECTIONS ",counters";
	return report->samples.samples ? CSV_SECTIONS ",sampled_instructions" : CSV_SECTIONS;
}

static int present(struct job *job, struct gt_presentation presentation, struct gt_error *err)
{
	if (presentation.csv && !presentation.sections)
		presentation.sections = csv_sections(&job->report);
	return gt_cli_present(&job->document, &presentation, err);
}

static int make_report(struct job *job, const struct gt_words *paths,
		       const struct settings *settings, struct gt_error *err)
{
	struct gt_document *document = &job->document;

	if (gt_selection_parse(&job->selection, &settings->cut, err) < 0 ||
	    (settings->html && open_page(job, settings, paths, err) < 0))
		return -1;
	int has_report = analyse(job, paths, settings, err);

	if (has_report <= 0)
		return has_report;
	if ((settings->call_tree || (settings->html && job->report.events <= QUICK_EVENT_LIMIT)) &&
	    gt_report_nest_functions(&job->report, err) < 0)
		return -1;
	document->catalog = job->source->catalog;
	document->title = gt_cli_title(document->catalog, paths, &settings->cut);
	if (settings->html)
		gt_document_add(document, gt_steps_table(document->catalog, &job->steps));
	if (gt_view_report(document, &job->report, err) < 0)
		return -1;
	gt_cli_print_warnings(document->catalog);
	return settings->html ? write_page(job, settings, err)
			      : present(job, settings->presentation, err);
}

static int run(int argc, char **argv)
{
	struct settings settings = {.presentation.top = GT_DEFAULT_TOP};
	struct gt_words paths;
	struct job job = {0};
	struct gt_error err;

	gt_cli_parse(&gt_command_report, argc, argv, &settings, &paths);
	if (settings.presentation.json + settings.presentation.csv + !!settings.html > 1)
		return gt_cli_usage_error(&gt_command_report,
					  "give one of --json, --csv and --html");
	if (!paths.count)
		return gt_cli_usage_error(&gt_command_report, "name a tape or a trace%s",
					  settings.html ? " after --html OUT" : "");
	settings.cut.calls_unseen =
		settings.presentation.sections && !strstr(settings.presentation.sections, "calls");
	int status = make_report(&job, &paths, &settings, &err);

	if (job.has_page)
		status = gt_result_file_close(&job.page, status, &err);
	gt_document_finish(&job.document);
	gt_report_finish(&job.report);
	gt_steps_finish(&job.steps);
	gt_source_destroy(job.source);
	gt_selection_finish(&job.selection);
	return status ? gt_cli_error("%s", err.message) : 0;
}

const struct gt_command gt_command_report = {
	.name = "report",
	.usage = "[OPTIONS] FILE...",
	.summary = "say where the time went, and why the GPU was idle",
	.example = "gputape report --steps 10-20 --html report.html train.tape",
	.options = options,
	.run = run,
};
