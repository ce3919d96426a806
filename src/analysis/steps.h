/* A trace's iterations. Each process has its own, counted from 0. */
#ifndef GT_ANALYSIS_STEPS_H
#define GT_ANALYSIS_STEPS_H

#include "analysis/amount.h"
#include "analysis/spilled_rows.h"
#include "analysis/step_markers.h"
#include "analysis/step_operators.h"
#include "stream/source.h"

/* A cut and a diff take memory for each step, and a listing only disk. */
#define GT_STEP_LIMIT 1000000
#define GT_LISTED_STEP_LIMIT 20000000
/* A step is slow when it takes this many times the median. */
#define GT_SLOW_STEP 1.25

struct gt_step {
	int64_t index;
	int64_t from; /* It owns the work launched from `from` until just before `to`. */
	int64_t to;
	uint32_t process;
	gt_name name;
	bool unfinished;
	/* Set by the analysis step_times. */
	bool slow;
	bool lacks_end; /* It is the last of a sequence, and so has no pause after it. */
	gt_name process_label;
	int64_t start_ns; /* After the trace's first event. */
	int64_t wall_ns;  /* This and gpu_ns may be GT_UNKNOWN where launches are unrecorded. */
	int64_t host_ns;
	int64_t gpu_ns;	   /* While any of its work ran. */
	int64_t queued_ns; /* Its work had been launched, and none ran. */
	int64_t kernel_ns;
	int64_t compute_ns;	  /* That, less the kernels that communicate. */
	int64_t communication_ns; /* In those, and in MPI. */
	int64_t kernels;
	int64_t copies;
	int64_t gpu_start;
	int64_t gpu_end;
	int64_t earlier_end; /* Of the work that was launched before it. */
	int64_t unrecorded_launches;
	bool estimated;	  /* Its kernel time is; under --light, its other GPU times too. */
	int64_t error_ns; /* Of the kernel time. */
	double error;
	bool is_sample;	       /* It has a graph launch that was timed node by node. */
	gt_name unknown_graph; /* One that it launched, whose kernels are not known. */
};

struct gt_process_steps {
	int64_t found;
	size_t first; /* Of those that were selected. */
	size_t count;
};

struct gt_steps {
	struct gt_spilled_rows list; /* The selected ones, in order of process and time. */
	GT_ARRAY(struct gt_process_steps) by_process;
	enum gt_step_method method;
	gt_name method_name;
	gt_name marker; /* The markers' name, with * for what varies; or the pattern given. */
	int64_t most_found;
	bool over_limit;
	bool guessed;	    /* Neither the trace nor the user called them steps. */
	bool of_optimizers; /* The markers are theirs. */
	bool of_operators;  /* The sequence that repeats is theirs. */
	int64_t period;	    /* The length of that sequence, where it is longest. */
	/* Set by the analysis step_times, over the finished steps. */
	bool complete;
	bool estimated;
	int64_t count;
	int64_t slow_count;
	int64_t median_ns;
	int64_t p99_ns;
	int64_t mean_ns;
	int64_t min_ns;
	int64_t max_ns;

	const struct gt_selection *selection;
	bool hides_guess; /* Its user says so itself, and has no --marker. */
	/* Its user counts passes of the loop, and a loss scaler skips some optimiser steps. */
	bool doubts_optimizer;
	size_t most;
	size_t most_each; /* Not 0: a process keeps only so many. */
	int64_t trace_start;
	int64_t trace_end;
	struct gt_step_markers markers;
	struct gt_step_operators operators;
	bool chosen;
};

static inline struct gt_step *gt_step_at(const struct gt_steps *steps, size_t position)
{
	return gt_spilled_row(&steps->list, sizeof(struct gt_step), position);
}

/* Whether its wall time counts in statistics. */
static inline bool gt_step_is_timed(const struct gt_step *step)
{
	return !step->unfinished && !step->lacks_end && step->wall_ns != GT_UNKNOWN;
}

void gt_steps_init(struct gt_steps *steps, struct gt_catalog *catalog,
		   const struct gt_selection *selection);

/* Takes any event. The queue, if there is one, tells whether the trace has GPU work so far. */
static inline int gt_steps_add_event(struct gt_steps *steps, const struct gt_work_queue *queue,
				     const struct gt_event *event, struct gt_error *err)
{
	if (event->kind == GT_EVENT_FUNCTION)
		return queue && !queue->lanes.count && !steps->markers.optimizers.repeats
			       ? gt_step_operators_add(&steps->operators, event, err)
			       : 0;
	return gt_step_markers_want(&steps->markers, event)
		       ? gt_step_markers_add(&steps->markers, event, err)
		       : 0;
}

/* Once it and the queue have had every event. Finding none is no failure. Without a queue,
 * kernels are not tried. */
int gt_steps_find(struct gt_steps *steps, struct gt_work_queue *queue, struct gt_error *err);
/* The same, for the steps that a user sees: it names their method, and warns of a guess. */
int gt_steps_choose(struct gt_steps *steps, struct gt_work_queue *queue, struct gt_error *err);
/* The same, with reads of its own. Unless `reads_all`, it reads as little as it can, may leave the
 * queue empty, and is not for a selection by time. */
int gt_steps_locate(struct gt_steps *steps, struct gt_source *source, struct gt_work_queue *queue,
		    bool reads_all, struct gt_error *err);
void gt_steps_finish(struct gt_steps *steps);

/* Fails, saying why, when no step was selected, and warns when only some of those asked for were.
 */
int gt_steps_require(const struct gt_steps *steps, struct gt_catalog *catalog,
		     struct gt_error *err);

/* What they come from, as a phrase that `marker` follows. */
const char *gt_steps_origin(const struct gt_steps *steps);

/* Of the process's selected steps, the last that began at or before `time`; or NULL. */
struct gt_step *gt_steps_latest(const struct gt_steps *steps, uint32_t process, int64_t time);

/* For the finders: numbers the next step of a process, and keeps it if it is selected. */
int gt_steps_add(struct gt_steps *steps, const struct gt_step *step, struct gt_error *err);

#endif
