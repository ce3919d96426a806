/* Works out from clock data how far to move each part of a merge. */
#ifndef GT_ANALYSIS_MERGE_MERGE_CLOCKS_H
#define GT_ANALYSIS_MERGE_MERGE_CLOCKS_H

#include "analysis/merge/merge.h"

/* Why a part's times can be compared with another's, from the best reason to the worst. */
enum gt_evidence {
	GT_EVIDENCE_SAME_BOOT,
	GT_EVIDENCE_REAL_TIME,
	GT_EVIDENCE_OVERLAP_ON_CLOCK, /* Both count from a boot, and they overlap. */
	GT_EVIDENCE_OVERLAP,	      /* One names no clock, and they overlap. */
	GT_EVIDENCE_SAME_FILE,
	GT_EVIDENCE_NONE,
};

/* The processes of one file that ran in one boot of one machine. They move together. */
struct gt_merge_part {
	struct gt_process clocks; /* Its file, host, rank, boot and clocks. */
	bool has_span;
	int64_t first;
	int64_t last;
	bool empty; /* Known to have no events. */

	/* The result. */
	bool placed;
	bool dated; /* Its real-time clock was told from the size of its times. */
	enum gt_evidence evidence;
	enum gt_clock_id clock;
	size_t beside;	     /* The part that it was aligned with. */
	__int128 aligned;    /* The shift that parts aligned with this one build on. */
	bool carries_offset; /* `aligned` includes the offset of its file. */
	int64_t shift;
};

/* Places every part, explains how, and warns of what it assumed. */
int gt_merge_align(struct gt_merge_part *parts, size_t count,
		   const struct gt_merge_options *options, struct gt_catalog *catalog,
		   struct gt_error *err);

#endif
