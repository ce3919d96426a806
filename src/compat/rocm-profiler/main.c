/* Stands in for rocm-profiler (rcprof, CodeXL's command line). */
#include "backends/catalog/catalog.h"
#include "base/clock.h"
#include "cli/commands.h"
#include "command/result_name.h"
#include "compat/amd/input_files.h"
#include "compat/rocm-profiler/counter_lists.h"
#include "compat/rocm-profiler/occupancy.h"
#include "compat/rocm-profiler/summary_pages.h"
#include "import/input.h"
#include "import/io/span.h"
#include "launch/call_filter.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Of AMD's GPUs, only those from gfx908 to gfx950 count instructions. */
#define USUAL_COUNTERS (gt_counters_are_amds() ? "warps cycles" : "warps instructions cycles")

struct rcprof_args {
	struct gt_launch launch;
	const char *output;
	const char *atp_file;
	const char *folder;
	const char *variable_file;
	struct gt_words variables;
	struct gt_words counter_files;
	const char *kernel_file;
	uint64_t most_kernels;
	uint64_t most_passes;
	uint64_t delay_ms;
	uint64_t duration_ms;
	struct gt_words filter_files;
	const char *separator;
	const char *occupancy_file;
	uint64_t occupancy_index;
	bool occupancy;
	bool only_variables;
	bool passes;
	bool trace;
	bool summary;
	bool mangled;
	bool count;
	bool list;
	bool version;
};

#define FIELD(name) offsetof(struct rcprof_args, name)

static const struct gt_option options[] = {
	{"outputfile", 'o', GT_OPTION_TEXT, FIELD(output), "FILE",
	 "the result (~/apitrace.atp, ~/Session1.csv)"},
	{"hsatrace", 'A', GT_OPTION_FLAG, FIELD(trace), NULL,
	 "trace calls, kernels, copies and markers"},
	{"hsaaqlpackettrace", 0, GT_OPTION_FLAG, FIELD(trace), NULL, "the same"},
	{"apitrace", 't', GT_OPTION_FLAG, FIELD(trace), NULL, "the same"},
	{"tracesummary", 'T', GT_OPTION_FLAG, FIELD(summary), NULL, "write the summary pages"},
	{"atpfile", 'a', GT_OPTION_TEXT, FIELD(atp_file), "FILE",
	 "with -T: of this trace, running nothing"},
	{"apifilterfile", 'F', GT_OPTION_LIST, FIELD(filter_files), "FILE",
	 "leave out the calls that it lists"},
	{"hsapmc", 'C', GT_OPTION_FLAG, FIELD(count), NULL, "collect counters for each kernel"},
	{"perfcounter", 'p', GT_OPTION_FLAG, FIELD(count), NULL, "the same"},
	{"counterfile", 'c', GT_OPTION_LIST, FIELD(counter_files), "FILE",
	 "a run with the counters that it lists; may be repeated"},
	{"kernellistfile", 'K', GT_OPTION_TEXT, FIELD(kernel_file), "FILE",
	 "count only the kernels that it lists"},
	{"maxkernels", 'x', GT_OPTION_NUMBER, FIELD(most_kernels), "N",
	 "count only the first N launches (100000)"},
	{"list", 'l', GT_OPTION_FLAG, FIELD(list), NULL,
	 "list the counters; with -o, in a counter file"},
	{"listdetailed", 'L', GT_OPTION_FLAG, FIELD(list), NULL, "the same"},
	{"listactive", 0, GT_OPTION_FLAG, FIELD(list), NULL, "the same"},
	{"listdetailedactive", 0, GT_OPTION_FLAG, FIELD(list), NULL, "the same"},
	{"maxpassperfile", 0, GT_OPTION_NUMBER, FIELD(most_passes), "N",
	 "with --list and -o: a counter file for each counter"},
	{"numberofpass", 0, GT_OPTION_FLAG, FIELD(passes), NULL,
	 "say how many passes each run's counters take"},
	{"outputseparator", 's', GT_OPTION_TEXT, FIELD(separator), "CHARACTER",
	 "between fields (a comma)"},
	{"occupancy", 'O', GT_OPTION_FLAG, FIELD(occupancy), NULL,
	 "write each launch's occupancy to NAME.occupancy"},
	{"occupancydisplay", 'P', GT_OPTION_TEXT, FIELD(occupancy_file), "FILE",
	 "write a page of one launch in such a file, running nothing"},
	{"occupancyindex", 0, GT_OPTION_NUMBER, FIELD(occupancy_index), "N",
	 "which launch, from 0"},
	{"startdisabled", 0, GT_OPTION_FLAG, FIELD(launch.start_disabled), NULL,
	 "wait for the program to resume profiling"},
	{"startdelay", 'd', GT_OPTION_NUMBER, FIELD(delay_ms), "MS", "begin after this long"},
	{"profileduration", 'D', GT_OPTION_NUMBER, FIELD(duration_ms), "MS",
	 "stop after this long"},
	{"hsanokerneldemangle", 0, GT_OPTION_FLAG, FIELD(mangled), NULL, "do not demangle names"},
	{"envvar", 'e', GT_OPTION_LIST, FIELD(variables), "NAME=VALUE", "set this for the program"},
	{"envvarfile", 'E', GT_OPTION_TEXT, FIELD(variable_file), "FILE", "those on its lines"},
	{"workingdirectory", 'w', GT_OPTION_TEXT, FIELD(folder), "FOLDER", "run the program there"},
	{"fullenv", 'f', GT_OPTION_FLAG, FIELD(only_variables), NULL,
	 "give it no variables but those"},
	{"version", 'v', GT_OPTION_FLAG, FIELD(version), NULL, "print the version"},
	GT_IGNORED_OPTION("interval", 'i', NUMBER, "a tape is always on disk"),
	GT_IGNORED_OPTION("timeout", 'm', FLAG, "a tape is always on disk"),
	GT_IGNORED_OPTION("maxapicalls", 'M', NUMBER, "every call is kept; -D limits the time"),
	GT_IGNORED_OPTION("nocollapse", 'n', FLAG, "every call is kept"),
	GT_IGNORED_OPTION("ret", 'r', FLAG, "every result is kept"),
	GT_IGNORED_OPTION("sym", 'y', FLAG, "an .atp file is written without source lines"),
	GT_IGNORED_OPTION("sessionname", 'N', TEXT, "a session is named after its program"),
	GT_IGNORED_OPTION("apirulesfile", 'R', TEXT, "there is no page of best practices"),
	GT_IGNORED_OPTION("singlepass", 'g', FLAG, "no counter is left out; see --numberofpass"),
	GT_IGNORED_OPTION("nogputime", 'G', FLAG, "times need no pass of their own"),
	GT_IGNORED_OPTION("kerneloutput", 'k', LIST, "kernels' code is not written out"),
	GT_IGNORED_OPTION("threadtrace", 'H', FLAG, "gputape has no thread trace"),
	GT_IGNORED_OPTION("xinitthreads", 0, FLAG, "gputape does not use X"),
	GT_IGNORED_OPTION("showdoc", 0, FLAG, "the manual is gputape's docs/compat"),
	{0},
};

static const struct gt_command command = {
	.name = "rocm-profiler",
	.usage = "[OPTIONS] PROGRAM [ARGUMENTS]",
	.summary = "gputape's stand-in for rocm-profiler: its options and its files, on any GPU",
	.example = "rocm-profiler -o app.atp -A -T ./app",
	.options = options,
	.runs_program = true,
	.is_stand_in = true,
};

static enum gt_kernel_naming naming_of(const struct rcprof_args *settings)
{
	return settings->mangled ? GT_NAMING_MANGLED : GT_NAMING_DEMANGLED;
}

/* The length of the path without its extension. */
static int stem_of(const char *path)
{
	const char *dot = strrchr(basename(path), '.');

	return (int)(dot ? (size_t)(dot - path) : strlen(path));
}

static int write_pages(const struct rcprof_args *settings, const char *path, struct gt_error *err)
{
	char *const paths[] = {(char *)path};
	struct gt_source *source = gt_input_open(paths, 1, err);
	int stem = stem_of(path), status = source ? 0 : -1;

	/* All pages but the first show only GPU work, which is a small part of the file. */
	if (source)
		gt_input_spool(source,
			       (struct gt_query){.details = true, .kinds = GT_GPU_WORK_KINDS});
	for (const struct gt_summary_page *page = gt_summary_pages; page->name && !status; page++) {
		struct gt_domain_view view =
			gt_domain_view(source, page->domains, naming_of(settings));

		status = gt_stand_in_write(gt_summary_page_write, &view.source, page, err,
					   "%.*s.%s.html", stem, path, page->name);
	}
	if (source)
		gt_cli_print_warnings(source->catalog);
	if (!status)
		gt_cli_note("wrote %.*s.*.html", stem, path);
	gt_source_destroy(source);
	return status;
}

/* A path that still holds after the change to the working directory. */
static char *anchor(const char *path)
{
	struct gt_words paths = {0};
	char here[PATH_MAX];

	if (*path != '/' && getcwd(here, sizeof(here)))
		gt_words_add(&paths, "%s/%s", here, path);
	else
		gt_words_add(&paths, "%s", path);
	return paths.items[0];
}

static void name_output(struct rcprof_args *settings, const char *usual, const char *extension)
{
	struct gt_words names = {0};

	if (!settings->output)
		gt_words_add(&names, "%s/%s%s", getenv("HOME") ? getenv("HOME") : ".", usual,
			     extension);
	else
		gt_words_add(&names, "%s%s", settings->output,
			     gt_span_ends(gt_span(settings->output), extension) ? "" : extension);
	settings->output = settings->folder ? anchor(names.items[0]) : names.items[0];
}

/* A list may be a .csv file, as the result is. */
static int check_output(const struct rcprof_args *settings, struct gt_error *err)
{
	char *kernel_file = (char *)settings->kernel_file;
	struct gt_words kernels = {.items = &kernel_file, .count = kernel_file != NULL};

	if (gt_result_name_check(settings->output, &kernels, true, err) < 0)
		return -1;
	return gt_result_name_check(settings->output, &settings->counter_files, true, err);
}

/* As in the original, a name that is not traced does no harm: HIP's own list has dozens. */
static int read_filter(struct rcprof_args *settings, const char *path, struct gt_error *err)
{
	struct gt_words lines = {0};
	struct gt_error first;
	size_t unknown = 0;

	if (gt_lines_read(&lines, path, err) < 0)
		return -1;
	for (size_t i = 0; i < lines.count; i++) {
		struct gt_words words = {0};

		lines.items[i][strcspn(lines.items[i], "#")] = '\0';
		gt_words_split(&words, "", lines.items[i], ",; \t\"'");
		for (size_t k = 0; k < words.count; k++) {
			struct gt_call_filter filter = {gt_line_place(path, i),
							.patterns = {words.items + k, 1}};
			struct gt_words names = {0};

			if (gt_call_filter_resolve(&filter, &names, err) == 0)
				gt_words_add(&settings->launch.exclude_calls, "%s", words.items[k]);
			else if (!unknown++)
				first = *err;
			free(names.items);
		}
	}
	if (unknown)
		gt_cli_warning("%s%s", first.message,
			       unknown > 1
				       ? gt_word_printf(" (%zu names of this list are passed over)",
							unknown)
				       : "");
	return 0;
}

static int prepare_program(struct rcprof_args *settings, char **program, struct gt_error *err)
{
	struct gt_words variables = {0};

	if (settings->variable_file &&
	    gt_variable_file_read(&variables, settings->variable_file, err) < 0)
		return -1;
	for (size_t i = 0; i < settings->variables.count; i++)
		if (gt_variable_add(&variables, "--envvar", settings->variables.items[i], err) < 0)
			return -1;
	for (size_t i = 0; i < settings->filter_files.count; i++)
		if (read_filter(settings, settings->filter_files.items[i], err) < 0)
			return -1;
	if (settings->only_variables)
		environ = gt_stand_in_keep(sizeof(*environ));
	for (size_t i = 0; i < variables.count; i++)
		putenv(variables.items[i]);
	if (__builtin_mul_overflow(settings->delay_ms, GT_NS_PER_MS, &settings->launch.delay) ||
	    __builtin_mul_overflow(settings->duration_ms, GT_NS_PER_MS, &settings->launch.duration))
		return gt_fail(err, "--startdelay or --profileduration is too long");
	if (!settings->folder)
		return 0;
	if (strchr(program[0], '/'))
		program[0] = anchor(program[0]);
	if (chdir(settings->folder) < 0)
		return gt_fail(err, "%s: cannot be the working directory: %s", settings->folder,
			       strerror(errno));
	return 0;
}

static int write_occupancy(const struct rcprof_args *settings, struct gt_source *kernels,
			   const struct gt_counter_table *table, struct gt_error *err)
{
	const char *path =
		gt_word_printf("%.*s.occupancy", stem_of(settings->output), settings->output);

	if (gt_stand_in_write(gt_occupancy_write, kernels, table, err, "%s", path) < 0)
		return -1;
	gt_cli_note("wrote %s", path);
	return 0;
}

static int display_occupancy(struct rcprof_args *settings, struct gt_error *err)
{
	struct gt_words entry = {0}, inputs = {0};

	gt_words_add(&inputs, "%s", settings->occupancy_file);
	name_output(settings, "Occupancy", ".html");
	if (gt_result_name_check(settings->output, &inputs, true, err) < 0 ||
	    gt_occupancy_entry_read(&entry, settings->occupancy_file, settings->occupancy_index,
				    err) < 0 ||
	    gt_stand_in_write(gt_occupancy_write_page, NULL, &entry, err, "%s", settings->output) <
		    0)
		return -1;
	gt_cli_note("wrote %s", settings->output);
	return 0;
}

static int write_trace(const struct rcprof_args *settings, const struct gt_counter_table *table,
		       struct gt_source *source, unsigned domains, struct gt_error *err)
{
	struct gt_domain_view view = gt_domain_view(source, domains, naming_of(settings));
	struct gt_domain_view kernels = gt_domain_view(source, GT_DOMAIN_KERNEL, view.naming);

	if (settings->occupancy && write_occupancy(settings, &kernels.source, table, err) < 0)
		return -1;
	if (!settings->trace)
		return 0;
	if (gt_stand_in_write(gt_export_format_atp.write, &view.source, NULL, err, "%s",
			      settings->output) < 0)
		return -1;
	gt_cli_note("wrote %s", settings->output);
	return settings->summary ? write_pages(settings, settings->output, err) : 0;
}

static int trace(struct rcprof_args *settings, const struct gt_counter_table *table, char **program)
{
	unsigned domains = GT_DOMAINS_CALLS | GT_DOMAIN_KERNEL | GT_DOMAIN_COPY | GT_DOMAIN_MARKER;
	struct gt_stand_in_run run;
	struct gt_error err;

	gt_stand_in_choose(&settings->launch, domains);
	bool failed = gt_stand_in_run(&run, settings->launch, program) &&
		      write_trace(settings, table, run.source, domains, &err) < 0;

	return gt_stand_in_end(&run, failed ? &err : NULL);
}

static int plan_runs(struct rcprof_args *settings, struct gt_counter_runs *runs,
		     struct gt_error *err)
{
	for (size_t i = 0; i < settings->counter_files.count; i++)
		if (gt_counter_file_read(runs, settings->counter_files.items[i], err) < 0)
			return -1;
	if (settings->kernel_file &&
	    gt_kernel_file_read(&settings->launch, settings->kernel_file, err) < 0)
		return -1;
	if (!settings->most_kernels)
		return gt_fail(err, "--maxkernels takes at least 1");
	settings->launch.launches = gt_word_printf("0-%" PRIu64, settings->most_kernels - 1);
	return runs->passes.count ? 0 : gt_counter_runs_add(runs, "--hsapmc", USUAL_COUNTERS, err);
}

static int count(const struct rcprof_args *settings, struct gt_counter_runs *runs, char **program)
{
	int status = gt_counter_runs_write(runs, settings->launch, program, naming_of(settings),
					   gt_rocm_profiler_write_counters, settings->output);
	struct gt_error err;

	if (settings->occupancy && runs->table.launches.count &&
	    write_occupancy(settings, NULL, &runs->table, &err) < 0)
		return gt_cli_error("%s", err.message);
	return status;
}

static int tell_passes(struct rcprof_args *settings, struct gt_counter_runs *runs)
{
	struct gt_error err;
	int status = plan_runs(settings, runs, &err) < 0 ? gt_cli_error("%s", err.message) : 0;

	for (size_t i = 0; !status && i < runs->passes.count; i++) {
		char *option =
			gt_word_printf("--counters=%s", gt_words_join(&runs->passes.items[i], ','));

		status = gt_command_counters.run(2, (char *[]){"counters", option, NULL});
	}
	return gt_cli_finish(status);
}

static int write_lists(struct rcprof_args *settings, struct gt_counter_runs *runs)
{
	int stem = stem_of(settings->output);
	struct gt_error err;

	if ((settings->counter_files.count && plan_runs(settings, runs, &err) < 0) ||
	    gt_counter_lists_write(gt_word_printf("%.*s", stem, settings->output),
				   settings->output + stem, &runs->table, settings->most_passes,
				   &err) < 0)
		return gt_cli_error("%s", err.message);
	return 0;
}

int main(int argc, char **argv)
{
	static struct gt_counter_runs runs;
	struct rcprof_args settings = {.most_kernels = 100000, .separator = ","};
	struct gt_words program;
	struct gt_error err;

	gt_cli_parse(&command, argc, argv, &settings, &program);
	if (settings.version) {
		puts("rocm-profiler (the stand-in of gputape " GPUTAPE_VERSION ")");
		return gt_cli_finish(0);
	}
	if (settings.list)
		return settings.output ? write_lists(&settings, &runs)
				       : gt_stand_in_list_counters();
	if (settings.passes)
		return tell_passes(&settings, &runs);
	if (settings.occupancy_file)
		return display_occupancy(&settings, &err) < 0 ? gt_cli_error("%s", err.message) : 0;
	/* Beside a run, it is the trace that the run writes. */
	if (settings.atp_file && settings.trace && !settings.output) {
		settings.output = settings.atp_file;
		settings.atp_file = NULL;
	}
	if (settings.atp_file && (!settings.summary || program.count))
		return gt_cli_usage_error(
			&command, "--atpfile goes with -T and no program, or in place of -o");
	if (settings.atp_file)
		return write_pages(&settings, settings.atp_file, &err) < 0
			       ? gt_cli_error("%s", err.message)
			       : 0;
	if (!program.count)
		return gt_cli_usage_error(&command, "name the program to run");
	if (settings.trace == settings.count && (settings.trace || !settings.occupancy))
		return gt_cli_usage_error(&command, "choose -A for a trace or -C for counters");
	if (strlen(settings.separator) != 1 || !strchr(",;|:\t", *settings.separator))
		return gt_cli_usage_error(
			&command, "-s takes a comma, a semicolon, a colon, '|' or a tab, not '%s'",
			settings.separator);
	runs.table.separator = *settings.separator;
	runs.table.application = program.items[0];
	name_output(&settings, settings.trace ? "apitrace" : "Session1",
		    settings.trace   ? ".atp"
		    : settings.count ? ".csv"
				     : ".occupancy");
	if (check_output(&settings, &err) < 0 ||
	    (settings.count && plan_runs(&settings, &runs, &err) < 0) ||
	    prepare_program(&settings, program.items, &err) < 0)
		return gt_cli_error("%s", err.message);
	return settings.count ? count(&settings, &runs, program.items)
			      : gt_launch_exit_status(trace(&settings, &runs.table, program.items));
}
