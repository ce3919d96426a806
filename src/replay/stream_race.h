/* Finds work on two streams that uses the same memory with no wait in between. */
#ifndef GT_REPLAY_STREAM_RACE_H
#define GT_REPLAY_STREAM_RACE_H

#include "replay/journal.h"

/* Makes one more round, and gives the first such pair of which one writes, and one leads to the
 * read-back at this place: the earlier step and the later, or GT_NO_STEP. Two that use different
 * parts of a tensor count too, so this alone proves nothing. Returns as a pass's functions do. */
int gt_stream_race_find(struct gt_pass *pass, uint64_t place, struct gt_journal *journal,
			size_t pair[2]);

#endif
