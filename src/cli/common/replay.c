#include "cli/common/replay.h"

#include "backends/replay/registry.h"
#include "base/clock.h"
#include "base/number.h"
#include "import/io/window.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#define PREFIX "HIP_HRR_REPLAY_"
#define PAD_FACTOR_LIMIT 4096
#define REPLACEMENT_SIZE_LIMIT (1u << 30)

static const char *variable(const char *name)
{
	const char *text = getenv(name);

	return text && *text ? text : NULL;
}

static void ignore(const char *name, const char *wanted)
{
	gt_cli_warning("%s=%s is ignored: it takes %s", name, getenv(name), wanted);
}

bool gt_parse_real(const char *text, double *value)
{
	char *end;
	double number = strtod(text, &end);

	if (end == text || *end || !isfinite(number) || number < 0)
		return false;
	*value = number;
	return true;
}

void gt_cli_real_variable(const char *name, double *value)
{
	if (variable(name) && !gt_parse_real(variable(name), value))
		ignore(name, "a number that is not negative");
}

void gt_cli_number_variable(const char *name, uint64_t *value)
{
	uint64_t number;

	if (variable(name) && gt_parse_uint(variable(name), &number))
		*value = number;
	else if (variable(name))
		ignore(name, "a whole number");
}

static bool is_switched_on(const char *name)
{
	return variable(name) && strcmp(variable(name), "0") != 0;
}

/* In decimal, hexadecimal or octal. */
static void read_bounded(const char *name, uint64_t least, uint64_t most, const char *wanted,
			 uint64_t *value)
{
	const char *text = variable(name);
	char *end;

	if (!text)
		return;
	errno = 0;
	uint64_t number = strtoull(text, &end, 0);

	if (!isdigit((unsigned char)*text) || *end || errno || number < least || number > most)
		ignore(name, wanted);
	else
		*value = number;
}

struct gt_replay_settings gt_replay_settings_initial(void)
{
	struct gt_replay_settings settings = {
		.engine = {.backends = gt_replay_backends, .pad_factor = 1, .pad_max = 1u << 30}};

	read_bounded(PREFIX "ALLOC_PAD_FACTOR", 0, PAD_FACTOR_LIMIT, "a whole number up to 4096",
		     &settings.engine.pad_factor);
	read_bounded(PREFIX "ALLOC_PAD_MAX", 1, UINT64_MAX, "a number of bytes above 0",
		     &settings.engine.pad_max);
	return settings;
}

/* As in hrr-playback, these override the flags. */
static void read_variables(struct gt_replay_settings *settings)
{
	const char *seconds = variable(PREFIX "PROGRESS_SECONDS");
	int64_t ns;

	settings->trace_kernels |= is_switched_on(PREFIX "TRACE_KERNELS");
	settings->trace_sync |= is_switched_on(PREFIX "TRACE_SYNC");
	gt_cli_number_variable(PREFIX "PROGRESS_KERNELS", &settings->engine.progress_kernels);
	gt_cli_number_variable(PREFIX "SYNC_WATCHDOG_MS", &settings->watchdog_ms);
	if (seconds && gt_parse_duration(seconds, &ns) && ns >= 0)
		settings->engine.progress_ns = ns;
	else if (seconds)
		ignore(PREFIX "PROGRESS_SECONDS", "a number of seconds");
}

static int read_replacement(struct gt_replacement *replacement, char *word, struct gt_error *err)
{
	char *equals = strrchr(word, '=');

	if (!equals || equals == word || !equals[1])
		return gt_fail(err, "--replace-kernel takes NAME=PATH, not '%s'", word);
	if (!(replacement->name = strndup(word, equals - word)))
		return gt_fail_memory(err);
	replacement->path = equals + 1;
	if (gt_file_read_decoded(replacement->path, REPLACEMENT_SIZE_LIMIT, &replacement->code,
				 err) < 0)
		return -1;
	return replacement->code.size ? 0 : gt_fail(err, "%s: is empty", replacement->path);
}

static int read_replacements(struct gt_replay_settings *settings, struct gt_error *err)
{
	struct gt_replacement *all = calloc(settings->replacements.count + 1, sizeof(*all));

	if (!all)
		return gt_fail_memory(err);
	settings->engine.replacements = all;
	for (size_t i = 0; i < settings->replacements.count; i++) {
		settings->engine.replacement_count++;
		if (read_replacement(&all[i], settings->replacements.items[i], err) < 0)
			return -1;
		for (size_t earlier = 0; earlier < i; earlier++)
			if (strcmp(all[earlier].name, all[i].name) == 0)
				gt_cli_warning("%s is not used: %s replaces '%s' already",
					       all[i].path, all[earlier].path, all[i].name);
	}
	return 0;
}

int gt_replay_settings_complete(struct gt_replay_settings *settings,
				const struct gt_replay_listener *listener, struct gt_error *err)
{
	struct gt_replay_options *engine = &settings->engine;

	read_variables(settings);
	if (engine->progress_ns < 0)
		return gt_fail(err, "--progress-seconds cannot be negative");
	if (engine->pad_factor > PAD_FACTOR_LIMIT)
		return gt_fail(err, "--pad-factor is at most %d", PAD_FACTOR_LIMIT);
	engine->watchdog_ns =
		GT_MIN(settings->watchdog_ms, INT64_MAX / GT_NS_PER_MS) * GT_NS_PER_MS;
	engine->listener = *listener;
	if (!settings->verbose)
		engine->listener.operation = NULL;
	if (!settings->trace_kernels)
		engine->listener.launching = NULL;
	if (!settings->trace_sync) {
		engine->listener.syncing = NULL;
		engine->listener.synced = NULL;
	}
	return read_replacements(settings, err);
}

void gt_replay_settings_finish(struct gt_replay_settings *settings)
{
	struct gt_replacement *all = (struct gt_replacement *)settings->engine.replacements;

	for (size_t i = 0; i < settings->engine.replacement_count; i++) {
		free((char *)all[i].name);
		gt_buffer_finish(&all[i].code);
	}
	free(all);
}
