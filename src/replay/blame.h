/* Says which launch is to blame, and what was going on round it. */
#ifndef GT_REPLAY_BLAME_H
#define GT_REPLAY_BLAME_H

#include "replay/culprit.h"
#include "replay/recording.h"

struct gt_open_marker {
	int64_t start, duration;
	gt_name name;
};

struct gt_blame {
	struct gt_recording *recording;
	struct gt_culprit culprit;
	bool is_exact;
	const char *name;			 /* Demangled. */
	GT_ARRAY(struct gt_open_marker) markers; /* The outermost first. */
	struct gt_buffer stack;
};

/* False, with a warning if that is a failure, when there is none. Finish the blame either way. */
bool gt_blame_find(struct gt_blame *blame, struct gt_recording *recording,
		   const struct gt_replay_result *result);
void gt_blame_finish(struct gt_blame *blame);

/* Each line begins with `prefix`. */
void gt_blame_print(const struct gt_blame *blame, FILE *out, const char *prefix);
/* One JSON object. */
void gt_blame_json(const struct gt_blame *blame, struct gt_buffer *out);

/* A sentence on the first read-back that differed. */
void gt_describe_difference(struct gt_buffer *out, const struct gt_difference *difference);

#endif
