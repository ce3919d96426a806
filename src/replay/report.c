#include "replay/report.h"

#include "analysis/amount.h"
#include "analysis/labels.h"
#include "replay/culprit.h"
#include "replay/search.h"
#include "replay/wording.h"
#include "tape/blind_spots.h"
#include "tape/window_files.h"

#include <inttypes.h>
#include <math.h>

struct replay_facts {
	gt_name verdict, explanation, device;
	bool complete;
	uint64_t passes;
	struct gt_replay_totals totals;
	struct gt_table readbacks;
	int64_t first_launch_ns, end_ns, gpu_ns, pass_gpu_ns[3];
	gt_name damaged_address;
	uint64_t damaged_size;
	struct gt_difference difference;
	gt_name difference_type, noise;
	int64_t beyond;
	uint64_t replays, unmeasured;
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

static const struct gt_column difference_columns[] = {
	FACT(difference.number, "readback", ID),
	FACT(difference_type, "type", NAME),
	FACT(difference.elements, "elements", COUNT),
	FACT(difference.largest, "largest", REAL),
	FACT(noise, "noise", NAME),
	FACT(beyond, "beyond_readback", ID),
	FACT(replays, "replays", COUNT),
	FACT(unmeasured, "unmeasured", COUNT),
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
	if (result->totals.different && search && search->clears)
		return (struct replay_verdict){"clear", 0};
	if (result->totals.different)
		return (struct replay_verdict){"different", GT_EXIT_DIFFERENT};
	if (!result->has_kernels)
		return (struct replay_verdict){"empty", 1};
	return (struct replay_verdict){result->totals.after_launch ? "match" : "unverified", 0};
}

/* "this program is nondeterministic, from launch 7, aten::index_add_" */
static void explain_origin(struct gt_buffer *out, struct gt_recording *recording,
			   const struct gt_replay_result *result)
{
	struct gt_catalog *catalog = recording->catalog;
	struct gt_culprit culprit = {0};
	struct gt_error ignored;

	gt_buffer_printf(out, "this %s is nondeterministic", *result->whose ? "job" : "program");
	if (result->has_culprit &&
	    gt_culprit_find(&culprit, recording->process, result->culprit, &ignored) == 0) {
		const char *operator_name = culprit.launch.launch.operator_name;
		gt_name kernel =
			gt_catalog_demangle(catalog, gt_catalog_name(catalog, culprit.name));
		int rank = catalog->processes.items[recording->index].rank;

		gt_buffer_text(out, ", from ");
		if (*result->whose && rank >= 0)
			gt_buffer_printf(out, "rank %d's ", rank);
		gt_buffer_printf(out, "launch %" PRIu64 ", %s ", result->culprit.launch,
				 *operator_name ? "operator" : "kernel");
		gt_word_kernel(out, *operator_name ? operator_name
						   : gt_catalog_text(catalog, kernel).bytes);
	} else if (*result->whose) {
		gt_buffer_printf(out, ", %s", result->message.message);
	} else {
		gt_buffer_text(out, ", but no launch varied while one stream ran at a time, so the "
				    "cause is rare or a race between streams");
	}
	gt_culprit_finish(&culprit);
}

static void explain_noise(struct gt_buffer *out, struct gt_recording *recording,
			  const struct gt_replay_result *result)
{
	const struct gt_noise *noise = &result->noise;

	if (noise->is_race) {
		gt_buffer_text(out,
			       "there is a race between streams: results change when they run one "
			       "at a time, and no wait lies between the two operations below");
		return;
	}
	if (noise->finding == GT_NOISE_NONE) {
		gt_buffer_printf(
			out,
			"%" PRIu64 " more replays agree with each other, so the recording "
			"had other inputs, code or hardware, or a race that they do not show",
			noise->replays);
		return;
	}
	explain_origin(out, recording, result);
	if (noise->finding == GT_NOISE_COVERS) {
		gt_buffer_text(out, "; the recording is within that noise");
		if (noise->unmeasured)
			gt_buffer_printf(out,
					 ", as far as is known: %" PRIu64 " read-back%s that var%s "
					 "no floats in the tape to measure",
					 noise->unmeasured, gt_plural(noise->unmeasured, "s"),
					 noise->unmeasured == 1 ? "ies has" : "y have");
		return;
	}
	gt_buffer_text(out, "; but beyond that noise is ");
	gt_buffer_printf(out, "%s%s", noise->whose, *noise->whose ? "'s " : "");
	gt_word_difference(out, &noise->beyond);
	if (noise->spread > 0 && isfinite(noise->distance))
		gt_buffer_printf(out,
				 ": it lies about %.2g from the recording, and replays %.2g apart",
				 noise->distance, noise->spread);
	else if (noise->spread == 0)
		gt_buffer_printf(out, ": it was the same in %" PRIu64 " replays", noise->replays);
}

static void explain(struct gt_buffer *out, const struct gt_replay_result *result)
{
	const struct gt_replay_totals *totals = &result->totals;

	if (result->outcome != GT_OUTCOME_FINISHED) {
		gt_buffer_text(out, result->message.message);
	} else if (totals->different) {
		gt_buffer_printf(
			out, "%" PRIu64 " of %" PRIu64 " read-back%s differed; the first is ",
			totals->different, totals->compared, gt_plural(totals->compared, "s"));
		gt_buffer_printf(out, "%s%s", result->whose, *result->whose ? "'s " : "");
		gt_word_difference(out, &result->difference);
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
			gt_name_printf(
				document->catalog, "%" PRIu64 " read-back%s not compared: %s",
				totals->skipped, totals->skipped == 1 ? " was" : "s were",
				options->kernel_filter
					? "the filter left out kernels that came before"
				: totals->unfed ? "the tape lacks what the program got, or what a "
						  "collective before gave"
						: "the tape does not say what the program got"));
}

static struct gt_table object(const char *key, const struct gt_column *columns, const void *row)
{
	return (struct gt_table){key, .total_columns = columns, .totals = row};
}

static void add_difference(struct gt_document *document, const struct gt_replay_result *result,
			   struct replay_facts *facts)
{
	static const char *const findings[] = {"unknown", "none", "within", "beyond"};
	enum gt_noise_finding finding = result->noise.finding;
	struct gt_difference *difference = &facts->difference;

	*difference = result->difference;
	if (difference->type)
		facts->difference_type = gt_catalog_name(document->catalog,
							 gt_number_formats[difference->type].name);
	if (!difference->elements || !isfinite(difference->largest))
		difference->largest = NAN;
	if (!difference->elements)
		difference->elements = GT_UNKNOWN;
	facts->noise =
		gt_catalog_name(document->catalog, findings[finding % GT_COUNT_OF(findings)]);
	facts->beyond =
		finding == GT_NOISE_EXCEEDED ? (int64_t)result->noise.beyond.number : GT_UNKNOWN;
	facts->replays = result->noise.replays;
	facts->unmeasured = result->noise.unmeasured;
	gt_document_add(document, object("difference", difference_columns, facts));
}

static void add_cautions(struct gt_document *document, const struct gt_replay_totals *totals)
{
	if (totals->unfed)
		gt_document_caution(
			document,
			gt_name_printf(document->catalog,
				       "the process ended before the data of %" PRIu64
				       " collective%s was saved, so what follows ran on older data",
				       totals->unfed, gt_plural(totals->unfed, "s")));
	if (totals->without_data)
		gt_document_caution(
			document,
			gt_name_printf(
				document->catalog,
				"the tolerance was not applied to %" PRIu64
				" read-back%s, of which the tape holds only hashes; raise record's "
				"--readback-data",
				totals->without_data, gt_plural(totals->without_data, "s")));
	if (totals->guessed)
		gt_document_caution(
			document, gt_name_printf(document->catalog,
						 "the type of %" PRIu64
						 " read-back%s is unknown, and the tolerance was "
						 "applied as to floats",
						 totals->guessed, gt_plural(totals->guessed, "s")));
}

/* Nothing else explains a difference that every replay shows, or a fault that the program did not
 * have. */
static bool may_lack_a_write(const struct gt_recording *recording,
			     const struct gt_replay_options *options,
			     const struct gt_replay_result *result)
{
	if (options->replacement_count || !recording->process || result->noise.is_race)
		return false;
	if (result->outcome == GT_OUTCOME_FAULT || result->outcome == GT_OUTCOME_HANG)
		return !options->search && !*result->whose && recording->is_complete &&
		       !gt_tape_property(recording->process, GT_WINDOW_FAULT);
	return result->noise.finding == GT_NOISE_NONE || result->noise.finding == GT_NOISE_EXCEEDED;
}

static void add_blind_spots(struct gt_document *document, const struct gt_recording *recording)
{
	static const char *const texts[GT_BLIND_SPOTS] = {
		[GT_BLIND_TO_PINNED] = "pinned memory that a kernel reached by a pointer which the "
				       "recorder did not "
				       "follow; record with --thorough to see that",
		[GT_BLIND_TO_UNMAPPED] =
			"what the host wrote without a map into CL_MEM_USE_HOST_PTR memory or "
			"coarse-grained SVM; on a CPU device, record with --thorough to see that",
		[GT_BLIND_TO_OUTSIDERS] =
			"what another process, a device or a thread of libc's wrote into shared "
			"memory during a launch, which is taken for the kernel's result",
	};

	for (enum gt_blind_spot spot = 0; spot < GT_BLIND_SPOTS; spot++)
		if (gt_tape_property(recording->process, gt_blind_spot_key(spot)))
			gt_document_caution(document, gt_name_printf(document->catalog,
								     "the recording may lack %s",
								     texts[spot]));
}

/* What more replays showed has a line of its own. */
static void add_verdict(struct gt_document *document, struct gt_recording *recording,
			const struct gt_replay_result *result, struct replay_facts *facts,
			bool is_clear)
{
	struct gt_buffer text = {0};

	if (is_clear)
		gt_buffer_text(&text, "no bug was found, though ");
	explain(&text, result);
	gt_document_line(document, "%s: %s",
			 gt_catalog_text(document->catalog, facts->verdict).bytes,
			 gt_buffer_string(&text));
	bool has_noise = result->noise.finding != GT_NOISE_UNKNOWN;

	if (has_noise || (result->outcome == GT_OUTCOME_FINISHED && *result->whose &&
			  *result->message.message)) {
		gt_buffer_text(&text, "; ");
		size_t second = text.size;

		if (has_noise && !(*result->whose && result->noise.finding == GT_NOISE_NONE))
			explain_noise(&text, recording, result);
		else
			gt_buffer_text(&text, result->message.message);
		gt_document_line(document, "%s",
				 text.failed ? "" : gt_buffer_string(&text) + second);
	}
	facts->explanation = gt_catalog_name(document->catalog, gt_buffer_string(&text));
	gt_buffer_finish(&text);
}

int gt_replay_describe(struct gt_document *document, struct gt_recording *recording,
		       const struct gt_replay_options *options,
		       const struct gt_replay_result *result, int64_t began)
{
	struct replay_facts *facts = gt_document_rows(document, 1, sizeof(*facts));
	const struct gt_search *search = result->search ? result->search : options->search;
	struct replay_verdict verdict = verdict_of(search, result);
	const struct gt_replay_totals *totals = &result->totals;
	bool is_finished = result->outcome == GT_OUTCOME_FINISHED,
	     is_timed = is_finished && totals->first_launch_time;
	struct gt_catalog *catalog = document->catalog;
	struct gt_replay_result shown = *result;

	if (!facts)
		return 1;
	*facts = (struct replay_facts){
		.verdict = gt_catalog_name(catalog, verdict.word),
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
	add_cautions(document, totals);
	if (may_lack_a_write(recording, options, result))
		add_blind_spots(document, recording);
	if (is_finished)
		add_summary(document, options, facts);
	if (options->timing)
		gt_document_add(document, object("gpu", gpu_columns, facts));
	if (search && search->describe)
		search->describe(document, result);
	if (result->damaged.size)
		gt_document_add(document, object("allocation", damaged_columns, facts));
	if (totals->different)
		add_difference(document, result, facts);
	add_verdict(document, recording, result, facts, totals->different && !verdict.exit_status);
	/* Noise that is no bug has no culprit. */
	shown.has_culprit &= verdict.exit_status != 0;
	gt_blame_describe(document, recording, &shown, options->verbose);
	return verdict.exit_status;
}
