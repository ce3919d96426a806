/* The copies of gputape that one mpirun started. They talk through the launcher's own MPI library,
 * which is loaded only then. */
#ifndef GT_CLI_TRACES_TEAM_H
#define GT_CLI_TRACES_TEAM_H

#include "analysis/report.h"

/* Whether this is one of several. */
bool gt_team_exists(void);

/* As gt_report_make, with each member reading a share of the source. Returns 1 on the member that
 * has the report, 0 on the others, or -1, after which the launcher ends the rest. */
int gt_team_report(struct gt_report *report, struct gt_source *source, char *const *paths,
		   size_t path_count, struct gt_error *err);

#endif
