/* Carries what one rank of a team gathered to rank 0. Both are this build, and opened the same
 * files, so rows travel as they lie in memory. Only their names and processes need renumbering. */
#ifndef GT_ANALYSIS_REPORT_PARTS_H
#define GT_ANALYSIS_REPORT_PARTS_H

#include "analysis/report.h"

struct gt_team;

struct gt_part_row {
	unsigned tag;		/* Tells an analysis's rows apart. */
	struct gt_sort_key key; /* Of a sorter's record; else `major` is the index in its array. */
	void *bytes;		/* The receiver may change them. */
	const struct gt_part_numbers *numbers;
};

/* For an analysis's `send`. */
void gt_send_rows(struct gt_part_sender *sender, unsigned tag, const void *rows, size_t count,
		  size_t size);
#define gt_send_array(sender, tag, array)                                                          \
	gt_send_rows(sender, tag, (array).items, (array).count, sizeof(*(array).items))
#define gt_send_value(sender, tag, value) gt_send_rows(sender, tag, &(value), 1, sizeof(value))
/* Accepts NULL. */
void gt_send_sorted(struct gt_part_sender *sender, unsigned tag, struct gt_sorter *sorter);

/* For its `receive`: the sender's number as this rank's. */
gt_name gt_received_name(const struct gt_part_row *row, int64_t name);
uint32_t gt_received_process(const struct gt_part_row *row, int64_t process);

int gt_report_send(struct gt_report *report, struct gt_team *team);
/* Taking the parts in their order gives what one rank would have gathered alone. */
int gt_report_receive(struct gt_report *report, struct gt_team *team);

#endif
