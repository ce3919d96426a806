#include "replay/report.h"

#include "base/text.h"
#include "cli/command.h"
#include "replay/blame.h"

#include <inttypes.h>

#define EXIT_DIFFERENT 2
#define EXIT_HANG 124

struct verdict {
	const char *word;
	int status;
};

static struct verdict verdict_of(const struct gt_replay_result *result)
{
	switch (result->outcome) {
	case GT_OUTCOME_FAULT:
		return (struct verdict){"fault", 1};
	case GT_OUTCOME_OVERRUN:
		return (struct verdict){"overrun", 1};
	case GT_OUTCOME_HANG:
		return (struct verdict){"hang", EXIT_HANG};
	case GT_OUTCOME_NONDETERMINISM:
		return (struct verdict){"nondeterministic", EXIT_DIFFERENT};
	default:
		if (result->totals.different)
			return (struct verdict){"different", EXIT_DIFFERENT};
		if (!result->has_kernels)
			return (struct verdict){"empty", 1};
		return (struct verdict){result->totals.after_launch ? "match" : "unverified", 0};
	}
}

static const char *plural(uint64_t count, const char *ending)
{
	return count == 1 ? "" : ending;
}

static void explain(struct gt_buffer *out, const struct gt_replay_result *result)
{
	const struct gt_replay_totals *totals = &result->totals;

	if (result->outcome != GT_OUTCOME_FINISHED) {
		gt_buffer_text(out, result->message.message);
	} else if (totals->different) {
		gt_buffer_printf(out, "%" PRIu64 " of %" PRIu64 " read-back%s differed; ",
				 totals->different, totals->compared,
				 plural(totals->compared, "s"));
		gt_describe_difference(out, &result->difference);
	} else if (!result->has_kernels) {
		gt_buffer_text(out, "the recording launches no kernel, so none was checked; "
				    "'gputape info' shows what it holds, and 'gputape trace' which "
				    "process and API launch the program's kernels");
	} else if (totals->after_launch) {
		gt_buffer_printf(out, "%" PRIu64 " of %" PRIu64 " read-back%s identical",
				 totals->compared - totals->tolerated, totals->compared,
				 plural(totals->compared, "s"));
		if (totals->tolerated)
			gt_buffer_printf(out, ", and %" PRIu64 " within the tolerance",
					 totals->tolerated);
	} else {
		gt_buffer_text(out, "there was no read-back to compare");
		gt_buffer_text(out, totals->compared ? " after the first launch" : "");
	}
}

static void print_times(const struct gt_replay_result *result)
{
	const struct gt_replay_totals *totals = &result->totals;

	printf("wall time: %s\n", gt_label_duration(totals->wall_ns).text);
	printf("GPU time: %s", gt_label_duration(totals->kernel_ns + totals->graph_ns).text);
	if (totals->graphs)
		printf(" (%s in kernels, %s in graphs)", gt_label_duration(totals->kernel_ns).text,
		       gt_label_duration(totals->graph_ns).text);
	putchar('\n');
	if (result->passes > 1)
		printf("GPU time of one pass: median %s, least %s, most %s\n",
		       gt_label_duration(result->pass_gpu_ns[1]).text,
		       gt_label_duration(result->pass_gpu_ns[0]).text,
		       gt_label_duration(result->pass_gpu_ns[2]).text);
}

static void print_search(const struct gt_replay_options *options,
			 const struct gt_replay_result *result)
{
	if (options->goal == GT_GOAL_FIND_FAULT)
		printf("no launch faulted, hung or wrote into the guard bytes of %" PRIu64
		       " allocation%s\n",
		       result->guarded, plural(result->guarded, "s"));
	if (options->goal == GT_GOAL_FIND_NONDETERMINISM)
		printf("run one at a time, every launch gave the same output in each pass\n");
}

static void print_text(const struct gt_replay_options *options,
		       const struct gt_replay_result *result, const char *explanation,
		       const struct gt_blame *blame)
{
	const struct gt_replay_totals *totals = &result->totals;
	char passes[48] = "";

	if (result->outcome == GT_OUTCOME_FINISHED) {
		if (result->passes > 1 && options->goal == GT_GOAL_REPLAY)
			snprintf(passes, sizeof(passes), " in %" PRIu64 " passes", result->passes);
		gt_cli_line(stdout, "replayed %" PRIu64 " launch%s%s on %s", totals->launches,
			    plural(totals->launches, "es"), passes, result->device);
		if (options->timing)
			print_times(result);
		if (result->has_kernels)
			print_search(options, result);
	}
	gt_cli_line(stdout, "%s: %s", verdict_of(result).word, explanation);
	if (blame)
		gt_blame_print(blame, stdout, "");
}

static void add_times(struct gt_buffer *out, const struct gt_replay_result *result)
{
	const struct gt_replay_totals *totals = &result->totals;

	gt_buffer_printf(out,
			 ",\n \"gpu\": {\"total_ns\": %" PRId64 ", \"kernel_ns\": %" PRId64
			 ", \"graph_ns\": %" PRId64 ", \"pass_least_ns\": %" PRId64
			 ", \"pass_median_ns\": %" PRId64 ", \"pass_most_ns\": %" PRId64 "}",
			 totals->kernel_ns + totals->graph_ns, totals->kernel_ns, totals->graph_ns,
			 result->pass_gpu_ns[0], result->pass_gpu_ns[1], result->pass_gpu_ns[2]);
}

static void print_json(const struct gt_recording *recording,
		       const struct gt_replay_options *options,
		       const struct gt_replay_result *result, const char *explanation,
		       const struct gt_blame *blame, int64_t began)
{
	const struct gt_replay_totals *totals = &result->totals;
	struct gt_buffer out = {0};

	gt_buffer_printf(&out, "{\"verdict\": \"%s\", \"explanation\": ", verdict_of(result).word);
	gt_text_json(&out, explanation, strlen(explanation));
	gt_buffer_text(&out, ",\n \"device\": ");
	gt_text_json(&out, result->device, strlen(result->device));
	gt_buffer_printf(&out,
			 ", \"complete\": %s, \"passes\": %" PRIu64 ", \"launches\": %" PRIu64
			 ", \"graph_launches\": %" PRIu64
			 ",\n \"readbacks\": {\"compared\": %" PRIu64 ", \"different\": %" PRIu64
			 ", \"within_tolerance\": %" PRIu64 ", \"skipped\": %" PRIu64
			 "},\n \"wall_ns\": %" PRId64,
			 recording->is_complete ? "true" : "false", result->passes,
			 totals->launches, totals->graphs, totals->compared, totals->different,
			 totals->tolerated, totals->skipped, totals->wall_ns);
	if (totals->first_launch_time && result->outcome == GT_OUTCOME_FINISHED)
		gt_buffer_printf(&out, ", \"first_launch_ns\": %" PRId64 ", \"end_ns\": %" PRId64,
				 totals->first_launch_time - began, totals->end_time - began);
	if (options->timing)
		add_times(&out, result);
	if (options->goal == GT_GOAL_FIND_FAULT)
		gt_buffer_printf(&out,
				 ",\n \"allocations\": {\"guarded\": %" PRIu64
				 ", \"crowded\": %" PRIu64 "}",
				 result->guarded, result->crowded);
	if (result->damaged.size)
		gt_buffer_printf(&out,
				 ",\n \"allocation\": {\"address\": \"%#" PRIx64
				 "\", \"size\": %" PRIu64 "}",
				 result->damaged.address, result->damaged.size);
	gt_buffer_text(&out, ",\n \"culprit\": ");
	if (blame)
		gt_blame_json(blame, &out);
	else
		gt_buffer_text(&out, "null");
	printf("%s}\n", gt_buffer_string(&out));
	gt_buffer_finish(&out);
}

static void print_doubts(const struct gt_replay_options *options,
			 const struct gt_replay_result *result)
{
	const struct gt_replay_totals *totals = &result->totals;

	if (totals->without_data)
		gt_cli_warning("the tolerance was not applied to %" PRIu64
			       " read-back%s, of which the tape holds only hashes; raise record's "
			       "--readback-data",
			       totals->without_data, plural(totals->without_data, "s"));
	if (result->outcome != GT_OUTCOME_FINISHED)
		return;
	if (totals->skipped)
		gt_cli_warning("%" PRIu64 " read-back%s not compared: %s", totals->skipped,
			       totals->skipped == 1 ? " was" : "s were",
			       options->kernel_filter
				       ? "the filter left out kernels that came before"
				       : "the tape does not say what the program got");
	if (options->goal == GT_GOAL_FIND_FAULT && result->crowded)
		gt_cli_warning("%" PRIu64
			       " allocation%s no room for guard bytes: an overrun there is "
			       "found only if a kernel's own arguments point at it%s",
			       result->crowded, result->crowded == 1 ? " has" : "s have",
			       result->has_blind_spot ? ", and not also at the next" : "");
}

int gt_cli_report_replay(struct gt_recording *recording, const struct gt_replay_options *options,
			 const struct gt_replay_result *result, bool json, int64_t began)
{
	struct gt_buffer explanation = {0};
	struct gt_blame blame;

	if (result->outcome == GT_OUTCOME_ERROR)
		return gt_cli_error("%s: %s", recording->path, result->message.message);
	const struct gt_blame *found = gt_blame_find(&blame, recording, result) ? &blame : NULL;

	print_doubts(options, result);
	explain(&explanation, result);
	if (json)
		print_json(recording, options, result, gt_buffer_string(&explanation), found,
			   began);
	else
		print_text(options, result, gt_buffer_string(&explanation), found);
	gt_buffer_finish(&explanation);
	gt_blame_finish(&blame);
	return verdict_of(result).status;
}
