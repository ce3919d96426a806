/* Steps from markers and graph launches. */
#ifndef GT_ANALYSIS_STEP_MARKERS_H
#define GT_ANALYSIS_STEP_MARKERS_H

#include "analysis/selection.h"
#include "analysis/step_optimizers.h"
#include "stream/catalog.h"
#include "stream/event.h"
#include "stream/sorter.h"

struct gt_steps;

/* Zeroed, with the first four members set, is empty. */
struct gt_step_markers {
	struct gt_catalog *catalog;
	const struct gt_selection *selection;
	bool takes_markers;
	bool takes_graphs;

	struct gt_sorter *by_start;
	struct gt_names families;    /* Names, with * for what varies. */
	struct gt_map kept_families; /* The hashes of the first. */
	GT_ARRAY(uint32_t) family_by_name;
	uint32_t last_family;
	uint32_t last_wider_family;
	gt_name profiler_steps; /* That family, once seen. */
	struct gt_step_optimizers optimizers;
};

static inline bool gt_step_markers_want(const struct gt_step_markers *markers,
					const struct gt_event *event)
{
	if (event->kind == GT_EVENT_CALL)
		return markers->takes_graphs &&
		       (event->flags & (GT_EVENT_GRAPH | GT_EVENT_FAILED)) == GT_EVENT_GRAPH;
	return markers->takes_markers && event->kind == GT_EVENT_MARKER &&
	       !(event->flags & GT_EVENT_ON_DEVICE);
}

int gt_step_markers_add(struct gt_step_markers *markers, const struct gt_event *event,
			struct gt_error *err);
/* Adds the steps of the likeliest family of markers, if there is one. */
int gt_step_markers_choose(struct gt_step_markers *markers, struct gt_steps *steps,
			   struct gt_error *err);
/* 1 if an optimiser runs throughout, and not only until it is captured in a graph; 0 or -1. */
int gt_step_markers_train(struct gt_step_markers *markers, struct gt_error *err);
int gt_step_markers_by_graphs(struct gt_step_markers *markers, struct gt_steps *steps,
			      struct gt_error *err);
/* Leaves it empty, and taking nothing. */
void gt_step_markers_finish(struct gt_step_markers *markers);

#endif
