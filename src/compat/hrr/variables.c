#include "compat/hrr/variables.h"

#include "base/number.h"
#include "command/command.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#define PREFIX "HIP_HRR_REPLAY_"

static const char *variable(const char *name)
{
	const char *text = getenv(name);

	return text && *text ? text : NULL;
}

static void ignore(const char *name, const char *wanted)
{
	gt_cli_warning("%s=%s is ignored: it takes %s", name, getenv(name), wanted);
}

static void read_real(const char *name, double *value)
{
	if (variable(name) && !gt_parse_real(variable(name), value))
		ignore(name, "a number that is not negative");
}

static void read_number(const char *name, uint64_t *value)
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

void gt_hrr_apply_defaults(struct gt_replay_options *options)
{
	read_bounded(PREFIX "ALLOC_PAD_FACTOR", 0, GT_REPLAY_PAD_FACTOR_LIMIT,
		     "a whole number up to 4096", &options->pad_factor);
	read_bounded(PREFIX "ALLOC_PAD_MAX", 1, UINT64_MAX, "a number of bytes above 0",
		     &options->pad_max);
}

void gt_hrr_apply_overrides(struct gt_replay_options *options)
{
	const char *seconds = variable(PREFIX "PROGRESS_SECONDS");
	int64_t ns;

	options->trace_kernels |= is_switched_on(PREFIX "TRACE_KERNELS");
	options->trace_sync |= is_switched_on(PREFIX "TRACE_SYNC");
	read_number(PREFIX "PROGRESS_KERNELS", &options->progress_kernels);
	read_number(PREFIX "SYNC_WATCHDOG_MS", &options->watchdog_ms);
	if (seconds && gt_parse_duration(seconds, &ns) && ns >= 0)
		options->progress_ns = ns;
	else if (seconds)
		ignore(PREFIX "PROGRESS_SECONDS", "a number of seconds");
}

void gt_hrr_apply_checks(struct gt_replay_options *options)
{
	options->tolerance = (struct gt_tolerance){!getenv("HIP_HRR_D2H_EXACT"), 1e-3, 1e-3};
	options->divergence_share = 0.25;
	options->divergence_samples = 64;
	read_real("HIP_HRR_D2H_ATOL", &options->tolerance.absolute);
	read_real("HIP_HRR_D2H_RTOL", &options->tolerance.relative);
	read_real(PREFIX "DIVERGENCE_ABORT", &options->divergence_share);
	read_number(PREFIX "DIVERGENCE_MIN_SAMPLES", &options->divergence_samples);
}

/* The program does not inherit it, or a HIP that has HRR would capture into the same folder. */
const char *gt_hrr_take_capture_folder(void)
{
	const char *folder = getenv("HIP_HRR_CAPTURE_OUTPUT");

	unsetenv("HIP_HRR_CAPTURE_OUTPUT");
	return folder && *folder ? folder : NULL;
}
