/* Stands in for rocprofv3: runs each job, and writes its files for each process. */
#include "base/job.h"
#include "base/number.h"
#include "compat/rocprofv3/attach.h"
#include "compat/rocprofv3/definitions.h"
#include "compat/rocprofv3/files.h"
#include "compat/rocprofv3/options.h"
#include "compat/rocprofv3/prefix.h"
#include "compat/rocprofv3/rocpd.h"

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

/* Where the prefix does not tell processes apart, the later ones add their pid. */
static const char *choose_prefix(struct gt_words *taken, const struct gt_rocprofv3_job *job,
				 const struct gt_process *process)
{
	struct gt_buffer prefix = {0};

	gt_rocprofv3_expand(&prefix, job->folder, job->program, process);
	gt_buffer_printf(&prefix, "/%s", job->subfolder);
	gt_rocprofv3_expand(&prefix, job->prefix, job->program, process);
	for (size_t i = 0; i < taken->count; i++)
		if (strcmp(taken->items[i], gt_buffer_string(&prefix)) == 0)
			gt_buffer_printf(&prefix, "_%" PRId64, process->pid);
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
					       job->summary,	 job->unit,
					       job->unit_ns,	 &job->summary_groups};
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
	if (job->rocpd &&
	    gt_stand_in_write_database(
		    gt_rocpd_write, &(struct gt_rocpd_subject){results->view, &results->counters},
		    gt_word_printf("%s_results.db", results->prefix), err) < 0)
		return -1;
	if (results->totals.fills && !job->pftrace)
		gt_cli_note("%" PRIu64 " memsets are in none of these files; -f pftrace shows them",
			    results->totals.fills);
	if (job->json &&
	    gt_stand_in_write(gt_rocprofv3_write_json, &results->view.source, &results->view, err,
			      "%s_results.json", results->prefix) < 0)
		return -1;
	if (job->json && !job->csv && !job->rocpd &&
	    job->domains & (GT_DOMAIN_ALLOCATION | GT_DOMAIN_COUNTER))
		gt_cli_note("allocations and counters are not in the JSON; add -f csv for those");
	if (job->pftrace &&
	    gt_stand_in_write(gt_export_format_perfetto.write, &results->view.source, NULL, err,
			      "%s_results.pftrace", results->prefix) < 0)
		return -1;
	if ((job->summary || job->summary_per_domain || job->summary_groups.count) &&
	    write_summary(results, err) < 0)
		return -1;
	gt_cli_note("wrote %s_*", results->prefix);
	return 0;
}

static int gather(struct job_results *results, struct gt_error *err)
{
	struct gt_domain_view counted = results->view;

	counted.domains = GT_DOMAIN_KERNEL | GT_DOMAIN_COUNTER;
	counted.renames = NULL;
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

static bool is_chosen_rank(const struct gt_rocprofv3_job *job, int64_t rank)
{
	uint64_t named;

	if (job->rank_variable && gt_parse_uint(gt_variable_or(job->rank_variable, ""), &named))
		rank = (int64_t)named;
	return rank < 0 || gt_ranges_have(&job->ranks, rank);
}

static bool is_chosen(const struct gt_rocprofv3_job *job, const struct gt_stand_in_run *run,
		      size_t process)
{
	return is_chosen_rank(job, run->source->catalog->processes.items[process].rank) &&
	       (!job->pid || gt_rocprofv3_is_attached(run, job, process));
}

static int write_processes(const struct gt_rocprofv3_job *job, const struct gt_stand_in_run *run,
			   struct gt_error *err)
{
	struct gt_source *source = run->source;
	struct gt_marker_ranges ranges = {0};
	struct gt_words prefixes = {0};
	int status = job->renames ? gt_marker_ranges_read(&ranges, source, err) : 0;

	gt_rocprofv3_label_agents_by_type(job->agents_by_type);
	/* The catalog lists the processes only after a first reading. */
	for (uint32_t i = 0; !status && (!i || i < source->catalog->processes.count); i++) {
		struct job_results results = {
			.job = job, .view = gt_domain_view(source, job->domains, job->naming)};

		results.view.source.only_process = i + 1;
		results.view.renames = &ranges;
		results.view.periods = job->periods;
		results.view.periods.start = run->start;
		status = gather(&results, err);
		if (!status && has_events(&results) && is_chosen(job, run, i)) {
			results.prefix =
				choose_prefix(&prefixes, job, &source->catalog->processes.items[i]);
			status = write_results(&results, err);
		}
		gt_rocprofv3_totals_finish(&results.totals);
		gt_counter_table_finish(&results.counters);
	}
	gt_marker_ranges_finish(&ranges);
	if (!status && !prefixes.count && is_chosen_rank(job, gt_job_rank()))
		gt_cli_warning(
			"the program did nothing of what was asked for, so there are no files");
	return status;
}

int main(int argc, char **argv)
{
	static gt_rocprofv3_jobs jobs;
	const char *preloaded = gt_word_printf("%s", gt_variable_or("LD_PRELOAD", ""));
	int status = 0;

	(void)argc;
	gt_rocprofv3_parse(argv, &jobs);
	for (size_t i = 0; i < jobs.count && !status; i++) {
		struct gt_rocprofv3_job *job = &jobs.items[i];
		struct gt_stand_in_run run;
		struct gt_error err;

		if (job->preload.count)
			setenv("LD_PRELOAD",
			       gt_word_printf("%s:%s", gt_words_join(&job->preload, ':'),
					      preloaded),
			       1);
		else if (i)
			setenv("LD_PRELOAD", preloaded, 1);
		job->launch.needs_streams =
			i + 1 < jobs.count || strcasecmp(job->summary_file, "stdout") == 0;
		gt_rocprofv3_define(job->definitions);
		bool failed = (job->pid ? gt_rocprofv3_attach(&run, job)
					: gt_stand_in_run(&run, job->launch, job->program)) &&
			      write_processes(job, &run, &err) < 0;

		status = gt_stand_in_end(&run, failed ? &err : NULL);
	}
	return gt_launch_exit_status(status);
}
