/* Stands in for rocprofv3: runs each job, and writes its files for each process. */
#include "base/job.h"
#include "compat/rocprofv3/files.h"
#include "compat/rocprofv3/options.h"
#include "import/io/span.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* One process of one run. */
struct job_results {
	const struct gt_rocprofv3_job *job;
	struct gt_domain_view view;
	struct gt_rocprofv3_totals totals;
	struct gt_counter_table counters;
	const char *prefix;
};

static void put_variable(struct gt_buffer *out, const char *name, const char *otherwise)
{
	gt_buffer_text(out, getenv(name) ? getenv(name) : otherwise);
}

/* False for an unknown key. */
static bool expand_key(struct gt_buffer *out, struct gt_text key,
		       const struct gt_rocprofv3_job *job, int64_t pid)
{
	char text[HOST_NAME_MAX + 256] = "";

	if (gt_span_is(key, "pid")) {
		gt_buffer_int(out, pid);
	} else if (gt_span_is(key, "rank")) {
		gt_buffer_int(out, gt_job_rank() < 0 ? pid : gt_job_rank());
	} else if (gt_span_is(key, "job")) {
		put_variable(out, "SLURM_JOB_ID", "0");
	} else if (gt_span_is(key, "tag")) {
		gt_buffer_text(out, basename(job->program[0]));
	} else if (gt_span_is(key, "hostname") && gethostname(text, HOST_NAME_MAX) == 0) {
		gt_buffer_text(out, text);
	} else if (gt_span_is(key, "cwd")) {
		put_variable(out, "PWD", ".");
	} else if (gt_span_starts(key, "env{") && gt_span_ends(key, "}")) {
		snprintf(text, sizeof(text), "%.*s", (int)key.size - 5, key.bytes + 4);
		put_variable(out, text, "");
	} else {
		return false;
	}
	return true;
}

static void expand(struct gt_buffer *out, const char *text, const struct gt_rocprofv3_job *job,
		   int64_t pid)
{
	while (*text) {
		const char *close = *text == '%' ? strchr(text + 1, '%') : NULL;

		if (close && expand_key(out, gt_span_between(text + 1, close), job, pid))
			text = close + 1;
		else
			gt_buffer_byte(out, *text++);
	}
}

/* Where the prefix does not tell processes apart, the later ones add their pid. */
static const char *choose_prefix(struct gt_words *taken, const struct gt_rocprofv3_job *job,
				 int64_t pid)
{
	struct gt_buffer prefix = {0};

	expand(&prefix, job->folder, job, pid);
	gt_buffer_printf(&prefix, "/%s", job->subfolder);
	expand(&prefix, job->prefix, job, pid);
	for (size_t i = 0; i < taken->count; i++)
		if (strcmp(taken->items[i], gt_buffer_string(&prefix)) == 0)
			gt_buffer_printf(&prefix, "_%" PRId64, pid);
	gt_words_add(taken, "%s", gt_buffer_string(&prefix));
	gt_buffer_finish(&prefix);
	return taken->items[taken->count - 1];
}

static int write_tables(struct job_results *results, struct gt_error *err)
{
	const struct gt_rocprofv3_job *job = results->job;
	struct gt_source *source = &results->view.source;

	for (size_t i = 0; i < GT_ROCPROFV3_TABLES; i++) {
		const struct gt_rocprofv3_table *table = &gt_rocprofv3_tables[i];
		struct gt_domain_view part = results->view;

		part.domains &= table->domains;
		if (!results->totals.tables[i].all.calls)
			continue;
		if (gt_stand_in_write(gt_rocprofv3_write_trace, &part.source, table, err,
				      "%s_%s_trace.csv", results->prefix, table->stem) < 0)
			return -1;
		if (job->stats && table->is_timed &&
		    gt_stand_in_write(gt_rocprofv3_write_statistics, source,
				      &results->totals.tables[i], err, "%s_%s_stats.csv",
				      results->prefix, table->stem) < 0)
			return -1;
	}
	if (results->counters.launches.count &&
	    gt_stand_in_write(gt_rocprofv3_write_counters, source, &results->counters, err,
			      "%s_counter_collection.csv", results->prefix) < 0)
		return -1;
	if (results->totals.fills)
		gt_cli_note("%" PRIu64 " memsets are in no CSV file; -f pftrace shows them",
			    results->totals.fills);
	if (job->stats &&
	    gt_stand_in_write(gt_rocprofv3_write_statistics, source, &results->totals.domains, err,
			      "%s_domain_stats.csv", results->prefix) < 0)
		return -1;
	return gt_stand_in_write(gt_rocprofv3_write_agents, source, &results->view, err,
				 "%s_agent_info.csv", results->prefix);
}

static int write_summary(struct job_results *results, struct gt_error *err)
{
	const struct gt_rocprofv3_job *job = results->job;
	struct gt_rocprofv3_summary summary = {&results->totals, job->summary_per_domain,
					       job->summary, job->unit, job->unit_ns};
	bool to_stdout = strcasecmp(job->summary_file, "stdout") == 0;

	if (!to_stdout && strcasecmp(job->summary_file, "stderr") != 0)
		return gt_stand_in_write(gt_rocprofv3_write_summary, &results->view.source,
					 &summary, err, "%s_%s.txt", results->prefix,
					 job->summary_file);
	struct gt_export export = {&results->view.source, .label = job->summary_file,
				   .subject = &summary};

	return gt_export_to_descriptor(gt_rocprofv3_write_summary, export,
				       to_stdout ? STDOUT_FILENO : STDERR_FILENO,
				       GT_COMPRESSION_NONE, err);
}

static int write_results(struct job_results *results, struct gt_error *err)
{
	const struct gt_rocprofv3_job *job = results->job;

	if (job->csv && write_tables(results, err) < 0)
		return -1;
	if (job->json &&
	    gt_stand_in_write(gt_rocprofv3_write_json, &results->view.source, &results->view, err,
			      "%s_results.json", results->prefix) < 0)
		return -1;
	if (job->json && !job->csv && job->domains & (GT_DOMAIN_ALLOCATION | GT_DOMAIN_COUNTER))
		gt_cli_note("allocations and counters are not in the JSON; add -f csv for those");
	if (job->pftrace &&
	    gt_stand_in_write(gt_export_format_perfetto.write, &results->view.source, NULL, err,
			      "%s_results.pftrace", results->prefix) < 0)
		return -1;
	if ((job->summary || job->summary_per_domain) && write_summary(results, err) < 0)
		return -1;
	gt_cli_note("wrote %s_*", results->prefix);
	return 0;
}

static int gather(struct job_results *results, struct gt_error *err)
{
	struct gt_domain_view counted = results->view;

	counted.domains = GT_DOMAIN_KERNEL | GT_DOMAIN_COUNTER;
	results->counters.columns = results->job->counters.columns;
	if (results->counters.columns.count &&
	    gt_counter_table_add(&results->counters, &counted.source, err) < 0)
		return -1;
	return gt_rocprofv3_totals_make(&results->totals, &results->view.source, err);
}

static bool has_events(const struct job_results *results)
{
	for (size_t i = 0; i < GT_ROCPROFV3_TABLES; i++)
		if (results->totals.tables[i].all.calls)
			return true;
	return results->counters.launches.count;
}

static int write_processes(const struct gt_rocprofv3_job *job, struct gt_source *source,
			   struct gt_error *err)
{
	struct gt_words prefixes = {0};
	int status = 0;

	/* The catalog lists the processes only after a first reading. */
	for (uint32_t i = 0; !status && (!i || i < source->catalog->processes.count); i++) {
		struct job_results results = {
			.job = job, .view = gt_domain_view(source, job->domains, job->naming)};

		results.view.only_process = i + 1;
		status = gather(&results, err);
		if (!status && has_events(&results)) {
			results.prefix = choose_prefix(&prefixes, job,
						       source->catalog->processes.items[i].pid);
			status = write_results(&results, err);
		}
		gt_rocprofv3_totals_finish(&results.totals);
		gt_counter_table_finish(&results.counters);
	}
	if (!status && !prefixes.count)
		gt_cli_warning(
			"the program did nothing of what was asked for, so there are no files");
	return status;
}

int main(int argc, char **argv)
{
	static gt_rocprofv3_jobs jobs;
	int status = 0;

	(void)argc;
	gt_rocprofv3_parse(argv, &jobs);
	for (size_t i = 0; i < jobs.count && !status; i++) {
		struct gt_rocprofv3_job *job = &jobs.items[i];
		struct gt_stand_in_run run;
		struct gt_error err;

		job->launch.needs_streams =
			i + 1 < jobs.count || strcasecmp(job->summary_file, "stdout") == 0;
		bool failed = gt_stand_in_run(&run, job->launch, job->program) &&
			      write_processes(job, run.source, &err) < 0;

		status = gt_stand_in_end(&run, failed ? &err : NULL);
	}
	return gt_launch_exit_status(status);
}
