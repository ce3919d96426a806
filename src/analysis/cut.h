/* A part of another source: some of its steps, or a stretch of time. */
#ifndef GT_ANALYSIS_CUT_H
#define GT_ANALYSIS_CUT_H

#include "stream/source.h"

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

/* Takes over `whole`, even on failure, and shares its catalog. Returns `whole` itself when no
 * option is set, and passes NULL through with `err` untouched. Reads `whole` to find the part. */
struct gt_source *gt_cut_open(struct gt_source *whole, const struct gt_cut_options *options,
			      struct gt_error *err);

bool gt_is_cut(const struct gt_source *source);
/* Narrows from..to to the times that a cut selected. Ranges and launched work reach beyond them. */
void gt_cut_narrow(const struct gt_source *cut, int64_t *from, int64_t *to);
/* A number that two times of a process share unless the cut leaves out steps between them. */
size_t gt_cut_stretch(const struct gt_source *cut, uint32_t process, int64_t time);

#endif
