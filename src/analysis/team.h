/* The copies of gputape that one mpirun started. They talk through the launcher's own MPI library,
 * which is loaded only then. */
#ifndef GT_ANALYSIS_TEAM_H
#define GT_ANALYSIS_TEAM_H

#include "analysis/inputs.h"
#include "analysis/report.h"

struct gt_team;

/* Whether this is one of several. */
bool gt_team_exists(void);

/* As gt_report_make, with each rank reading a share of the source. Returns 1 on the rank that has
 * the report, 0 on the others, or -1, after which the launcher ends the rest. */
int gt_team_report(struct gt_report *report, const struct gt_inputs *inputs);

/* Rank 0 receives exactly `size` bytes, and the others send them. An error ends the job. */
void gt_team_move(struct gt_team *team, void *bytes, size_t size);

#endif
