/* PC samples summed by kernel, by source line and by instruction. */
#ifndef GT_ANALYSIS_SECTIONS_KERNEL_SAMPLES_H
#define GT_ANALYSIS_SECTIONS_KERNEL_SAMPLES_H

#include "stream/catalog.h"
#include "stream/event.h"

enum gt_sample_level {
	GT_SAMPLES_BY_KERNEL,
	GT_SAMPLES_BY_LINE,
	GT_SAMPLES_BY_INSTRUCTION,
	GT_SAMPLES_BY_STALL, /* Of a kernel. */
	GT_SAMPLE_LEVELS
};

#define GT_STALLS_SHOWN 3

/* What does not apply to the level is 0 or GT_UNKNOWN. */
struct gt_sample_row {
	gt_name kernel, file;
	int64_t line, offset;
	int64_t samples;
	double share;	/* Of its kernel's samples; a kernel's, of all. */
	gt_name stall;	/* The commonest reason. */
	gt_name stalls; /* "wait 60%, barrier 31%" */
	gt_name source; /* "scan.cu:12" */
	gt_name place;	/* "0x01a0" */

	int64_t kernel_samples;
	struct gt_stall_count {
		gt_name reason;
		int64_t samples;
	} commonest[GT_STALLS_SHOWN];
};

/* Zeroed is empty. */
struct gt_kernel_samples {
	int64_t samples;
	struct gt_sample_rows {
		/* Once closed: kernel by kernel, and both those and their rows by samples. */
		GT_ARRAY(struct gt_sample_row) rows;
		struct gt_map row_by_key; /* One past the index. */
		struct gt_map by_reason;  /* Samples, by index and reason. */
	} levels[GT_SAMPLE_LEVELS];
};

/* `event` has details, and the category GT_CATEGORY_SAMPLES. */
int gt_kernel_samples_add(struct gt_kernel_samples *samples, struct gt_catalog *catalog,
			  const struct gt_event *event, struct gt_error *err);
void gt_kernel_samples_close(struct gt_kernel_samples *samples, struct gt_catalog *catalog);
void gt_kernel_samples_finish(struct gt_kernel_samples *samples);

#endif
