#include "backends/replay/registry.h"

#define GT_BACKEND(name) extern const struct gt_replay_backend gt_##name##_replay;
#include "replay_backends.def"
#undef GT_BACKEND

const struct gt_replay_backend *const gt_replay_backends[] = {
#define GT_BACKEND(name) &gt_##name##_replay,
#include "replay_backends.def"
#undef GT_BACKEND
	NULL,
};
