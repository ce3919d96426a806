/* Stands in for rocprof, the tool before rocprofv3. */
#include "command/result_name.h"
#include "compat/amd/input_files.h"
#include "compat/rocprof/files.h"
#include "import/io/span.h"

#include <stdio.h>
#include <stdlib.h>

struct rocprof_args {
	const char *output;
	const char *input;
	const char *ignored;
	const char *basenames;
	const char *trace_start;
	bool stats;
	bool hip;
	bool hsa;
	bool sys;
	bool roctx;
	bool list;
	bool version;
};

#define FIELD(name) offsetof(struct rocprof_args, name)

static const struct gt_option options[] = {
	{"output", 'o', GT_OPTION_TEXT, FIELD(output), "NAME.csv",
	 "what the files are named after (results.csv)"},
	{"input", 'i', GT_OPTION_TEXT, FIELD(input), "FILE",
	 "collect counters: a run for each 'pmc:' line"},
	{"list-basic", 0, GT_OPTION_FLAG, FIELD(list), NULL, "list the counters"},
	{"list-derived", 0, GT_OPTION_FLAG, FIELD(list), NULL, "the same"},
	{"stats", 0, GT_OPTION_FLAG, FIELD(stats), NULL, "write NAME.stats.csv, by kernel"},
	{"hip-trace", 0, GT_OPTION_FLAG, FIELD(hip), NULL,
	 "HIP's calls (or CUDA's or OpenCL's), kernels and copies"},
	{"hsa-trace", 0, GT_OPTION_FLAG, FIELD(hsa), NULL, "HSA's calls, kernels and copies"},
	{"sys-trace", 0, GT_OPTION_FLAG, FIELD(sys), NULL, "both, and ranges"},
	{"roctx-trace", 0, GT_OPTION_FLAG, FIELD(roctx), NULL, "ROCTx and NVTX ranges"},
	{"basenames", 0, GT_OPTION_TEXT, FIELD(basenames), "on|off", "shorten kernels' names"},
	{"trace-start", 0, GT_OPTION_TEXT, FIELD(trace_start), "on|off",
	 "off: wait for the program to start tracing"},
	{"timestamp", 0, GT_OPTION_TEXT, FIELD(ignored), "on|off", "kernels always have times"},
	{"data-directory", 'd', GT_OPTION_TEXT, FIELD(ignored), "FOLDER",
	 "accepted; there are no intermediate files"},
	{"version", 0, GT_OPTION_FLAG, FIELD(version), NULL, "print the version"},
	GT_REFUSED_OPTION("metrics", 'm', "counters cannot be defined in a file"),
	GT_REFUSED_OPTION("kfd-trace", 0, "gputape does not trace the driver's calls"),
	GT_REFUSED_OPTION("trace-period", 0, "see 'gputape trace --delay' and --duration"),
	GT_REFUSED_OPTION("flush-rate", 0, "a tape is always on disk"),
	GT_REFUSED_OPTION("roctx-rename", 0, "'gputape report' lists GPU time by marker"),
	GT_REFUSED_OPTION("plugin", 0, "see 'gputape export'"),
	{0},
};

static const struct gt_command command = {
	.name = "rocprof",
	.usage = "[OPTIONS] PROGRAM [ARGUMENTS]",
	.summary = "gputape's stand-in for rocprof: its options and its files, on any GPU",
	.example = "rocprof --hip-trace --roctx-trace --stats ./app",
	.options = options,
	.runs_program = true,
	.is_stand_in = true,
};

static bool is_on(const char *option, const char *value)
{
	if (strcasecmp(value, "on") != 0 && strcasecmp(value, "off") != 0)
		exit(gt_cli_usage_error(&command, "--%s takes on or off, not '%s'", option, value));
	return strcasecmp(value, "on") == 0;
}

static int write_files(const struct rocprof_args *settings, struct gt_domain_view view,
		       struct gt_error *err)
{
	bool traced = view.domains != GT_DOMAIN_KERNEL;
	const struct {
		const char *suffix;
		unsigned domains;
		bool wanted;
		gt_export_fn *write;
	} files[] = {
		{"csv", GT_DOMAIN_KERNEL, true, gt_rocprof_write_kernels},
		{"stats.csv", GT_DOMAIN_KERNEL, settings->stats || traced,
		 gt_rocprof_write_statistics},
		{"hip_stats.csv", GT_DOMAINS_HIP, true, gt_rocprof_write_statistics},
		{"hsa_stats.csv", GT_DOMAINS_HSA, true, gt_rocprof_write_statistics},
		{"copy_stats.csv", GT_DOMAIN_COPY | GT_DOMAIN_FILL, true,
		 gt_rocprof_write_statistics},
		{"json", ~0u, settings->stats || traced, gt_rocprof_write_timeline},
	};
	int stem = (int)(strlen(settings->output) - strlen("csv"));

	for (size_t i = 0; i < GT_COUNT_OF(files); i++) {
		struct gt_domain_view part = view;

		part.domains &= files[i].domains;
		if (files[i].wanted && part.domains &&
		    gt_stand_in_write(files[i].write, &part.source, NULL, err, "%.*s%s", stem,
				      settings->output, files[i].suffix) < 0)
			return -1;
	}
	gt_cli_note("wrote %.*s*", stem, settings->output);
	return 0;
}

static unsigned domains_of(const struct rocprof_args *settings)
{
	unsigned domains = GT_DOMAIN_KERNEL;

	if (settings->hip || settings->sys)
		domains |= GT_DOMAIN_RUNTIME | GT_DOMAINS_WORK;
	if (settings->hsa || settings->sys)
		domains |= GT_DOMAINS_HSA | GT_DOMAINS_WORK;
	return domains | (settings->roctx || settings->sys ? GT_DOMAIN_MARKER : 0);
}

static int count(const struct rocprof_args *settings, struct gt_launch launch, char **program,
		 enum gt_kernel_naming naming)
{
	static struct gt_counter_runs runs;
	struct gt_error err;

	if (settings->stats || domains_of(settings) != GT_DOMAIN_KERNEL)
		return gt_cli_usage_error(
			&command,
			"-i is not supported with --stats or tracing; make a run for each");
	struct gt_words inputs = {0};

	gt_words_add(&inputs, "%s", settings->input);
	if (gt_result_name_check(settings->output, &inputs, true, &err) < 0 ||
	    gt_rocprof_input_read(&runs, &launch, settings->input, &err) < 0)
		return gt_cli_error("%s", err.message);
	return gt_counter_runs_write(&runs, launch, program, naming, gt_rocprof_write_kernels,
				     settings->output);
}

int main(int argc, char **argv)
{
	struct rocprof_args settings = {
		.output = "results.csv", .basenames = "off", .trace_start = "on"};
	struct gt_stand_in_run run;
	struct gt_words program;
	struct gt_error err;

	gt_cli_parse(&command, argc, argv, &settings, &program);
	if (settings.version) {
		puts("rocprof (the stand-in of gputape " GPUTAPE_VERSION ")");
		return gt_cli_finish(0);
	}
	if (settings.list)
		return gt_stand_in_list_counters();
	if (!program.count)
		return gt_cli_usage_error(&command, "name the program to run");
	if (!gt_span_ends(gt_span(settings.output), ".csv"))
		return gt_cli_usage_error(&command, "-o takes a name that ends in .csv, not '%s'",
					  settings.output);
	struct gt_launch launch = {.start_disabled = !is_on("trace-start", settings.trace_start)};
	enum gt_kernel_naming naming =
		is_on("basenames", settings.basenames) ? GT_NAMING_TRUNCATED : GT_NAMING_DEMANGLED;
	unsigned domains = domains_of(&settings);

	if (settings.input)
		return count(&settings, launch, program.items, naming);
	gt_stand_in_choose(&launch, domains);
	bool failed = gt_stand_in_run(&run, launch, program.items) &&
		      write_files(&settings, gt_domain_view(run.source, domains, naming), &err) < 0;

	return gt_launch_exit_status(gt_stand_in_end(&run, failed ? &err : NULL));
}
