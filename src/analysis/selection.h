/* The options of a cut, parsed. */
#ifndef GT_ANALYSIS_SELECTION_H
#define GT_ANALYSIS_SELECTION_H

#include "base/pattern.h"
#include "base/ranges.h"

/* As the user typed them; NULL when not given. */
struct gt_cut_options {
	const char *steps;  /* "3", "3-5", "1,4-6,90-": inclusive, counted from 0. */
	const char *marker; /* A regular expression for the markers that are steps. */
	const char *by;	    /* What a step is: "markers", "graphs" or "kernels". */
	const char *time;   /* "1.5-2", "20ms-", "-300us": from the source's first event. */
	bool calls_unseen;  /* No total of calls is shown, so none needs a warning. */
};

static inline bool gt_cut_wanted(const struct gt_cut_options *options)
{
	return options->steps || options->marker || options->by || options->time;
}

enum gt_step_method {
	GT_STEPS_BY_ANY, /* As a result: no steps were found. */
	GT_STEPS_BY_MARKERS,
	GT_STEPS_BY_GRAPHS,
	GT_STEPS_BY_KERNELS,
	GT_STEP_METHODS
};

struct gt_selection {
	struct gt_cut_options typed;
	struct gt_ranges ranges;
	enum gt_step_method method;
	struct gt_pattern pattern;
	int64_t from; /* After the first event. */
	int64_t to;   /* Not included. */
};

/* Call gt_selection_finish after it, whatever it returns. */
int gt_selection_parse(struct gt_selection *selection, const struct gt_cut_options *options,
		       struct gt_error *err);
void gt_selection_finish(struct gt_selection *selection);

bool gt_selection_has_step(const struct gt_selection *selection, int64_t index);

/* As --by spells it; "" for GT_STEPS_BY_ANY. */
const char *gt_step_method_name(enum gt_step_method method);

#endif
