/* Counters as the stand-ins for AMD's profilers name them. */
#ifndef GT_COMPAT_AMD_COUNTER_RUNS_H
#define GT_COMPAT_AMD_COUNTER_RUNS_H

#include "compat/amd/counter_table.h"
#include "compat/amd/stand_in.h"

/* Adds the counters that `text` names to one run's `counters`, and a column for each to the table.
 * On another vendor's GPU, an AMD name with an equal among the portable ones becomes that.
 * `place` is for messages. */
int gt_stand_in_count(struct gt_words *counters, struct gt_counter_table *table, const char *place,
		      const char *text, struct gt_error *err);

/* Several runs of one program whose counters share a table. Zeroed is empty. */
struct gt_counter_runs {
	GT_ARRAY(struct gt_words) passes;
	struct gt_counter_table table;
};

/* Adds a run with the counters that `text` names. */
int gt_counter_runs_add(struct gt_counter_runs *runs, const char *place, const char *text,
			struct gt_error *err);
/* Makes the runs, and has `write` put the table at `path`. Returns the exit status. */
int gt_counter_runs_write(struct gt_counter_runs *runs, struct gt_launch launch, char **program,
			  enum gt_kernel_naming naming, gt_export_fn *write, const char *path);

/* Prints the counters, and returns the exit status. */
int gt_stand_in_list_counters(void);

#endif
