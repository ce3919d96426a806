/* Scans regions of memory between a pass's operations. Where the back end can, that is a kernel in
 * the stream's order and nothing is waited for. Otherwise the memory is read and scanned here. */
#ifndef GT_REPLAY_SCAN_H
#define GT_REPLAY_SCAN_H

#include "replay/contents.h"

struct gt_pass;

struct gt_scans {
	/* One for each region that was queued, and complete after gt_scan_collect. Only then may
	 * the user empty it. */
	GT_ARRAY(struct gt_contents) results;
	GT_ARRAY(size_t) waiting; /* By the device's slot: the index of its result. */
	uint16_t masked;	  /* The scans that are queued read this pattern as zeros. */
	bool has_kernel;	  /* The driver has compiled it. */
};

/* These return as a pass's functions do. The regions lie in live allocations. */
int gt_scan_queue(struct gt_pass *pass, uint64_t stream, const struct gt_region *regions,
		  size_t count);
int gt_scan_collect(struct gt_pass *pass);
/* Waits for all work and then scans. It leaves the results that were there. */
int gt_scan_now(struct gt_pass *pass, const struct gt_region *regions, size_t count,
		struct gt_contents *contents);

/* Once all work has ended, reads or writes live memory. */
int gt_pass_read_range(struct gt_pass *pass, uint64_t address, void *bytes, size_t size);
int gt_pass_write_range(struct gt_pass *pass, uint64_t address, const void *bytes, size_t size);

/* Goes through a region's numbers on the host, in the pass's scratch. Start with the first three
 * members set and the rest zeroed. */
struct gt_elements {
	struct gt_pass *pass;
	const struct gt_region *region;
	bool writes; /* What the user leaves in `bytes` goes back to the memory. */
	uint64_t index;
	double value;
	char *bytes;
	uint64_t first, end; /* The indices in the scratch. */
};

/* Returns 1 with the next one, 0 at the end, or fails. */
int gt_elements_next(struct gt_elements *it);

#endif
