/* The replay engine: runs a recording again and says how that went.
 *
 * gt_replay reads the whole tape once into a plan (plan.h), and then a search (search.h) decides
 * which passes to make over it. A pass (pass.h) runs in a child process (child.h), so the caller
 * outlives a fault and never loads a GPU driver. The caller owns the options and the result, and
 * has one thread, since the engine forks. Nothing is printed but through the listener. */
#ifndef GT_REPLAY_REPLAY_H
#define GT_REPLAY_REPLAY_H

#include "replay/backend.h"

#define GT_REPLAY_REPEAT_LIMIT 1000000
#define GT_REPLAY_PAD_FACTOR_LIMIT 4096
#define GT_NO_NODE (-1)
#define GT_MENTION_LIMIT 8
/* As the watchdog's limit: one that suits the recorded times. */
#define GT_WATCHDOG_SCALED UINT64_MAX
#define GT_WATCHDOG_FACTOR 10 /* That limit is so many times the longest wait. */

/* Which kernel: a launch, and in a graph's launch which of its kernels. In a loop, `node` also has
 * the iteration, which is how often that kernel has run before in this launch. */
struct gt_position {
	uint64_t launch;
	int64_t node;
};

static inline int64_t gt_node_in_iteration(int64_t kernel, uint64_t iteration)
{
	return kernel | (int64_t)GT_MIN(iteration, INT32_MAX) << 32;
}

/* GT_NO_NODE stays that. */
static inline int64_t gt_node_kernel(int64_t node)
{
	return node < 0 ? node : node & UINT32_MAX;
}

static inline int64_t gt_node_iteration(int64_t node)
{
	return node < 0 ? 0 : node >> 32;
}

struct gt_replay_totals {
	uint64_t launches; /* The next two together. */
	uint64_t kernels;  /* Outside graphs. */
	uint64_t graphs;
	uint64_t compared;
	uint64_t after_launch; /* Compared, and read back after the first launch. */
	uint64_t different;
	uint64_t tolerated;    /* Compared, and equal only within the tolerance. */
	uint64_t guessed;      /* Of those, the ones whose type is unknown. */
	uint64_t without_data; /* Different, and the tape lacks the data to apply the tolerance. */
	uint64_t skipped;      /* Read back, with nothing to compare it with. */
	uint64_t unfed; /* Collectives of which the tape ends before it says what they wrote. */
	uint64_t collectives; /* That a library ran. */
	int64_t wall_ns;
	int64_t kernel_ns, graph_ns; /* With `timing`. */
	int64_t first_launch_time;   /* Monotonic; 0 if there was none. */
	int64_t end_time;
};

/* A kernel that is being launched. */
struct gt_replay_kernel {
	const struct gt_op *op;
	const char *name;
	uint64_t index; /* Of the operation in the tape. */
	struct gt_position position;
	uint64_t count; /* Of the kernels that this pass has launched singly, this one included. */
};

/* Any may be NULL but `warn`. They are called in the replaying process, which may be a child, and
 * `syncing` and `synced` from any thread. */
struct gt_replay_listener {
	gt_warn_fn *warn;
	void (*opened)(const char *device, size_t threads);
	void (*replaced)(const char *name, const char *path);
	void (*operation)(uint64_t index, const struct gt_op *op);
	void (*launching)(const struct gt_replay_kernel *kernel);
	/* Round the wait of `sync_after_launch`. */
	void (*syncing)(const struct gt_replay_kernel *kernel);
	void (*synced)(const struct gt_replay_kernel *kernel, bool succeeded);
	void (*progress)(const struct gt_replay_kernel *kernel,
			 const struct gt_replay_totals *totals, int64_t elapsed_ns);
	/* Another pass is about to begin, for this reason; or how far a long one is. */
	void (*searching)(const char *reason);
};

struct gt_replacement {
	const char *name, *path;
	struct gt_buffer code;
};

/* A difference in floats passes if every element is within absolute + relative * |expected|. */
struct gt_tolerance {
	bool on;
	double absolute, relative;
};

/* Zeroed, with `backends` and `listener.warn` set, is a plain replay. */
struct gt_replay_options {
	const struct gt_replay_backend *const *backends; /* Ends with NULL. */
	struct gt_replay_listener listener;
	const struct gt_search *search; /* NULL for a plain replay. */
	bool in_process;		/* No child: so no watchdog, and no second pass. */
	bool last_try;			/* The caller will not act on GT_OUTCOME_RELAUNCH. */
	uint64_t repeat;		/* Passes; 0 for the search's default. */
	uint64_t watchdog_ms;		/* 0 for none, or GT_WATCHDOG_SCALED. */
	/* May be NULL. When the call that made an operation returned, or its start if it never did.
	 * The watchdog asks before it gives up. */
	int64_t (*end_of_call)(void *context, const struct gt_op *op);
	void *context;
	struct gt_tape_process *against; /* The recording to compare this one with. */
	const struct gt_job_part *part;	 /* NULL, or the process is one of a job's. */
	bool has_other_inputs;	   /* It is fed what it may not have received in the recording. */
	bool is_repeat;		   /* What kernels print has been printed, and is dropped. */
	bool explains_differences; /* By replaying again. */
	/* Whether the listener gets `operation`, `launching`, and `syncing` with `synced`. */
	bool verbose, trace_kernels, trace_sync;
	bool keep_stdout_clean; /* What kernels print goes to stderr. */

	bool multi_thread, timing;
	bool skip_device_sync, sync_after_launch, sync_after_event;
	const char *kernel_filter;
	bool log_warm_up; /* Call the listener in the pass before a filtered one too. */
	const struct gt_replacement *replacements;
	size_t replacement_count;
	uint64_t pad_factor, pad_max;
	uint64_t progress_kernels;
	int64_t progress_ns;

	struct gt_tolerance tolerance;
	/* Not 0: stop once this share of at least `divergence_samples` read-backs has differed. */
	double divergence_share;
	uint64_t divergence_samples;

	struct gt_position extract; /* Without a node, a graph is extracted whole. */
	const char *extract_path;   /* Must not exist. */
};

enum gt_outcome {
	GT_OUTCOME_FINISHED, /* The totals say whether read-backs differed. */
	GT_OUTCOME_ERROR,
	GT_OUTCOME_RELAUNCH, /* Start the program anew, for another layout of addresses. */
	GT_OUTCOME_FAULT,
	GT_OUTCOME_HANG,
	GT_OUTCOME_FOUND, /* By the search, which names the verdict. */
	GT_OUTCOME_DIVERGED,
};

/* A read-back that differed. */
struct gt_difference {
	uint64_t index;	 /* Of its operation. */
	uint64_t number; /* Among the read-backs, from 0. */
	struct gt_range range, allocation;
	uint64_t size;
	/* In its packed bytes: the first that differs, or where that piece begins. */
	uint64_t offset;
	bool offset_is_exact;
	enum gt_number_type type;
	/* With a type and the recorded bytes: how many elements differ, and the one that differs
	 * most. */
	uint64_t elements, worst;
	double largest;
	char got[8], expected[8];
};

enum gt_noise_finding {
	GT_NOISE_UNKNOWN,
	GT_NOISE_NONE,	 /* The replays agree with each other. */
	GT_NOISE_COVERS, /* They differ as much from each other as from the recording. */
	GT_NOISE_EXCEEDED,
};

/* What more replays showed about read-backs that differed. */
struct gt_noise {
	enum gt_noise_finding finding;
	uint64_t replays;
	bool varies;	     /* Some read-back does. */
	uint64_t unmeasured; /* Read-backs that vary, but by an amount that is unknown. */
	struct gt_difference beyond;
	char whose[40];		    /* In a job: the rank of that one. */
	double distance, spread;    /* Of that one: from the recording, and between replays. */
	bool is_beyond_by_rounding; /* That distance is only in its last digits. */
	bool is_rounding;	    /* The culprit's results vary only in their last digits. */
	bool is_race;		    /* Results depend on the order of two streams. */
};

/* An operation that a culprit's description refers to. */
struct gt_mention {
	char role[56];
	uint64_t index;
	int64_t node;
	size_t other_process; /* Not 0: it is of another rank, whose index in the tape is one less.
			       */
};

struct gt_replay_result {
	enum gt_outcome outcome;
	const struct gt_search
		*search;	 /* NULL, or speaks in place of the one that was asked for. */
	struct gt_error message; /* For every outcome but the first, unless it explains a job's. */
	char device[256];
	uint64_t gpu_count; /* Of this machine; 0 if unknown. */
	char whose[40];	    /* In a job's result, as "rank 3": whom the difference is of. */
	bool has_kernels;   /* The recording launches one. */
	struct gt_replay_totals totals;
	struct gt_difference difference; /* The first. */
	struct gt_noise noise;
	char assertion[256]; /* The first that failed on the device, or empty. */

	bool has_culprit;
	bool culprit_is_exact; /* Otherwise it is the likeliest. */
	struct gt_position culprit;
	uint64_t arrival;    /* Not 0: what was found came with this collective, counted from 1. */
	bool is_harmless;    /* The suspect collective of a job reads only masks or padding. */
	uint64_t last_index; /* Of the operation at which the pass ended. */
	struct gt_range damaged; /* The allocation in which a search found something. */
	struct gt_mention mentions[GT_MENTION_LIMIT]; /* Up to the first without a role. */

	uint64_t passes;
	size_t threads;		/* That the tape has. */
	int64_t pass_gpu_ns[3]; /* With `timing`: the least, the median and the most. */

	_Alignas(8) char search_data[4096]; /* See GT_SEARCH_DATA. */
};

/* "[x,y,z]" */
struct gt_triple_text {
	char text[68];
};
struct gt_triple_text gt_triple(const uint64_t values[3]);

/* Prints on stderr what `gputape replay` says as it goes. It has no `warn`. */
extern const struct gt_replay_listener gt_replay_log;
/* Begins each of its lines, as "rank 3: ". */
extern const char *gt_replay_log_prefix;

/* The process must have operations, and no GPU driver may be loaded yet. */
void gt_replay(struct gt_tape_process *process, const struct gt_replay_options *options,
	       struct gt_replay_result *result);

#endif
