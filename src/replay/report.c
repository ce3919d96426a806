#include "replay/report.h"

#include "analysis/amount.h"
#include "analysis/labels.h"
#include "replay/search.h"

#include <inttypes.h>

struct replay_facts {
	gt_name verdict, explanation, device;
	bool complete;
	uint64_t passes;
	struct gt_replay_totals totals;
	struct gt_table readbacks;
	int64_t first_launch_ns, end_ns, gpu_ns, pass_gpu_ns[3];
	gt_name damaged_address;
	uint64_t damaged_size;
};

#define FACT(member, key, type) GT_COLUMN(replay_facts, member, key, key, type, IF_SET)

static const struct gt_column fact_columns[] = {
	FACT(verdict, "verdict", NAME),
	FACT(explanation, "explanation", NAME),
	GT_COLUMN(replay_facts, device, "device", "device", NAME, ALWAYS),
	FACT(complete, "complete", FLAG),
	FACT(passes, "passes", COUNT),
	FACT(totals.launches, "launches", COUNT),
	FACT(totals.graphs, "graph_launches", COUNT),
	FACT(readbacks, "readbacks", TABLE),
	FACT(totals.wall_ns, "wall_ns", TIME),
	FACT(first_launch_ns, "first_launch_ns", TIME),
	FACT(end_ns, "end_ns", TIME),
	{0},
};

static const struct gt_column readback_columns[] = {
	FACT(totals.compared, "compared", COUNT),
	FACT(totals.different, "different", COUNT),
	FACT(totals.tolerated, "within_tolerance", COUNT),
	FACT(totals.skipped, "skipped", COUNT),
	{0},
};

static const struct gt_column gpu_columns[] = {
	FACT(gpu_ns, "total_ns", TIME),
	FACT(totals.kernel_ns, "kernel_ns", TIME),
	FACT(totals.graph_ns, "graph_ns", TIME),
	FACT(pass_gpu_ns[0], "pass_least_ns", TIME),
	FACT(pass_gpu_ns[1], "pass_median_ns", TIME),
	FACT(pass_gpu_ns[2], "pass_most_ns", TIME),
	{0},
};

static const struct gt_column damaged_columns[] = {
	FACT(damaged_address, "address", NAME),
	FACT(damaged_size, "size", BYTES),
	{0},
};

struct replay_verdict {
	const char *word;
	int exit_status;
};

static struct replay_verdict verdict_of(const struct gt_search *search,
					const struct gt_replay_result *result)
{
	if (result->outcome == GT_OUTCOME_FOUND)
		return (struct replay_verdict){search->verdict, search->exit_status};
	if (result->outcome == GT_OUTCOME_FAULT)
		return (struct replay_verdict){"fault", 1};
	if (result->outcome == GT_OUTCOME_HANG)
		return (struct replay_verdict){"hang", GT_EXIT_HANG};
	if (result->totals.different)
		return (struct replay_verdict){"different", GT_EXIT_DIFFERENT};
	if (!result->has_kernels)
		return (struct replay_verdict){"empty", 1};
	return (struct replay_verdict){result->totals.after_launch ? "match" : "unverified", 0};
}

void gt_describe_difference(struct gt_buffer *out, const struct gt_difference *difference)
{
	gt_buffer_printf(out,
			 "the first is read-back %" PRIu64 ", of %" PRIu64 " bytes at %#" PRIx64,
			 difference->number, difference->size, difference->range.address);
	if (difference->offset_is_exact || difference->offset)
		gt_buffer_printf(out, ", %s byte %" PRIu64,
				 difference->offset_is_exact ? "from" : "somewhere after",
				 difference->offset);
}

static void explain(struct gt_buffer *out, const struct gt_replay_result *result)
{
	const struct gt_replay_totals *totals = &result->totals;

	if (result->outcome != GT_OUTCOME_FINISHED) {
		gt_buffer_text(out, result->message.message);
	} else if (totals->different) {
		gt_buffer_printf(out, "%" PRIu64 " of %" PRIu64 " read-back%s differed; ",
				 totals->different, totals->compared,
				 gt_plural(totals->compared, "s"));
		gt_describe_difference(out, &result->difference);
	} else if (!result->has_kernels) {
		gt_buffer_text(out, "the recording launches no kernel, so none was checked; "
				    "'gputape info' shows what it holds, and 'gputape trace' which "
				    "process and API launch the program's kernels");
	} else if (totals->after_launch) {
		gt_buffer_printf(out, "%" PRIu64 " of %" PRIu64 " read-back%s identical",
				 totals->compared - totals->tolerated, totals->compared,
				 gt_plural(totals->compared, "s"));
		if (totals->tolerated)
			gt_buffer_printf(out, ", and %" PRIu64 " within the tolerance",
					 totals->tolerated);
	} else {
		gt_buffer_text(out, "there was no read-back to compare");
		gt_buffer_text(out, totals->compared ? " after the first launch" : "");
	}
}

static void add_times(struct gt_document *document, const struct replay_facts *facts)
{
	const struct gt_replay_totals *totals = &facts->totals;
	char parts[128] = "";

	if (totals->graphs)
		snprintf(parts, sizeof(parts), " (%s in kernels, %s in graphs)",
			 gt_label_duration(totals->kernel_ns).text,
			 gt_label_duration(totals->graph_ns).text);
	gt_document_line(document, "wall time: %s", gt_label_duration(totals->wall_ns).text);
	gt_document_line(document, "GPU time: %s%s", gt_label_duration(facts->gpu_ns).text, parts);
	if (facts->passes > 1)
		gt_document_line(document, "GPU time of one pass: median %s, least %s, most %s",
				 gt_label_duration(facts->pass_gpu_ns[1]).text,
				 gt_label_duration(facts->pass_gpu_ns[0]).text,
				 gt_label_duration(facts->pass_gpu_ns[2]).text);
}

/* For a replay that got to its end. */
static void add_summary(struct gt_document *document, const struct gt_replay_options *options,
			const struct replay_facts *facts)
{
	const struct gt_replay_totals *totals = &facts->totals;
	char passes[48] = "";

	if (facts->passes > 1 && !options->search)
		snprintf(passes, sizeof(passes), " in %" PRIu64 " passes", facts->passes);
	gt_document_line(document, "replayed %" PRIu64 " launch%s%s on %s", totals->launches,
			 gt_plural(totals->launches, "es"), passes,
			 gt_catalog_text(document->catalog, facts->device).bytes);
	if (options->timing)
		add_times(document, facts);
	if (totals->skipped)
		gt_document_caution(
			document,
			gt_name_printf(document->catalog,
				       "%" PRIu64 " read-back%s not compared: %s", totals->skipped,
				       totals->skipped == 1 ? " was" : "s were",
				       options->kernel_filter
					       ? "the filter left out kernels that came before"
					       : "the tape does not say what the program got"));
}

static struct gt_table object(const char *key, const struct gt_column *columns, const void *row)
{
	return (struct gt_table){key, .total_columns = columns, .totals = row};
}

int gt_replay_describe(struct gt_document *document, struct gt_recording *recording,
		       const struct gt_replay_options *options,
		       const struct gt_replay_result *result, int64_t began)
{
	struct replay_facts *facts = gt_document_rows(document, 1, sizeof(*facts));
	struct replay_verdict verdict = verdict_of(options->search, result);
	const struct gt_replay_totals *totals = &result->totals;
	bool is_finished = result->outcome == GT_OUTCOME_FINISHED,
	     is_timed = is_finished && totals->first_launch_time;
	struct gt_catalog *catalog = document->catalog;
	struct gt_buffer explanation = {0};

	if (!facts)
		return 1;
	explain(&explanation, result);
	*facts = (struct replay_facts){
		.verdict = gt_catalog_name(catalog, verdict.word),
		.explanation = gt_catalog_name(catalog, gt_buffer_string(&explanation)),
		.device = gt_catalog_name(catalog, result->device),
		.complete = recording->is_complete,
		.passes = result->passes,
		.totals = *totals,
		.readbacks = object(NULL, readback_columns, facts),
		.first_launch_ns = is_timed ? totals->first_launch_time - began : GT_UNKNOWN,
		.end_ns = is_timed ? totals->end_time - began : GT_UNKNOWN,
		.gpu_ns = totals->kernel_ns + totals->graph_ns,
		.damaged_address = gt_name_printf(catalog, "%#" PRIx64, result->damaged.address),
		.damaged_size = result->damaged.size,
	};
	memcpy(facts->pass_gpu_ns, result->pass_gpu_ns, sizeof(facts->pass_gpu_ns));
	document->fact_columns = fact_columns;
	document->facts = facts;
	if (totals->without_data)
		gt_document_caution(
			document,
			gt_name_printf(
				catalog,
				"the tolerance was not applied to %" PRIu64
				" read-back%s, of which the tape holds only hashes; raise record's "
				"--readback-data",
				totals->without_data, gt_plural(totals->without_data, "s")));
	if (is_finished)
		add_summary(document, options, facts);
	if (options->timing)
		gt_document_add(document, object("gpu", gpu_columns, facts));
	if (options->search && options->search->describe)
		options->search->describe(document, result);
	if (result->damaged.size)
		gt_document_add(document, object("allocation", damaged_columns, facts));
	gt_document_line(document, "%s: %s", verdict.word, gt_buffer_string(&explanation));
	gt_blame_describe(document, recording, result);
	gt_buffer_finish(&explanation);
	return verdict.exit_status;
}
