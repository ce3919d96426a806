/* What most slows the steps, and what fixing it would save.
 *
 * For one process at a time, stretch.c keeps its last steady steps, dependencies.c links each piece
 * of work and each wait to what held it up, and causes.c says which fix would remove what.
 * what_if.c then runs that graph again with each fix. Last, ranking.c weighs the ranks against each
 * other, and sentences.c words the result. */
#ifndef GT_ANALYSIS_FINDINGS_FINDINGS_H
#define GT_ANALYSIS_FINDINGS_FINDINGS_H

#include "analysis/report.h"
#include "base/fuzzing.h"

/* So few kernels that do not repeat may all be the warm-up. */
#define GT_FEWEST_WITHOUT_STEPS GT_SIZE_OR_FUZZING(200, 20)

enum gt_finding_kind {
#define GT_FINDING(name, ...) GT_FINDING_##name,
#include "analysis/findings/kinds.def"
#undef GT_FINDING
	GT_FINDING_KINDS
};

_Static_assert(GT_FINDING_KINDS <= 16, "a set of kinds is kept in 16 bits");

/* A set of kinds is made of these. */
#define GT_FIX(name) (1u << GT_FINDING_##name)
/* In these the host stands still. Syncs and slow launches keep the GPU from working meanwhile. */
#define GT_PAUSES (GT_FIX(SYNC) - GT_FIX(DATA))
/* These launch and wait too, and all of that would go. */
#define GT_DETOURS (GT_FIX(COMPILATION) | GT_FIX(CHECKPOINT))

struct gt_finding {
	enum gt_finding_kind kind;
	gt_name key;
	gt_name title;
	gt_name summary; /* The title and the gain. */
	gt_name text;
	gt_name place; /* 0 where the trace has no lines. */
	gt_name remedy;
	int64_t gain_ns; /* A step; or in all, where there are no steps. */
	double gain_share;
	bool estimated;
	/* Its longest instance, after the trace's first event. */
	uint32_t process;
	gt_name process_label;
	int64_t start_ns;
	int64_t end_ns;
};

/* One kind in one process. */
struct gt_flaw_total {
	double gain_ns; /* As a finding's, if no other rank held the process up. */
	double median_gain_ns;
	double own_gain_ns; /* What is left of the gain once the host's pauses are fixed. */
	bool only_exposes;  /* That is the lesser part. */
	double total_ns;
	int64_t count;
	/* Where most of it is, and the longest instance there. */
	gt_name line;
	gt_name next_line; /* Of the call after it. */
	gt_name what;	   /* An operator, call, kernel or range. */
	gt_name frame;	   /* The library's line that made that call. */
	double place_share;
	uint32_t thread;
	struct gt_time_range longest;
};

struct gt_process_flaws {
	uint32_t process;
	int64_t steps; /* 0 where it has none. */
	bool steps_guessed;
	bool knows_launches;
	double step_ns;
	double unexplained_ns; /* The GPU would be idle for this long after every fix. */
	double tracer_ns;      /* What was taken off that for the tracer. */
	double gpu_ns;
	struct gt_time_range examined;
	/* The mean of the steady steps that were not examined, over that of the others, less 1. */
	double others_longer;
	int64_t slowest_other; /* Its index. */
	struct gt_flaw_total of[GT_FINDING_KINDS];
};

struct gt_findings {
	GT_ARRAY(struct gt_finding) list; /* Largest gain first, and one of a kind. */
	struct gt_findings_basis {
		bool known;
		gt_name text;
		int64_t steps;
		bool steps_guessed;
		int64_t step_ns;
		int64_t tracer_ns;
		int64_t unexplained_ns;
		int64_t slower_step;
	} basis;

	GT_ARRAY(struct gt_process_flaws) processes;
	int64_t with_gaps; /* Processes whose GPU work is partly missing. */
	struct gt_stretch *stretch;
};

/* A kind's gain for the whole job. */
struct gt_best_gain {
	const struct gt_process_flaws *own; /* Where the evidence is. */
	double share;
	bool needs_less_data; /* The rest of the step is too short to hide it. */
	bool follows_pauses;  /* Its share is what is left once they are fixed. */
	/* Of a pause: what keeps the GPU from working meanwhile, and how much fixing that would
	 * hide. */
	enum gt_finding_kind exposer;
	double exposed_share;
};

/* Fills `list` and `basis` from `processes`. */
int gt_findings_rank(struct gt_report *report);

struct gt_finding gt_finding_describe(struct gt_report *report, enum gt_finding_kind kind,
				      struct gt_best_gain best);
/* Once `list` is filled. `own` is NULL where nothing could be examined. */
void gt_findings_describe_basis(struct gt_report *report, const struct gt_process_flaws *own);

#endif
