/* A search with no option of its own: it writes the launch at the options' `extract` to their
 * `extract_path`, as a tape. */
#ifndef GT_REPLAY_EXTRACT_H
#define GT_REPLAY_EXTRACT_H

#include "replay/search.h"

/* Its GT_SEARCH_DATA. */
struct gt_extracted {
	uint64_t allocations, bytes;
	bool has_inputs; /* The replay got as far as the launch. */
};

extern const struct gt_search gt_extraction;

#endif
