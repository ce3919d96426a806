#include "compat/hosttrace/files.h"

#include "analysis/sections/call_tree.h"
#include "base/file.h"
#include "base/job.h"
#include "base/settings.h"
#include "base/text.h"
#include "cli/commands.h"
#include "command/result_file.h"
#include "compat/hosttrace/perfetto_relay.h"
#include "import/input.h"
#include "tape/folder.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#define LATEST "hosttrace.perfetto-trace"
#define LABEL_LIMIT 120
#define INDENT_LIMIT 64

struct conversion {
	const char *folder;
	char suffix[32]; /* What tells this process's files from those of the others. */
	long pid;
	int rank; /* -1 outside a job, and in a forked child. */
	bool is_forked;
	struct gt_tape_folder tape; /* Its files are only those of this process. */
};

/* A process has a file for each program that it has run. */
static int find_files(struct conversion *conversion, const char *tape)
{
	char host[HOST_NAME_MAX + 1] = "", stem[sizeof(host) + 32];
	struct gt_tape_folder *listing = &conversion->tape;
	struct gt_error err;
	size_t kept = 0;

	gethostname(host, sizeof(host) - 1);
	size_t size = (size_t)snprintf(stem, sizeof(stem), "%s-%ld", host, conversion->pid);

	if (gt_tape_folder_list(tape, listing, &err) < 0)
		return gt_cli_error("%s", err.message);
	for (size_t i = 0; i < listing->files.count; i++) {
		const char *name = gt_file_name(listing->files.items[i]);

		if (gt_starts_with(name, stem) && strchr(".-", name[size]))
			listing->files.items[kept++] = listing->files.items[i];
	}
	listing->files.count = kept;
	return kept ? 0 : gt_cli_error("%s: holds no file of process %ld", tape, conversion->pid);
}

static void expand_output_file(struct gt_buffer *out, const struct conversion *conversion,
			       const char *pattern)
{
	static const char *const keys[] = {"%rank%", "%pid%", "%p"};

	while (*pattern) {
		size_t key = 0;

		while (key < GT_COUNT_OF(keys) && !gt_starts_with(pattern, keys[key]))
			key++;
		if (key == GT_COUNT_OF(keys)) {
			gt_buffer_byte(out, *pattern++);
			continue;
		}
		gt_buffer_int(out, key ? conversion->pid : GT_MAX(conversion->rank, 0));
		pattern += strlen(keys[key]);
	}
}

/* The process that ends last, which is usually the first, keeps the name. A user's file stays. */
static void link_latest(const struct conversion *conversion, const char *path)
{
	char link[sizeof(LATEST) + 16];
	struct stat status;

	snprintf(link, sizeof(link), conversion->rank < 0 ? LATEST : LATEST ".%d",
		 conversion->rank);
	if (lstat(link, &status) == 0 && S_ISLNK(status.st_mode))
		unlink(link);
	if (symlink(path, link) < 0)
		gt_cli_warning("%s: cannot link it to this run's trace: %s", link, strerror(errno));
}

/* The file stays in any case, so that nothing is lost when the service is not there. */
static void offer_to_system(const struct conversion *conversion, const char *path)
{
	const char *backend = getenv("HOSTTRACE_BACKEND");
	bool is_named = backend && (!strcasecmp(backend, "system") || !strcasecmp(backend, "all"));
	struct gt_error err;

	if (gt_value_is_on(getenv("HOSTTRACE_BACKEND_SYSTEM"), is_named) &&
	    gt_perfetto_relay(path, conversion->pid, &err) < 0)
		gt_cli_warning(
			"the system trace lacks this process: %s. Its events are in %s, which "
			"'gputape merge' can add",
			err.message, path);
}

static int write_perfetto(const struct conversion *conversion)
{
	const char *pattern = getenv("HOSTTRACE_OUTPUT_FILE");
	bool is_named = pattern && *pattern;
	struct gt_buffer path = {0};

	if (is_named)
		expand_output_file(&path, conversion, pattern);
	else
		gt_buffer_printf(&path, "%s/perfetto-trace.%ld.proto", conversion->folder,
				 conversion->rank < 0 ? conversion->pid : conversion->rank);
	char *head[] = {"export",   "--force", "--format",
			"perfetto", "-o",      (char *)gt_buffer_string(&path),
			"--"};
	size_t count = GT_COUNT_OF(head) + conversion->tape.files.count;
	char *argv[count + 1];

	memcpy(mempcpy(argv, head, sizeof(head)), conversion->tape.files.items,
	       conversion->tape.files.count * sizeof(char *));
	argv[count] = NULL;
	int status = gt_command_export.run((int)count, argv);

	if (!status && !is_named && !conversion->is_forked)
		link_latest(conversion, path.data);
	if (!status)
		offer_to_system(conversion, path.data);
	gt_buffer_finish(&path);
	return status;
}

/* What timemory calls a measure, and how it shows it. The first is wall time. */
static const struct component {
	int measure;
	const char *name;
	const char *title;
	const char *unit;
	double scale;
} components[] = {
	{-1, "wall_clock", "REAL-CLOCK TIMER (I.E. WALL-CLOCK TIMER)", "sec", 1e-9},
	{GT_MEASURE_cpu_ns, "cpu_clock", "CPU TIME", "sec", 1e-9},
	{GT_MEASURE_user_ns, "user_clock", "CPU TIME IN USER MODE", "sec", 1e-9},
	{GT_MEASURE_system_ns, "system_clock", "CPU TIME IN THE KERNEL", "sec", 1e-9},
	{GT_MEASURE_peak_memory_bytes, "peak_rss", "GROWTH OF THE PEAK RESIDENT SET", "MB", 1e-6},
	{GT_MEASURE_page_faults, "page_faults", "PAGE FAULTS", "-", 1},
	{GT_MEASURE_context_switches, "context_switches", "CONTEXT SWITCHES", "-", 1},
	{GT_MEASURE_read_bytes, "read_bytes", "BYTES READ", "MB", 1e-6},
	{GT_MEASURE_written_bytes, "written_bytes", "BYTES WRITTEN", "MB", 1e-6},
};

struct profile {
	const struct gt_catalog *catalog;
	const struct gt_call_tree *tree;
	const struct component *component;
};

enum figure {
	SUM,
	MEAN,
	MIN,
	MAX,
	VARIANCE,
	DEVIATION,
	FIGURES
};

/* Returns how many it knows: only wall time has extremes and a deviation. */
static int figures_of(const struct profile *profile, const struct gt_call_node *node,
		      double figures[FIGURES])
{
	const struct component *component = profile->component;
	int64_t sum = component->measure < 0 ? node->total_ns : node->measures[component->measure];

	figures[SUM] = (double)GT_MAX(sum, 0) * component->scale;
	figures[MEAN] = figures[SUM] / (double)GT_MAX(node->count, 1);
	figures[MIN] = (double)node->min_ns * component->scale;
	figures[MAX] = (double)node->max_ns * component->scale;
	figures[DEVIATION] = (double)node->deviation_ns * component->scale;
	figures[VARIANCE] = figures[DEVIATION] * figures[DEVIATION];
	return component->measure < 0 && node->count ? FIGURES : MIN;
}

/* Call it for each row in turn: `thread` counts the threads from 0. */
static void make_label(struct gt_buffer *label, const struct profile *profile, size_t row,
		       int *thread)
{
	const struct gt_call_node *node = &profile->tree->rows.items[row];
	struct gt_text name = gt_catalog_text(profile->catalog, node->name);
	int depth = (int)GT_MIN(node->place.depth, INDENT_LIMIT);

	*thread = row ? *thread + (node->thread != node[-1].thread ||
				   node->process != node[-1].process)
		      : 0;
	label->size = 0;
	gt_buffer_printf(label, "|%d>>> %*s%s", *thread, depth ? 2 * (depth - 1) : 0, "",
			 depth ? "|_" : "");
	gt_text_terminal(label, name.bytes, name.size);
}

static void write_rule(FILE *file, int width)
{
	fputc('|', file);
	while (width--)
		fputc('-', file);
	fputs("|\n", file);
}

static void write_text(FILE *file, const struct profile *profile)
{
	static const char *const headings[FIGURES] = {"SUM", "MEAN", "MIN", "MAX", "VAR", "STDDEV"};
	const struct component *component = profile->component;
	struct gt_buffer label = {0};
	int label_width = 8, thread = 0;

	for (size_t i = 0; i < profile->tree->rows.count; i++) {
		make_label(&label, profile, i, &thread);
		label_width = (int)GT_MAX((size_t)label_width, GT_MIN(label.size, LABEL_LIMIT));
	}
	int width = label_width + 151, margin = (width - (int)strlen(component->title)) / 2;

	write_rule(file, width);
	fprintf(file, "|%*s%-*s|\n", margin, "", width - margin, component->title);
	write_rule(file, width);
	fprintf(file, "| %-*s | %10s | %5s | %-16s | %-5s |", label_width, "LABEL", "COUNT",
		"DEPTH", "METRIC", "UNITS");
	for (int figure = 0; figure < FIGURES; figure++)
		fprintf(file, " %12s |", headings[figure]);
	fprintf(file, " %8s |\n", "% SELF");
	write_rule(file, width);
	for (size_t i = 0; i < profile->tree->rows.count; i++) {
		const struct gt_call_node *node = &profile->tree->rows.items[i];
		double figures[FIGURES];
		int known = figures_of(profile, node, figures);

		make_label(&label, profile, i, &thread);
		fprintf(file, "| %-*s | %10" PRId64 " | %5" PRId64 " | %-16s | %-5s |", label_width,
			gt_buffer_string(&label), node->count, node->place.depth, component->name,
			component->unit);
		for (int figure = 0; figure < known; figure++)
			fprintf(file, " %12.6f |", figures[figure]);
		for (int figure = known; figure < FIGURES; figure++)
			fprintf(file, " %12s |", "-");
		if (component->measure < 0 && node->total_ns)
			fprintf(file, " %8.1f |\n", 100 * gt_share(node->self_ns, node->total_ns));
		else
			fprintf(file, " %8s |\n", "-");
	}
	write_rule(file, width);
	gt_buffer_finish(&label);
}

static void write_json(FILE *file, const struct profile *profile)
{
	static const char *const keys[FIGURES] = {"sum", "mean",     "min",
						  "max", "variance", "stddev"};
	const struct component *component = profile->component;
	struct gt_buffer label = {0}, quoted = {0};
	int thread = 0;

	fprintf(file,
		"{\"timemory\": {\"%s\": {\"type\": \"%s\", \"unit_repr\": \"%s\", \"ranks\": "
		"[{\"rank\": %d, "
		"\"graph_size\": %zu, \"graph\": [",
		component->name, component->name, component->unit, GT_MAX(gt_job_rank(), 0),
		profile->tree->rows.count);
	for (size_t i = 0; i < profile->tree->rows.count; i++) {
		const struct gt_call_node *node = &profile->tree->rows.items[i];
		double figures[FIGURES];
		int known = figures_of(profile, node, figures);

		make_label(&label, profile, i, &thread);
		quoted.size = 0;
		gt_text_json(&quoted, label.data, label.size);
		fprintf(file,
			"%s\n {\"prefix\": %s, \"depth\": %" PRId64
			", \"entry\": {\"laps\": %" PRId64
			", \"repr_data\": %.15g}, \"stats\": {\"count\": %" PRId64,
			i ? "," : "", gt_buffer_string(&quoted), node->place.depth, node->count,
			figures[SUM], node->count);
		for (int figure = 0; figure < known; figure++)
			fprintf(file, ", \"%s\": %.15g", keys[figure], figures[figure]);
		fputs("}}", file);
	}
	fputs("]}]}}}\n", file);
	gt_buffer_finish(&label);
	gt_buffer_finish(&quoted);
}

static int write_file(const struct conversion *conversion, const struct profile *profile,
		      const char *extension,
		      void (*write)(FILE *file, const struct profile *profile))
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s%s.%s", conversion->folder, profile->component->name,
		 conversion->suffix, extension);
	struct gt_result_file result;
	struct gt_error err;

	if (gt_result_file_open(&result, path, NULL, GT_NEW_FILE_REPLACES, &err) < 0)
		return gt_cli_error("%s", err.message);
	FILE *file = gt_result_file_stream(&result, &err);

	if (file)
		write(file, profile);
	if (gt_result_file_close(&result, file ? 0 : -1, &err) < 0)
		return gt_cli_error("%s", err.message);
	gt_cli_note("wrote %s", path);
	return 0;
}

static bool has_component(const struct gt_call_tree *tree, const struct component *component)
{
	for (size_t i = 0; component->measure >= 0 && i < tree->rows.count; i++)
		if (tree->rows.items[i].measures[component->measure] != GT_UNKNOWN)
			return true;
	return component->measure < 0;
}

static int write_timemory(const struct conversion *conversion)
{
	struct gt_error err;
	struct gt_source *source = gt_input_open((char **)conversion->tape.files.items,
						 conversion->tape.files.count, &err);
	struct gt_report report = {source, NULL, GT_FOR_MARKER_TREE, .err = &err};
	int status = 0;

	if (!source || gt_report_make(&report) < 0)
		status = gt_cli_error("%s", err.message);
	for (size_t i = 0; !status && i < GT_COUNT_OF(components); i++) {
		struct profile profile = {source->catalog, gt_call_tree_of(&report),
					  &components[i]};

		if (has_component(profile.tree, &components[i]))
			status = write_file(conversion, &profile, "txt", write_text) ||
				 write_file(conversion, &profile, "json", write_json);
	}
	gt_report_finish(&report);
	gt_source_destroy(source);
	return status;
}

int gt_hosttrace_convert(int argc, char **argv)
{
	enum {
		DIRECTORY,
		FOLDER,
		TAPE,
		PID,
		PERFETTO,
		TIMEMORY,
		FORKED,
		ARGUMENTS
	};

	if (argc != ARGUMENTS)
		return gt_cli_error(
			"--convert is the runtime's own; 'gputape export' converts a tape");
	struct conversion conversion = {.folder = argv[FOLDER],
					.pid = strtol(argv[PID], NULL, 10),
					.rank = *argv[FORKED] ? -1 : gt_job_rank(),
					.is_forked = *argv[FORKED]};

	if (chdir(argv[DIRECTORY]) < 0 || (mkdir(conversion.folder, 0777) < 0 && errno != EEXIST))
		return gt_cli_error("%s/%s: cannot create: %s", argv[DIRECTORY], conversion.folder,
				    strerror(errno));
	if (conversion.rank >= 0 || conversion.is_forked)
		snprintf(conversion.suffix, sizeof(conversion.suffix), "-%ld",
			 conversion.is_forked ? conversion.pid : conversion.rank);
	int status = find_files(&conversion, argv[TAPE]) ||
		     (*argv[PERFETTO] && write_perfetto(&conversion)) ||
		     (*argv[TIMEMORY] && write_timemory(&conversion));

	gt_tape_folder_finish(&conversion.tape);
	return status;
}
