/* `replay --counters` and `--pc-sampling`: the command starts itself again under the runtime. */
#ifndef GT_CLI_REPLAY_MEASURED_H
#define GT_CLI_REPLAY_MEASURED_H

#include "launch/measuring.h"
#include "replay/replay.h"

/* True in the replay that was started again, after it has had `options` tell the runtime of each
 * launch. */
bool gt_replay_measuring_join(struct gt_replay_options *options);

/* Starts it, and then prints the results unless `quiet`. Returns the exit status. */
int gt_replay_measuring_run(const struct gt_launch *launch, const char *tape, const char *process,
			    bool quiet);

#endif
