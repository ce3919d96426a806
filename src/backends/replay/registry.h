/* The replay back ends that were built into this program. */
#ifndef GT_BACKENDS_REPLAY_REGISTRY_H
#define GT_BACKENDS_REPLAY_REGISTRY_H

#include "replay/backend.h"

/* Ends with NULL. */
extern const struct gt_replay_backend *const gt_replay_backends[];

#endif
