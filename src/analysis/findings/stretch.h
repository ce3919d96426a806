/* The steady steps of one process, as a graph of what waited for what. It has a bounded size, which
 * keeps the memory flat and the time small on a trace of any length. */
#ifndef GT_ANALYSIS_FINDINGS_STRETCH_H
#define GT_ANALYSIS_FINDINGS_STRETCH_H

#include "analysis/findings/findings.h"
#include "analysis/findings/signs.h"

/* A shorter time between two calls is what it costs to make a launch. */
#define GT_LONG_GAP_NS GT_SIZE_OR_FUZZING(1000000, 16)
/* From one piece of work on a stream to the next. */
#define GT_WORK_GAP_NS 1000
#define GT_RECENT_LANES 16

/* At one moment, they come in this order. */
enum gt_node_type {
	GT_NODE_IS_RANGE, /* A marker or function, which only names what it covers. */
	GT_NODE_IS_SPAN,  /* Time on the host. */
	GT_NODE_IS_WORK,
	GT_NODE_IS_WAIT,
	GT_NODE_IS_END,
	/* Only notes have these. */
	GT_NODE_IS_SAMPLE,
	GT_NODE_IS_COPY,
	GT_NODE_IS_FRAME, /* The library's line that made a long call. */
};

/* What the work queue does not carry, from an event. */
struct gt_host_note {
	int64_t start;
	int64_t end;
	int64_t bytes;
	gt_name name;
	gt_name line;
	uint32_t thread;
	uint16_t fixes;
	uint8_t type;
	bool is_upload;
	bool is_call;
};

/* `slack` is how much later the other node could have ended without holding this one up. */
struct gt_dependency {
	uint32_t node; /* 0 for none. */
	float slack;
};

struct gt_path_node {
	int64_t at; /* When the host came to it. */
	int64_t start;
	int64_t end;
	gt_name name;
	gt_name line;
	uint32_t origin; /* Of a pause, that of the call that ends it. */
	uint32_t thread;
	uint16_t fixes;	    /* Each of these removes it, */
	uint16_t speeds;    /* and each of these takes `saved` off its work. */
	uint16_t gap_fixes; /* These remove `gap`. */
	uint8_t type;
	bool is_kernel : 1;
	bool is_upload : 1;
	bool is_large_copy : 1;
	bool reads_back : 1;
	bool has_launch : 1;
	bool is_call : 1; /* Of a span. */
	float saved;
	float gap;	  /* The host's time just before `at` that is in no span or wait. */
	float host_slack; /* Of a wait: how long it was blocked. */
	struct gt_dependency before; /* The work before it on its stream, or that it waits for. */
	struct gt_dependency other;  /* Work on another stream. */
	uint32_t held_by; /* The queue was full, and the host went at this work's pace. */
};

static inline double gt_node_length(const struct gt_path_node *node)
{
	return (double)(node->end - node->start);
}

struct gt_stretch {
	struct gt_report *report;
	struct gt_signs signs;
	struct gt_launch_lines lines;
	struct gt_map fixes_by_frame;
	struct gt_steps own_steps;
	const struct gt_steps *steps;
	gt_name sample_category, gc_category, overhead_category, cuda_category, stack_key;
	gt_name operator_category;
	bool has_cuda, has_framework;
	struct gt_sorter *notes; /* By process and start. */
	struct gt_sorted note;	 /* The next of them, if `has_note`. */
	int has_note;

	/* The rest is of the present process. */
	uint32_t process; /* Plus 1. */
	bool has_steps;
	bool knows_launches;
	uint32_t main_thread; /* Only where there is no GPU work. */
	int64_t to_skip;      /* Kernels, where there are no steps. */
	struct gt_time_range bounds;
	double others_longer; /* These two are as in its flaws. */
	int64_t slowest_other;
	int64_t unrecorded;
	double clock_lost;
	double pinned_rate; /* In bytes a nanosecond. */
	bool has_operators;
	bool is_sampled;		     /* As by --light, which attaches no profiler. */
	GT_ARRAY(int64_t) edges;	     /* Of its steps. */
	GT_ARRAY(struct gt_path_node) nodes; /* The first stands for none. */
	GT_ARRAY(uint32_t) order;	     /* The nodes as the host came to them. */
	GT_ARRAY(struct gt_host_note) samples;
	GT_ARRAY(struct gt_host_note) frames;
	GT_ARRAY(struct gt_host_note) copies;
	size_t next_copy;
	/* Kernels that were timed one by one, with no other work between. */
	struct gt_trials {
		int64_t from;
		int64_t count;
		bool has_kernel;
		uint32_t span;
	} trials;
	GT_ARRAY(uint32_t) last_on_lane;
	uint32_t recent_lanes[GT_RECENT_LANES]; /* Plus 1, the latest first. */
	struct gt_map launchers;		/* The threads that launch kernels. */
};

static inline bool gt_stretch_lacks_gpu(const struct gt_stretch *stretch)
{
	return !stretch->report->work.lanes.count;
}

/* notes.c. An event's order does not matter. */
void gt_notes_init(struct gt_stretch *stretch);
int gt_notes_add(struct gt_stretch *stretch, const struct gt_event *event);
/* Takes those of the present process and bounds. */
int gt_notes_take(struct gt_stretch *stretch);

/* stretch.c. Choose once all events are in; then begin each process, and close it after its work.
 */
int gt_stretch_choose_steps(struct gt_stretch *stretch);
int gt_stretch_begin(struct gt_stretch *stretch, uint32_t process);
/* Returns whether there is enough to examine. */
bool gt_stretch_close(struct gt_stretch *stretch);
/* A zeroed node. When the stretch is full, it is NULL and ends the stretch at `at`. */
struct gt_path_node *gt_stretch_add(struct gt_stretch *stretch, enum gt_node_type type, int64_t at);
void gt_stretch_destroy(struct gt_stretch *stretch);

/* dependencies.c. Takes the process's work and calls in the queue's order. */
void gt_dependencies_add(struct gt_stretch *stretch, const struct gt_work *work);

/* causes.c. Fills `order`, gives the host's time its fixes, and adds up the evidence. */
void gt_causes_find(struct gt_stretch *stretch, struct gt_process_flaws *flaws);

/* evidence.c. Zeroed, with the first two set, is empty. The heaviest place of a kind is shown. */
struct gt_flaw_evidence {
	struct gt_stretch *stretch;
	struct gt_process_flaws *flaws;
	GT_ARRAY(struct gt_flaw_site) sites;
	struct gt_map site_by_place;
};

void gt_evidence_add(struct gt_flaw_evidence *evidence, unsigned fix, uint32_t index, double time,
		     double weight);
void gt_evidence_close(struct gt_flaw_evidence *evidence);

/* what_if.c. Fills the step's time and the gains. */
void gt_what_if(struct gt_stretch *stretch, struct gt_process_flaws *flaws);

/* All of these note a lack of memory in the catalog. */
#define gt_stretch_push(stretch, array, ...)                                                       \
	do {                                                                                       \
		if (gt_array_push(array))                                                          \
			(array)->items[(array)->count - 1] = (__VA_ARGS__);                        \
		else                                                                               \
			(stretch)->report->catalog->failed = true;                                 \
	} while (0)

#endif
