/* `replay --counters` and `--pc-sampling`: the command starts itself again under the runtime. */
#ifndef GT_CLI_REPLAY_MEASURED_H
#define GT_CLI_REPLAY_MEASURED_H

#include "launch/measuring.h"
#include "replay/replay.h"

/* Rows for a command's options; `base` is the offset of a gt_launch in its settings. */
/* clang-format off */
#define GT_MEASURING_OPTION(base, name, letter, member, type, value, help) \
	{name, letter, GT_OPTION_##type, (base) + offsetof(struct gt_launch, member), value, help}

#define GT_MEASURING_OPTIONS(base) \
	GT_MEASURING_OPTION(base, "counters", 0, counters, LIST, "NAME,...", "collect these hardware counters; 'gputape counters' lists them"), \
	GT_MEASURING_OPTION(base, "counter-file", 0, counter_file, LIST, "FILE", "collect the counters that the file lists"), \
	GT_MEASURING_OPTION(base, "pc-sampling", 0, pc_sampling, FLAG, NULL, "find each kernel's hottest instructions and source lines"), \
	GT_MEASURING_OPTION(base, "pc-sampling-period", 0, pc_sampling_period, NUMBER, "CYCLES", "between samples: a power of two (65536)"), \
	GT_MEASURING_OPTION(base, "kernels", 0, kernels, TEXT, "REGEX", "count or sample only the kernels whose names match"), \
	GT_MEASURING_OPTION(base, "exclude-kernels", 0, exclude_kernels, TEXT, "REGEX", "and none of these"), \
	GT_MEASURING_OPTION(base, "launches", 0, launches, TEXT, "RANGES", "only these launches, from 0: such as 100-199 or 5,20-"), \
	GT_MEASURING_OPTION(base, "kernel-launches", 0, kernel_launches, TEXT, "RANGES", "only these launches of each kernel, from 0"), \
	GT_MEASURING_OPTION(base, "output", 'o', output, TEXT, "OUT", "the tape for counters or samples (TAPE-measured.tape)"), \
	GT_MEASURING_OPTION(base, "force", 'f', force, FLAG, NULL, "replace that tape if it exists")
/* clang-format on */

/* True in the replay that was started again, after it has had `options` tell the runtime of each
 * launch. */
bool gt_replay_measuring_join(struct gt_replay_options *options);

/* Starts it, and then prints the results unless `quiet`. Returns the exit status. */
int gt_replay_measuring_run(const struct gt_launch *launch, const char *tape, const char *process,
			    bool quiet);

#endif
