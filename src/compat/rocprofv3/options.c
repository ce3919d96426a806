#include "compat/rocprofv3/options.h"

#include "base/clock.h"
#include "base/number.h"
#include "compat/rocprofv3/input.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define RUNTIME_DOMAINS                                                                            \
	(GT_DOMAIN_RUNTIME | GT_DOMAINS_WORK | GT_DOMAIN_ALLOCATION | GT_DOMAIN_MARKER |           \
	 GT_DOMAIN_RCCL)

/* The field, the option, its letter, its domains and its help. */
#define TRACES(X)                                                                                  \
	X(sys, "sys-trace", 's', RUNTIME_DOMAINS | GT_DOMAINS_CALLS, "everything below")           \
	X(runtime, "runtime-trace", 'r', RUNTIME_DOMAINS, "all but HSA and the compiler's calls")  \
	X(hip, "hip-trace", 0, GT_DOMAINS_HIP, "HIP's calls, or those of CUDA or OpenCL")          \
	X(hip_runtime, "hip-runtime-trace", 0, GT_DOMAIN_RUNTIME, "without the compiler's")        \
	X(hip_compiler, "hip-compiler-trace", 0, GT_DOMAIN_COMPILER, "only the compiler's")        \
	X(hsa, "hsa-trace", 0, GT_DOMAINS_HSA, "HSA's calls")                                      \
	X(hsa_core, "hsa-core-trace", 0, GT_DOMAIN_HSA_CORE, "those of its core")                  \
	X(hsa_amd, "hsa-amd-trace", 0, GT_DOMAIN_HSA_AMD, "those of AMD's extension")              \
	X(hsa_image, "hsa-image-trace", 0, GT_DOMAIN_HSA_IMAGE, "those for images")                \
	X(hsa_finalizer, "hsa-finalizer-trace", 0, GT_DOMAIN_HSA_FINALIZER, "the finalizer's")     \
	X(kernel, "kernel-trace", 0, GT_DOMAIN_KERNEL, "kernels")                                  \
	X(copy, "memory-copy-trace", 0, GT_DOMAIN_COPY, "copies")                                  \
	X(allocation, "memory-allocation-trace", 0, GT_DOMAIN_ALLOCATION, "allocations")           \
	X(marker, "marker-trace", 0, GT_DOMAIN_MARKER, "ROCTx and NVTX ranges")                    \
	X(rccl, "rccl-trace", 0, GT_DOMAIN_RCCL, "RCCL's or NCCL's calls")

struct rocprofv3_args {
	struct gt_rocprofv3_job job;
#define X(field, ...) bool field;
	TRACES(X)
#undef X
	const char *input;
	struct gt_words counters;
	struct gt_words iterations;
	struct gt_words formats;
	struct gt_words periods;
	const char *period_unit;
	bool mangled;
	bool truncated;
	bool list;
	bool version;
};

#define FIELD(name) offsetof(struct rocprofv3_args, name)
#define NOT_KEPT "gputape does not trace these"
#define NO_SAMPLE_TIMES "a tape keeps sums of samples; see 'gputape trace --pc-sampling'"
#define NO_THREAD_TRACE "gputape has no thread trace"

static const struct gt_option options[] = {
#define X(field, name, letter, domains, help)                                                      \
	{name, letter, GT_OPTION_FLAG, FIELD(field), NULL, help},
	TRACES(X)
#undef X
		{"pmc", 0, GT_OPTION_LIST, FIELD(counters), "COUNTER...",
		 "collect these for each kernel"},
	{"list-avail", 'L', GT_OPTION_FLAG, FIELD(list), NULL, "list the counters"},
	{"kernel-include-regex", 0, GT_OPTION_TEXT, FIELD(job.launch.kernels), "REGEX",
	 "count only these kernels"},
	{"kernel-exclude-regex", 0, GT_OPTION_TEXT, FIELD(job.launch.exclude_kernels), "REGEX",
	 "and not these"},
	{"kernel-iteration-range", 0, GT_OPTION_LIST, FIELD(iterations), "RANGE...",
	 "only these launches of each, from 1: 2 [5-8]"},
	{"input", 'i', GT_OPTION_TEXT, FIELD(input), "FILE",
	 "a run for each 'pmc:' line, or each job of a .json"},
	{"output-file", 'o', GT_OPTION_TEXT, FIELD(job.prefix), "PREFIX",
	 "how the files' names begin (%hostname%/%pid%)"},
	{"output-directory", 'd', GT_OPTION_TEXT, FIELD(job.folder), "FOLDER", "where they go"},
	{"output-format", 'f', GT_OPTION_LIST, FIELD(formats), "FORMAT...",
	 "csv (the default), json, pftrace"},
	{"stats", 0, GT_OPTION_FLAG, FIELD(job.stats), NULL, "write the _stats.csv files"},
	{"summary", 'S', GT_OPTION_FLAG, FIELD(job.summary), NULL, "print one table of totals"},
	{"summary-per-domain", 'D', GT_OPTION_FLAG, FIELD(job.summary_per_domain), NULL,
	 "print one for each domain"},
	{"summary-output-file", 0, GT_OPTION_TEXT, FIELD(job.summary_file), "NAME",
	 "stderr, stdout, or NAME for PREFIX_NAME.txt"},
	{"summary-units", 'u', GT_OPTION_TEXT, FIELD(job.unit), "UNIT", "sec, msec, usec or nsec"},
	{"mangled-kernels", 'M', GT_OPTION_FLAG, FIELD(mangled), NULL, "do not demangle names"},
	{"truncate-kernels", 'T', GT_OPTION_FLAG, FIELD(truncated), NULL, "keep only base names"},
	{"collection-period", 'P', GT_OPTION_LIST, FIELD(periods), "DELAY:LENGTH:1",
	 "trace only this period"},
	{"collection-period-unit", 0, GT_OPTION_TEXT, FIELD(period_unit), "UNIT",
	 "hour, min, sec, msec, usec or nsec"},
	{"selected-regions", 0, GT_OPTION_FLAG, FIELD(job.launch.start_disabled), NULL,
	 "trace only after roctxProfilerResume"},
	{"version", 'v', GT_OPTION_FLAG, FIELD(version), NULL, "print the version"},
	GT_REFUSED_OPTION("scratch-memory-trace", 0, NOT_KEPT),
	GT_REFUSED_OPTION("kokkos-trace", 0, NOT_KEPT),
	GT_REFUSED_OPTION("rocdecode-trace", 0, NOT_KEPT),
	GT_REFUSED_OPTION("rocjpeg-trace", 0, NOT_KEPT),
	GT_REFUSED_OPTION("kernel-rename", 0, "'gputape report' lists GPU time by marker"),
	GT_REFUSED_OPTION("summary-groups", 0, "use --summary-per-domain"),
	GT_REFUSED_OPTION("extra-counters", 'E', "counters cannot be defined in a file"),
	GT_REFUSED_OPTION("attach", 'p', "start the program under the tool"),
	GT_REFUSED_OPTION("preload", 0, "set LD_PRELOAD"),
	GT_REFUSED_OPTION("agent-index", 'A', "the host is agent 0, and GPU n is agent n+1"),
	GT_REFUSED_OPTION("pc-sampling-beta-enabled", 0, NO_SAMPLE_TIMES),
	GT_REFUSED_OPTION("pc-sampling-method", 0, NO_SAMPLE_TIMES),
	GT_REFUSED_OPTION("pc-sampling-unit", 0, NO_SAMPLE_TIMES),
	GT_REFUSED_OPTION("pc-sampling-interval", 0, NO_SAMPLE_TIMES),
	GT_REFUSED_OPTION("att", 0, NO_THREAD_TRACE),
	GT_REFUSED_OPTION("advanced-thread-trace", 0, NO_THREAD_TRACE),
	{0},
};

static const struct gt_command command = {
	.name = "rocprofv3",
	.usage = "[OPTIONS] -- PROGRAM [ARGUMENTS]",
	.summary = "gputape's stand-in for rocprofv3: its options and its files, on any GPU",
	.example = "rocprofv3 --kernel-trace --stats -d out -- ./app",
	.options = options,
	.is_stand_in = true,
};

/* "FILE:LINE" or "FILE: job N" while a job of an input file is read. */
static const char *job_place;

static _Noreturn GT_PRINTF(1, 2) void refuse(const char *format, ...)
{
	struct gt_error err;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(err.message, sizeof(err.message), format, arguments);
	va_end(arguments);
	exit(job_place ? gt_cli_error("%s: %s", job_place, err.message)
		       : gt_cli_usage_error(&command, "%s", err.message));
}

static const struct gt_option *option_named(const char *word)
{
	for (const struct gt_option *option = options; option->name; option++)
		if (word[1] == '-' ? !strcmp(word + 2, option->name)
				   : word[1] == option->letter && word[1] && !word[2])
			return option;
	return NULL;
}

/* Here a switch may be followed by a truth value, and a list by several words. Rewrites those as
 * the common parser takes them, and returns the words from "--" on. */
static char **normalise(char **words, struct gt_words *out)
{
	while (*words && strcmp(*words, "--") != 0) {
		const char *word = *words++;
		const struct gt_option *option = word[0] == '-' ? option_named(word) : NULL;

		if (option && option->type == GT_OPTION_LIST && *words && **words != '-') {
			for (; *words && **words != '-'; words++)
				gt_words_add(out, "--%s=%s", option->name, *words);
		} else if (option && gt_rocprofv3_parse_bool(*words) >= 0 &&
			   (option->type == GT_OPTION_FLAG || option->type == GT_OPTION_REFUSED)) {
			if (gt_rocprofv3_parse_bool(*words++))
				gt_words_add(out, "%s", word);
		} else {
			gt_words_add(out, "%s", word);
		}
	}
	return words;
}

static int64_t unit_ns(const char *option, const char *unit, size_t known)
{
	static const struct {
		const char *name;
		int64_t ns;
	} units[] = {{"nsec", 1},
		     {"usec", 1000},
		     {"msec", GT_NS_PER_MS},
		     {"sec", GT_NS_PER_S},
		     {"min", 60 * GT_NS_PER_S},
		     {"hour", 3600 * GT_NS_PER_S}};

	for (size_t i = 0; i < known; i++)
		if (strcasecmp(unit, units[i].name) == 0)
			return units[i].ns;
	refuse("--%s takes a unit such as sec, msec, usec or nsec, not '%s'", option, unit);
}

static void take_period(struct gt_launch *launch, const struct rocprofv3_args *settings)
{
	int64_t unit = unit_ns("collection-period-unit", settings->period_unit, 6);
	struct gt_words parts = {0};
	uint64_t delay, length;

	gt_words_split(&parts, "", settings->periods.items[0], ":");
	if (parts.count != 3 || !gt_parse_uint(parts.items[0], &delay) ||
	    !gt_parse_uint(parts.items[1], &length) || !length ||
	    __builtin_mul_overflow(delay, unit, &launch->delay) ||
	    __builtin_mul_overflow(length, unit, &launch->duration))
		refuse("--collection-period takes DELAY:LENGTH:1 in whole units, not '%s'",
		       settings->periods.items[0]);
	if (settings->periods.count > 1 || strcmp(parts.items[2], "1") != 0)
		refuse("--collection-period is supported for one period that does not repeat; "
		       "'gputape trace --duty' samples a whole run");
}

static void take_formats(struct gt_rocprofv3_job *job, const struct rocprofv3_args *settings)
{
	struct gt_words names = {0};

	for (size_t i = 0; i < settings->formats.count; i++)
		gt_words_split(&names, "", settings->formats.items[i], " ,");
	job->csv = !names.count;
	for (size_t i = 0; i < names.count; i++) {
		if (strcasecmp(names.items[i], "csv") == 0)
			job->csv = true;
		else if (strcasecmp(names.items[i], "json") == 0)
			job->json = true;
		else if (strcasecmp(names.items[i], "pftrace") == 0)
			job->pftrace = true;
		else
			refuse("--output-format %s is not supported; choose csv, json or pftrace",
			       names.items[i]);
	}
}

/* rocprofv3 counts iterations from 1, and may put a range in brackets. */
static const char *launches_of(const struct gt_words *iterations)
{
	struct gt_words parts = {0}, ranges = {0};

	for (size_t i = 0; i < iterations->count; i++)
		gt_words_split(&parts, "", iterations->items[i], "[], ");
	for (size_t i = 0; i < parts.count; i++) {
		struct gt_words ends = {0};
		uint64_t first, last;

		gt_words_split(&ends, "", parts.items[i], "-");
		if (ends.count != 1u + !!strchr(parts.items[i], '-') ||
		    !gt_parse_uint(ends.items[0], &first) ||
		    !gt_parse_uint(ends.items[ends.count - 1], &last) || !first || last < first)
			refuse("--kernel-iteration-range takes numbers from 1 and ranges such as "
			       "[3-5], not '%s'",
			       parts.items[i]);
		gt_words_add(&ranges, "%" PRIu64 "-%" PRIu64, first - 1, last - 1);
	}
	return ranges.count ? gt_words_join(&ranges, ',') : NULL;
}

static void take_counters(struct gt_rocprofv3_job *job, const struct rocprofv3_args *settings)
{
	struct gt_error err;

	for (size_t i = 0; i < settings->counters.count; i++)
		if (gt_stand_in_count(&job->launch.counters, &job->counters,
				      job_place ? job_place : "--pmc", settings->counters.items[i],
				      &err) < 0)
			exit(gt_cli_error("%s", err.message));
	job->launch.kernel_launches = launches_of(&settings->iterations);
	if (job->launch.counters.count) {
		job->domains |= GT_DOMAIN_COUNTER;
	} else if (job->launch.kernels || job->launch.exclude_kernels ||
		   job->launch.kernel_launches) {
		gt_cli_warning("as in rocprofv3, kernel filters apply to counters, not to traces");
		job->launch.kernels = job->launch.exclude_kernels = job->launch.kernel_launches =
			NULL;
	}
}

static const char *variable_or(const char *name, const char *otherwise)
{
	const char *value = getenv(name);

	return value && *value ? value : otherwise;
}

/* The command line overrides `job_words`, which come from the input file. */
static struct rocprofv3_args parse(char **argv, char **job_words)
{
	struct rocprofv3_args settings = {
		.job = {.folder = variable_or("ROCPROF_OUTPUT_PATH", "."),
			.prefix = variable_or("ROCPROF_OUTPUT_FILE_NAME", "%hostname%/%pid%"),
			.summary_file = "stderr",
			.unit = "nsec"},
		.period_unit = "sec"};
	struct gt_words words = {0}, operands;

	gt_words_add(&words, "%s", command.name);
	if (job_words)
		normalise(job_words, &words);
	char **rest = normalise(argv + 1, &words);

	gt_cli_parse(&command, (int)words.count, words.items, &settings, &operands);
	if (settings.version) {
		puts("rocprofv3 (the stand-in of gputape " GPUTAPE_VERSION ")");
		exit(gt_cli_finish(0));
	}
	if (settings.list)
		exit(gt_stand_in_list_counters());
	if (operands.count)
		refuse("unexpected '%s'; the program comes after '--'", operands.items[0]);
	if (!rest[0] || !rest[1])
		refuse("name the program to run, after '--'");
	settings.job.program = rest + 1;
	return settings;
}

static void add_job(gt_rocprofv3_jobs *jobs, struct rocprofv3_args settings, const char *subfolder)
{
	struct gt_rocprofv3_job *job = gt_array_push(jobs);

	if (!job)
		exit(gt_cli_error("out of memory"));
	*job = settings.job;
#define X(field, name, letter, bits, help) job->domains |= settings.field ? (bits) : 0;
	TRACES(X)
#undef X
	take_counters(job, &settings);
	if (!job->domains)
		refuse("choose what to collect, such as --kernel-trace, --sys-trace or --pmc");
	gt_stand_in_choose(&job->launch, job->domains);
	job->unit_ns = unit_ns("summary-units", job->unit, 4);
	job->naming = settings.truncated ? GT_NAMING_TRUNCATED
		      : settings.mangled ? GT_NAMING_MANGLED
					 : GT_NAMING_DEMANGLED;
	take_formats(job, &settings);
	if (settings.periods.count)
		take_period(&job->launch, &settings);
	if (subfolder)
		snprintf(job->subfolder, sizeof(job->subfolder), "%s_%zu/", subfolder, jobs->count);
}

struct destination {
	gt_rocprofv3_jobs *jobs;
	char **argv;
};

static void add_job_of_file(void *context, const char *place, char **words, const char *subfolder)
{
	const struct destination *to = context;

	job_place = place;
	add_job(to->jobs, parse(to->argv, words), subfolder);
	job_place = NULL;
}

void gt_rocprofv3_parse(char **argv, gt_rocprofv3_jobs *jobs)
{
	struct rocprofv3_args settings = parse(argv, NULL);
	struct gt_error err;

	if (!settings.input)
		add_job(jobs, settings, NULL);
	else if (gt_rocprofv3_input_read(settings.input, options, add_job_of_file,
					 &(struct destination){jobs, argv}, &err) < 0)
		exit(gt_cli_error("%s", err.message));
}
