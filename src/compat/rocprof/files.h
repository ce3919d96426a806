/* The files of rocprof, the tool before rocprofv3. */
#ifndef GT_COMPAT_ROCPROF_FILES_H
#define GT_COMPAT_ROCPROF_FILES_H

#include "export/format.h"

/* results.json: Chrome's format, with a pid for each domain. */
int gt_rocprof_write_timeline(const struct gt_export *export, struct gt_error *err);
/* results.stats.csv and its like: of all the source's events. */
int gt_rocprof_write_statistics(const struct gt_export *export, struct gt_error *err);
/* results.csv: a row for each kernel, of the gt_counter_table that is the subject if there is one.
 */
int gt_rocprof_write_kernels(const struct gt_export *export, struct gt_error *err);

#endif
