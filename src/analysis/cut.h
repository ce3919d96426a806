/* A part of another source: some of its steps, or a stretch of time. */
#ifndef GT_ANALYSIS_CUT_H
#define GT_ANALYSIS_CUT_H

#include "stream/source.h"

struct gt_time_range {
	int64_t from;
	int64_t to; /* Not included. */
};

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
/* The selected time, or the run of consecutive selected steps, around a time of a process. */
struct gt_time_range gt_cut_stretch(const struct gt_source *cut, uint32_t process, int64_t time);
/* As gt_source_read, and gives `left_out` the GPU work that it meets and does not keep. */
int gt_cut_read(struct gt_source *cut, const struct gt_query *query, gt_event_fn *deliver,
		gt_event_fn *left_out, void *context, struct gt_error *err);
bool gt_cut_guessed(const struct gt_source *cut);

#endif
