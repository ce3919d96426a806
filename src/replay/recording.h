/* Opens the process of a tape that is to be replayed, and replays it. */
#ifndef GT_REPLAY_RECORDING_H
#define GT_REPLAY_RECORDING_H

#include "replay/replay.h"
#include "stream/source.h"

struct gt_recording {
	const char *path;
	gt_warn_fn *warn;
	struct gt_catalog *catalog;
	struct gt_source *source; /* The tape's events. */
	struct gt_tape *tape;
	struct gt_tape_process *process;
	size_t index; /* Of the process, in the tape and in the catalog. */
	size_t notes_printed;
	bool is_complete;
	/* Above 0: a descriptor of the tape that was made from the foreign file at `path`. */
	int translation;
	struct gt_catalog own_catalog;
};

/* Start with `path`, `warn` and any `translation` set, and the rest zeroed. Close the recording
 * even when one of these fails. `wanted` is what --process said, or NULL. */
int gt_recording_open(struct gt_recording *recording, struct gt_error *err);
int gt_recording_choose(struct gt_recording *recording, const char *wanted, struct gt_error *err);
void gt_recording_close(struct gt_recording *recording);

/* Passes the tape's notes and the engine's warnings to `warn`. When a recorded address is taken it
 * starts this whole program anew, so the outcome is never GT_OUTCOME_RELAUNCH. */
void gt_recording_replay(struct gt_recording *recording, struct gt_replay_options options,
			 struct gt_replay_result *result);

/* This process's command line, ending with NULL, to start it again with. The words lie in `texts`,
 * and the caller frees the list. */
char **gt_own_command(struct gt_buffer *texts, struct gt_error *err);

#endif
