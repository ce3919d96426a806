/* Steps from the markers of PyTorch's optimisers. */
#ifndef GT_ANALYSIS_STEP_OPTIMIZERS_H
#define GT_ANALYSIS_STEP_OPTIMIZERS_H

#include "base/map.h"
#include "stream/event.h"
#include "stream/sorter.h"

struct gt_steps;

/* Zeroed is empty. An optimiser is known by its markers' name. */
struct gt_step_optimizers {
	struct gt_sorter *by_start;
	struct gt_map last_starts; /* By process and name, above INT64_MIN. */
	int64_t repeats;	   /* Markers of an optimiser that has had one. */
	int64_t last_start;
};

int gt_step_optimizers_add(struct gt_step_optimizers *optimizers, const struct gt_event *marker,
			   struct gt_error *err);
int gt_steps_from_optimizers(struct gt_steps *steps, struct gt_error *err);
/* Leaves it empty. */
void gt_step_optimizers_finish(struct gt_step_optimizers *optimizers);

#endif
