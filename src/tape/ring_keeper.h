/* Keeps a rank and its children within one ring, from a thread of the rank's supervisor. It frees
 * the pools of processes that have ended, and drops the oldest segments (ring.h) and ended
 * processes. It learns of them from the rank's own list (manifest.h), and never lists the folder.
 */
#ifndef GT_TAPE_RING_KEEPER_H
#define GT_TAPE_RING_KEEPER_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Call it before the program starts. `key` is the relay's. NULL when it cannot start: each process
 * then has a ring of its own. */
struct gt_ring_keeper *gt_ring_keeper_start(const char *folder, const char *key, uint64_t size,
					    pid_t program);
/* Moves the list into `run`, after a last round unless the tape may be being copied. Accepts NULL.
 */
void gt_ring_keeper_stop(struct gt_ring_keeper *keeper, bool may_change_files);

#endif
