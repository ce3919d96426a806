/* Tells kernels that communicate from those that compute, by the table in communication.def. */
#ifndef GT_ANALYSIS_COMMUNICATION_H
#define GT_ANALYSIS_COMMUNICATION_H

#include "stream/catalog.h"

/* Whom a kernel waits for. */
enum gt_communication {
	GT_COMPUTE,
	GT_COLLECTIVE,	 /* All of its group: none ends before all have started. */
	GT_TRANSFER,	 /* Perhaps not all, as in a broadcast. */
	GT_SEND_RECEIVE, /* One peer, or all in an all-to-all. */
	GT_MESSAGE,	 /* One peer, or none. */
	GT_NCCL = 8,	 /* Added to one of those: an NCCL call launches it. */
};

/* Takes a kernel's name, or an operation's. It is slow, so ask once for each name. */
unsigned gt_communication_of(struct gt_catalog *catalog, gt_name name);
/* The same, with the answers kept in `cache`. */
unsigned gt_communication_cached(struct gt_map *cache, struct gt_catalog *catalog, gt_name name);

#endif
