#include "cli/common/replay.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/info.h"
#include "cli/repair.h"
#include "cli/replaying/measuring.h"
#include "replay/report.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define FIND_FAULT_WATCHDOG_MS 10000
#define NOT_GIVEN UINT64_MAX

struct replay_settings {
	struct gt_replay_settings shared;
	bool json, find_fault, find_nondeterminism;
	const char *tolerance;
	struct gt_launch measuring;
};

#define FIELD(name) offsetof(struct replay_settings, name)

static const struct gt_option options[] = {
	{"json", 0, GT_OPTION_FLAG, FIELD(json), NULL, "print the result as one JSON object"},
	{"find-fault", 0, GT_OPTION_FLAG, FIELD(find_fault), NULL,
	 "name the first launch that faults, hangs or overruns memory"},
	{"find-nondeterminism", 0, GT_OPTION_FLAG, FIELD(find_nondeterminism), NULL,
	 "name the first launch whose output varies"},
	{"tolerance", 0, GT_OPTION_TEXT, FIELD(tolerance), "ABS[,REL]",
	 "let floating-point read-backs differ by this much"},
	GT_REPLAY_OPTION("repeat", NUMBER, engine.repeat, "N",
			 "make N passes, each from the start"),
	GT_REPLAY_OPTIONS,
	GT_REPLAY_OPTION("pad-factor", NUMBER, engine.pad_factor, "N",
			 "make allocations N times as large"),
	GT_REPLAY_OPTION("pad-max", SIZE, engine.pad_max, "SIZE", "but pad none beyond this (1G)"),
	GT_REPLAY_OPTION("in-process", FLAG, engine.in_process, NULL,
			 "do not fork, for a debugger or a profiler"),
	GT_MEASURING_OPTIONS(FIELD(measuring)),
	{0},
};

struct place {
	char text[64];
};

static struct place place_of(const struct gt_replay_kernel *kernel)
{
	struct place place;
	int length = snprintf(place.text, sizeof(place.text), "launch %" PRIu64,
			      kernel->position.launch);

	if (kernel->position.node != GT_NO_NODE)
		snprintf(place.text + length, sizeof(place.text) - length, " node %" PRId64,
			 kernel->position.node);
	return place;
}

static void tell_replaced(const char *name, const char *path)
{
	gt_cli_note("running '%s' from %s", name, path);
}

static void tell_operation(uint64_t index, const struct gt_op *op)
{
	struct gt_buffer fields = {0};

	gt_op_describe(&fields, op);
	gt_cli_line(stderr, "operation %" PRIu64 ", thread %" PRId64 ": %s%s", index, op->thread,
		    gt_op_name(op->code), gt_buffer_string(&fields));
	gt_buffer_finish(&fields);
}

static void tell_launching(const struct gt_replay_kernel *kernel)
{
	const uint64_t *grid = kernel->op->launch.grid, *block = kernel->op->launch.block;

	gt_cli_line(stderr,
		    "%s: %s %s=[%" PRIu64 ",%" PRIu64 ",%" PRIu64 "] block=[%" PRIu64 ",%" PRIu64
		    ",%" PRIu64 "]",
		    place_of(kernel).text, kernel->name,
		    kernel->op->launch.dimensions ? "work-items" : "grid", grid[0], grid[1],
		    grid[2], block[0], block[1], block[2]);
}

static void tell_syncing(const struct gt_replay_kernel *kernel)
{
	gt_cli_line(stderr, "sync begin: %s, %s", place_of(kernel).text, kernel->name);
}

static void tell_synced(const struct gt_replay_kernel *kernel, bool succeeded)
{
	gt_cli_line(stderr, "sync %s: %s", succeeded ? "done" : "failed", place_of(kernel).text);
}

static void tell_progress(const struct gt_replay_kernel *kernel,
			  const struct gt_replay_totals *totals, int64_t elapsed_ns)
{
	gt_cli_line(stderr,
		    "progress: %s, %s, after %s; %" PRIu64 " of %" PRIu64 " read-backs differed",
		    place_of(kernel).text, kernel->name, gt_label_duration(elapsed_ns).text,
		    totals->different, totals->compared);
}

static void tell_searching(const char *reason)
{
	gt_cli_note("%s", reason);
}

static const struct gt_replay_listener listener = {
	.replaced = tell_replaced,
	.operation = tell_operation,
	.launching = tell_launching,
	.syncing = tell_syncing,
	.synced = tell_synced,
	.progress = tell_progress,
	.searching = tell_searching,
};

static bool parse_tolerance(const char *text, struct gt_tolerance *tolerance)
{
	const char *comma = strchr(text, ',');
	char absolute[64];

	snprintf(absolute, sizeof(absolute), "%.*s", (int)strcspn(text, ","), text);
	return tolerance->on = gt_parse_real(absolute, &tolerance->absolute) &&
			       gt_parse_real(comma ? comma + 1 : text, &tolerance->relative);
}

/* Returns what is wrong with the options, or NULL. */
static const char *settle_options(struct replay_settings *settings)
{
	struct gt_replay_settings *shared = &settings->shared;
	struct gt_replay_options *engine = &shared->engine;
	bool searches = settings->find_fault || settings->find_nondeterminism;

	if (settings->tolerance && !parse_tolerance(settings->tolerance, &engine->tolerance))
		return "--tolerance takes one or two numbers, such as 1e-3 or 1e-6,1e-3";
	if (settings->find_fault && settings->find_nondeterminism)
		return "choose one of --find-fault and --find-nondeterminism";
	if (searches && (engine->kernel_filter || engine->multi_thread || engine->in_process))
		return "a search goes with none of --kernel-filter, --multi-thread and "
		       "--in-process";
	if (gt_launch_measures(&settings->measuring) &&
	    (searches || engine->kernel_filter || engine->multi_thread ||
	     engine->repeat != NOT_GIVEN))
		return "counters and samples go with no search, --kernel-filter, --multi-thread or "
		       "--repeat; --kernels chooses what is measured";
	if (settings->measuring.output && !gt_launch_measures(&settings->measuring))
		return "--output goes with --counters or --pc-sampling";
	if (shared->events && !shared->info)
		return "--events goes with --info";
	if (engine->repeat == NOT_GIVEN)
		engine->repeat = 0;
	else if (engine->repeat < 1u + settings->find_nondeterminism ||
		 engine->repeat > GT_REPLAY_REPEAT_LIMIT)
		return "--repeat takes 1 to 1000000 passes, and --find-nondeterminism at least 2";
	if (shared->watchdog_ms == NOT_GIVEN)
		shared->watchdog_ms = settings->find_fault ? FIND_FAULT_WATCHDOG_MS : 0;
	if (searches)
		engine->goal =
			settings->find_fault ? GT_GOAL_FIND_FAULT : GT_GOAL_FIND_NONDETERMINISM;
	return NULL;
}

/* With --json, what kernels print goes to stderr, and this is where stdout waits. */
static int hidden_stdout = -1;

static void restore_stdout(void)
{
	if (hidden_stdout < 0)
		return;
	fflush(stdout);
	dup2(hidden_stdout, STDOUT_FILENO);
	close(hidden_stdout);
	hidden_stdout = -1;
}

static int replay(struct replay_settings *settings, const char *path, int64_t began)
{
	struct gt_replay_options *engine = &settings->shared.engine;
	struct gt_replay_result result;
	struct gt_recording recording;
	struct gt_error err;
	int status;

	if (gt_recording_open_tape(&recording, path, &err) < 0 ||
	    gt_recording_choose(&recording, settings->shared.process, &err) < 0) {
		status = gt_cli_error("%s", err.message);
	} else {
		if (settings->json &&
		    (hidden_stdout = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)) >= 0)
			dup2(STDERR_FILENO, STDOUT_FILENO);
		gt_recording_replay(&recording, engine, &result, restore_stdout);
		restore_stdout();
		status = gt_cli_report_replay(&recording, engine, &result, settings->json, began);
	}
	gt_recording_close(&recording);
	return status;
}

static int run(int argc, char **argv)
{
	int64_t began = gt_clock_monotonic();
	struct replay_settings settings = {.shared = gt_replay_settings_initial()};
	struct gt_replay_settings *shared = &settings.shared;
	struct gt_words paths;
	struct gt_error err;
	int status;

	shared->watchdog_ms = shared->engine.repeat = NOT_GIVEN;
	gt_cli_parse(&gt_command_replay, argc, argv, &settings, &paths);
	const char *mistake = paths.count == 1 ? settle_options(&settings) : "name one tape";

	if (mistake)
		return gt_cli_usage_error(&gt_command_replay, "%s", mistake);
	if (shared->info)
		status =
			gt_cli_info(paths.items[0],
				    &(struct gt_info_options){shared->events, settings.json}, &err);
	else if (shared->repair)
		status = gt_cli_repair(paths.items[0], NULL, &err);
	else if (gt_replay_settings_complete(shared, &listener, &err) < 0)
		status = -1;
	else if (shared->engine.in_process && shared->watchdog_ms)
		status = gt_fail(&err,
				 "the watchdog needs a second process; leave out --in-process");
	else if (gt_launch_measures(&settings.measuring) &&
		 !gt_replay_measuring_join(&shared->engine))
		status = gt_replay_measuring_run(&settings.measuring, paths.items[0],
						 shared->process, settings.json);
	else
		status = replay(&settings, paths.items[0], began);
	gt_replay_settings_finish(shared);
	return status < 0 ? gt_cli_error("%s", err.message) : status;
}

const struct gt_command gt_command_replay = {
	.name = "replay",
	.usage = "[OPTIONS] TAPE",
	.summary = "run a recording's GPU work again, and compare every read-back",
	.example = "gputape replay --find-fault train.tape",
	.options = options,
	.run = run,
};
