/* Opens the process of a tape that is to be replayed, and replays it. */
#ifndef GT_REPLAY_RECORDING_H
#define GT_REPLAY_RECORDING_H

#include "cli/command.h"
#include "replay/replay.h"
#include "stream/source.h"

#include <stdio.h>

struct gt_recording {
	const char *path;
	struct gt_catalog *catalog;
	struct gt_source *source; /* The tape's events. */
	struct gt_tape *tape;
	struct gt_tape_process *process;
	size_t index; /* Of the process, in the tape and in the catalog. */
	size_t notes_told;
	bool is_complete;
	/* For an HRR archive: the tape that was made of it. */
	int translation;
	struct gt_catalog own_catalog;
};

/* Close the recording even when one of these fails. `wanted` is what --process said, or NULL. */
int gt_recording_open_tape(struct gt_recording *recording, const char *path, struct gt_error *err);
int gt_recording_choose(struct gt_recording *recording, const char *wanted, struct gt_error *err);
void gt_recording_close(struct gt_recording *recording);

/* Prints the tape's notes and the engine's warnings, and sets the listener's `warn`. When a
 * recorded address is taken it starts this whole program anew, and first calls `abandon` unless
 * that is NULL. So the outcome is never GT_OUTCOME_RELAUNCH. */
void gt_recording_replay(struct gt_recording *recording, struct gt_replay_options *options,
			 struct gt_replay_result *result, void (*abandon)(void));

/* This process's command line, ending with NULL, to start it again with. */
int gt_cli_own_command(struct gt_buffer *texts, struct gt_words *words, struct gt_error *err);

/* Prints a line with its control characters made visible. Any thread. */
void gt_cli_line(FILE *out, const char *format, ...) GT_PRINTF(2, 3);

#endif
